// The order in which the forwarder sends, against a queue that is worked off at a set rate.
import { afterEach, beforeEach, expect, it, vi } from 'vitest';
import { Pacer } from '../../lib/events/forwarder/pacer.ts';

let pacer, sent, queue, readLoad;
const advance = (ms) => vi.advanceTimersByTimeAsync(ms);
const keyOf = (namespace, name) => ({ reconciler: 'work', cluster: 'hub', namespace, name });
const touchMany = (namespace, count, details?, suffix = '') => {
  for (let n = 0; n < count; n++) pacer.touch(keyOf(namespace, `w${n}${suffix}`), 'change', details);
};
const workOff = (perSecond) => setInterval(() => queue.splice(0, 10), 10_000 / perSecond);

beforeEach(() => {
  vi.useFakeTimers({ now: 0 });
  [sent, queue] = [[], []];
  readLoad = () => ({ waiting: Math.max(queue.length - 40, 0), inFlight: Math.min(queue.length, 40), capacity: 40 });
  const send = async (requests) => {
    sent.push(...requests.map((request) => ({ ...request, ahead: queue.push(request) - 1, at: Date.now() })));
    return requests.map(() => undefined);
  };
  pacer = new Pacer(send, undefined, async () => readLoad());
});
afterEach(() => vi.useRealTimers());

it("sends one namespace's change at once during another's flood, with an invocation free for it", async () => {
  workOff(100);
  touchMany('busy', 300);
  await advance(1050);
  pacer.touch(keyOf('quiet', 'edited'), 'change');
  await advance(0);
  expect(sent.at(-1)).toMatchObject({ name: 'edited', at: 1050 });
  expect(sent.at(-1).ahead).toBeLessThanOrEqual(30);
  await advance(2200);
  expect([new Set(sent.map(({ name }) => name)).size, sent.length, pacer.pending]).toEqual([301, 301, 0]);
});

it('lets namespaces take turns, and within one the clusters that its Works are for', async () => {
  workOff(100);
  touchMany('platform', 300, {}, '.new-cluster');
  touchMany('other', 300);
  await advance(1000);
  const from = sent.length;
  pacer.touch(keyOf('platform', 'shop.edge-1'), 'change');
  await advance(1000);
  const later = sent.slice(from, from + 60);
  expect(later.findIndex(({ name }) => name === 'shop.edge-1')).toBeOneOf([0, 1, 2, 3]);
  expect(later.filter(({ namespace }) => namespace === 'other').length).toBeOneOf([29, 30, 31]);
});

it('goes on at ten a second while the queue seems full', async () => {
  readLoad = () => ({ waiting: 5000, inFlight: 40, capacity: 40 });
  touchMany('busy', 300);
  await advance(10_000);
  expect(sent.length).toBeGreaterThan(110);
  expect(sent.length).toBeLessThanOrEqual(120);
  await advance(20_000);
  expect(sent).toHaveLength(300);
});

it('sends a flood at once if the length of the queue is not known', async () => {
  readLoad = () => undefined;
  touchMany('busy', 300);
  await advance(1);
  expect(sent).toHaveLength(300);
});

it('sends the background slowly, hardly at all while changes wait, and at once for an object that then changes', async () => {
  workOff(1000);
  touchMany('a', 300, { background: true });
  await advance(900);
  expect(sent).toHaveLength(40);
  readLoad = () => ({ waiting: 10, inFlight: 40, capacity: 40 });
  await advance(20_000);
  pacer.touch(keyOf('a', 'w299'), 'child', { child: { resource: 'configmaps', namespace: 'a', name: 'c' } });
  await advance(0);
  // It names no child, since it stands for the background request too.
  expect([sent.length, sent.at(-1).name, sent.at(-1).changed]).toEqual([41, 'w299', undefined]);
  await advance(15_000);
  expect(sent).toHaveLength(51);
  readLoad = () => ({ waiting: 0, inFlight: 0, capacity: 40 });
  await advance(10_000);
  expect([sent.length, pacer.pending]).toEqual([300, 0]);
});

it('sends all of a flood when it is stopped, and none of the background', async () => {
  touchMany('busy', 100);
  touchMany('settled', 100, { background: true });
  const unsent = pacer.drain(10_000);
  await advance(0);
  expect([await unsent, sent.length, sent.every(({ namespace }) => namespace === 'busy')]).toEqual([0, 100, true]);
});
