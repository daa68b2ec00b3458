// A large fleet on one real API server. The tests write the Works' status, as their reconciler would.
import { beforeAll, expect, it, onTestFinished } from 'vitest';
import { outlineOf } from '../../../lib/core/outline.ts';
import { Forwarder } from '../../../lib/events/forwarder/forwarder.ts';
import { until } from '../../../lib/local/until.ts';
import { Outbox } from '../../../lib/queue/outbox.ts';
import reconciler from '../../../lib/reconcilers/resource-binding/reconciler.ts';
import { ResourceBinding } from '../../../lib/reconcilers/resource-binding/resource.ts';
import { Work } from '../../../lib/reconcilers/work/resource.ts';
import { installCrd, sharedCluster } from '../../support/cluster/cluster.ts';
import { answer, startProxy } from '../../support/cluster/proxy.ts';
import { conditionOf, configMap, newNamespace } from '../../support/objects.ts';
import { drifted, statusAt } from '../../support/reconcilers/works.ts';
import { startRuntime } from '../../support/runtime.ts';

let c, kube;
beforeAll(async () => {
  c = sharedCluster();
  kube = c.kube;
  await Promise.all([installCrd(kube, ResourceBinding), installCrd(kube, Work)]);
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
  expect(t.proxy.requests.map((line) => line.split(' ')[0])).toEqual(['GET', 'GET']);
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
