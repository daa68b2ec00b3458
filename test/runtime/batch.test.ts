// The runtime on a real API server. The batches are made by hand, because the embedded SQS never
// puts two messages of one FIFO group in a batch.
import { beforeAll, describe, expect, it } from 'vitest';
import {
  ConfigMap,
  defineReconciler,
  Event,
  failed,
  failedForGood,
  PermanentError,
  ready,
  Service,
  waiting,
} from '../../lib/api/index.ts';
import { sweep } from '../../lib/runtime/sweep.ts';
import { Probe } from '../fixtures/probe.ts';
import { installCrd, sharedCluster } from '../support/cluster/cluster.ts';
import { answer, startProxy } from '../support/cluster/proxy.ts';
import { conditionOf, newNamespace } from '../support/objects.ts';
import { recordOf, startRuntime } from '../support/runtime.ts';

let real, kube;
beforeAll(async () => {
  real = sharedCluster();
  kube = real.kube;
  await installCrd(kube, Probe);
});

const ACKNOWLEDGED = { batchItemFailures: [] };
const fail = () => failed('boom');
const counting = ({ status }) => ready({ count: (status?.count ?? 0) + 1 });

async function setUp(options, settings = {}, cluster = real.cluster) {
  const reconciler = defineReconciler(Probe, typeof options === 'function' ? { reconcile: options } : options);
  const runtime = await startRuntime(reconciler, [cluster], settings);
  const namespace = await newNamespace(kube);
  const create = (name, spec = {}) => kube.create(Probe, { metadata: { namespace, name }, spec });
  const probe = await create('a');
  const read = (name = 'a') => kube.get(Probe, { namespace, name });
  return {
    ...runtime,
    namespace,
    probe,
    request: runtime.requestAbout(probe),
    create,
    read,
    status: async (name?) => (await read(name)).status,
    ready: async () => conditionOf(await read(), 'Ready'),
    edit: (patch) => kube.patch(Probe, probe.metadata, patch),
    events: async () => (await kube.list(Event, { namespace })).map(({ reason, count }) => `${reason} ${count}`).sort(),
  };
}

describe('a batch', () => {
  it('reconciles a group once, however many records it has', async () => {
    const t = await setUp(counting);
    expect(await t.deliver(t.request, { ...t.request, cause: 'child' }, t.request)).toEqual(ACKNOWLEDGED);
    expect((await t.status()).count).toBe(1);
  });

  it('reconciles different objects concurrently', async () => {
    const everyone = Promise.withResolvers();
    let arrived = 0;
    const t = await setUp(async (probe) => {
      if (++arrived === 3) everyone.resolve();
      await everyone.promise;
      return counting(probe);
    });
    const [b, c] = [t.requestAbout(await t.create('b')), t.requestAbout(await t.create('c'))];
    expect(await t.deliver(t.request, b, t.request, c, b)).toEqual(ACKNOWLEDGED);
    for (const name of ['a', 'b', 'c']) expect((await t.status(name)).count).toBe(1);
  });

  it('acknowledges a failing group once its timer is on the way, and settles the others', async () => {
    const t = await setUp(({ metadata }) => (metadata.name === 'a' ? fail() : ready()));
    expect(await t.deliver(t.request, t.requestAbout(await t.create('b')), t.request)).toEqual(ACKNOWLEDGED);
    const { retry } = await t.status();
    expect(t.timers()).toMatchObject([{ name: 'a', nextAt: retry.nextAt, dueAt: retry.nextAt, DelaySeconds: 1 }]);
    expect([retry.attempts, conditionOf(await t.read('b'), 'Ready').status]).toEqual([1, 'True']);
  });

  it('fails every record of a group whose timer SQS refused, writes nothing for it, and settles the others', async () => {
    const t = await setUp(({ metadata }) => (metadata.name === 'a' ? fail() : ready()));
    const records = [t.request, t.requestAbout(await t.create('b')), t.request].map((request) => recordOf(request));
    records.push(recordOf(t.requestAbout(await t.create('misfiled')), records[0].attributes.MessageGroupId));
    await t.handle([]);
    t.server.down = true;
    const { batchItemFailures } = await t.handle(records);
    expect(batchItemFailures).toEqual([0, 2, 3].map((index) => ({ itemIdentifier: records[index].messageId })));
    expect([await t.status(), (await t.status('b')).observedGeneration]).toEqual([{ observedGeneration: -1 }, 1]);
  });

  it('dead-letters what it cannot read, unchanged and with the cause, and goes on', async () => {
    const t = await setUp(counting);
    const bad = [
      ['not json', 'it is not JSON'],
      ['null', 'Malformed message'],
      [JSON.stringify({ ...t.request, v: 2 }), 'Unknown message format version 2'],
      [JSON.stringify({ ...t.request, name: '../x' }), 'name: is not a valid name'],
      [JSON.stringify({ ...t.request, reconciler: 'other' }), 'came to the queue of "probe"'],
      [JSON.stringify({ ...t.request, cluster: 'unheard-of' }), 'no cluster "unheard-of"'],
    ];
    const records = [
      ...bad.map(([body]) => recordOf(body, 'g')),
      recordOf({ ...t.request, fromALaterRelease: 1 }, 'g'),
    ];
    expect(await t.handle(records)).toEqual(ACKNOWLEDGED);
    expect((await t.status()).count).toBe(1);
    const causes = new Map(
      t.deadLetters().map((letter) => [letter.MessageBody, letter.MessageAttributes.error.StringValue]),
    );
    for (const [body, cause] of bad) expect(causes.get(body)).toContain(cause);
  });

  it("drops requests for an object that is gone, and a retired cluster's timers", async () => {
    const t = await setUp(fail);
    const retired = { ...t.request, cluster: 'retired', dueAt: new Date().toISOString() };
    expect([await t.deliver({ ...t.request, name: 'gone' }, retired), t.sent]).toEqual([ACKNOWLEDGED, []]);
  });
});

describe('an outcome', () => {
  it('costs one read and one write, and no write when nothing changed', async () => {
    using proxy = await startProxy(real.credentials);
    const t = await setUp(() => ready({ value: 'x' }), {}, proxy.cluster);
    await t.deliver(t.request);
    await t.deliver(t.request);
    expect([proxy.requests.map((request) => request.split(' ')[0]), t.sent]).toEqual([['GET', 'PATCH', 'GET'], []]);
  });

  it('goes through retries, a dead letter and a redrive, with one live retry throughout', async () => {
    let broken = true;
    const t = await setUp((_, { attempt }) => (broken ? failed('boom', { status: { count: attempt } }) : ready()), {
      maxAttempts: 3,
    });
    const frozen = Date.now();
    t.environment.now = () => frozen;
    await t.deliver(t.request);
    await t.deliver(t.request);
    expect([t.timers().length, (await t.status()).retry.attempts]).toEqual([1, 1]);
    await t.deliver(t.request, t.timers()[0]);
    await t.deliver(t.timers()[0]);
    await t.deliver(t.timers()[1]);
    expect(await t.status()).toMatchObject({ count: 3, retry: { attempts: 3, nextAt: t.deadLetters()[0].nextAt } });
    await t.deliver(t.request, ...t.timers());
    expect([t.timers().length, t.deadLetters().length]).toEqual([2, 1]);

    await t.deliver(t.deadLetters()[0]);
    expect(t.deadLetters()[1].failure).toEqual({ error: 'boom', attempts: 4, since: t.deadLetters()[0].failure.since });
    broken = false;
    await t.deliver(t.deadLetters()[1]);
    expect([(await t.status()).retry, (await t.ready()).status, t.sent.length]).toEqual([undefined, 'True', 4]);
    expect(await t.events()).toEqual(['DeadLettered 2', 'Failed 2', 'Recovered 1']);
  });

  it("replaces a discarded dead letter once its time has passed, and counts a new generation's attempts from 1", async () => {
    const t = await setUp(fail, { maxAttempts: 1 });
    await t.deliver(t.request);
    t.clock.aheadMs = 31 * 60_000;
    await t.deliver(t.request);
    await t.edit({ spec: { value: 'new' } });
    await t.deliver(t.request);
    expect(t.deadLetters().map(({ failure }) => failure.attempts)).toEqual([1, 2, 1]);
  });

  it('spends no attempt on waiting', async () => {
    const t = await setUp(() => waiting('soon'), { maxAttempts: 1 });
    await t.deliver(t.request);
    for (let index = 0; index < 3; index++) await t.deliver(t.timers().at(-1));
    expect([(await t.status()).retry, t.deadLetters(), t.timers().length]).toEqual([undefined, [], 4]);
  });

  it('never asks again for the slot that has just fired, even on a clock that is behind', async () => {
    const t = await setUp(() => ready({}, { checkEvery: '10s' }));
    await t.deliver(t.request);
    await t.deliver(t.timers()[0]);
    expect(Date.parse(t.timers()[1].dueAt) - Date.parse(t.timers()[0].dueAt)).toBe(10_000);
  });

  it.each([() => failedForGood('no', { reason: 'Never' }), () => Promise.reject(new PermanentError('Never', 'no'))])(
    'sets no timer when failed for good (%#)',
    async (reconcile) => {
      const t = await setUp(reconcile);
      await t.deliver(t.request);
      await t.deliver(t.request);
      expect([conditionOf(await t.read(), 'Stalled').reason, t.sent, await t.events()]).toEqual([
        'Never',
        [],
        ['Never 1'],
      ]);
    },
  );

  it.each([
    ['returns nothing', () => {}, 'returned no outcome'],
    ['throws a string', () => Promise.reject('oops'), 'oops'],
    ['asks for a check in no unit', () => ready({}, { checkEvery: '5' }), 'is not a duration'],
    ['returns status of the wrong type', () => ready({ count: 'many' }), 'status.count'],
    ['fails with status of the wrong type', () => failed('x', { status: { count: 'many' } }), 'status.count'],
    ['returns status that is not JSON', () => ready({ count: 1n }), 'cannot be stored'],
    ['returns more status than etcd takes', () => ready({ value: 'x'.repeat(2e6) }), 'cannot be stored'],
    ['uses a kind that it does not own', (_, { children }) => children.get(Service, 'x'), 'Add it to owns'],
    ['impersonates without saying so', (_, { target }) => target({ serviceAccountName: 'x' }), 'needs impersonates'],
  ])('shows in status, and is retried once, when the reconciler %s', async (_, reconcile, message) => {
    const t = await setUp(reconcile);
    await t.deliver(t.request);
    expect([(await t.status()).retry.lastError, t.timers().length]).toEqual([expect.stringContaining(message), 1]);
  });
});

describe('a conflict', () => {
  it('is written again when the generation is the same, keeping what others wrote', async () => {
    const t = await setUp(async ({ metadata }) => {
      await kube.patch(Probe, metadata, { status: { count: 7 } }, 'status');
      return ready({ value: 'ours' });
    });
    await t.deliver(t.request);
    expect(await t.status()).toMatchObject({ observedGeneration: 1, count: 7, value: 'ours' });
  });

  it.each([
    ['edited', ({ metadata }) => kube.patch(Probe, metadata, { spec: { value: 'new' } })],
    [
      'replaced',
      async ({ metadata: { namespace, name } }) => {
        await kube.delete(Probe, { namespace, name });
        await kube.create(Probe, { metadata: { namespace, name } });
      },
    ],
  ])('writes nothing to an object that was %s meanwhile', async (_, change) => {
    const t = await setUp(async (probe) => {
      await change(probe);
      return ready({ value: 'stale' });
    });
    expect([await t.deliver(t.request), await t.status(), t.sent]).toEqual([
      ACKNOWLEDGED,
      { observedGeneration: -1 },
      [],
    ]);
  });

  it('sends no dead letter for an edited object, even if the reconciler caught the conflict', async () => {
    const t = await setUp(
      async ({ metadata }, { saveStatus }) => {
        await kube.patch(Probe, metadata, { spec: { value: 'new' } });
        return saveStatus({ count: 1 }).then(() => ready(), failed);
      },
      { maxAttempts: 1 },
    );
    expect([await t.deliver(t.request), await t.status(), t.sent]).toEqual([
      ACKNOWLEDGED,
      { observedGeneration: -1 },
      [],
    ]);
  });

  it('that never ends is tried four times, then left to a timer', async () => {
    using proxy = await startProxy(real.credentials);
    proxy.intercept = ({ method }, response) => method === 'PATCH' && answer(response, 409);
    const t = await setUp(() => ready(), {}, proxy.cluster);
    expect(await t.deliver(t.request)).toEqual(ACKNOWLEDGED);
    expect([proxy.requests.filter((request) => request.startsWith('PATCH')).length, t.timers().length]).toEqual([4, 1]);
  });
});

describe('a cluster that does not answer', () => {
  it.each([
    ['is cut off', (request) => request.socket.destroy()],
    ['forbids us', (_, response) => answer(response, 403)],
    ['hangs past the deadline', () => true],
  ])('and %s has its dead letter put back and one timer set', async (_, intercept) => {
    using proxy = await startProxy(real.credentials);
    const t = await setUp(fail, { maxAttempts: 1 }, proxy.cluster);
    await t.deliver(t.request);
    const [letter] = t.deadLetters();
    proxy.intercept = intercept;
    expect(
      await t.handle(
        [letter, t.request, letter].map((message) => recordOf(message)),
        2400,
      ),
    ).toEqual(ACKNOWLEDGED);
    expect(t.deadLetters().map(({ MessageBody }) => JSON.parse(MessageBody))).toEqual(
      Array(2).fill(JSON.parse(letter.MessageBody)),
    );
    expect([t.timers().map(({ DelaySeconds }) => DelaySeconds <= 31), (await t.status()).retry.attempts]).toEqual([
      [true],
      1,
    ]);
  });

  it.each([1, 10])(
    'piles up neither timers nor dead letters while it takes no writes (maxAttempts %i)',
    async (maxAttempts) => {
      using proxy = await startProxy(real.credentials);
      proxy.intercept = ({ method }, response) => method === 'PATCH' && answer(response, 503);
      const t = await setUp(fail, { maxAttempts }, proxy.cluster);
      await t.deliver(t.request);
      // This plays the relay's part for ten minutes, with a redrive in the middle.
      const fired = new Set();
      const idOf = ({ dueAt, nextAt }) => `${dueAt} ${nextAt}`;
      const fireNext = async () => {
        const [timer] = t
          .timers()
          .filter((each) => !fired.has(idOf(each)))
          .sort((a, b) => a.dueAt.localeCompare(b.dueAt));
        fired.add(idOf(timer));
        t.clock.aheadMs = Date.parse(timer.dueAt) - Date.now();
        await t.deliver(timer);
      };
      while (t.clock.aheadMs < 300_000 && fired.size < 50) await fireNext();
      await t.deliver(...t.deadLetters());
      while (t.clock.aheadMs < 600_000 && fired.size < 50) await fireNext();
      expect([fired.size < 50, t.deadLetters().length]).toEqual([true, maxAttempts === 1 ? 1 : 0]);

      proxy.intercept = undefined;
      while (!conditionOf(await t.read(), 'Stalled')) await fireNext();
      expect(t.deadLetters().at(-1).nextAt).toBe((await t.status()).retry.nextAt);
    },
  );

  it('does not stop the sweep of the others, whose requests are spread out', async () => {
    using proxy = await startProxy(real.credentials);
    proxy.intercept = (request) => request.socket.destroy();
    const t = await setUp(() => ready());
    for (let index = 0; index < 20; index++) await t.create(`p${index}`);
    t.environment.clusters = new Map([
      ['down', Object.assign(proxy.cluster, { name: 'down' })],
      ...t.environment.clusters,
    ]);
    const { failures } = await t.invoke((deadline) => sweep(t.environment, deadline));
    const delays = t.timers().flatMap(({ namespace, DelaySeconds }) => (namespace === t.namespace ? DelaySeconds : []));
    expect([failures.map(({ cluster }) => cluster), delays.length]).toEqual([['down'], 21]);
    expect(Math.max(...delays) - Math.min(...delays)).toBeGreaterThan(300);
  });
});

describe('the deadline', () => {
  const hang = () => new Promise(() => {});
  const briefly = (t, message) => t.handle([recordOf(message)], 1500);

  it('stops a reconcile in time, and resumes it without spending an attempt while it saves progress', async () => {
    const t = await setUp(
      async ({ status }, { saveStatus }) => {
        await saveStatus({ count: (status.count ?? 0) + 1 });
        return status.count === 2 ? ready() : hang();
      },
      { maxAttempts: 1 },
    );
    expect(await briefly(t, t.request)).toEqual(ACKNOWLEDGED);
    // Both the status write and the timer would have been refused after the invocation's deadline.
    expect([(await t.ready()).reason, t.timers().length]).toEqual(['Resuming', 1]);
    await briefly(t, t.timers()[0]);
    await briefly(t, t.timers()[1]);
    expect([(await t.ready()).status, (await t.status()).count, t.deadLetters()]).toEqual(['True', 3, []]);
  });

  it('counts a reconcile that hangs again and again as failing, and cuts it off from the cluster', async () => {
    let leaked;
    const t = await setUp(
      (_, context) => {
        leaked = context;
        return hang();
      },
      { maxAttempts: 2 },
    );
    await briefly(t, t.request);
    for (let index = 0; index < 2; index++) await briefly(t, t.timers()[index]);
    expect(t.deadLetters()).toMatchObject([
      { failure: { error: expect.stringContaining('without saving any progress') } },
    ]);
    await expect(leaked.saveStatus({ count: 1 })).rejects.toThrow('ran out of time');
  });
});

describe('a finalizer', () => {
  it('is there before the first side effect, and goes only after finalize has succeeded', async () => {
    const results = [failedForGood('stuck'), waiting('draining'), undefined];
    const t = await setUp({
      reconcile: async ({ metadata }) => ready({ value: (await kube.get(Probe, metadata)).metadata.finalizers.join() }),
      finalize: () => results.shift(),
    });
    await t.deliver(t.request);
    expect((await t.status()).value).toBe('test.outrigger.dev/probe');
    await kube.delete(Probe, t.probe.metadata);
    await t.deliver(t.request);
    expect((await t.status()).retry).toMatchObject({ attempts: 1, lastError: 'stuck' });
    await t.deliver(t.timers()[0]);
    expect((await t.ready()).message).toBe('draining');
    await t.deliver(t.timers()[1]);
    expect(await t.read()).toBeUndefined();
  });

  it('is not held by a spec that only zod refuses', async () => {
    const t = await setUp({ reconcile: () => ready(), finalize: () => {} });
    await t.deliver(t.request);
    await t.edit({ spec: { value: 'refused' } });
    await t.deliver(t.request);
    expect(await t.ready()).toMatchObject({ reason: 'InvalidSpec', message: 'spec.value: is not allowed' });
    await kube.delete(Probe, t.probe.metadata);
    await t.deliver(t.request);
    expect(await t.read()).toBeUndefined();
  });

  it("leaves others' finalizers in place, and finalizes once", async () => {
    const t = await setUp({
      reconcile: () => ready(),
      finalize: ({ status }, { saveStatus }) => saveStatus({ count: (status.count ?? 0) + 1 }),
    });
    await t.edit({ metadata: { finalizers: ['test.dev/other'] } });
    await t.deliver(t.request);
    await kube.delete(Probe, t.probe.metadata);
    await t.deliver(t.request);
    await t.deliver(t.request);
    expect(await t.read()).toMatchObject({ metadata: { finalizers: ['test.dev/other'] }, status: { count: 1 } });
  });
});

describe('children', () => {
  const parent = {
    owns: [ConfigMap],
    async reconcile({ spec }, { children }) {
      await children.delete(ConfigMap, 'foreign');
      if (spec.value) await children.delete(ConfigMap, 'child');
      else await children.apply(ConfigMap, { name: 'child', data: { a: 'ours' } });
      return ready({ count: (await children.list(ConfigMap)).length });
    },
  };

  it('are applied, listed and deleted, and objects of others are not', async () => {
    const t = await setUp(parent);
    await kube.create(ConfigMap, {
      metadata: { namespace: t.namespace, name: 'foreign', labels: { 'outrigger.dev/reconciler': 'probe' } },
    });
    await t.deliver(t.request);
    const child = await kube.get(ConfigMap, { namespace: t.namespace, name: 'child' });
    expect([child.metadata.ownerReferences, (await t.status()).count]).toMatchObject([
      [{ uid: t.probe.metadata.uid, controller: true }],
      1,
    ]);
    await t.edit({ spec: { value: 'none' } });
    await t.deliver(t.request);
    expect((await kube.list(ConfigMap, { namespace: t.namespace })).map(({ metadata }) => metadata.name)).toEqual([
      'foreign',
    ]);
  });

  it('are never adopted, even when made between our read and our write', async () => {
    using proxy = await startProxy(real.credentials);
    const t = await setUp(parent, {}, proxy.cluster);
    const theirs = { metadata: { namespace: t.namespace, name: 'child' }, data: { a: 'theirs' } };
    proxy.intercept = async ({ method, url }) => {
      if (method === 'PATCH' && url.includes('/configmaps/')) await kube.create(ConfigMap, theirs);
    };
    await t.deliver(t.request);
    await t.deliver(t.timers()[0]);
    expect((await t.status()).retry).toMatchObject({
      attempts: 2,
      lastError: expect.stringContaining('does not belong to Probe'),
    });
    expect((await kube.get(ConfigMap, theirs.metadata)).data).toEqual(theirs.data);
  });
});
