import { isDeepStrictEqual } from 'node:util';
import type { ChangedChild } from '../../api/context.ts';
import { type RequestKey, requestKeyText } from '../../core/key.ts';
import type { QueueLoad } from '../../queue/load.ts';
import { MAX_CHANGED_CHILDREN, type ReconcileRequest, requestFor } from '../../queue/message.ts';
import type { Refusals } from '../../queue/outbox.ts';
import { BATCH_LIMIT } from '../../queue/sqs.ts';
import { Intake } from './intake.ts';

type ChangeCause = 'change' | 'child';

export interface ChangeDetails {
  /** The child that changed, if that is all that did. */
  child?: ChangedChild | undefined;
  /** Nothing is known to have changed, so the request can wait for all others. */
  background?: boolean | undefined;
}

/** The changes that one request stands for. */
interface Changes {
  /** The object's own change outranks a child's. */
  cause: ChangeCause;
  /** Undefined if they are not all changes to known children, or are too many to name. */
  children: ChangedChild[] | undefined;
  background: boolean;
}

interface KeyState {
  key: RequestKey;
  /** The changes whose send has not started. */
  pending: Changes | undefined;
  /** Set from when the request is due until its send starts. */
  waitsAs: 'background' | 'change' | undefined;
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
 * are sent only every 10 s. A request that is due then passes through its queue's `Intake`.
 *
 * Guarantees that every change is followed by a send that starts after it and that SQS accepts, so
 * the last change is never lost. It keeps one entry for each key, however long SQS is down.
 */
export class Pacer {
  readonly #send: (requests: ReconcileRequest[]) => Promise<Refusals>;
  readonly #intervalMs: number;
  readonly #entries = new Map<string, KeyState>();
  readonly #readLoad: (reconciler: string) => Promise<QueueLoad | undefined>;
  readonly #intakes = new Map<string, Intake<KeyState>>();
  /** The entries that have been admitted, and wait only for a free send. */
  readonly #ready = new Set<KeyState>();
  /** For each reconciler, how many of its entries are ready or being sent. */
  readonly #unsent = new Map<string, number>();
  #inFlight = 0;
  /** How many batches in a row have failed entirely. */
  #failures = 0;
  #backoff: NodeJS.Timeout | undefined;
  /** Set once `drain` has been called. */
  #onDrained: (() => void) | undefined;
  #stopped = false;
  #refusal: string | undefined;

  /** `send` and `readLoad` must not reject. `intervalMs` is the least time between two sends for one key. */
  constructor(
    send: (requests: ReconcileRequest[]) => Promise<Refusals>,
    intervalMs: number = DEFAULT_INTERVAL_MS,
    readLoad: (reconciler: string) => Promise<QueueLoad | undefined> = async () => undefined,
  ) {
    this.#readLoad = readLoad;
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
  touch(key: RequestKey, cause: ChangeCause, { child, background = false }: ChangeDetails = {}): void {
    const now = performance.now();
    const fresh = {
      key,
      pending: undefined,
      waitsAs: undefined,
      sending: false,
      sentAt: -Infinity,
      changedAt: now,
      busySince: undefined,
      timer: undefined,
    };
    const entry: KeyState = this.#entries.get(requestKeyText(key)) ?? fresh;
    this.#entries.set(requestKeyText(key), entry);
    entry.changedAt = now;
    if (cause === 'child' && !background) entry.busySince ??= now;
    entry.pending = merged(entry.pending, { cause, children: child && [child], background });
    this.#schedule(entry);
  }

  /**
   * Sends all that is pending without pacing, then stops. Resolves to how many were unsent at
   * `limitMs`. Background requests are dropped, since the next forwarder makes them again.
   */
  async drain(limitMs: number): Promise<number> {
    const drained = Promise.withResolvers<void>();
    const limit = setTimeout(drained.resolve, limitMs);
    this.#onDrained = drained.resolve;
    for (const entry of this.#intakes.values().flatMap((intake) => intake.open())) {
      entry.waitsAs = undefined;
      if (entry.pending?.background) entry.pending = undefined;
    }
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
      const waitsAs = entry.pending.background ? 'background' : 'change';
      if (entry.waitsAs === waitsAs || this.#ready.has(entry)) return;
      entry.waitsAs = waitsAs;
      this.#intakeOf(entry.key.reconciler).offer(entry, entry.pending.background);
    }
  }

  #intakeOf(reconciler: string): Intake<KeyState> {
    const known = this.#intakes.get(reconciler);
    if (known) return known;
    const intake = new Intake<KeyState>({
      unsent: () => this.#unsent.get(reconciler) ?? 0,
      readLoad: () => this.#readLoad(reconciler),
      admit: (entry) => {
        // Sending waits for a microtask, so that the keys of one list page or network read share batches.
        if (this.#ready.size === 0) queueMicrotask(() => this.#sendReady());
        this.#ready.add(entry);
        this.#countUnsent(entry, 1);
      },
    });
    if (this.#onDrained) intake.open();
    this.#intakes.set(reconciler, intake);
    return intake;
  }

  #countUnsent({ key: { reconciler } }: KeyState, change: number): void {
    this.#unsent.set(reconciler, (this.#unsent.get(reconciler) ?? 0) + change);
  }

  #dueAt({ pending, sentAt, busySince = Infinity }: KeyState): number {
    if (this.#onDrained) return -Infinity;
    const isBusy = pending?.cause === 'child' && sentAt - busySince >= BUSY_AFTER_MS;
    return sentAt + (isBusy ? BUSY_INTERVAL_MS : this.#intervalMs);
  }

  #sendReady(): void {
    while (!this.#stopped && !this.#backoff && this.#inFlight < SENDS_AT_ONCE && this.#ready.size > 0) {
      void this.#sendBatch([...this.#ready.values().take(BATCH_LIMIT)]);
    }
    if (this.#onDrained && this.pending === 0) this.#onDrained();
  }

  async #sendBatch(batch: KeyState[]): Promise<void> {
    const taken = batch.map((entry) => ({ entry, changes: entry.pending as Changes }));
    const requests = taken.map(({ entry, changes }) => requestFor(entry.key, changes.cause, changes.children));
    const startedAt = performance.now();
    for (const entry of batch) {
      this.#ready.delete(entry);
      entry.pending = undefined;
      entry.waitsAs = undefined;
      entry.sending = true;
    }
    this.#inFlight++;
    const refusals = await this.#send(requests);
    this.#inFlight--;

    this.#refusal = refusals.find(Boolean);
    // One queue that refuses must not slow the others, so we back off only if a whole batch has
    // failed.
    if (!refusals.every(Boolean)) this.#failures = 0;
    else if (!this.#stopped && !this.#backoff) {
      const backoffMs = Math.min(100 * 2 ** this.#failures++, MAX_BACKOFF_MS);
      this.#backoff = setTimeout(() => this.#resume(), backoffMs);
    }
    for (const [index, { entry, changes }] of taken.entries()) {
      entry.sending = false;
      entry.sentAt = startedAt;
      this.#countUnsent(entry, -1);
      // The names are left out next time, since their size may be why the batch was refused.
      if (refusals[index]) entry.pending = merged(entry.pending, { ...changes, children: undefined });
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

function merged(earlier: Changes | undefined, later: Changes): Changes {
  if (!earlier) return later;
  const isNew = (child: ChangedChild): boolean => !earlier.children?.some((each) => isDeepStrictEqual(each, child));
  const children = earlier.children && later.children && [...earlier.children, ...later.children.filter(isNew)];
  return {
    cause: earlier.cause === 'change' ? 'change' : later.cause,
    children: children && children.length <= MAX_CHANGED_CHILDREN ? children : undefined,
    background: earlier.background && later.background,
  };
}
