// A thousand busy instances on a simulated clock. The embedded SQS has no quota, and is kinder than the
// real one may be, so this has a model of SQS at the worst that its documentation allows.
import { afterEach, expect, it, vi } from 'vitest';
import { FleetPause, PAUSE_DELAY_MS } from '../../lib/queue/fleet-pause.ts';

const QUOTA = 30;
const wait = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
afterEach(() => vi.useRealTimers());

/** A receive returns one message at most, half of all short polls miss, and only the newest receipt handle works. */
function modelOfSqs() {
  const model = { tags: {}, callsBySecond: new Map(), messages: new Set() };
  const latency = () => wait(5 + Math.random() * 20);
  const operations = {
    ListQueueTagsCommand() {
      const second = Math.floor(Date.now() / 1000);
      model.callsBySecond.set(second, (model.callsBySecond.get(second) ?? 0) + 1);
      if (model.callsBySecond.get(second) > QUOTA) throw Object.assign(new Error(), { name: 'RequestThrottled' });
      return { Tags: { ...model.tags } };
    },
    DeleteMessageBatchCommand({ Entries }) {
      for (const { ReceiptHandle: handle } of Entries)
        if (handle.message.handle === handle) model.messages.delete(handle.message);
    },
    ChangeMessageVisibilityBatchCommand({ Entries }) {
      for (const { ReceiptHandle: handle } of Entries)
        if (handle.message.handle === handle) handle.message.visibleAt = 0;
    },
  };
  model.sqs = {
    url: (queue) => queue,
    callOptions: () => ({}),
    client: { send: (command) => latency().then(() => operations[command.constructor.name](command.input)) },
    send: (_, [{ MessageBody }]) => latency().then(() => model.messages.add({ Body: MessageBody, visibleAt: 0 }) && []),
    async receive(_, { waitSeconds, holdSeconds }) {
      await latency();
      if (waitSeconds === 0 && Math.random() < 0.5) return [];
      for (const end = Date.now() + waitSeconds * 1000; ; await wait(100)) {
        const visible = [...model.messages].filter(({ visibleAt }) => visibleAt <= Date.now());
        const message = visible[Math.floor(Math.random() * visible.length)];
        if (message) {
          Object.assign(message, { visibleAt: Date.now() + holdSeconds * 1000, handle: { message } });
          return [{ Body: message.Body, ReceiptHandle: message.handle }];
        }
        if (Date.now() >= end) return [];
      }
    },
  };
  return model;
}

it('keeps 1,000 instances that start cold well within the quota, and has each obey a pause within 2 s', async () => {
  vi.useFakeTimers({ toFake: ['Date', 'setTimeout'], loopLimit: 1e7 });
  const model = modelOfSqs();
  const [seconds, pausedAt] = [20, Date.now() + 10_000];
  const endsAt = Date.now() + seconds * 1000;
  setTimeout(() => Object.assign(model.tags, { 'outrigger:paused': 'then' }), pausedAt - Date.now());
  const reads = [];
  const running = Array.from({ length: 1000 }, async () => {
    const instance = new FleetPause(model.sqs, 'test', true);
    while (Date.now() < endsAt) {
      const at = Date.now();
      reads.push({ at, pauses: await instance.readCached(), ms: Date.now() - at });
      await wait(Math.random() * 2000);
    }
  });
  await Promise.all([vi.runAllTimersAsync(), ...running]);

  const late = reads.filter(({ at }) => at >= pausedAt + PAUSE_DELAY_MS);
  expect(late.length).toBeGreaterThan(2000);
  expect(late.filter(({ pauses }) => pauses.length === 0)).toEqual([]);
  const calls = [...model.callsBySecond.values()];
  expect(calls.reduce((a, b) => a + b) / seconds).toBeLessThan(QUOTA / 2);
});
