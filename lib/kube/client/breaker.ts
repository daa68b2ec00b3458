import { UnreachableError } from '../../api/errors.ts';

/**
 * A failure that is quicker than this, such as a refused connection, wastes no time and so is
 * ignored.
 */
const SLOW_MS = 1000;
const FIRST_OPEN_MS = 5000;
const MAX_OPEN_MS = 15_000;

/**
 * A circuit breaker, which keeps an unreachable cluster from using up the time that other clusters
 * need. After a slow failure, the next requests wait for one short probe. If the probe fails too,
 * the breaker opens: requests fail at once until the next probe is due, which is 5 s later at first
 * and at most 15 s. Because the probe decides, one request that hangs, for example on a broken
 * admission webhook, does not shut out a cluster that is otherwise healthy.
 */
export class Breaker {
  readonly #probe: () => Promise<unknown>;
  readonly #now: () => number;
  #suspect = false;
  #probing: Promise<void> | undefined;
  #open: { until: number; openMs: number; error: UnreachableError } | undefined;

  /**
   * `probe` must reject with `UnreachableError` if the cluster does not answer soon. Any other
   * result, even another error, counts as an answer.
   */
  constructor(probe: () => Promise<unknown>, now: () => number = Date.now) {
    this.#probe = probe;
    this.#now = now;
  }

  /** Runs the request, or throws the error of the last probe while the breaker is open. */
  async guard<T>(request: () => Promise<T>): Promise<T> {
    if (this.#suspect && !(this.#open && this.#now() < this.#open.until)) {
      this.#probing ??= this.#runProbe();
      await this.#probing;
    }
    if (this.#open) throw this.#open.error;
    const startedAt = this.#now();
    try {
      return await request();
    } catch (error) {
      if (error instanceof UnreachableError && this.#now() - startedAt >= SLOW_MS) this.#suspect = true;
      throw error;
    }
  }

  async #runProbe(): Promise<void> {
    const error = await this.#probe().then(
      () => undefined,
      (reason: unknown) => reason,
    );
    const openMs = Math.min(this.#open ? 2 * this.#open.openMs : FIRST_OPEN_MS, MAX_OPEN_MS);
    this.#open = error instanceof UnreachableError ? { until: this.#now() + openMs, openMs, error } : undefined;
    this.#suspect = Boolean(this.#open);
    this.#probing = undefined;
  }
}
