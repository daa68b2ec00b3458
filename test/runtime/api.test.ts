import { afterAll, beforeAll, describe, expect, it, onTestFinished } from 'vitest';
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
import { FleetPause } from '../../lib/queue/fleet-pause.ts';
import { sweep } from '../../lib/runtime/sweep.ts';
import { addSilentWebhook } from '../support/cluster/admission.ts';
import { installCrd, startCluster } from '../support/cluster/cluster.ts';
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
  real = await startCluster();
  kube = real.kube;
  await installCrd(kube, Thing);
});
afterAll(() => real?.stop());

/** One Thing, and a runtime for that reconciler whose metrics are on record. */
async function scene(options, spec = {}) {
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
  const pass = async () => {
    metrics.length = 0;
    expect(await t.deliver(t.wakeFor(thing))).toEqual({ batchItemFailures: [] });
    return read();
  };
  const edit = (patch) => kube.patch(Thing, thing.metadata, patch);
  const measured = (name) => metrics.filter((metric) => metric.name === name);
  return { ...t, reconciler, namespace, thing, read, pass, edit, measured };
}

it('has the API server enforce rules on a field, on a duration and on the whole object', async () => {
  const t = await scene({ reconcile: () => ready() });
  await expect(t.edit({ spec: { zone: 'b' } })).rejects.toThrow('cannot move');
  await expect(t.edit({ spec: { every: '10ms' } })).rejects.toThrow('at least 1s');
  const metadata = { namespace: t.namespace, name: 'reserved' };
  await expect(kube.create(Thing, { metadata, spec: {} })).rejects.toThrow('is taken');
});

it('prunes the children that are no longer wanted, and nothing of anybody else', async () => {
  const t = await scene(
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
  await t.deliver({ ...t.wakeFor(t.thing), name: 'other' });
  await t.pass();
  await t.edit({ spec: { names: ['b'] } });
  await t.pass();
  const left = await kube.list(ConfigMap, { namespace: t.namespace });
  expect(left.map(({ metadata }) => metadata.name)).toEqual(['b', 'fetched', 'others']);
});

it('wakes an object for a related one, by label, by annotation and by reference', async () => {
  const t = await scene(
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
  const forwarder = new Forwarder({ cluster: real.cluster, hub: 'hub', reconcilers, outbox, log: telemetry.log() });
  const running = forwarder.run(stopping.signal);
  onTestFinished(() => [stopping.abort(), running][1]);
  const wakes = (name = 'it') => t.sent.filter((sent) => sent.namespace === namespace && sent.name === name).length;
  const wakesBy = async (change) => {
    await expect.poll(() => forwarder.health()).toMatchObject({ ready: true, pending: 0 });
    const before = wakes();
    await change();
    await expect.poll(() => wakes()).toBe(before + 1);
  };
  const configMap = (name) => kube.create(ConfigMap, { metadata: { namespace, name } });

  await wakesBy(() =>
    kube.create(ServiceAccount, { metadata: { namespace, name: 'x', labels: { 'example.com/thing': 'it' } } }),
  );
  await wakesBy(() => kube.patch(ServiceAccount, { namespace, name: 'x' }, { metadata: { labels: null } }));
  await wakesBy(() =>
    kube.patch(
      Namespace,
      { name: namespace },
      { metadata: { annotations: { 'example.com/thing': `${namespace}/it` } } },
    ),
  );
  await wakesBy(t.pass);
  await wakesBy(() => configMap('first'));
  await wakesBy(() => configMap('second').then(() => t.edit({ spec: { names: ['second'] } })));
  await wakesBy(t.pass);
  await wakesBy(() => kube.delete(ConfigMap, { namespace, name: 'second' }));

  // A later change on the same watch shows that the one before it has been seen, and woke nothing.
  await kube.create(Thing, { metadata: { namespace, name: 'marker' }, spec: { names: ['third'] } });
  await t.deliver({ ...t.wakeFor(t.thing), name: 'marker' });
  await expect.poll(() => wakes('marker')).toBe(2);
  const before = wakes();
  await kube.delete(ConfigMap, { namespace, name: 'first' });
  await configMap('third');
  await expect.poll(() => [wakes('marker'), forwarder.health().pending]).toEqual([3, 0]);
  expect(wakes()).toBe(before);

  const lease = () => kube.get(Lease, { namespace: 'outrigger-system', name: 'outrigger-heartbeat' });
  await kube.create(Namespace, { metadata: { name: 'outrigger-system' } });
  await t.handle([recordOf(t.sent.find(({ type }) => type === 'heartbeat'))]);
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
  const t = await scene({ reconcile: () => Promise.reject(new Error(`run ${++runs}`)) });
  expect((await t.pass()).status.retry.attempts).toBe(1);
  await t.edit({ metadata: { annotations: { 'outrigger.dev/paused': 'true' } } });
  const paused = await t.pass();
  expect([runs, conditionOf(paused, 'Paused').status, paused.status.retry]).toEqual([1, 'True', undefined]);
  expect((await t.pass()).metadata.resourceVersion).toBe(paused.metadata.resourceVersion);
  await t.edit({ metadata: { annotations: null } });
  const resumed = await t.pass();
  expect([conditionOf(resumed, 'Paused'), resumed.status.retry.lastError]).toEqual([undefined, 'run 2']);
});

it('decides again when another has written the status that it shares', async () => {
  let interfere = true;
  const t = await scene({
    sharesStatus: true,
    async reconcile({ metadata, status }) {
      if (interfere) await kube.patch(Thing, metadata, { status: { claims: ['worker'] } }, 'status');
      interfere = false;
      return ready({ claims: [...(status.claims ?? []), 'reconciler'] });
    },
  });
  expect((await t.pass()).status.claims).toEqual(['worker', 'reconciler']);
});

describe('the brake', () => {
  const swallowing = (_, { target }) => {
    try {
      target({ serviceAccountName: 'default', cluster: 'edge' });
    } catch {}
    return ready();
  };
  const engage = async (t, cluster) => {
    t.environment.fleetPause = new FleetPause(t.sqs, 'test');
    await t.environment.fleetPause.pause(cluster, '2030-01-01T00:00:00Z');
  };

  it.each([undefined, 'hub', 'edge'])(
    'on %s leaves status and the finalizer as they are, and keeps the wake',
    async (cluster) => {
      const t = await scene({ impersonates: true, reconcile: swallowing, finalize: swallowing });
      await t.pass();
      await kube.delete(Thing, t.thing.metadata);
      const before = await t.read();
      await engage(t, cluster);
      expect(await t.pass()).toEqual(before);
      expect([t.timers().length, t.measured('Unreachable')]).toEqual([1, []]);

      t.environment.fleetPause = new FleetPause(t.sqs, 'test');
      await t.environment.fleetPause.resume([cluster]);
      await t.deliver(t.timers()[0]);
      expect(await t.read()).toBeUndefined();
    },
  );

  it('on another cluster stops nothing here', async () => {
    const t = await scene({ reconcile: () => ready() });
    await engage(t, 'edge');
    expect((await t.pass()).status.observedGeneration).toBe(1);
  });

  it('counts as on while it cannot be read', async () => {
    const t = await scene({ reconcile: () => ready() });
    t.environment.fleetPause = new FleetPause(t.sqs, 'no-such-deployment');
    expect([(await t.pass()).status.observedGeneration, t.timers().length]).toEqual([-1, 1]);
  });
});

describe('trouble that never dead-letters', () => {
  const nextCheckIn = (t) => Date.parse(t.timers().at(-1).dueAt) - t.environment.now();

  it('is reported after an hour of waiting, and is then checked within five minutes', async () => {
    const t = await scene({ reconcile: () => waiting('For ever.', { checkAt: new Date(Date.now() + 7_000_000) }) });
    await t.pass();
    expect([t.measured('Overdue'), nextCheckIn(t) > 6_000_000]).toEqual([[], true]);
    t.clock.aheadMs = 3_700_000;
    await t.pass();
    expect([t.measured('Overdue').length, nextCheckIn(t) <= 301_000]).toEqual([1, true]);
  });

  it.each([
    ['Overdue', waiting('Late.', { overdue: true }), waiting('Queued.', { overdue: false })],
    ['FailedForGood', failedForGood('Wrong.'), failedForGood('The test failed.', { expected: true })],
  ])('is %s as the reconciler says', async (name, troubled, calm) => {
    const outcomes = [troubled, calm];
    const t = await scene({ reconcile: () => outcomes.shift() });
    await t.pass();
    expect(t.measured(name)).toEqual([{ name, value: 1, reconciler: 'thing' }]);
    t.clock.aheadMs = 3_700_000;
    await t.pass();
    expect(t.measured(name)).toEqual([]);
  });

  it('is a deletion that has taken 15 minutes', async () => {
    const t = await scene({ reconcile: () => ready(), finalize: () => waiting('Held.') });
    await t.pass();
    await kube.delete(Thing, t.thing.metadata);
    await t.pass();
    expect(t.measured('StuckDeletions')).toEqual([]);
    t.clock.aheadMs = 16 * 60_000;
    await t.pass();
    expect(t.measured('StuckDeletions')).toHaveLength(1);
  });

  it('is an alert, even on an object that is ready', async () => {
    const t = await scene({ reconcile: (_, { alert }) => [alert('Halted', 'Look.'), ready()][1] });
    await t.pass();
    expect([t.measured('Alerts').length, nextCheckIn(t) <= 301_000]).toEqual([1, true]);
  });
});

it('tells a reconciler of the fleet, but not how it is reached, and counts one read and one write', async () => {
  let seen;
  const t = await scene({
    reconcile(_, { fleet }) {
      seen = fleet;
      return ready();
    },
  });
  await t.pass();
  expect(seen.clusters[1]).toEqual({ name: 'edge', labels: { tier: 'edge' }, variables: {} });
  expect(t.measured('ApiRequests')).toMatchObject([{ value: 2 }]);
});

it('sweeps within the time that its event names', async () => {
  const t = await scene({ reconcile: () => ready() });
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
  await t.deliver(t.wakeFor({ metadata }));
  await t.deliver(t.wakeFor({ metadata }));
  expect(seen).toEqual([id, id]);
  expect(proxy.requests.filter((request) => request.startsWith('PATCH'))).toHaveLength(1);
  const { status } = await real.cluster.client({ exactIntegers }).get(Chat, metadata);
  expect(status.seen.id).toBe(id);
});

it("logs each of the server's warnings once, unless the call takes them itself", async () => {
  const taken = [];
  const t = await scene({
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
  await t.pass();
  expect([logged, taken]).toEqual([['unknown field "one"'], ['unknown field "two"']]);
});

it('asks for a person when a webhook keeps status from being written, and calls no cluster unreachable', async () => {
  const t = await scene({ reconcile: () => ready() });
  await addSilentWebhook(kube, t.namespace, ['things/status'], { timeoutSeconds: 1 });
  const write = () =>
    kube.patch(Thing, t.thing.metadata, {}, 'status', { dryRun: true }).catch(({ message }) => message);
  await expect.poll(write).toContain('failed calling webhook');
  await t.pass();
  expect(t.measured('Reconciles')).toMatchObject([{ outcome: 'unrecorded' }]);
  expect([t.measured('Unreachable').length, t.measured('Alerts').length, t.timers().length]).toEqual([0, 1, 1]);
});
