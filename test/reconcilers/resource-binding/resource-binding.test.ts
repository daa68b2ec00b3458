// A large fleet on one real API server. The tests write the Works' status, as their reconciler would.
import { beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { outlineOf } from '../../../lib/core/outline.ts';
import { Forwarder } from '../../../lib/events/forwarder/forwarder.ts';
import { until } from '../../../lib/local/until.ts';
import { Outbox } from '../../../lib/queue/outbox.ts';
import { Bundle } from '../../../lib/reconcilers/bundle/resource.ts';
import reconciler from '../../../lib/reconcilers/resource-binding/reconciler.ts';
import { ResourceBinding } from '../../../lib/reconcilers/resource-binding/resource.ts';
import { listWorks } from '../../../lib/reconcilers/resource-binding/works.ts';
import { Work } from '../../../lib/reconcilers/work/resource.ts';
import { installCrd, sharedCluster } from '../../support/cluster/cluster.ts';
import { answer, startProxy } from '../../support/cluster/proxy.ts';
import { conditionOf, configMap, newNamespace } from '../../support/objects.ts';
import { installBindings } from '../../support/reconcilers/binding-rig.ts';
import { bundled } from '../../support/reconcilers/bundles.ts';
import { drifted, statusAt } from '../../support/reconcilers/works.ts';
import { startRuntime } from '../../support/runtime.ts';

let c, kube;
beforeAll(async () => {
  c = sharedCluster();
  kube = c.kube;
  await Promise.all([installBindings(c), installCrd(kube, Bundle)]);
});

const template = { manifests: [configMap('app')] };

async function setUp(count) {
  const clusters = Array.from({ length: count }, (_, n) => ({ name: `edge-${100 + n}` }));
  const proxy = await startProxy(c.credentials);
  onTestFinished(() => proxy[Symbol.dispose]());
  const runtime = await startRuntime(reconciler, [proxy.cluster], { clusters });
  const namespace = await newNamespace(kube);
  const spec = { clusterSelector: {}, template, rollout: { maxUnavailable: '100%' } };
  const binding = await kube.create(ResourceBinding, { metadata: { namespace, name: 'app' }, spec });
  return {
    ...runtime,
    proxy,
    namespace,
    works: () => kube.list(Work, { namespace }),
    async edit(change) {
      await kube.patch(ResourceBinding, binding.metadata, { spec: change });
      return this.pass();
    },
    async pass() {
      await runtime.deliver(runtime.requestAbout(binding));
      return kube.get(ResourceBinding, binding.metadata);
    },
  };
}

const report = ({ metadata }, objects) =>
  kube.patch(Work, metadata, { status: statusAt(1, 'ready', objects) }, 'status');

it('rolls up 200 Works that change at once in a few reconciles, and then writes nothing', {
  tags: ['slow'],
}, async () => {
  const t = await setUp(200);
  await t.pass();
  const works = await t.works();
  const forwarder = new Forwarder({
    cluster: c.cluster,
    hub: 'hub',
    reconcilers: [outlineOf(reconciler)],
    outbox: new Outbox(t.sqs, 'test'),
    log: t.environment.telemetry.log(),
  });
  const stopping = new AbortController();
  const running = forwarder.run(stopping.signal);
  onTestFinished(() => stopping.abort() ?? running);
  await until('the forwarder', () => forwarder.health().ready && forwarder.health().pending === 0);
  const requestsSent = () =>
    t.sent.filter(({ queue, namespace }) => queue.endsWith('.fifo') && namespace === t.namespace);
  const before = requestsSent().length;

  // The binding is reconciled once for each reconcile request, and at no other time. So the last
  // change is seen only if the forwarder sends a request after it.
  let [rollUps, live] = [0, undefined];
  const changing = Promise.all(works.map((work) => report(work, [drifted('app', 'theirs')])));
  await until('all the drift', async () => {
    for (; before + rollUps < requestsSent().length; rollUps++) live = await t.pass();
    return live?.status.totals.drifted === 200;
  });
  await changing;
  // Without pacing there would be one for each Work. The pacer's own test has the exact rate.
  expect(rollUps).toBeLessThan(works.length / 3);
  expect(live.status).toMatchObject({ totals: { clusters: 200, ready: 200 }, driftedPlacements: { length: 100 } });
  expect(live.status.driftedPlacements.at(-1).cluster).toBe('edge-199');

  t.proxy.requests.length = 0;
  expect(await t.pass()).toEqual(live);
  expect(t.proxy.requests.map((line) => line.split(' ')[0])).toEqual(['GET', 'GET', 'GET']);
});

it('writes the other Works when one is refused, says which, and tries it again', async () => {
  const t = await setUp(3);
  t.proxy.intercept = ({ url }, response) => url.includes('app.edge-101') && answer(response, 403, { message: 'No.' });
  const live = await t.pass();
  expect((await t.works()).map(({ spec }) => spec.cluster)).toEqual(['edge-100', 'edge-102']);
  expect(conditionOf(live, 'Ready')).toMatchObject({ reason: 'WorkNotWritten', message: 'edge-101: No.' });
  expect(live.status.retry.attempts).toBe(1);
  t.proxy.intercept = undefined;
  expect(conditionOf(await t.pass(), 'WorkSynchronized').status).toBe('True');
});

it.each([
  [{ clusters: ['a'], clusterSelector: {} }, 'not both'],
  [{ rollout: { maxUnavailable: 0 } }, 'at least 1'],
  [{ rollout: { maxUnavailable: '101%' } }, 'from 1% to 100%'],
  [{ clusterSelector: { matchExpressions: [{ key: 'a', operator: 'In' }] } }, 'need values'],
])('has the API server refuse %j', async (spec, message) => {
  const binding = { metadata: { namespace: 'default', name: 'bad' }, spec: { template, ...spec } };
  await expect(kube.create(ResourceBinding, binding)).rejects.toThrow(message);
});

describe('a binding', () => {
  const clustersOf = async (t, pick) =>
    Object.fromEntries((await t.works()).map(({ spec }) => [spec.cluster, pick(spec)]));

  it('waits for its Bundles before it changes any Work, and gives each cluster its overrides', async () => {
    const t = await setUp(2);
    await t.pass();
    const [common, variant] = ['1', '2'].map((version) => bundled(kube, t.namespace, [configMap('app', { version })]));
    const patches = [{ target: { kind: 'ConfigMap' }, patch: [{ op: 'add', path: '/data/gone', value: null }] }];
    await common.store();
    const value = [
      { clusterSelector: {}, patches },
      { clusters: ['edge-101'], bundles: variant.names, patches },
    ];
    // A merge patch would drop the null.
    await kube.patch(ResourceBinding, { namespace: t.namespace, name: 'app' }, [
      { op: 'add', path: '/spec/overrides', value },
    ]);
    const waiting = await t.edit({ template: { manifests: [], bundles: common.names } });
    expect([conditionOf(waiting, 'Reconciling')?.reason, waiting.status.retry]).toEqual([
      'WaitingForBundles',
      undefined,
    ]);
    expect(await clustersOf(t, ({ bundles }) => bundles)).toEqual({});
    await variant.store();
    expect(conditionOf(await t.pass(), 'WorkSynchronized').status).toBe('True');
    expect(await clustersOf(t, ({ bundles, patches }) => [bundles, patches])).toEqual({
      'edge-100': [common.names, patches],
      'edge-101': [variant.names, [...patches, ...patches]],
    });
  });

  it('passes over a held cluster, and neither changes nor removes it', async () => {
    const t = await setUp(2);
    await t.pass();
    const versions = () => clustersOf(t, ({ manifests }) => manifests[0].data.version ?? 'old');
    const change = { rollout: { maxUnavailable: 1 }, template: { manifests: [configMap('app', { version: 'new' })] } };
    expect(conditionOf(await t.edit({ ...change, hold: ['edge-10'] }), 'Stalled').reason).toBe('UnknownCluster');
    expect(await versions()).toEqual({ 'edge-100': 'old', 'edge-101': 'old' });
    await t.edit({ hold: ['edge-100'] });
    expect(await versions()).toEqual({ 'edge-100': 'old', 'edge-101': 'new' });
    await kube.patch(Work, (await t.works())[1].metadata, { status: statusAt(2, 'ready') }, 'status');
    const live = await t.edit({ clusterSelector: null, clusters: ['edge-101'] });
    expect([conditionOf(live, 'Ready').status, live.status.clusters[0].reason]).toEqual(['True', 'Held']);

    await kube.delete(ResourceBinding, live.metadata);
    await t.pass();
    expect([conditionOf(await t.pass(), 'Ready').reason, await versions()]).toEqual(['Held', { 'edge-100': 'old' }]);
  });

  it('names a cycle of dependencies, and writes no Work', async () => {
    const t = await setUp(1);
    const metadata = { namespace: t.namespace, name: 'base' };
    await kube.create(ResourceBinding, { metadata, spec: { template, dependsOn: ['app'] } });
    const live = await t.edit({ dependsOn: ['base'] });
    expect([conditionOf(live, 'Stalled').message, await t.works()]).toEqual([
      expect.stringContaining('app → base → app'),
      [],
    ]);
  });

  it('lists large Works a few at a time, and holds one copy of what they share', async () => {
    const t = await setUp(5);
    const manifests = [configMap('app', { text: 'x'.repeat(900_000) })];
    const binding = await t.edit({ template: { manifests } });
    const works = await listWorks(binding, kube);
    expect(works.map(({ spec }) => spec.manifests === binding.spec.template.manifests)).toEqual(Array(5).fill(true));
  });
});
