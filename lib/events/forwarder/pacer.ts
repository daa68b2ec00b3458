import { type Key, keyText } from '../../api/key.ts';
import { type ReconcileRequest, requestFor } from '../../queue/message.ts';
import type { Refusals } from '../../queue/outbox.ts';
import { BATCH_LIMIT } from '../../queue/sqs.ts';

type Cause = 'change' | 'child';

interface Entry {
  key: Key;
  /** A change that no send has started for. The object's own change outranks a child's. */
  pending: Cause | undefined;
  sending: boolean;
  sentAt: number;
  changedAt: number;
  /** Since when its children have kept changing. */
  hotSince: number | undefined;
  timer: NodeJS.Timeout | undefined;
}

const INTERVAL_MS = 1000;
const HOT_AFTER_MS = 30_000;
const HOT_INTERVAL_MS = 10_000;
/** A key that has been still for this long is forgotten, and its next change is a first one again. */
const COOL_MS = 3000;
const SENDS_AT_ONCE = 4;
const MAX_PAUSE_MS = 5000;

/**
 * Turns changes into wakes at a bounded rate. A key's first change goes out at once and later ones at most once a
 * second, or once in 10 s when its children have kept it hot for 30 s. Every change is followed by a send that starts
 * after it and that SQS accepts, so the last is never lost. Memory is one entry per key, however long SQS is away.
 */
export class Pacer {
  readonly #send: (wakes: ReconcileRequest[]) => Promise<Refusals>;
  readonly #entries = new Map<string, Entry>();
  readonly #ready = new Set<Entry>();
  #inFlight = 0;
  #failures = 0;
  #pause: NodeJS.Timeout | undefined;
  #onDrained: (() => void) | undefined;
  #stopped = false;
  #refusal: string | undefined;

  /** `send` must not reject. */
  constructor(send: (wakes: ReconcileRequest[]) => Promise<Refusals>) {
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

  touch(key: Key, cause: Cause): void {
    const now = performance.now();
    const fresh = {
      key,
      pending: undefined,
      sending: false,
      sentAt: -Infinity,
      changedAt: now,
      hotSince: undefined,
      timer: undefined,
    };
    const entry: Entry = this.#entries.get(keyText(key)) ?? fresh;
    this.#entries.set(keyText(key), entry);
    entry.changedAt = now;
    if (cause === 'child') entry.hotSince ??= now;
    if (entry.pending !== 'change') entry.pending = cause;
    this.#schedule(entry);
  }

  /** Sends all that is pending without pacing, then stops. Resolves to how many keys were still unsent at the limit. */
  async drain(limitMs: number): Promise<number> {
    const drained = Promise.withResolvers<void>();
    const limit = setTimeout(drained.resolve, limitMs);
    this.#onDrained = drained.resolve;
    this.#resume();
    for (const entry of this.#entries.values()) this.#schedule(entry);
    await drained.promise;
    this.#stopped = true;
    for (const timer of [limit, this.#pause, ...this.#entries.values().map((entry) => entry.timer)])
      clearTimeout(timer);
    return this.pending;
  }

  #schedule(entry: Entry): void {
    clearTimeout(entry.timer);
    if (entry.sending || this.#stopped) return;
    const dueAt = entry.pending ? this.#dueAt(entry) : Math.max(entry.sentAt, entry.changedAt) + COOL_MS;
    const wait = dueAt - performance.now();
    if (wait > 0) {
      entry.timer = setTimeout(() => this.#schedule(entry), Math.ceil(wait));
    } else if (!entry.pending) {
      this.#entries.delete(keyText(entry.key));
    } else {
      // In a microtask, so that the keys of one list page or one network read share their batches.
      if (this.#ready.size === 0) queueMicrotask(() => this.#pump());
      this.#ready.add(entry);
    }
  }

  #dueAt({ pending, sentAt, hotSince = Infinity }: Entry): number {
    if (this.#onDrained) return -Infinity;
    return sentAt + (pending === 'child' && sentAt - hotSince >= HOT_AFTER_MS ? HOT_INTERVAL_MS : INTERVAL_MS);
  }

  #pump(): void {
    while (!this.#stopped && !this.#pause && this.#inFlight < SENDS_AT_ONCE && this.#ready.size > 0) {
      void this.#sendBatch([...this.#ready.values().take(BATCH_LIMIT)]);
    }
    if (this.#onDrained && this.pending === 0) this.#onDrained();
  }

  async #sendBatch(batch: Entry[]): Promise<void> {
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
    // One queue that refuses must not slow the others, so only a batch with no success pauses everything.
    if (!refusals.every(Boolean)) this.#failures = 0;
    else if (!this.#stopped)
      this.#pause ??= setTimeout(() => this.#resume(), Math.min(100 * 2 ** this.#failures++, MAX_PAUSE_MS));
    for (const [index, entry] of batch.entries()) {
      entry.sending = false;
      entry.sentAt = startedAt;
      if (refusals[index] && entry.pending !== 'change') entry.pending = causes[index];
      this.#schedule(entry);
    }
    this.#pump();
  }

  #resume(): void {
    clearTimeout(this.#pause);
    this.#pause = undefined;
    this.#pump();
  }
}
