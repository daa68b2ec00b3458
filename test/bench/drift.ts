// How soon a Work corrects an edit to one of its objects.
import { setTimeout as sleep } from 'node:timers/promises';
import { ConfigMap, findCondition } from '../../lib/api/index.ts';
import { until } from '../../lib/local/until.ts';
import { Work } from '../../lib/reconcilers/work/resource.ts';
import { configMap, grant, newNamespace } from '../support/objects.ts';
import { median, timeMs } from './numbers.ts';

const EDITS = 15;

/**
 * Each Work's ConfigMap is edited twice in a row. The second edit is held back by the forwarder's
 * rate limit, and is the worst case.
 */
export async function measureDrift(rig) {
  const { kube } = rig;
  rig.seen.reconciles.length = 0;
  await using forwarder = await rig.forwarder();
  const namespace = await newNamespace(kube);
  await grant(kube, { namespace, name: 'default' }, namespace);
  const refs = Array.from({ length: EDITS }, (_, index) => ({ namespace, name: `drift-${index}` }));
  for (const metadata of refs)
    await kube.create(Work, { metadata, spec: { manifests: [configMap(metadata.name, { k: 'ours' })] } });
  const isReady = ({ status }) => findCondition(status.conditions, 'Ready')?.status === 'True';
  await until('the Works', async () => (await kube.list(Work, { namespace })).every(isReady));
  await forwarder.idle();
  await sleep(2000);

  const correction = (ref) =>
    timeMs(async () => {
      await kube.patch(ConfigMap, ref, { data: { k: 'edited' } });
      while ((await kube.get(ConfigMap, ref)).data.k !== 'ours') await sleep(5);
    });
  const [first, second] = [[], []];
  for (const ref of refs) {
    first.push(await correction(ref));
    second.push(await correction(ref));
  }
  return { medianMs: median(first), worstMs: Math.max(...first, ...second) };
}
