// Controllers of kinds that are not ours, on a real API server and with their generated roles.
import { describe, expect, it } from 'vitest';
import {
  ClusterRole,
  ConfigMap,
  Deployment,
  defineController,
  Event,
  failed,
  failedForGood,
  Namespace,
  RoleBinding,
  ready,
  Secret,
  waiting,
} from '../../lib/api/index.ts';
import { ControllerFailure } from '../../lib/core/failure-record.ts';
import { sweep } from '../../lib/runtime/sweep.ts';
import { sharedCluster } from '../support/cluster/cluster.ts';
import { answer } from '../support/cluster/proxy.ts';
import { app, conditionOf, unique } from '../support/objects.ts';
import { startWithOwnRole } from '../support/own-role.ts';
import { recordOf } from '../support/runtime.ts';

const real = sharedCluster();
const { kube } = real;

/** A controller that selects by a label of its own, and one object that has it. */
async function setUp(kind, options, settings = {}, body = {}) {
  const name = unique('c');
  const labels = { [name]: 'yes' };
  const controller = defineController(kind, { name, select: { labels }, ...options });
  const t = await startWithOwnRole(real, controller, settings);
  // The clock stands still, so that no retry comes due while the API server is slow.
  const startedAt = Date.now();
  t.environment.now = () => startedAt + t.clock.aheadMs;
  const namespace = kind.namespaced ? t.namespace : undefined;
  const object = await kube.create(kind, {
    ...body,
    metadata: { namespace, name: unique('a'), ...body.metadata, labels },
  });
  const edit = (patch) => kube.patch(kind, object.metadata, patch);
  return {
    ...t,
    name,
    object,
    edit,
    run: () => t.reconcile(object),
    read: () => kube.get(kind, object.metadata),
    failure: () => t.failureOf(object),
    deselect: () => edit({ metadata: { labels: { [name]: null } } }),
    async events() {
      const all = await kube.list(Event, { namespace: namespace ?? 'default' });
      return all.filter(({ involvedObject }) => involvedObject.uid === object.metadata.uid).map(({ reason }) => reason);
    },
    /** The names that a sweep finds. It runs as an administrator, since its role is another. */
    async swept() {
      const before = t.timers().length;
      await t.invoke((deadline) => sweep({ ...t.environment, clusters: new Map([['hub', real.cluster]]) }, deadline));
      return t
        .timers()
        .slice(before)
        .map((timer) => timer.name);
    },
  };
}

function switchable() {
  const state = { outcome: failed('boom'), reconcile: () => state.outcome };
  return state;
}

describe('a healthy object', () => {
  it.each([
    ['ConfigMap', ConfigMap, {}],
    ['Deployment', Deployment, { spec: app().spec }],
    ['Namespace', Namespace, {}],
  ])('costs two reads and no write as a %s', async (_, kind, body) => {
    const seen = [];
    const t = await setUp(kind, { reconcile: ({ metadata }) => seen.push(metadata.name) && ready() }, {}, body);
    t.hub.requests.length = 0;
    await t.run();
    expect(seen).toEqual([t.object.metadata.name]);
    expect(t.hub.requests.map((line) => line.split(' ')[0])).toEqual(['GET', 'GET']);
    expect([await t.failure(), t.sent]).toEqual([undefined, []]);
  });

  it('is not given to a controller that does not select it', async () => {
    const t = await setUp(ConfigMap, { reconcile: () => failed('called') });
    await t.deselect();
    await t.run();
    expect([await t.failure(), t.sent, await t.swept()]).toEqual([undefined, [], []]);
  });

  it('is named by one key only', async () => {
    const t = await setUp(Namespace, { reconcile: () => failed('called') });
    await t.deliver({ ...t.requestAbout(t.object), namespace: 'default' });
    expect(t.deadLetters().map((each) => each.MessageAttributes.error.StringValue)).toEqual([
      expect.stringContaining('a Namespace has no namespace'),
    ]);
    expect(t.timers()).toEqual([]);
  });
});

describe('a failing object', () => {
  it.each([
    ['ConfigMap', ConfigMap, {}],
    ['ClusterRole with colons in its name', ClusterRole, { metadata: { name: unique('System:test:Role') } }],
  ])('goes through retries, a dead letter and a redrive as a %s, and is never written to', async (_, kind, body) => {
    const state = switchable();
    const t = await setUp(kind, { reconcile: state.reconcile }, { maxAttempts: 3 }, body);
    await t.run();
    await t.run();
    expect([t.timers().length, await t.failure()]).toMatchObject([
      1,
      {
        spec: { controller: t.name, subject: { kind: kind.kind, name: t.object.metadata.name } },
        status: { retry: { attempts: 1, lastError: 'boom' } },
      },
    ]);
    await t.deliver(t.timers()[0]);
    await t.deliver(t.timers()[1]);
    await t.run();
    expect([t.timers().length, t.deadLetters()]).toMatchObject([2, [{ failure: { error: 'boom', attempts: 3 } }]]);
    expect(conditionOf(await t.failure(), 'Stalled').reason).toBe('DeadLettered');

    state.outcome = ready();
    await t.deliver(t.deadLetters()[0]);
    expect(await t.failure()).toBeUndefined();
    expect((await t.events()).sort()).toEqual(['DeadLettered', 'Failed', 'Recovered']);
    expect(await t.read()).toEqual(t.object);
  });

  it('starts its attempts afresh after an edit, though its kind has no generation', async () => {
    const t = await setUp(ConfigMap, { reconcile: () => failed('boom') });
    await t.run();
    await t.deliver(t.timers()[0]);
    await t.edit({ metadata: { annotations: { note: 'no edit' } } });
    await t.run();
    expect((await t.failure()).status.retry.attempts).toBe(2);
    await t.edit({ data: { corrected: 'yes' } });
    await t.run();
    expect([(await t.failure()).status.retry.attempts, t.timers().length]).toEqual([1, 3]);
  });

  it("keeps nothing that depends on a Secret's values", async () => {
    const t = await setUp(Secret, { reconcile: () => failed('boom') }, {}, { stringData: { pin: '1234' } });
    await t.run();
    const before = await t.failure();
    await t.edit({ stringData: { pin: '4321' } });
    await t.run();
    expect(await t.failure()).toEqual(before);
  });

  it('has a record for each controller of its kind', async () => {
    const first = await setUp(ConfigMap, { reconcile: () => failed('first') });
    const second = await setUp(ConfigMap, { select: {}, reconcile: () => failedForGood('second') });
    await Promise.all([first.run(), second.reconcile(first.object)]);
    const records = [await first.failure(), await second.failureOf(first.object)];
    expect(records.map((record) => conditionOf(record, 'Ready').message)).toEqual(['first', 'second']);
    expect(second.sent).toEqual([]);
  });

  it.each(['deleted', 'deselected'])('loses its record at the next sweep if it is %s unnoticed', async (how) => {
    const t = await setUp(ConfigMap, { reconcile: () => failedForGood('never') });
    await t.run();
    await (how === 'deleted' ? kube.delete(ConfigMap, t.object.metadata) : t.deselect());
    expect([Boolean(await t.failure()), await t.swept()]).toEqual([true, [t.object.metadata.name]]);
    await t.deliver(t.timers()[0]);
    expect([await t.failure(), await t.swept()]).toEqual([undefined, []]);
  });

  it('piles up neither timers nor dead letters while its record cannot be written', async () => {
    const t = await setUp(ConfigMap, { reconcile: () => failed('boom') }, { maxAttempts: 2 });
    t.hub.intercept = ({ method }, response) => method !== 'GET' && answer(response, 503);
    await t.run();
    for (let round = 0; round < 3; round++) await t.deliver(...t.timers());
    const later = t
      .timers()
      .slice(1)
      .map(({ dueAt }) => Date.parse(dueAt) % 30_000);
    expect([new Set(later).size, t.deadLetters()]).toEqual([1, []]);
  });

  it("has a record that the administrator of the object's namespace cannot write", async () => {
    const t = await setUp(ConfigMap, { reconcile: () => failed('boom') });
    await t.run();
    const account = { namespace: t.namespace, name: 'tenant' };
    await kube.create(RoleBinding, {
      metadata: account,
      roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: 'cluster-admin' },
      subjects: [{ kind: 'ServiceAccount', ...account }],
    });
    const tenant = real.cluster.client({ as: account });
    await expect.poll(() => tenant.get(ConfigMap, t.object.metadata).catch(() => undefined)).toBeDefined();
    await expect(tenant.delete(ControllerFailure, (await t.failure()).metadata)).rejects.toMatchObject({ status: 403 });
  });

  it.each([
    ['returns status', () => ready({ count: 1 }), 'A controller has no status of its own'],
    ['saves status', (_, context) => context.saveStatus({ count: 1 }), 'A controller has no status of its own'],
    ['hangs', () => new Promise(() => {}), "ran into the function's deadline"],
  ])('says so when the controller %s', async (_, reconcile, text) => {
    const t = await setUp(ConfigMap, { reconcile });
    await t.handle([recordOf(t.requestAbout(t.object))], 3000);
    expect((await t.failure()).status.retry.lastError).toContain(text);
  });
});

describe('a waiting object', () => {
  it('has no record, and is overdue after an hour of checks', async () => {
    const t = await setUp(ConfigMap, { reconcile: () => waiting('Not yet.', { checkEvery: '40m' }) });
    const overdue = [];
    const measure = t.environment.telemetry.measure.bind(t.environment.telemetry);
    t.environment.telemetry.measure = (name, ...rest) => {
      if (name === 'Overdue') overdue.push(t.clock.aheadMs / 60_000);
      measure(name, ...rest);
    };
    await t.run();
    for (const minutes of [40, 80]) {
      t.clock.aheadMs = minutes * 60_000;
      await t.deliver(t.timers().at(-1), t.requestAbout(t.object));
    }
    expect([overdue, await t.failure(), t.deadLetters()]).toEqual([[80], undefined, []]);
  });
});

describe('finalize', () => {
  it.each(['deleted', 'deselected'])('runs when the object is %s, and is retried until it succeeds', async (how) => {
    const state = switchable();
    const t = await setUp(ConfigMap, { reconcile: () => ready(), finalize: state.reconcile });
    await t.run();
    expect((await t.read()).metadata.finalizers).toEqual([`outrigger.dev/${t.name}`]);
    await (how === 'deleted' ? kube.delete(ConfigMap, t.object.metadata) : t.deselect());
    state.outcome = failedForGood('boom');
    await t.run();
    expect([(await t.read()).metadata.finalizers.length, (await t.failure()).status.retry.attempts]).toEqual([1, 1]);
    state.outcome = undefined;
    await t.deliver(t.timers()[0]);
    expect([(await t.read())?.metadata.finalizers, await t.failure()]).toEqual([undefined, undefined]);
  });

  it('is found by the sweep when the event of a deselection was lost', async () => {
    const t = await setUp(Namespace, { reconcile: () => ready(), finalize() {} });
    await t.run();
    await t.deselect();
    expect(await t.swept()).toEqual([t.object.metadata.name]);
    await t.deliver(t.timers()[0]);
    expect([(await t.read()).metadata.finalizers, await t.swept()]).toEqual([undefined, []]);
  });

  it("lets go of an object that it has edited itself, and leaves others' finalizers", async () => {
    const finalize = async ({ metadata }, context) => {
      await context.kube.patch(Deployment, metadata, { spec: { minReadySeconds: 7 } });
    };
    const body = { spec: app().spec, metadata: { finalizers: ['example.com/other'] } };
    const t = await setUp(Deployment, { reconcile: () => ready(), finalize }, {}, body);
    await t.run();
    await kube.delete(Deployment, t.object.metadata);
    await t.run();
    expect(await t.read()).toMatchObject({
      spec: { minReadySeconds: 7 },
      metadata: { finalizers: ['example.com/other'] },
    });
    expect(t.sent).toEqual([]);
  });
});

describe('a pause', () => {
  it('by annotation leaves the object alone, and ends its retries', async () => {
    const t = await setUp(ConfigMap, { reconcile: () => failed('boom') });
    await t.run();
    await t.edit({ metadata: { annotations: { 'outrigger.dev/paused': 'true' } } });
    await t.deliver(t.timers()[0]);
    expect([t.timers().length, await t.failure()]).toEqual([1, undefined]);
  });

  it('of the fleet holds the request, and makes no call', async () => {
    const t = await setUp(ConfigMap, { reconcile: () => failed('called') });
    t.environment.fleetPause = { readCached: async () => [{}] };
    t.hub.requests.length = 0;
    await t.run();
    expect([t.hub.requests, t.timers()]).toMatchObject([[], [{ cause: 'check' }]]);
  });
});
