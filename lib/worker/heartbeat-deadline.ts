/**
 * Stops the work of a worker that cannot reach the cluster, before the reconciler gives its target
 * to another Operation. It counts `heartbeatTimeout` from when the last successful heartbeat was
 * sent. At two thirds `signal` aborts, and at five sixths the work must have ended. The last sixth
 * allows for a difference from the reconciler's clock.
 */
export class HeartbeatDeadline implements Disposable {
  readonly #timeoutMs: number;
  readonly #controller = new AbortController();
  #renewedAt = 0;
  #timer: NodeJS.Timeout | undefined;

  constructor(timeoutMs: number, sentAt: number) {
    this.#timeoutMs = timeoutMs;
    this.#restart(sentAt);
  }

  /**
   * Reading this checks the clock, because a process that was frozen may run other code before its
   * overdue timers.
   */
  get signal(): AbortSignal {
    if (Date.now() >= this.#abortsAt) this.#abort();
    return this.#controller.signal;
  }

  /** When the work must have ended. */
  get endBy(): Date {
    return new Date(this.#renewedAt + (this.#timeoutMs * 5) / 6);
  }

  /**
   * Starts the count again from a successful heartbeat. It has no effect once `signal` has aborted.
   */
  renew(sentAt: number): void {
    if (!this.signal.aborted) this.#restart(sentAt);
  }

  [Symbol.dispose](): void {
    clearTimeout(this.#timer);
  }

  get #abortsAt(): number {
    return this.#renewedAt + (this.#timeoutMs * 2) / 3;
  }

  #restart(sentAt: number): void {
    this.#renewedAt = sentAt;
    clearTimeout(this.#timer);
    // Node treats a delay of more than 2^31 - 1 ms as 1 ms.
    this.#timer = setTimeout(() => this.#abort(), Math.min(Math.max(this.#abortsAt - Date.now(), 0), 2 ** 31 - 1));
  }

  #abort(): void {
    const seconds = Math.round((Date.now() - this.#renewedAt) / 1000);
    this.#controller.abort(new Error(`No heartbeat has reached the cluster for ${seconds} s.`));
  }
}
