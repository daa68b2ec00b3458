// What a reconciler can observe, and still do, once its attempt has been interrupted.
import { setImmediate as nextTurn } from 'node:timers/promises';
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { ConfigMap, defineReconciler, Event, ready } from '../../lib/api/index.ts';
import { Cluster } from '../../lib/kube/cluster.ts';
import { Probe } from '../fixtures/probe.ts';
import { installCrd, startCluster } from '../support/cluster/cluster.ts';
import { startProxy } from '../support/cluster/proxy.ts';
import { newNamespace } from '../support/objects.ts';
import { recordOf, startRuntime } from '../support/runtime.ts';

let real, kube;
beforeAll(async () => {
  real = await startCluster();
  kube = real.kube;
  await installCrd(kube, Probe);
});
afterAll(() => real?.stop());

/** One object in the hub, whose reconciler goes through a proxy. The cluster `edge` is paused. */
async function setUp(options) {
  const proxy = await startProxy(real.credentials);
  onTestFinished(() => proxy[Symbol.dispose]());
  const reconciler = defineReconciler(Probe, { impersonates: true, owns: [ConfigMap], ...options });
  const t = await startRuntime(reconciler, [proxy.cluster, new Cluster('edge', real.credentials)]);
  t.environment.fleetPause = { readCached: async () => [{ cluster: 'edge', since: '2030-01-01T00:00:00Z' }] };
  const outcomes = [];
  t.environment.telemetry.measure = (name, _, by) => name === 'Reconciles' && outcomes.push(by.outcome);
  const namespace = await newNamespace(kube);
  const probe = await kube.create(Probe, { metadata: { namespace, name: 'a' }, spec: {} });
  return {
    ...t,
    proxy,
    namespace,
    outcomes,
    read: () => kube.get(Probe, probe.metadata),
    reconcile: async (remainingMs?) =>
      expect(await t.handle([recordOf(t.wakeFor(probe))], remainingMs)).toEqual({ batchItemFailures: [] }),
  };
}

const INTERRUPTIONS = [
  {
    cause: 'the fleet pause',
    outcome: 'braked',
    timers: 1,
    interrupt: async (_, { target }) => target({ serviceAccountName: 'default', cluster: 'edge' }),
  },
  {
    cause: 'an edit of the object',
    outcome: 'superseded',
    timers: 0,
    async interrupt({ metadata }, { saveStatus }) {
      await kube.patch(Probe, metadata, { spec: { value: 'new' } });
      await saveStatus({ count: 1 });
    },
  },
];

/** Starts every kind of write that a context offers. `hub` is a target from before the interruption. */
function startWrites({ metadata: { namespace } }, context, hub) {
  const configMap = { metadata: { namespace, name: 'late' } };
  return [
    context.saveStatus({ value: 'late' }),
    context.children.apply(ConfigMap, { name: 'late' }),
    context.children.delete(ConfigMap, 'late'),
    context.children.prune(),
    ...[context.kube, hub.asAccount, hub.asController].flatMap((client) => [
      client.create(ConfigMap, configMap),
      client.apply(ConfigMap, configMap),
      client.patch(ConfigMap, configMap.metadata, {}),
      client.delete(ConfigMap, configMap.metadata),
    ]),
  ];
}

describe.each(INTERRUPTIONS)('after $cause', ({ outcome, timers, interrupt }) => {
  it('sends no further write, even for a reconciler that catches everything and returns ready', async () => {
    let results, requestsBefore;
    const t = await setUp({
      async reconcile(probe, context) {
        const hub = context.target({ serviceAccountName: 'default' });
        await interrupt(probe, context).catch(() => {});
        requestsBefore = t.proxy.requests.length;
        results = await Promise.allSettled(startWrites(probe, context, hub));
        context.event({ reason: 'Late', message: 'Too late.' });
        return ready({ value: 'late' });
      },
    });
    await t.reconcile();
    expect(results.map(({ reason }) => reason?.name)).toEqual(Array(16).fill('InterruptedError'));
    expect(t.proxy.requests.slice(requestsBefore)).toEqual([]);
    expect((await t.read()).status).toEqual({ observedGeneration: -1 });
    expect(await kube.list(Event, { namespace: t.namespace })).toEqual([]);
    expect([t.outcomes, t.timers().length]).toEqual([[outcome], timers]);
  });

  it('stops the reconciler at that call, and waits for a finally block, which may still read', async () => {
    const steps = [];
    const t = await setUp({
      async reconcile(probe, context) {
        try {
          await interrupt(probe, context);
          steps.push('carried on');
          return ready();
        } finally {
          await context.kube.get(Probe, probe.metadata);
          await nextTurn(undefined, { signal: context.signal });
          steps.push(`cleaned up, with ${t.outcomes.length} outcomes reported`);
        }
      },
    });
    await t.reconcile();
    expect([steps, t.outcomes]).toEqual([['cleaned up, with 0 outcomes reported'], [outcome]]);
  });

  it('leaves no unhandled rejection from calls that the reconciler never awaits', async () => {
    const unhandled = [];
    const collect = (reason) => unhandled.push(reason);
    process.on('unhandledRejection', collect);
    onTestFinished(() => void process.off('unhandledRejection', collect));
    const released = Promise.withResolvers();
    const readFinished = Promise.withResolvers();
    const t = await setUp({
      async reconcile(probe, context) {
        const hub = context.target({ serviceAccountName: 'default' });
        // Both are in flight at the interruption. The second has yet to make its write.
        void context.kube.get(ConfigMap, { namespace: t.namespace, name: 'held' }).finally(readFinished.resolve);
        void context.children.apply(ConfigMap, { name: 'held' });
        try {
          await interrupt(probe, context);
        } finally {
          startWrites(probe, context, hub);
        }
      },
    });
    t.proxy.intercept = async ({ url }) => {
      if (url.endsWith('/held')) await released.promise;
      return false;
    };
    await t.reconcile();
    released.resolve();
    await readFinished.promise;
    // Two more round trips through the proxy give the other held read time to finish as well.
    for (const _ of [1, 2]) await t.proxy.cluster.client().list(ConfigMap, { namespace: t.namespace });
    expect(t.proxy.requests.filter((request) => /^PATCH .*configmaps/.test(request))).toEqual([]);
    expect([unhandled, t.outcomes]).toEqual([[], [outcome]]);
  });

  it('reports the interruption, and no failure, for a reconciler that then hangs until the deadline', async () => {
    const t = await setUp({
      reconcile: (probe, context) => interrupt(probe, context).catch(() => new Promise(() => {})),
    });
    await t.reconcile(4500);
    expect([t.outcomes, (await t.read()).status]).toEqual([[outcome], { observedGeneration: -1 }]);
  });
});

it('lets an attempt unwind before it starts the next, when another writer has changed a shared status', async () => {
  const steps = [];
  const t = await setUp({
    sharesStatus: true,
    async reconcile({ metadata, status }, context) {
      steps.push('start');
      try {
        if (!status.count) await kube.patch(Probe, metadata, { status: { count: 7 } }, 'status');
        await context.saveStatus({ value: `saw ${status.count}` });
        return ready();
      } finally {
        await context.kube.get(Probe, metadata);
        steps.push('end');
      }
    },
  });
  await t.reconcile();
  expect([steps, t.outcomes]).toEqual([['start', 'end', 'start', 'end'], ['ready']]);
  expect((await t.read()).status).toMatchObject({ count: 7, value: 'saw 7' });
});

it('does not call the reconciler if the object is edited before its finalizer has been added', async () => {
  let calls = 0;
  const t = await setUp({ reconcile: () => ready({ count: ++calls }), finalize: () => {} });
  t.proxy.intercept = async ({ method }) => {
    if (method === 'PATCH') await kube.patch(Probe, { namespace: t.namespace, name: 'a' }, { spec: { value: 'new' } });
    return false;
  };
  await t.reconcile();
  expect([calls, t.outcomes]).toEqual([0, ['superseded']]);
});
