import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../api/errors.ts';

export interface UntilOptions {
  /** @default 60_000 */
  timeoutMs?: number;
  signal?: AbortSignal | undefined;
  /**
   * Called before each attempt. It should throw if waiting has become pointless, as when a process
   * has died.
   */
  check?: () => void;
}

/**
 * Calls `poll` every 100 ms until it returns something truthy. An error counts as "not yet". If
 * time runs out, the error says that it was waiting for `what`, and includes the last attempt's
 * error.
 */
export async function until<T>(
  what: string,
  poll: () => Promise<T> | T,
  { timeoutMs = 60_000, signal, check }: UntilOptions = {},
): Promise<Exclude<NonNullable<T>, false>> {
  const giveUpAt = Date.now() + timeoutMs;
  for (;;) {
    check?.();
    let lastError = '';
    try {
      const answer = await poll();
      if (answer) return answer as Exclude<NonNullable<T>, false>;
    } catch (error) {
      lastError = `: ${messageOf(error)}`;
    }
    if (Date.now() > giveUpAt)
      throw new Error(`Gave up after ${timeoutMs / 1000} s of waiting for ${what}${lastError}`);
    await sleep(100, undefined, { signal });
  }
}
