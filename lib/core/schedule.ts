// When an object is checked again. For any period, an object has fixed slots: one period apart, at
// an offset that comes from its key. A check is due at the next slot, not one period from now. So
// the timers that several reconciles of one object send are identical, and the relay merges them.

import { digest, type Key, keyText } from '../api/key.ts';
import type { Check, Outcome } from '../api/outcome.ts';
import { parseDuration } from '../api/values/duration.ts';

/** How often an object is checked if it waits with no time given, or its status cannot be written. */
export const FALLBACK_PERIOD_MS = 30_000;

/**
 * How far ahead a check must be. On a clock that is slightly behind, a sooner one could be the slot
 * that has just fired. SQS would drop it as a duplicate, and the checks would stop.
 */
const MIN_LEAD_MS = 1000;

/** A check that comes round this seldom, for an object that is ready, is routine: nothing waits for it. */
const ROUTINE_PERIOD_MS = 120_000;
/** The slots of such periods are this far apart, so that a fleet's timers come due together and fill batches. */
const GRID_MS = 5000;

/**
 * The default period of a Work's checks. Other timers for every object use the same slots, so that SQS
 * merges them with those checks.
 */
export const COMMON_PERIOD_MS = 600_000;

/** The object's offset within a period. It is a hash, so that a fleet's timers are spread evenly. */
export function offsetIn(key: Key, periodMs: number): number {
  const offset = Number.parseInt(digest(keyText(key)).slice(0, 12), 16) % periodMs;
  return periodMs >= ROUTINE_PERIOD_MS ? offset - (offset % GRID_MS) : offset;
}

/** The time of the object's first slot that is at least a second away. */
export function nextSlot(key: Key, periodMs: number, now: number): number {
  const period = Math.max(periodMs, MIN_LEAD_MS);
  const offset = offsetIn(key, period);
  return Math.ceil((now + MIN_LEAD_MS - offset) / period) * period + offset;
}

/** When the check that an outcome asks for is due, or undefined if it asks for none. */
export function nextCheck(key: Key, { checkEvery, checkAt }: Check, now: number): number | undefined {
  const times: number[] = [];
  if (checkEvery !== undefined) times.push(nextSlot(key, parseDuration(checkEvery), now));
  if (checkAt !== undefined) {
    const lead = checkAt.getTime() - now;
    if (lead >= MIN_LEAD_MS) times.push(checkAt.getTime());
    // A time that is less than a second away is put off as little as possible.
    else if (lead > 0) times.push(nextSlot(key, MIN_LEAD_MS, now));
    // A time in the past may be returned again and again, so checking at once would be a busy loop.
    else times.push(nextSlot(key, FALLBACK_PERIOD_MS, now));
  }
  return times.length > 0 ? Math.min(...times) : undefined;
}

export function isRoutine(outcome: Outcome): boolean {
  return outcome.type === 'ready' && !outcome.checkAt && parseDuration(outcome.checkEvery ?? '0s') >= ROUTINE_PERIOD_MS;
}
