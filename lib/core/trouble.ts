// Trouble that never dead-letters, and so needs alarms of its own.
import { findCondition } from '../api/conditions.ts';
import type { Outcome } from '../api/outcome.ts';
import type { Instance } from '../api/resource.ts';
import { parseDuration } from '../api/values/duration.ts';

export type Trouble = 'FailedForGood' | 'Overdue' | 'StuckDeletions';

/** The reason of an object that we have let go, and that others' finalizers still hold. */
export const FINALIZED = 'Finalized';

const PATIENCE_MS = 3_600_000;
const DELETION_PATIENCE_MS = 15 * 60_000;
const WATCHFUL_PERIOD = '5m';

export function troubleOf({ metadata, status }: Instance, outcome: Outcome, now: number): Trouble | undefined {
  const olderThan = (time: string | undefined, ms: number): boolean => now - Date.parse(time ?? '') > ms;
  if (metadata.deletionTimestamp) {
    const stuck = outcome.reason !== FINALIZED && olderThan(metadata.deletionTimestamp, DELETION_PATIENCE_MS);
    return stuck ? 'StuckDeletions' : undefined;
  }
  if (outcome.type === 'failedForGood') return outcome.expected ? undefined : 'FailedForGood';
  if (outcome.type !== 'waiting') return undefined;
  const since = findCondition(status?.conditions, 'Reconciling')?.lastTransitionTime;
  return (outcome.overdue ?? olderThan(since, PATIENCE_MS)) ? 'Overdue' : undefined;
}

/** An alarm holds only while reconciles keep reporting its cause, so a troubled object is checked often enough. */
export function withFrequentChecks(outcome: Outcome): Outcome {
  if (outcome.type === 'failed') return outcome;
  const { type, checkEvery, checkAt } = outcome;
  const soonEnough = checkEvery
    ? parseDuration(checkEvery) <= parseDuration(WATCHFUL_PERIOD)
    : type === 'waiting' && !checkAt;
  return soonEnough ? outcome : { ...outcome, checkEvery: WATCHFUL_PERIOD };
}
