// Problems that never produce a dead letter, and so need alarms of their own: an object that has
// failed for good, has waited too long, or is stuck in deletion.
import { findCondition } from '../api/conditions.ts';
import type { Metadata } from '../api/object.ts';
import type { Outcome } from '../api/outcome.ts';
import type { RuntimeStatus } from '../api/runtime-status.ts';
import { parseDuration } from '../api/values/duration.ts';

/** Each is also the name of the metric that its alarm watches. */
export type Trouble = 'FailedForGood' | 'Overdue' | 'StuckDeletions';

/** The `Ready` reason of an object whose own finalizer is removed, while other finalizers remain. */
export const FINALIZED = 'Finalized';

const OVERDUE_AFTER_MS = 3_600_000;
const DELETION_STUCK_AFTER_MS = 15 * 60_000;
const ALARM_CHECK_PERIOD = '5m';

export function troubleOf(
  { metadata, status }: { metadata: Metadata; status?: RuntimeStatus | undefined },
  outcome: Outcome,
  now: number,
): Trouble | undefined {
  const olderThan = (time: string | undefined, ms: number): boolean => now - Date.parse(time ?? '') > ms;
  if (metadata.deletionTimestamp) {
    const stuck = outcome.reason !== FINALIZED && olderThan(metadata.deletionTimestamp, DELETION_STUCK_AFTER_MS);
    return stuck ? 'StuckDeletions' : undefined;
  }
  if (outcome.type === 'failedForGood') return outcome.expected ? undefined : 'FailedForGood';
  if (outcome.type !== 'waiting') return undefined;
  const since = findCondition(status?.conditions, 'Reconciling')?.lastTransitionTime;
  return (outcome.overdue ?? olderThan(since, OVERDUE_AFTER_MS)) ? 'Overdue' : undefined;
}

/**
 * The outcome with a check at least every five minutes. An alarm stays raised only while reconciles
 * keep reporting its cause. A failure is left as it is, since it is retried anyway.
 */
export function withFrequentChecks(outcome: Outcome): Outcome {
  if (outcome.type === 'failed') return outcome;
  const { type, checkEvery, checkAt } = outcome;
  // Waiting with no time given is checked every 30 s by default.
  const soonEnough = checkEvery
    ? parseDuration(checkEvery) <= parseDuration(ALARM_CHECK_PERIOD)
    : type === 'waiting' && !checkAt;
  return soonEnough ? outcome : { ...outcome, checkEvery: ALARM_CHECK_PERIOD };
}
