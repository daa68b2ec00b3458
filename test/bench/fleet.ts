// What a large template costs a hub, for a fleet of 200 clusters. The roll-up is the real function, in a
// process of its own. No member cluster runs: the Works' status is written as their reconciler would.
// biome-ignore-all lint/suspicious/noTemplateCurlyInString: this is a binding's placeholder
import { createHash } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import pMap from 'p-map';
import { toJson } from '../../lib/api/index.ts';
import { bundleReconciler } from '../../lib/deploy/bundle/bundle.ts';
import { ownModule } from '../../lib/deploy/own-module.ts';
import { readHub } from '../../lib/fleet/hub.ts';
import { rowOf } from '../../lib/fleet/rows.ts';
import { requestFor } from '../../lib/queue/message.ts';
import { Bundle } from '../../lib/reconcilers/bundle/resource.ts';
import reconciler from '../../lib/reconcilers/resource-binding/reconciler.ts';
import { ResourceBinding } from '../../lib/reconcilers/resource-binding/resource.ts';
import { Revision } from '../../lib/reconcilers/resource-binding/revisions/resource.ts';
import { Work } from '../../lib/reconcilers/work/resource.ts';
import { startQueues } from '../support/aws/queues.ts';
import { installCrd, startCluster } from '../support/cluster/cluster.ts';
import { kubeconfigThrough, startProxy } from '../support/cluster/proxy.ts';
import { conditionOf, configMap, newNamespace } from '../support/objects.ts';
import { bundled } from '../support/reconcilers/bundles.ts';
import { entry, statusAt } from '../support/reconcilers/works.ts';
import { invokeAlone } from './invoke.ts';

export const CLUSTERS = 200;
const OBJECTS = 130;

/** Manifests of about that many bytes in all, of words that compress about as well as a chart does. */
function manifestsOf(bytes) {
  const wordsOf = (n) =>
    createHash('shake256', { outputLength: Math.floor(bytes / OBJECTS / 17) })
      .update(String(n))
      .digest();
  const textOf = (n) =>
    [...wordsOf(n)]
      .map((byte) => `word-${createHash('md5').update(String(byte)).digest('hex').slice(0, 11)}`)
      .join(' ');
  return Array.from({ length: OBJECTS }, (_, n) =>
    configMap(`settings-${n}`, { cluster: '${cluster.name}', text: textOf(n) }),
  );
}

export async function measureFleet() {
  await using cleanup = new AsyncDisposableStack();
  const hub = cleanup.adopt(await startCluster(), ({ stop }) => stop());
  const { kube, directory } = hub;
  await Promise.all([ResourceBinding, Work, Bundle, Revision].map((kind) => installCrd(kube, kind)));
  const members = Array.from({ length: CLUSTERS }, (_, n) => ({ name: `edge-${100 + n}`, labels: { tier: 'app' } }));
  const access = { kubeconfig: hub.kubeconfig, context: 'hub' };
  const queues = cleanup.use(
    await startQueues([reconciler], { clusters: [{ name: 'hub' }, ...members].map((each) => ({ ...each, access })) }),
  );
  writeFileSync(join(directory, 'settings.json'), JSON.stringify(queues.settings));
  await bundleReconciler({ file: ownModule('lib/reconcilers/resource-binding/reconciler'), reconciler }, directory);

  const rollUp = ({ namespace, name }) => {
    const request = requestFor({ reconciler: reconciler.name, cluster: 'hub', namespace, name }, 'change');
    const env = { ...queues.server.env, OUTRIGGER_SETTINGS: join(directory, 'settings.json') };
    return invokeAlone(join(directory, 'reconcile-resource-binding/index.mjs'), env, request);
  };

  const measure = async (manifests, isInline) => {
    const metadata = { namespace: await newNamespace(kube), name: 'app' };
    const template = isInline ? { manifests } : { bundles: await bundled(kube, metadata.namespace, manifests).store() };
    const spec = {
      clusterSelector: { matchLabels: { tier: 'app' } },
      substitute: true,
      template,
      rollout: { maxUnavailable: '100%' },
    };
    await kube.create(ResourceBinding, { metadata, spec });
    const creating = await rollUp(metadata);
    const entries = manifests.map((manifest) => entry(manifest.metadata.name));
    const status = { ...statusAt(1, 'ready', entries), inventory: entries.map(({ identifier }) => identifier) };
    const report = async ({ name }) =>
      void (await kube.patch(Work, { ...metadata, name: `app.${name}` }, { status }, 'status'));
    await pMap(members, report, { concurrency: 2 });
    const settled = await rollUp(metadata);
    const binding = await kube.get(ResourceBinding, metadata);
    if (binding.status.totals.ready !== CLUSTERS) throw new Error(conditionOf(binding, 'Ready').message);

    const stored = { specs: 0, statuses: 0 };
    for (const kind of [ResourceBinding, Work, Bundle, Revision]) {
      for await (const object of kube.scan(kind, metadata)) {
        stored.specs += toJson(object.spec).length;
        stored.statuses += toJson(object.status).length;
      }
    }
    return {
      templateBytes: toJson(manifests).length,
      stored,
      peakMegabytes: Math.max(creating.megabytes, settled.megabytes),
      rollUpSeconds: settled.seconds,
      statusBytes: await measureStatus(hub, metadata.namespace),
    };
  };
  return { bundles: await measure(manifestsOf(3e6), false), inline: await measure(manifestsOf(1.3e6), true) };
}

/** The bytes that `outrigger status` downloads, uncompressed. */
async function measureStatus({ credentials, directory }, namespace) {
  using proxy = await startProxy(credentials);
  const sockets = [];
  proxy.server.on('connection', (socket) => sockets.push(socket));
  const { objects } = await readHub({ kubeconfig: kubeconfigThrough(proxy, directory), namespace });
  if (rowOf(objects[0]).clusters.filter(({ ready }) => ready).length !== CLUSTERS)
    throw new Error('The status is wrong.');
  return sockets.reduce((sum, { bytesWritten }) => sum + bytesWritten, 0);
}
