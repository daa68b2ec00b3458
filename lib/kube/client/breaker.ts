import { UnreachableError } from '../../api/errors.ts';

/** A failure that is quicker than this, such as a refused connection, holds nobody up. */
const SLOW_MS = 1000;
const FIRST_REST_MS = 5000;
const MAX_REST_MS = 30_000;

/**
 * Keeps a cluster that does not answer from using up the time of those that do. After a slow failure, requests wait
 * for one short probe. If that fails too, they are refused at once for a while, and then it is tried again. So one
 * hanging request, behind a broken admission webhook for instance, does not shut out a cluster that is otherwise well.
 */
export class Breaker {
  readonly #probe: () => Promise<unknown>;
  readonly #now: () => number;
  #suspect = false;
  #probing: Promise<void> | undefined;
  #open: { until: number; restMs: number; error: UnreachableError } | undefined;

  /** `probe` rejects with `UnreachableError` if there is no answer in a short time. Any other end is an answer. */
  constructor(probe: () => Promise<unknown>, now: () => number = Date.now) {
    this.#probe = probe;
    this.#now = now;
  }

  async guard<T>(request: () => Promise<T>): Promise<T> {
    if (this.#suspect && !(this.#open && this.#now() < this.#open.until)) {
      this.#probing ??= this.#examine();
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

  async #examine(): Promise<void> {
    const error = await this.#probe().then(
      () => undefined,
      (reason: unknown) => reason,
    );
    const restMs = Math.min(this.#open ? 2 * this.#open.restMs : FIRST_REST_MS, MAX_REST_MS);
    this.#open = error instanceof UnreachableError ? { until: this.#now() + restMs, restMs, error } : undefined;
    this.#suspect = Boolean(this.#open);
    this.#probing = undefined;
  }
}
