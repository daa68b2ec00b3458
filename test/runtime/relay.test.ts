import { expect, it } from 'vitest';
import { requestFor, timerFor } from '../../lib/queue/message.ts';
import { relayBatch } from '../../lib/runtime/relay.ts';
import probe from '../fixtures/probe.ts';
import { recordOf, startRuntime } from '../support/runtime.ts';

const key = { reconciler: 'probe', cluster: 'hub', namespace: 'n', name: 'a' };
const now = Date.parse('2030-01-01T00:00:00Z');

async function setUp() {
  const t = await startRuntime(probe, []);
  t.environment.now = () => now;
  const relay = (...messages) =>
    t.invoke((deadline) =>
      relayBatch(t.environment, { Records: messages.map((message) => recordOf(message, null)) }, deadline),
    );
  return { ...t, relay, released: async () => (await t.sqs.readState('test-probe.fifo')).visible };
}

it('releases no timer early, and delays each again by at most 15 minutes', async () => {
  const t = await setUp();
  await t.relay(...[1, 1001, 86_400_000].map((inMs) => timerFor(key, 'check', now + inMs)));
  expect([await t.released(), t.timers().map(({ DelaySeconds }) => DelaySeconds)]).toEqual([0, [1, 2, 900]]);
});

it('merges timers for one object and moment, but keeps a retry and another moment apart', async () => {
  const t = await setUp();
  const check = timerFor(key, 'check', now);
  await t.relay(check, check);
  await t.relay(check);
  expect(await t.released()).toBe(1);
  await t.relay({ ...check, nextAt: check.dueAt }, timerFor(key, 'check', now - 1), { ...check, name: 'b' });
  expect(await t.released()).toBe(4);
  await t.relay({ ...check, poll: true });
  expect(await t.released()).toBe(5);
});

it('passes on fields from a later release', async () => {
  const t = await setUp();
  await t.relay({ ...timerFor(key, 'check', now), priority: 3 });
  expect(t.sent).toMatchObject([{ queue: 'test-probe.fifo', priority: 3 }]);
});

it('dead-letters what is not a timer for one of its reconcilers, and releases the rest', async () => {
  const t = await setUp();
  const timer = timerFor(key, 'check', now);
  const answer = await t.relay('{', { ...timer, dueAt: undefined }, { ...timer, reconciler: 'removed' }, timer);
  expect([answer.batchItemFailures, await t.released(), (await t.sqs.readState('test-timers_dead')).visible]).toEqual([
    [],
    1,
    3,
  ]);
});

it('has the timers delivered again that it could not send on', async () => {
  const t = await setUp();
  t.server.down = true;
  expect(
    (await t.relay(timerFor(key, 'check', now), timerFor(key, 'check', now + 5000))).batchItemFailures,
  ).toHaveLength(2);
});

it('puts a routine timer off while its work queue is backed up, for longer each time and two minutes at most', async () => {
  const t = await setUp();
  const routine = (name, lateMs) => ({ ...timerFor({ ...key, name }, 'check', now - lateMs), routine: true });
  await t.environment.outbox.enqueue(
    Array.from({ length: 40 }, (_, n) => requestFor({ ...key, name: `o${n}` }, 'change')),
  );
  t.sent.length = 0;
  await t.relay(routine('due', 0), routine('late', 40_000), routine('overdue', 120_000), timerFor(key, 'retry', now));
  expect(Object.fromEntries(t.sent.map(({ name, DelaySeconds }) => [name, DelaySeconds ?? 'released']))).toEqual({
    due: 3,
    late: 40,
    overdue: 'released',
    a: 'released',
  });
  expect(t.timers()[1].dueAt).toBe(routine('late', 40_000).dueAt);
});

it('releases a routine timer if its queue is short, or its length cannot be read', async () => {
  const t = await setUp();
  await t.relay({ ...timerFor(key, 'check', now - 1), routine: true });
  t.environment.readLoad = () => Promise.reject(new Error('AccessDenied'));
  await t.relay({ ...timerFor(key, 'check', now), routine: true });
  expect(await t.released()).toBe(2);
});
