import { parseDuration } from '../api/values/duration.ts';
import { sleepUnlessAborted } from '../kube/sleep.ts';
import { MAX_STOPPING_MS } from '../reconcilers/operation/protocol.ts';

/**
 * Holds an attempt to its step's `timeout`, if there is one. At the timeout `signal` aborts. Work
 * that has not stopped a little later is given up on, or it would hold its target for ever.
 */
export class TimeLimit implements Disposable {
  /** When the work must have ended, in milliseconds since the epoch. */
  readonly endBy: number;
  /** Resolves when the work is to be given up on. It never does once this is disposed of. */
  readonly overrun: Promise<void>;
  readonly #timedOut = new AbortController();
  readonly #disposed = new AbortController();

  constructor(timeout: string | undefined, heartbeatTimeoutMs: number) {
    const timesOutAt = Date.now() + (timeout ? parseDuration(timeout) : Infinity);
    const stoppingMs = Math.min(heartbeatTimeoutMs, MAX_STOPPING_MS);
    // The last sixth leaves time to see that a command which was killed at `endBy` has ended.
    this.endBy = timesOutAt + (stoppingMs * 5) / 6;
    void this.#reach(timesOutAt).then(() => this.#timedOut.abort(new Error(`it did not finish within ${timeout}.`)));
    this.overrun = this.#reach(timesOutAt + stoppingMs);
  }

  get signal(): AbortSignal {
    return this.#timedOut.signal;
  }

  [Symbol.dispose](): void {
    this.#disposed.abort();
  }

  async #reach(time: number): Promise<void> {
    const { signal } = this.#disposed;
    while (Date.now() < time && !signal.aborted) await sleepUnlessAborted(time - Date.now(), signal);
    if (signal.aborted) await new Promise(() => {});
  }
}
