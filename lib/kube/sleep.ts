import { setTimeout as sleep } from 'node:timers/promises';

/**
 * Sleeps for `ms`, or until `signal` aborts. It never rejects, which suits loops that run until an
 * abort.
 */
export function sleepUnlessAborted(ms: number, signal: AbortSignal): Promise<void> {
  // Node treats a delay that does not fit in 32 bits as 1 ms.
  return sleep(Math.min(ms, 2 ** 31 - 1), undefined, { signal }).catch(() => {});
}
