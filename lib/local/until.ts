import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../api/errors.ts';

export interface UntilOptions {
  /** @default 60_000 */
  timeoutMs?: number;
  signal?: AbortSignal | undefined;
  /** Throws if there is no point in waiting any longer. */
  check?: () => void;
}

/** Asks until the answer is truthy. An error counts as "not yet", and the last one is shown if time runs out. */
export async function until<T>(
  what: string,
  ask: () => Promise<T> | T,
  { timeoutMs = 60_000, signal, check }: UntilOptions = {},
): Promise<Exclude<NonNullable<T>, false>> {
  const giveUpAt = Date.now() + timeoutMs;
  for (;;) {
    check?.();
    let lastError = '';
    try {
      const answer = await ask();
      if (answer) return answer as Exclude<NonNullable<T>, false>;
    } catch (error) {
      lastError = `: ${messageOf(error)}`;
    }
    if (Date.now() > giveUpAt)
      throw new Error(`Gave up after ${timeoutMs / 1000} s of waiting for ${what}${lastError}`);
    await sleep(100, undefined, { signal });
  }
}
