import { setTimeout as sleep } from 'node:timers/promises';

/** Waits between turns of a loop that runs until `signal` aborts. An abort ends the wait early, and is no error. */
export function sleepUnlessAborted(ms: number, signal: AbortSignal): Promise<void> {
  // Node takes a longer time-out for 1 ms.
  return sleep(Math.min(ms, 2 ** 31 - 1), undefined, { signal }).catch(() => {});
}
