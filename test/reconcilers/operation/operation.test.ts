import { beforeAll, describe, expect, it } from 'vitest';
import { Lease } from '../../../lib/api/index.ts';
import { until } from '../../../lib/local/until.ts';
import reconciler from '../../../lib/reconcilers/operation/reconciler.ts';
import { Operation } from '../../../lib/reconcilers/operation/resource.ts';
import { openStepOf, StepClaim, ToldToStop } from '../../../lib/worker/claim.ts';
import { installCrd, sharedCluster } from '../../support/cluster/cluster.ts';
import { answer, startProxy } from '../../support/cluster/proxy.ts';
import { conditionOf, newNamespace } from '../../support/objects.ts';
import { createOperation } from '../../support/reconcilers/operations.ts';
import { startRuntime } from '../../support/runtime.ts';

const MINUTE = 60_000;
let c, kube;
beforeAll(async () => {
  c = sharedCluster();
  kube = c.kube;
  await installCrd(kube, Operation);
});

const fresh = ({ metadata }) => kube.get(Operation, metadata);
const edit = ({ metadata }, spec) => kube.patch(Operation, metadata, { spec });
const TWO_STEPS = [
  { name: 'bios', kind: 'firmware', parameters: { version: 1 } },
  { name: 'bmc', kind: 'firmware' },
];

async function setUp(cluster = c.cluster) {
  const runtime = await startRuntime(reconciler, [cluster], { sweepEvery: 'off' });
  const namespace = await newNamespace(kube);
  const time = () => new Date(runtime.environment.now()).toISOString();
  const pass = async (operation) => {
    await runtime.deliver(runtime.requestAbout(operation));
    return fresh(operation);
  };
  const create = (name, spec?, metadata?) => createOperation(kube, namespace, name, spec, metadata);
  return {
    ...runtime,
    namespace,
    time,
    pass,
    create,
    start: async (name, spec?) => pass(await create(name, spec)),
    async claim(operation) {
      const live = await fresh(operation);
      const claim = new StepClaim(live, openStepOf(live, ['firmware']));
      expect(await claim.take(kube, 'bench', time())).toBe(true);
      return claim;
    },
  };
}

describe('the target', () => {
  it('goes to one of 20 Operations at a time, in order, when each is reconciled twice at the same time', {
    tags: ['slow'],
  }, async () => {
    const { create, pass, claim, namespace } = await setUp();
    let waiting = [];
    for (let index = 0; index < 20; index++) waiting.push(await create(`op-${99 - index}`));
    for (let round = 0; round < 3; round++) {
      await Promise.all([...waiting, ...waiting].map(pass));
      // If the first met an Operation that had not saved its ticket yet, it asked for a check. This
      // is that check.
      await pass(waiting[0]);
      const active = (await kube.list(Operation, { namespace })).filter(({ status }) => status.phase === 'Active');
      expect(active.map(({ metadata }) => metadata.name)).toEqual([waiting[0].metadata.name]);
      await (await claim(waiting[0])).report(kube, { state: 'Succeeded' });
      await Promise.all([pass(waiting[0]), pass(waiting[0]), pass(waiting[2])]);
      waiting = waiting.slice(1);
    }
  });

  it('goes to the oldest even if that is first reconciled after the target was freed', async () => {
    const { start, create, claim, pass } = await setUp();
    const holder = await start('holder');
    // Early in a second, so that the two share their creation time.
    await until('a new second', () => Date.now() % 1000 < 300);
    const [older, younger] = [await create('z'), await create('a')];
    await pass(younger);
    await (await claim(holder)).report(kube, { state: 'Succeeded' });
    await pass(holder);
    expect([(await pass(younger)).status.phase, (await pass(older)).status.phase]).toEqual(['Pending', 'Active']);
  });

  it('goes to one of two Operations that cannot see each other', async () => {
    using proxy = await startProxy(c.credentials);
    const { create, pass } = await setUp(proxy.cluster);
    const both = Promise.withResolvers();
    let lists = 0;
    proxy.intercept = async ({ url }, response) => {
      if (!url.includes('labelSelector')) return false;
      if (++lists === 2) both.resolve();
      await both.promise;
      return answer(response, 200, { metadata: {}, items: [] });
    };
    const raced = await Promise.all([await create('a'), await create('b')].map(pass));
    expect(raced.map(({ status }) => status.phase).sort()).toEqual(['Active', 'Pending']);
  });

  it.each([
    ['selects by field', []],
    ['cannot select by field', ['elsewhere']],
  ])('is queued for by its exact text, on a server that %s', async (_, unrelated) => {
    using proxy = await startProxy(c.credentials);
    const { create, pass } = await setUp(proxy.cluster);
    const listed = [];
    proxy.intercept = async ({ url }, response) => {
      if (!url.includes('labelSelector')) return false;
      if (unrelated.length > 0 && url.includes('fieldSelector')) return answer(response, 400);
      const { pathname: path, searchParams } = new URL(url, 'http://127.0.0.1');
      const list = await c.cluster.connection.json({ path, query: Object.fromEntries(searchParams) });
      listed.push(...list.items.map(({ metadata }) => metadata.name));
      return answer(response, 200, list);
    };
    const target = ' rack=7,slot!=3\\é ';
    await create('elsewhere');
    await create('older', { target });
    const younger = await pass(await create('younger', { target }));
    expect(conditionOf(younger, 'Ready').message).toContain('is busy with Operation older.');
    expect(listed).toEqual([...unrelated, 'older', 'younger']);
  });

  it('fails an Operation at once under Reject, but only while the same target in the same namespace is busy', async () => {
    const { start, claim, pass } = await setUp();
    const holder = await start('holder');
    expect(conditionOf(await start('rejected', { whenBusy: 'Reject' }), 'Stalled')).toMatchObject({
      reason: 'TargetBusy',
      message: 'Step flash failed: target server is busy with Operation holder.',
    });
    expect((await start('other', { whenBusy: 'Reject', target: 'other' })).status.phase).toBe('Active');
    const elsewhere = await createOperation(kube, await newNamespace(kube), 'holder', { whenBusy: 'Reject' });
    expect((await pass(elsewhere)).status.phase).toBe('Active');

    await (await claim(holder)).report(kube, { state: 'Succeeded' });
    await kube.patch(Operation, holder.metadata, { status: { phase: 'Succeeded' } }, 'status');
    expect((await start('late', { whenBusy: 'Reject' })).status.phase).toBe('Active');
  });

  it.each([
    ['cancelled', 'Cancelled', (operation) => edit(operation, { cancel: true })],
    ['deleted', 'Deleted', ({ metadata }) => kube.delete(Operation, metadata)],
  ])('stays with a %s Operation until its worker has stopped or timed out', async (_, reason, interrupt) => {
    const { start, claim, pass, clock } = await setUp();
    const [first, second, third] = [await start('a'), await start('b'), await start('c')];
    const worker = await claim(first);
    await worker.report(kube, { log: ['erasing'] });
    await interrupt(first);
    expect((await pass(first)).status).toMatchObject({ phase: 'Failed', steps: [{ reason, log: ['erasing'] }] });
    expect((await pass(second)).status.phase).toBe('Pending');
    await worker.announce(kube, 'ended');
    expect(Boolean(await pass(first))).toBe(reason === 'Cancelled');
    expect((await fresh(second)).metadata.annotations).toEqual({ 'outrigger.dev/target-freed-by': first.metadata.uid });

    await claim(await pass(second));
    await interrupt(second);
    await pass(second);
    clock.aheadMs = 2 * MINUTE;
    expect((await pass(third)).status.phase).toBe('Pending');
    clock.aheadMs = 3 * MINUTE;
    expect((await pass(third)).status.phase).toBe('Active');
  });

  it('stays with a deleted Operation until its step with always has run', async () => {
    const { start, claim, pass } = await setUp();
    const first = await start('a', { steps: [TWO_STEPS[0], { ...TWO_STEPS[1], always: true }] });
    const second = await start('b');
    await kube.delete(Operation, first.metadata);
    expect((await pass(first)).status).toMatchObject({ phase: 'Active', steps: [{ reason: 'Deleted' }, {}] });
    const worker = await claim(first);
    await pass(first);
    expect((await pass(second)).status.phase).toBe('Pending');
    await worker.report(kube, { state: 'Succeeded' });
    expect([await pass(first), (await pass(second)).status.phase]).toEqual([undefined, 'Active']);
  });

  it('is free one heartbeat timeout after its holder was removed by force', async () => {
    const { start, pass, clock } = await setUp();
    const { metadata } = await start('holder');
    await kube.patch(Operation, metadata, { metadata: { finalizers: null } });
    await kube.delete(Operation, metadata);
    const next = await start('holder');
    expect((await pass(next)).status.phase).toBe('Pending');
    clock.aheadMs = 3 * MINUTE;
    expect((await pass(next)).status.phase).toBe('Active');
  });

  it('stays taken when somebody deletes its Lease', async () => {
    const { start, namespace } = await setUp();
    await start('holder');
    await kube.delete(Lease, (await kube.list(Lease, { namespace }))[0].metadata);
    expect(conditionOf(await start('next'), 'Ready').message).toBe('Target server is busy with Operation holder.');
  });
});

describe('a step', () => {
  it('goes to one of many workers, and opens only after the one before it has succeeded', async () => {
    const { start, pass, time, claim } = await setUp();
    const operation = await start('op', { steps: TWO_STEPS });
    const claims = Array.from({ length: 8 }, () => new StepClaim(operation, 0));
    const won = await Promise.all(claims.map((each) => each.take(kube, 'same-name', time())));
    expect(won.filter(Boolean)).toHaveLength(1);
    await expect(claims[won.indexOf(false)].report(kube, { state: 'Succeeded' })).rejects.toThrow(ToldToStop);
    expect(openStepOf(await pass(operation), ['firmware'])).toBeUndefined();

    await claims[won.indexOf(true)].report(kube, { state: 'Succeeded' });
    const opened = await pass(operation);
    expect([openStepOf(opened, ['firmware']), openStepOf(opened, ['inventory'])]).toEqual([1, undefined]);
    await (await claim(operation)).report(kube, { state: 'Failed', message: 'no power.' });
    const { status } = await pass(operation);
    expect(status).toMatchObject({ phase: 'Failed', steps: [{ state: 'Succeeded' }, { state: 'Failed' }] });
  });

  it('fails when nobody claims it in time, not counting the wait for the target', async () => {
    const { start, pass, clock } = await setUp();
    const [first, second] = [await start('a'), await start('b')];
    clock.aheadMs = 59 * MINUTE;
    expect((await pass(first)).status.phase).toBe('Active');
    clock.aheadMs = 60 * MINUTE;
    expect(conditionOf(await pass(first), 'Stalled')).toMatchObject({
      reason: 'StartTimeout',
      message: 'Step flash failed: no worker of kind firmware claimed it within 1h.',
    });
    expect((await pass(second)).status.phase).toBe('Active');
  });

  it('does not time out if a heartbeat is written just before the verdict would be', async () => {
    using proxy = await startProxy(c.credentials);
    const { start, pass, claim, clock, time } = await setUp(proxy.cluster);
    const operation = await start('op');
    const worker = await claim(operation);
    clock.aheadMs = 4 * MINUTE;
    proxy.intercept = async ({ url }) => {
      if (!url.includes('/status')) return;
      proxy.intercept = undefined;
      await worker.report(kube, { heartbeatAt: time() });
    };
    expect((await pass(operation)).status).toMatchObject({ phase: 'Active', steps: [{ state: 'Active' }] });
    expect(proxy.intercept).toBeUndefined();
  });

  it('has a timer for its retry, on which the last attempt can no longer report', async () => {
    const { start, pass, claim, clock, timers } = await setUp();
    const operation = await start('op', { heartbeatTimeout: '24h', steps: [{ ...TWO_STEPS[0], retries: 1 }] });
    const silent = await claim(operation);
    clock.aheadMs = 24 * 60 * MINUTE;
    const { status } = await pass(operation);
    expect(Date.parse(timers().at(-1).dueAt)).toBeLessThanOrEqual(Date.parse(status.steps[0].retryAt));
    clock.aheadMs += 5000;
    await claim(await pass(operation));
    await expect(silent.report(kube, { state: 'Succeeded' })).rejects.toThrow(ToldToStop);
    expect(conditionOf(await pass(operation), 'Ready').message).toBe(
      'Worker bench is running step bios, attempt 2 of 2.',
    );
  });

  it('is open in an Operation that was copied from a finished one', async () => {
    const { create, pass } = await setUp();
    const copy = await pass(await create('copy', {}, { labels: { 'outrigger.dev/settled': 'true', team: 'a' } }));
    expect([copy.metadata.labels, openStepOf(copy, ['firmware'])]).toEqual([{ team: 'a' }, 0]);
  });
});

describe('a verdict', () => {
  it('tells a late worker to stop, and cannot be changed through the API server', async () => {
    const { start, pass, claim, clock } = await setUp();
    const operation = await start('op');
    const worker = await claim(operation);
    clock.aheadMs = 3 * MINUTE;
    const finished = await pass(operation);
    await expect(worker.report(kube, { state: 'Succeeded' })).rejects.toThrow('has finished (HeartbeatTimeout)');
    for (const patch of [
      { status: { phase: 'Succeeded' } },
      { status: { phase: null } },
      { status: null },
      { status: { steps: null } },
      [{ op: 'replace', path: '/status/steps/0/state', value: 'Active' }],
    ]) {
      await expect(kube.patch(Operation, operation.metadata, patch, 'status')).rejects.toThrow('the verdict is final');
    }
    expect(await pass(operation)).toEqual(finished);
  });

  it.each(['Succeeded', 'Failed'])(
    'of %s survives edits to the spec, and the Operation is deleted after its ttl',
    async (state) => {
      const { start, pass, claim, clock, timers, namespace } = await setUp();
      const operation = await start('op');
      await (await claim(operation)).report(kube, { state });
      const { status } = await pass(operation);
      await edit(operation, { cancel: true, ttlAfterFinished: '1h' });
      expect((await pass(operation)).status).toMatchObject({
        phase: state,
        steps: status.steps,
        observedGeneration: 2,
      });
      expect(Date.parse(timers().at(-1).dueAt)).toBe(Date.parse(status.finishedAt) + 60 * MINUTE);
      expect(await kube.list(Lease, { namespace })).toEqual([]);
      clock.aheadMs = 60 * MINUTE;
      await pass(operation);
      expect(await pass(operation)).toBeUndefined();
    },
  );
});

it('has the API server refuse a spec that cannot work, and edits to what workers rely on', async () => {
  const { create } = await setUp();
  await expect(create('a', { steps: [] })).rejects.toThrow('at least 1 items');
  await expect(create('a', { steps: [TWO_STEPS[0], TWO_STEPS[0]] })).rejects.toThrow('a name of their own');
  await expect(create('a', { heartbeatTimeout: '0s' })).rejects.toThrow('at least 1s');
  const operation = await create('a', { steps: TWO_STEPS });
  const otherParameters = [{ ...TWO_STEPS[0], parameters: { version: 2 } }, TWO_STEPS[1]];
  for (const spec of [
    { target: 'b' },
    { heartbeatTimeout: '1m' },
    { steps: TWO_STEPS.toReversed() },
    { steps: otherParameters },
  ]) {
    await expect(edit(operation, spec)).rejects.toThrow('cannot change');
  }
});
