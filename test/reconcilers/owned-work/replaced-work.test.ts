// An owner is created again, and the garbage collector deletes its predecessor's Work before the
// owner can adopt it.
import { afterAll, beforeAll, expect, it } from 'vitest';
import { ConfigMap } from '../../../lib/api/index.ts';
import { until } from '../../../lib/local/until.ts';
import component from '../../../lib/reconcilers/component/reconciler.ts';
import binding from '../../../lib/reconcilers/resource-binding/reconciler.ts';
import work from '../../../lib/reconcilers/work/reconciler.ts';
import { installCrd, startCluster } from '../../support/cluster/cluster.ts';
import { conditionOf, configMap, grant, newNamespace } from '../../support/objects.ts';
import { startRuntime } from '../../support/runtime.ts';

let c;
beforeAll(async () => {
  c = await startCluster({ collectsGarbage: false });
  await Promise.all([work, binding, component].map(({ resource }) => installCrd(c.kube, resource)));
});
afterAll(() => c?.stop());

it.each([
  ['binding', binding, (manifests) => ({ clusters: ['hub'], template: { manifests } })],
  ['Component', component, (manifests) => ({ manifests })],
])('updates in place the objects that the garbage-collected Work of a %s has left', async (_, owner, specOf) => {
  const { kube } = c;
  const metadata = { namespace: await newNamespace(kube), name: 'app' };
  await grant(kube, { ...metadata, name: 'default' }, metadata.namespace);
  const settings = { clusters: [{ name: 'hub', access: { kubeconfig: '', context: 'hub' } }] };
  const [ownerRuntime, workRuntime] = await Promise.all(
    [owner, work].map((each) => startRuntime(each, [c.cluster], settings)),
  );
  const works = () => kube.list(work.resource, metadata);
  /** The owner is reconciled first, so that it finds the old Work while that is being deleted. */
  const install = async (value) => {
    await kube.create(owner.resource, { metadata, spec: specOf([configMap('app', { value })]) });
    await until(
      `the value ${value}`,
      async () => {
        await ownerRuntime.deliver(ownerRuntime.requestAbout({ metadata }));
        await workRuntime.deliver(...(await works()).map(workRuntime.requestAbout));
        const ready = conditionOf(await kube.get(owner.resource, metadata), 'Ready');
        if (ready?.status !== 'True') throw new Error(ready?.message);
        return true;
      },
      { timeoutMs: 20_000 },
    );
    return kube.get(ConfigMap, metadata);
  };

  const before = await install('old');
  const [collected] = await works();
  await kube.patch(owner.resource, metadata, { metadata: { finalizers: null } });
  await kube.delete(owner.resource, metadata);
  await kube.delete(work.resource, collected.metadata);

  expect(await install('new')).toMatchObject({ metadata: { uid: before.metadata.uid }, data: { value: 'new' } });
  expect(await works()).toMatchObject([{ spec: { deletionPolicy: 'Delete' } }]);
});
