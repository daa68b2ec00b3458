import { afterEach, beforeEach, expect, it, vi } from 'vitest';
import { Pacer } from '../../lib/events/forwarder/pacer.ts';

let pacer, sent, tries, refuse, latencyMs;
const key = (name = 'a') => ({ reconciler: 'work', cluster: 'hub', namespace: 'n', name });
const advance = (ms) => vi.advanceTimersByTimeAsync(ms);
const times = () => sent.map(({ at }) => at);

beforeEach(() => {
  vi.useFakeTimers({ now: 0 });
  [sent, tries, refuse, latencyMs] = [[], [], () => false, 0];
  pacer = new Pacer(async (requests) => {
    const at = Date.now();
    tries.push(requests.length);
    if (latencyMs) await new Promise((resolve) => setTimeout(resolve, latencyMs));
    sent.push(...requests.filter((request) => !refuse(request)).map((request) => ({ ...request, at })));
    return requests.map((request) => (refuse(request) ? 'refused' : undefined));
  });
});
afterEach(() => vi.useRealTimers());

async function churn(cause, forMs) {
  for (let elapsed = 0; elapsed < forMs; elapsed += 100) {
    pacer.touch(key(), cause);
    await advance(100);
  }
}

it('sends the first change at once, later ones once a second, and always the last', async () => {
  await churn('change', 2500);
  await advance(60_000);
  expect(times()).toEqual([0, 1000, 2000, 3000]);
});

it('slows to once in 10 s after children have kept changing for 30 s, and speeds up again after a lull', async () => {
  await churn('child', 55_000);
  await advance(15_000);
  pacer.touch(key(), 'child');
  await advance(0);
  expect(times().slice(29)).toEqual([29_000, 30_000, 40_000, 50_000, 60_000, 70_000]);
  await churn('child', 1500);
  expect(times().at(-1)).toBe(71_000);
});

it("never slows an object's own changes", async () => {
  await churn('child', 35_000);
  pacer.touch(key(), 'change');
  await advance(0);
  expect(sent.at(-1)).toMatchObject({ at: 35_000, cause: 'change' });
  await churn('change', 40_000);
  expect(times().slice(-2)).toEqual([74_000, 75_000]);
});

it('sends again for a change that came while a send was under way', async () => {
  latencyMs = 1500;
  await churn('change', 200);
  await advance(10_000);
  expect(times()).toEqual([0, 1500]);
});

it('keeps keys pending through an outage without hammering SQS, then sends each once', async () => {
  refuse = () => true;
  for (let index = 0; index < 1000; index++) pacer.touch(key(`k${index}`), 'change');
  await advance(60_000);
  expect([pacer.pending, pacer.refusal]).toEqual([1000, 'refused']);
  expect(tries.length).toBeLessThan(100);
  refuse = () => false;
  await advance(5000);
  expect([sent.length, new Set(sent.map(({ name }) => name)).size, pacer.pending, Math.max(...tries)]).toEqual([
    1000, 1000, 0, 10,
  ]);
});

it('sends again only the part of a batch that failed', async () => {
  refuse = ({ name }) => name === 'b' && Date.now() < 500;
  for (const name of ['a', 'b', 'c']) pacer.touch(key(name), 'change');
  await advance(5000);
  expect(sent.map(({ name }) => name)).toEqual(['a', 'c', 'b']);
});

it('sends what is held back when it stops, or says how much it could not', async () => {
  await churn('change', 300);
  expect([await pacer.drain(10_000), times(), vi.getTimerCount()]).toEqual([0, [0, 300], 0]);

  const blocked = new Pacer(async (requests) => requests.map(() => 'refused'));
  blocked.touch(key(), 'change');
  const draining = blocked.drain(10_000);
  await advance(10_000);
  expect([await draining, vi.getTimerCount()]).toEqual([1, 0]);
});

it('names the children that changed, unless anything else did, a send was refused or they are too many', async () => {
  const child = (name) => ({ child: { resource: 'configmaps', namespace: 'n', name } });
  const namesSent = async (...details) => {
    for (const each of details) pacer.touch(key(), 'child', each);
    await advance(1000);
    return sent.at(-1)?.changed?.map(({ name }) => name);
  };
  expect(await namesSent(child('x'), child('y'), child('x'))).toEqual(['x', 'y']);
  expect(await namesSent(child('x'), {}, child('y'))).toBeUndefined();
  refuse = () => true;
  await namesSent(child('refused'));
  refuse = () => false;
  expect([await namesSent(child('z')), sent.length]).toEqual([undefined, 3]);
  expect(await namesSent(...Array.from({ length: 101 }, (_, n) => child(`c${n}`)))).toBeUndefined();
});
