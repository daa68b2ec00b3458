// When somebody keeps undoing our corrections, each side's write wakes the other. We slow down.
import { timestamp } from '../../api/conditions.ts';
import type { Corrections } from '../status/schema.ts';

/** A removal leaves no record of who made it. */
export const UNKNOWN_MANAGER = 'an unknown manager';

const FREE_CORRECTIONS = 5;
const FIRST_PAUSE_MS = 10_000;
const MAX_PAUSE_MS = 10 * 60_000;
/** A correction that stands for this long after its pause ends the fight. */
const PEACE_MS = 2 * 60_000;

/** Until when drift is left alone. */
export function backoffEndOf({ count, lastAt }: Corrections): number {
  const pause = count < FREE_CORRECTIONS ? 0 : Math.min(FIRST_PAUSE_MS * 2 ** (count - FREE_CORRECTIONS), MAX_PAUSE_MS);
  return Date.parse(lastAt) + pause;
}

export function recentCorrections(corrections: Corrections | undefined, now: number): Corrections | undefined {
  return corrections && now < backoffEndOf(corrections) + PEACE_MS ? corrections : undefined;
}

export function countCorrection(recent: Corrections | undefined, manager: string, now: number): Corrections {
  return { manager, count: (recent?.count ?? 0) + 1, lastAt: timestamp(now) };
}
