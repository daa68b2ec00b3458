import { beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import * as z from 'zod';
import {
  ConfigMap,
  defineReconciler,
  defineResource,
  durationSchema,
  failedForGood,
  Lease,
  Namespace,
  ready,
  Service,
  ServiceAccount,
  validated,
  waiting,
} from '../../lib/api/index.ts';
import { outlineOf } from '../../lib/core/outline.ts';
import { Forwarder } from '../../lib/events/forwarder/forwarder.ts';
import { Cluster } from '../../lib/kube/cluster.ts';
import { until } from '../../lib/local/until.ts';
import { FleetPause } from '../../lib/queue/fleet-pause.ts';
import { sweep } from '../../lib/runtime/sweep.ts';
import { addSilentWebhook } from '../support/cluster/admission.ts';
import { installCrd, sharedCluster } from '../support/cluster/cluster.ts';
import { startProxy } from '../support/cluster/proxy.ts';
import { conditionOf, newNamespace } from '../support/objects.ts';
import { recordOf, startRuntime } from '../support/runtime.ts';

const Thing = defineResource({
  apiVersion: 'test.outrigger.dev/v1',
  kind: 'Thing',
  spec: z.object({
    names: z.array(z.string()).default([]),
    zone: validated(z.string().describe('Where.'), { rule: 'self == oldSelf', message: 'cannot move' }).default('a'),
    every: durationSchema.default('1m'),
  }),
  status: z.object({ claims: z.array(z.string()) }),
  validations: [{ rule: "self.metadata.name != 'reserved'", message: 'is taken' }],
});

let real, kube;
beforeAll(async () => {
  real = sharedCluster();
  kube = real.kube;
  await installCrd(kube, Thing);
});

/** Creates one Thing, and a runtime for a reconciler with these options, whose metrics are collected. */
async function setUp(options, spec = {}) {
  const reconciler = defineReconciler(Thing, options);
  const clusters = [
    { name: 'hub' },
    { name: 'edge', labels: { tier: 'edge' }, access: { kubeconfig: 'x', context: 'x' } },
  ];
  const t = await startRuntime(reconciler, [real.cluster, new Cluster('edge', real.credentials)], { clusters });
  const metrics = [];
  t.environment.telemetry.measure = (name, value, by) => metrics.push({ name, value, ...by });
  const namespace = await newNamespace(kube);
  const thing = await kube.create(Thing, { metadata: { namespace, name: 'it' }, spec });
  const read = () => kube.get(Thing, thing.metadata);
  const reconcileOnce = async () => {
    metrics.length = 0;
    expect(await t.deliver(t.requestAbout(thing))).toEqual({ batchItemFailures: [] });
    return read();
  };
  const edit = (patch) => kube.patch(Thing, thing.metadata, patch);
  const measured = (name) => metrics.filter((metric) => metric.name === name);
  return { ...t, reconciler, namespace, thing, read, reconcileOnce, edit, measured };
}

it('has the API server enforce rules on a field, on a duration and on the whole object', async () => {
  const t = await setUp({ reconcile: () => ready() });
  await expect(t.edit({ spec: { zone: 'b' } })).rejects.toThrow('cannot move');
  await expect(t.edit({ spec: { every: '10ms' } })).rejects.toThrow('at least 1s');
  const metadata = { namespace: t.namespace, name: 'reserved' };
  await expect(kube.create(Thing, { metadata, spec: {} })).rejects.toThrow('is taken');
});

it('prunes the children that are no longer wanted, and nothing of anybody else', async () => {
  const t = await setUp(
    {
      owns: [ConfigMap],
      async reconcile({ spec }, { children }) {
        for (const name of spec.names) await children.apply(ConfigMap, { name });
        await children.get(ConfigMap, 'fetched');
        await children.prune();
        return ready();
      },
    },
    { names: ['a', 'b', 'fetched'] },
  );
  await kube.create(Thing, { metadata: { namespace: t.namespace, name: 'other' }, spec: { names: ['others'] } });
  await t.deliver({ ...t.requestAbout(t.thing), name: 'other' });
  await t.reconcileOnce();
  await t.edit({ spec: { names: ['b'] } });
  await t.reconcileOnce();
  const left = await kube.list(ConfigMap, { namespace: t.namespace });
  expect(left.map(({ metadata }) => metadata.name)).toEqual(['b', 'fetched', 'others']);
});

it('requests a reconcile when a related object changes, by label, by annotation and by reference', async () => {
  const t = await setUp(
    {
      watches: [
        { kind: ServiceAccount, label: 'example.com/thing' },
        { kind: Namespace, annotation: 'example.com/thing' },
        { kind: ConfigMap, reference: ({ spec }) => spec.names },
      ],
      reconcile: () => ready(),
    },
    { names: ['first'] },
  );
  const { namespace } = t;
  const stopping = new AbortController();
  const { outbox, telemetry } = t.environment;
  const reconcilers = [outlineOf(t.reconciler)];
  const forwarder = new Forwarder({
    paceMs: 50,
    heartbeatEveryMs: 200,
    cluster: real.cluster,
    hub: 'hub',
    reconcilers,
    outbox,
    log: telemetry.log(),
  });
  const running = forwarder.run(stopping.signal);
  onTestFinished(() => [stopping.abort(), running][1]);
  const requestCount = (name = 'it') =>
    t.sent.filter((sent) => sent.namespace === namespace && sent.name === name).length;
  const expectRequestFrom = async (change) => {
    await expect.poll(() => forwarder.health()).toMatchObject({ ready: true, pending: 0 });
    const before = requestCount();
    await change();
    await expect.poll(() => requestCount()).toBe(before + 1);
  };
  const configMap = (name) => kube.create(ConfigMap, { metadata: { namespace, name } });

  await expectRequestFrom(() =>
    kube.create(ServiceAccount, { metadata: { namespace, name: 'x', labels: { 'example.com/thing': 'it' } } }),
  );
  await expectRequestFrom(() => kube.patch(ServiceAccount, { namespace, name: 'x' }, { metadata: { labels: null } }));
  await expectRequestFrom(() =>
    kube.patch(
      Namespace,
      { name: namespace },
      { metadata: { annotations: { 'example.com/thing': `${namespace}/it` } } },
    ),
  );
  await expectRequestFrom(t.reconcileOnce);
  await expectRequestFrom(() => configMap('first'));
  await expectRequestFrom(() => configMap('second').then(() => t.edit({ spec: { names: ['second'] } })));
  await expectRequestFrom(t.reconcileOnce);
  await expectRequestFrom(() => kube.delete(ConfigMap, { namespace, name: 'second' }));

  // The ConfigMap "first" is no longer referred to, so deleting it must cause no request. A later
  // change on the same watch shows that the forwarder has seen the deletion.
  await kube.create(Thing, { metadata: { namespace, name: 'marker' }, spec: { names: ['third'] } });
  await t.deliver({ ...t.requestAbout(t.thing), name: 'marker' });
  await expect.poll(() => requestCount('marker')).toBe(2);
  const before = requestCount();
  await kube.delete(ConfigMap, { namespace, name: 'first' });
  await configMap('third');
  await expect.poll(() => [requestCount('marker'), forwarder.health().pending]).toEqual([3, 0]);
  expect(requestCount()).toBe(before);

  const lease = () => kube.get(Lease, { namespace: 'outrigger-system', name: 'outrigger-heartbeat' });
  await kube.apply(Namespace, { metadata: { name: 'outrigger-system' } });
  await t.handle([recordOf(await until('a heartbeat', () => t.sent.find(({ type }) => type === 'heartbeat')))]);
  expect((await lease()).metadata.annotations['outrigger.dev/watching']).toContain('things.test.outrigger.dev');
});

it('refuses to watch a kind with no namespace by a label', () => {
  const watches = [
    { kind: Namespace, label: 'a' },
    { kind: Service, label: 'a' },
  ];
  expect(() => defineReconciler(Thing, { watches, reconcile: ready })).toThrow(
    /Namespace has no namespace.*annotation/,
  );
});

it('leaves a paused object alone, says so, and counts its next failure afresh', async () => {
  let runs = 0;
  const t = await setUp({ reconcile: () => Promise.reject(new Error(`run ${++runs}`)) });
  expect((await t.reconcileOnce()).status.retry.attempts).toBe(1);
  await t.edit({ metadata: { annotations: { 'outrigger.dev/paused': 'true' } } });
  const paused = await t.reconcileOnce();
  expect([runs, conditionOf(paused, 'Paused').status, paused.status.retry]).toEqual([1, 'True', undefined]);
  expect((await t.reconcileOnce()).metadata.resourceVersion).toBe(paused.metadata.resourceVersion);
  await t.edit({ metadata: { annotations: null } });
  const resumed = await t.reconcileOnce();
  expect([conditionOf(resumed, 'Paused'), resumed.status.retry.lastError]).toEqual([undefined, 'run 2']);
});

it('reconciles again when another writer has changed a shared status', async () => {
  let interfere = true;
  const t = await setUp({
    sharesStatus: true,
    async reconcile({ metadata, status }) {
      if (interfere) await kube.patch(Thing, metadata, { status: { claims: ['worker'] } }, 'status');
      interfere = false;
      return ready({ claims: [...(status.claims ?? []), 'reconciler'] });
    },
  });
  expect((await t.reconcileOnce()).status.claims).toEqual(['worker', 'reconciler']);
});

describe('the fleet pause', () => {
  const swallowing = (_, { target }) => {
    try {
      target({ serviceAccountName: 'default', cluster: 'edge' });
    } catch {}
    return ready();
  };
  const pauseFleet = async (t, cluster) => {
    t.environment.fleetPause = new FleetPause(t.sqs, 'test');
    await t.environment.fleetPause.pause(cluster, '2030-01-01T00:00:00Z');
  };

  it.each([undefined, 'hub', 'edge'])(
    'on %s leaves status and the finalizer as they are, and sets a timer',
    async (cluster) => {
      const t = await setUp({ impersonates: true, reconcile: swallowing, finalize: swallowing });
      await t.reconcileOnce();
      await kube.delete(Thing, t.thing.metadata);
      const before = await t.read();
      await pauseFleet(t, cluster);
      expect(await t.reconcileOnce()).toEqual(before);
      expect([t.timers().length, t.measured('Unreachable')]).toEqual([1, []]);

      t.environment.fleetPause = new FleetPause(t.sqs, 'test');
      await t.environment.fleetPause.resume([cluster]);
      await t.deliver(t.timers()[0]);
      expect(await t.read()).toBeUndefined();
    },
  );

  it('on another cluster stops nothing here', async () => {
    const t = await setUp({ reconcile: () => ready() });
    await pauseFleet(t, 'edge');
    expect((await t.reconcileOnce()).status.observedGeneration).toBe(1);
  });

  it('counts as on while it cannot be read', async () => {
    const t = await setUp({ reconcile: () => ready() });
    t.environment.fleetPause = new FleetPause(t.sqs, 'no-such-deployment');
    expect([(await t.reconcileOnce()).status.observedGeneration, t.timers().length]).toEqual([-1, 1]);
  });
});

describe('a problem that produces no dead letter', () => {
  const nextCheckIn = (t) => Date.parse(t.timers().at(-1).dueAt) - t.environment.now();

  it('is reported after an hour of waiting, and is then checked within five minutes', async () => {
    const t = await setUp({ reconcile: () => waiting('For ever.', { checkAt: new Date(Date.now() + 7_000_000) }) });
    await t.reconcileOnce();
    expect([t.measured('Overdue'), nextCheckIn(t) > 6_000_000]).toEqual([[], true]);
    t.clock.aheadMs = 3_700_000;
    await t.reconcileOnce();
    expect([t.measured('Overdue').length, nextCheckIn(t) <= 301_000]).toEqual([1, true]);
  });

  it.each([
    ['Overdue', waiting('Late.', { overdue: true }), waiting('Queued.', { overdue: false })],
    ['FailedForGood', failedForGood('Wrong.'), failedForGood('The test failed.', { expected: true })],
  ])('is %s as the reconciler says', async (name, troubled, calm) => {
    const outcomes = [troubled, calm];
    const t = await setUp({ reconcile: () => outcomes.shift() });
    await t.reconcileOnce();
    expect(t.measured(name)).toEqual([{ name, value: 1, reconciler: 'thing' }]);
    t.clock.aheadMs = 3_700_000;
    await t.reconcileOnce();
    expect(t.measured(name)).toEqual([]);
  });

  it('is a deletion that has taken 15 minutes', async () => {
    const t = await setUp({ reconcile: () => ready(), finalize: () => waiting('Held.') });
    await t.reconcileOnce();
    await kube.delete(Thing, t.thing.metadata);
    await t.reconcileOnce();
    expect(t.measured('StuckDeletions')).toEqual([]);
    t.clock.aheadMs = 16 * 60_000;
    await t.reconcileOnce();
    expect(t.measured('StuckDeletions')).toHaveLength(1);
  });

  it('is an alert, even on an object that is ready', async () => {
    const t = await setUp({ reconcile: (_, { alert }) => [alert('Halted', 'Look.'), ready()][1] });
    await t.reconcileOnce();
    expect([t.measured('Alerts').length, nextCheckIn(t) <= 301_000]).toEqual([1, true]);
  });
});

it('tells a reconciler of the fleet, but not how it is reached, and counts one read and one write', async () => {
  let seen;
  const t = await setUp({
    reconcile(_, { fleet }) {
      seen = fleet;
      return ready();
    },
  });
  await t.reconcileOnce();
  expect(seen.clusters[1]).toEqual({ name: 'edge', labels: { tier: 'edge' }, variables: {} });
  expect(t.measured('ApiRequests')).toMatchObject([{ value: 2 }]);
});

it('spreads a sweep over the time that its event names', async () => {
  const t = await setUp({ reconcile: () => ready() });
  await kube.create(Thing, { metadata: { namespace: t.namespace, name: 'second' }, spec: {} });
  await t.invoke((deadline) => sweep(t.environment, deadline, { spread: '5s' }));
  expect(t.timers().length).toBeGreaterThan(1);
  expect(Math.max(...t.timers().map(({ DelaySeconds }) => DelaySeconds))).toBeLessThanOrEqual(5);
});

it.each([
  [true, 1234567890123456789n],
  [undefined, Number(1234567890123456789n)],
])('reads large integers as exactIntegers: %s asks, and writes an unchanged status once', async (exactIntegers, id) => {
  const Chat = defineResource({
    apiVersion: 'test.outrigger.dev/v1',
    kind: 'Chat',
    spec: z.looseObject({}),
    status: z.object({ seen: z.looseObject({}) }),
  });
  await installCrd(kube, Chat);
  const seen = [];
  const reconcile = ({ spec }) => {
    seen.push(spec.id);
    return ready({ seen: { id: spec.id } });
  };
  using proxy = await startProxy(real.credentials);
  const t = await startRuntime(defineReconciler(Chat, { exactIntegers, reconcile }), [proxy.cluster]);
  const metadata = { namespace: await newNamespace(kube), name: 'a' };
  await kube.create(Chat, { metadata, spec: { id: 1234567890123456789n } });
  await t.deliver(t.requestAbout({ metadata }));
  await t.deliver(t.requestAbout({ metadata }));
  expect(seen).toEqual([id, id]);
  expect(proxy.requests.filter((request) => request.startsWith('PATCH'))).toHaveLength(1);
  const { status } = await real.cluster.client({ exactIntegers }).get(Chat, metadata);
  expect(status.seen.id).toBe(id);
});

it("logs each of the server's warnings once, unless the call takes them itself", async () => {
  const taken = [];
  const t = await setUp({
    async reconcile({ metadata: { namespace } }, { kube }) {
      const options = { dryRun: true, fieldValidation: 'Warn' };
      const create = (fields, more) =>
        kube.create(ConfigMap, { metadata: { namespace, name: 'a' }, ...fields }, { ...options, ...more });
      await create({ one: 1 });
      await create({ one: 1 });
      await create({ two: 1 }, { onWarning: (text) => taken.push(text) });
      return ready();
    },
  });
  const logged = [];
  t.environment.telemetry.logger.warn = (_, { detail }) => logged.push(detail);
  await t.reconcileOnce();
  expect([logged, taken]).toEqual([['unknown field "one"'], ['unknown field "two"']]);
});

it('raises an alert, and not the Unreachable alarm, when a webhook blocks the status write', async () => {
  const t = await setUp({ reconcile: () => ready() });
  await addSilentWebhook(kube, t.namespace, ['things/status'], { timeoutSeconds: 1 });
  const write = () =>
    kube.patch(Thing, t.thing.metadata, {}, 'status', { dryRun: true }).catch(({ message }) => message);
  await expect.poll(write).toContain('failed calling webhook');
  await t.reconcileOnce();
  expect(t.measured('Reconciles')).toMatchObject([{ outcome: 'unrecorded' }]);
  expect([t.measured('Unreachable').length, t.measured('Alerts').length, t.timers().length]).toEqual([0, 1, 1]);
});
