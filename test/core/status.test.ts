import { expect, it } from 'vitest';
import { failed, failedForGood, ready, waiting } from '../../lib/api/index.ts';
import { retryAt, statusAfter } from '../../lib/core/status.ts';

const retry = { attempts: 1, nextAt: 'later', lastError: 'x' };
const nothing = { send: 'nothing', retry: undefined };
const summary = ({ conditions }) => conditions.map(({ type, status, reason }) => `${type}=${status} ${reason}`);
const steps = [
  [ready(), nothing, ['Ready=True Reconciled']],
  [waiting('x'), nothing, ['Ready=False Waiting', 'Reconciling=True Waiting']],
  [failed('x'), { send: 'retry', retry }, ['Ready=False Failed', 'Reconciling=True Retrying']],
  [failed('x'), { send: 'deadLetter', retry }, ['Ready=False Failed', 'Stalled=True DeadLettered']],
  [failedForGood('x', { reason: 'bad zone!' }), nothing, ['Ready=False BadZone', 'Stalled=True BadZone']],
];

it('follows the kstatus convention from every state to every other', () => {
  for (const [first, firstDecision] of steps) {
    for (const [outcome, decision, expected] of steps) {
      const status = statusAfter(statusAfter(undefined, 1, first, firstDecision, 0), 2, outcome, decision, 0);
      expect([summary(status), status.observedGeneration, status.retry]).toEqual([expected, 2, decision.retry]);
    }
  }
});

it.each(['retry', 'deadLetter'])('is unchanged by a failure that does not count, after a %s', (send) => {
  const earlier = statusAfter(undefined, 1, failed('x'), { send, retry }, 0);
  expect(statusAfter(earlier, 1, failed('x'), { send: 'nothing', retry }, 99_000)).toEqual(earlier);
});

it('moves a transition time only when the status changes', () => {
  const first = statusAfter(undefined, 1, waiting('a'), nothing, 0);
  const second = statusAfter(first, 2, waiting('b'), nothing, 5000);
  const third = statusAfter(second, 2, ready(), nothing, 9000);
  expect([second, third].map(({ conditions }) => conditions[0].lastTransitionTime)).toEqual([
    '1970-01-01T00:00:00Z',
    '1970-01-01T00:00:09Z',
  ]);
});

it("keeps one sorted, bounded condition per type, and the runtime's fields out of the reconciler's reach", () => {
  const conditions = [
    { type: 'Zed', status: true, reason: 'A' },
    { type: 'Stalled', status: true, reason: 'Forged' },
    { type: 'Abc', status: true, reason: 'A' },
    { type: 'Abc', status: 'Unknown', reason: 'B', message: 'x'.repeat(99_999) },
  ];
  const status = statusAfter(
    { kept: 1, dropped: 1 },
    3,
    ready({ observedGeneration: 9, retry, dropped: undefined }, { conditions }),
    nothing,
    0,
  );
  expect(summary(status)).toEqual(['Abc=Unknown B', 'Ready=True Reconciled', 'Zed=True A']);
  expect(status.conditions[0].message).toHaveLength(2048);
  expect({ ...status, conditions: undefined }).toEqual({ kept: 1, observedGeneration: 3 });
});

it.each([
  [true, 'True'],
  [false, 'False'],
  ['True', 'True'],
  ['False', 'False'],
  ['Unknown', 'Unknown'],
])('writes the condition status %j as %s', (status, written) => {
  const outcome = ready({}, { conditions: [{ type: 'A', status, reason: 'R' }] });
  expect(statusAfter(undefined, 1, outcome, nothing, 0).conditions[0].status).toBe(written);
});

it('gives a new generation fresh attempts', () => {
  expect([1, 2].map((generation) => retryAt({ observedGeneration: 1, retry }, generation))).toEqual([retry, undefined]);
});
