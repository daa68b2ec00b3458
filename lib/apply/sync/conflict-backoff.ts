// When another controller keeps undoing our corrections, each side's write triggers the other's,
// without end. So after a few corrections in a row we back off, and leave the drift in place for
// longer each time.
import { timestamp } from '../../api/conditions.ts';
import type { Corrections } from '../status/schema.ts';

const CORRECTIONS_BEFORE_BACKOFF = 5;
const FIRST_PAUSE_MS = 10_000;
const MAX_PAUSE_MS = 10 * 60_000;
/**
 * The count starts again if no correction has been needed for this long after the backoff has
 * ended.
 */
const FORGET_AFTER_MS = 2 * 60_000;

/** The time until which drift is not corrected. */
export function backoffEndOf({ count, lastAt }: Corrections): number {
  if (count < CORRECTIONS_BEFORE_BACKOFF) return Date.parse(lastAt);
  return Date.parse(lastAt) + Math.min(FIRST_PAUSE_MS * 2 ** (count - CORRECTIONS_BEFORE_BACKOFF), MAX_PAUSE_MS);
}

/** The stored corrections, unless they are old enough to be forgotten. */
export function recentCorrections(corrections: Corrections | undefined, now: number): Corrections | undefined {
  return corrections && now < backoffEndOf(corrections) + FORGET_AFTER_MS ? corrections : undefined;
}

export function countCorrection(recent: Corrections | undefined, manager: string, now: number): Corrections {
  return { manager, count: (recent?.count ?? 0) + 1, lastAt: timestamp(now) };
}
