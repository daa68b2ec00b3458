// When an object is checked again. Every time here is a function of the object and not of the moment of asking, so
// the timers of many reconciles are identical and the relay merges them.

import { digest, type Key, keyText } from '../api/key.ts';
import type { Check } from '../api/outcome.ts';
import { parseDuration } from '../api/values/duration.ts';

/** The period for waiting with no time given, and for objects whose status cannot be written. */
export const FALLBACK_PERIOD_MS = 30_000;

/** A sooner check might be the slot that has just fired, on a clock that is behind, and dedup would swallow it. */
const MIN_LEAD_MS = 1000;

/** The object's own place within a period, which spreads a fleet's timers evenly. */
export function offsetIn(key: Key, periodMs: number): number {
  return Number.parseInt(digest(keyText(key)).slice(0, 12), 16) % periodMs;
}

/** The first slot of the object's grid that is at least a second away. */
export function nextSlot(key: Key, periodMs: number, now: number): number {
  const period = Math.max(periodMs, MIN_LEAD_MS);
  const offset = offsetIn(key, period);
  return Math.ceil((now + MIN_LEAD_MS - offset) / period) * period + offset;
}

/** When the check is due, or undefined if it asks for none. */
export function nextCheck(key: Key, { checkEvery, checkAt }: Check, now: number): number | undefined {
  const times: number[] = [];
  if (checkEvery !== undefined) times.push(nextSlot(key, parseDuration(checkEvery), now));
  if (checkAt !== undefined) {
    const lead = checkAt.getTime() - now;
    // A time that is almost here is missed by little. One that is past would have us spin.
    times.push(
      lead >= MIN_LEAD_MS ? checkAt.getTime() : nextSlot(key, lead > 0 ? MIN_LEAD_MS : FALLBACK_PERIOD_MS, now),
    );
  }
  return times.length > 0 ? Math.min(...times) : undefined;
}
