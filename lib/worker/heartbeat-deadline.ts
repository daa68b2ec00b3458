/**
 * A worker's own count of `heartbeatTimeout`, from when it sent the last heartbeat that landed. It tells the work to
 * stop at two thirds and wants it ended at five sixths. The rest allows for the reconciler's clock.
 */
export class Fence implements Disposable {
  readonly #timeoutMs: number;
  readonly #controller = new AbortController();
  #renewedAt = 0;
  #timer: NodeJS.Timeout | undefined;

  constructor(timeoutMs: number, sentAt: number) {
    this.#timeoutMs = timeoutMs;
    this.#set(sentAt);
  }

  /** Reading it looks at the clock, since a process that was frozen may run before its timers do. */
  get signal(): AbortSignal {
    if (Date.now() >= this.#closesAt) this.#close();
    return this.#controller.signal;
  }

  get deadline(): Date {
    return new Date(this.#renewedAt + (this.#timeoutMs * 5) / 6);
  }

  /** A fence that has closed stays closed. */
  renew(sentAt: number): void {
    if (!this.signal.aborted) this.#set(sentAt);
  }

  [Symbol.dispose](): void {
    clearTimeout(this.#timer);
  }

  get #closesAt(): number {
    return this.#renewedAt + (this.#timeoutMs * 2) / 3;
  }

  #set(sentAt: number): void {
    this.#renewedAt = sentAt;
    clearTimeout(this.#timer);
    // Node takes a longer time-out for 1 ms.
    this.#timer = setTimeout(() => this.#close(), Math.min(Math.max(this.#closesAt - Date.now(), 0), 2 ** 31 - 1));
  }

  #close(): void {
    const seconds = Math.round((Date.now() - this.#renewedAt) / 1000);
    this.#controller.abort(new Error(`No heartbeat has reached the cluster for ${seconds} s.`));
  }
}
