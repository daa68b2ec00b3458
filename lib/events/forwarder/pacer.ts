import { type RequestKey, requestKeyText } from '../../core/key.ts';
import { type ReconcileRequest, requestFor } from '../../queue/message.ts';
import type { Refusals } from '../../queue/outbox.ts';
import { BATCH_LIMIT } from '../../queue/sqs.ts';

type ChangeCause = 'change' | 'child';

interface KeyState {
  key: RequestKey;
  /** The cause of a change whose send has not started. The object's own change outranks a child's. */
  pending: ChangeCause | undefined;
  sending: boolean;
  sentAt: number;
  changedAt: number;
  /** When the current run of changes to the object's children began. */
  busySince: number | undefined;
  timer: NodeJS.Timeout | undefined;
}

const DEFAULT_INTERVAL_MS = 1000;
const BUSY_AFTER_MS = 30_000;
const BUSY_INTERVAL_MS = 10_000;
/** A key with no change for this long is forgotten, so that its next change is sent at once again. */
const FORGET_AFTER_MS = 3000;
const SENDS_AT_ONCE = 4;
const MAX_BACKOFF_MS = 5000;

/**
 * Turns changes into reconcile requests at a bounded rate. A key's first change is sent at once, and
 * later ones at most once a second. Once its children have kept changing for 30 s, their changes
 * are sent only every 10 s.
 *
 * Guarantees that every change is followed by a send that starts after it and that SQS accepts, so
 * the last change is never lost. It keeps one entry for each key, however long SQS is down.
 */
export class Pacer {
  readonly #send: (requests: ReconcileRequest[]) => Promise<Refusals>;
  readonly #intervalMs: number;
  readonly #entries = new Map<string, KeyState>();
  /** The entries that are due, and wait only for a free send. */
  readonly #ready = new Set<KeyState>();
  #inFlight = 0;
  /** How many batches in a row have failed entirely. */
  #failures = 0;
  #backoff: NodeJS.Timeout | undefined;
  /** Set once `drain` has been called. */
  #onDrained: (() => void) | undefined;
  #stopped = false;
  #refusal: string | undefined;

  /** `send` must not reject. `intervalMs` is the least time between two sends for one key. */
  constructor(send: (requests: ReconcileRequest[]) => Promise<Refusals>, intervalMs: number = DEFAULT_INTERVAL_MS) {
    this.#intervalMs = intervalMs;
    this.#send = send;
  }

  /** How many keys SQS has yet to accept. */
  get pending(): number {
    return this.#entries.values().reduce((count, entry) => count + (entry.pending || entry.sending ? 1 : 0), 0);
  }

  /** Why the latest send failed, if it did. */
  get refusal(): string | undefined {
    return this.#refusal;
  }

  /** Notes a change that calls for a reconcile of this object. */
  touch(key: RequestKey, cause: ChangeCause): void {
    const now = performance.now();
    const fresh = {
      key,
      pending: undefined,
      sending: false,
      sentAt: -Infinity,
      changedAt: now,
      busySince: undefined,
      timer: undefined,
    };
    const entry: KeyState = this.#entries.get(requestKeyText(key)) ?? fresh;
    this.#entries.set(requestKeyText(key), entry);
    entry.changedAt = now;
    if (cause === 'child') entry.busySince ??= now;
    if (entry.pending !== 'change') entry.pending = cause;
    this.#schedule(entry);
  }

  /**
   * Sends all that is pending without pacing, then stops. Resolves to how many were unsent at
   * `limitMs`.
   */
  async drain(limitMs: number): Promise<number> {
    const drained = Promise.withResolvers<void>();
    const limit = setTimeout(drained.resolve, limitMs);
    this.#onDrained = drained.resolve;
    this.#resume();
    for (const entry of this.#entries.values()) this.#schedule(entry);
    await drained.promise;
    this.#stopped = true;
    for (const timer of [limit, this.#backoff, ...this.#entries.values().map((entry) => entry.timer)])
      clearTimeout(timer);
    return this.pending;
  }

  /** Takes an entry's next step if that is due, and otherwise sets a timer: send it, or forget it. */
  #schedule(entry: KeyState): void {
    clearTimeout(entry.timer);
    if (entry.sending || this.#stopped) return;
    const dueAt = entry.pending ? this.#dueAt(entry) : Math.max(entry.sentAt, entry.changedAt) + FORGET_AFTER_MS;
    const wait = dueAt - performance.now();
    if (wait > 0) {
      entry.timer = setTimeout(() => this.#schedule(entry), Math.ceil(wait));
    } else if (!entry.pending) {
      this.#entries.delete(requestKeyText(entry.key));
    } else {
      // Sending waits for a microtask, so that the keys of one list page or network read share
      // batches.
      if (this.#ready.size === 0) queueMicrotask(() => this.#sendReady());
      this.#ready.add(entry);
    }
  }

  #dueAt({ pending, sentAt, busySince = Infinity }: KeyState): number {
    if (this.#onDrained) return -Infinity;
    const isBusy = pending === 'child' && sentAt - busySince >= BUSY_AFTER_MS;
    return sentAt + (isBusy ? BUSY_INTERVAL_MS : this.#intervalMs);
  }

  #sendReady(): void {
    while (!this.#stopped && !this.#backoff && this.#inFlight < SENDS_AT_ONCE && this.#ready.size > 0) {
      void this.#sendBatch([...this.#ready.values().take(BATCH_LIMIT)]);
    }
    if (this.#onDrained && this.pending === 0) this.#onDrained();
  }

  async #sendBatch(batch: KeyState[]): Promise<void> {
    const causes = batch.map(({ pending = 'change' }) => pending);
    const startedAt = performance.now();
    for (const entry of batch) {
      this.#ready.delete(entry);
      entry.pending = undefined;
      entry.sending = true;
    }
    this.#inFlight++;
    const refusals = await this.#send(batch.map(({ key }, index) => requestFor(key, causes[index] ?? 'change')));
    this.#inFlight--;

    this.#refusal = refusals.find(Boolean);
    // One queue that refuses must not slow the others, so we back off only if a whole batch has
    // failed.
    if (!refusals.every(Boolean)) this.#failures = 0;
    else if (!this.#stopped && !this.#backoff) {
      const backoffMs = Math.min(100 * 2 ** this.#failures++, MAX_BACKOFF_MS);
      this.#backoff = setTimeout(() => this.#resume(), backoffMs);
    }
    for (const [index, entry] of batch.entries()) {
      entry.sending = false;
      entry.sentAt = startedAt;
      if (refusals[index] && entry.pending !== 'change') entry.pending = causes[index];
      this.#schedule(entry);
    }
    this.#sendReady();
  }

  #resume(): void {
    clearTimeout(this.#backoff);
    this.#backoff = undefined;
    this.#sendReady();
  }
}
