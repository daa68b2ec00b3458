import { describe, expect, it } from 'vitest';
import { ApiError, failed, failedForGood, ready, waiting } from '../../lib/api/index.ts';
import { decideRetry } from '../../lib/core/retry.ts';

const key = { reconciler: 'work', cluster: 'hub', namespace: 'a', name: 'b' };
const now = Date.parse('2030-01-01T00:00:00Z');
const [MINUTE, HOUR] = [60_000, 3_600_000];
const at = (ms) => new Date(now + ms).toISOString();
const retry = (attempts, inMs) => ({ attempts, nextAt: at(inMs), lastError: 'before' });
const decision = (inputs, policy = {}) =>
  decideRetry(
    { key, now, jitter: 0, tokens: [], retry: undefined, outcome: failed('boom'), ...inputs },
    { maxAttempts: 10, redriveEveryMs: 15 * MINUTE, sweepEveryMs: HOUR, ...policy },
  );

describe('a failure', () => {
  it.each([
    ['there is no retry', {}, 1],
    ['nextAt has passed', { retry: retry(2, -1) }, 3],
    ['any one request carries the recorded nextAt', { retry: retry(2, 5000), tokens: [at(1), at(5000), at(2)] }, 3],
    ['nextAt has been edited into nonsense', { retry: { ...retry(2, 0), nextAt: 'soon' } }, 3],
  ])('counts when %s', (_, inputs, attempts) => {
    expect(decision(inputs)).toMatchObject({ send: 'retry', retry: { attempts, lastError: 'boom' } });
  });

  it.each([[[]], [[at(1)]]])(
    'sends nothing and leaves retry alone while another timer is live (tokens %j)',
    (tokens) => {
      expect(decision({ retry: retry(2, 5000), tokens })).toEqual({ send: 'nothing', retry: retry(2, 5000) });
    },
  );

  it('backs off by doubling from 1 s, up to 15 minutes', () => {
    const delays = [0, 1, 2, 8, 10, 2000].map(
      (spent) => decision({ retry: retry(spent, 0) }, { maxAttempts: 9999 }).retry.nextAt,
    );
    expect(delays).toEqual([1000, 2000, 4000, 256_000, 15 * MINUTE, 15 * MINUTE].map(at));
  });

  it('is jittered by up to a quarter', () => {
    expect(decision({ retry: retry(2, 0), jitter: 0.5 }).retry.nextAt).toBe(at(3500));
  });

  it('waits for as long as the server asked', () => {
    expect(
      decision({ outcome: failed(new ApiError('busy', { status: 429, retryAfterMs: MINUTE })) }).retry.nextAt,
    ).toBe(at(MINUTE));
  });

  it.each([
    [15 * MINUTE, 30 * MINUTE],
    [undefined, 13 * 24 * HOUR],
  ])('becomes a dead deadLettered when its attempts are spent (redrive every %s ms)', (redriveEveryMs, lifeMs) => {
    expect(decision({ retry: retry(9, 0) }, { redriveEveryMs })).toEqual({
      send: 'deadLetter',
      retry: { attempts: 10, nextAt: at(lifeMs), lastError: 'boom' },
    });
  });

  it('is retried every 30 s, whether or not its attempts are spent, while status cannot be written', () => {
    const nextAt = new Date(decision({ outcome: waiting('x') }).dueAt).toISOString();
    for (const spent of [undefined, retry(9, 0)]) {
      expect(decision({ retry: spent, unwritable: true })).toMatchObject({ send: 'retry', retry: { nextAt } });
    }
  });

  it('gets one attempt from a redrive, and none from a sweep', () => {
    const deadLettered = retry(10, 30 * MINUTE);
    expect(decision({ retry: deadLettered, tokens: [deadLettered.nextAt] })).toMatchObject({
      send: 'deadLetter',
      retry: { attempts: 11 },
    });
    expect(decision({ retry: deadLettered }).send).toBe('nothing');
  });
});

describe('any other outcome', () => {
  it.each([ready(), waiting('x'), failedForGood('x')])('clears retry: $type', (outcome) => {
    expect(decision({ outcome, retry: retry(9, 0) }).retry).toBeUndefined();
  });

  it.each([ready(), failedForGood('x')])('sets no timer unless asked to: $type', (outcome) => {
    expect(decision({ outcome }).send).toBe('nothing');
  });

  it('checks a waiting object within 31 s when no time is given', () => {
    const { dueAt } = decision({ outcome: waiting('x') });
    expect(dueAt - now).toBeGreaterThanOrEqual(1000);
    expect(dueAt - now).toBeLessThan(31_000);
  });

  it('schedules checkEvery at fixed times for each object, always at least 1 s ahead', () => {
    const due = (offset, name = 'b') =>
      decision({ outcome: ready({}, { checkEvery: '10s' }), now: now + offset, key: { ...key, name } }).dueAt;
    const offsets = Array.from({ length: 300 }, (_, index) => index * 100);
    expect(new Set(offsets.map((offset) => due(offset) % 10_000)).size).toBe(1);
    expect(Math.min(...offsets.map((offset) => due(offset) - now - offset))).toBeGreaterThanOrEqual(1000);
    expect(Math.max(...offsets.map((offset) => due(offset) - now - offset))).toBeLessThan(11_000);
    expect(due(0, 'c')).not.toBe(due(0));
  });

  it('keeps checkAt as it is, delays one under 1 s away a little, and checks within 30 s for a past one', () => {
    const due = (inMs) => decision({ outcome: ready({}, { checkAt: new Date(now + inMs) }) }).dueAt;
    const nextSlot = decision({ outcome: waiting('x') }).dueAt;
    expect([due(1000), due(0), due(-HOUR)]).toEqual([now + 1000, nextSlot, nextSlot]);
    expect(due(999) - now).toSatisfy((lead) => lead >= 1000 && lead < 2000);
  });

  it('takes the sooner of two checks', () => {
    expect(decision({ outcome: ready({}, { checkEvery: '1000h', checkAt: new Date(now + 2000) }) }).dueAt).toBe(
      now + 2000,
    );
  });

  it('sets no timer for a check that is more than two sweeps away, unless the sweep is off', () => {
    const outcome = ready({}, { checkAt: new Date(now + 2 * HOUR + 1) });
    expect(decision({ outcome }).send).toBe('nothing');
    expect(decision({ outcome }, { sweepEveryMs: undefined }).send).toBe('check');
  });
});
