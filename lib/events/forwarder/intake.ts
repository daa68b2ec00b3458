// Decides when a request that is due may go to its work queue. SQS serves a queue in order of arrival,
// and a second queue would let two invocations have one object. So a real change can only go first if
// whatever can wait has not been sent yet, and waits here.
//
// Each namespace has an allowance that is sent at once. What exceeds it is a flood, and is sent as the
// queue has room, with namespaces taking turns. Background requests go last, and slowly.
import type { Key } from '../../api/key.ts';
import type { QueueLoad } from '../../queue/load.ts';
import { BATCH_LIMIT } from '../../queue/sqs.ts';
import { Turns } from './turns.ts';

const BURST = 20;
/** This much of a flood is sent whatever the queue holds, so that a wrong count cannot stop it. */
const ALLOWED_PER_SECOND = 10;
/** A flood may be this far ahead of the function, even while nothing is in flight. */
const SMALLEST_STEP = 2 * BATCH_LIMIT;
const SHORTEST_WAIT_MS = 20;
const LONGEST_WAIT_MS = 500;
/** The time between two batches of background requests: at least this, and at most that. */
const BACKGROUND_MS = { idle: 250, busy: 30_000 };
/** How long the queue is not asked again after it has failed to answer. */
const BLIND_MS = 10_000;

export interface IntakeOptions<Item> {
  admit(item: Item): void;
  /** How many admitted items SQS has yet to accept. */
  unsent(): number;
  /** Undefined if the load is not known. A flood is then sent at once. It must not reject. */
  readLoad(): Promise<QueueLoad | undefined>;
}

/** The intake of one work queue. Guarantees that every item is admitted in the end. */
export class Intake<Item extends { key: Key }> {
  readonly #options: IntakeOptions<Item>;
  /** A binding names its Works `BINDING.CLUSTER`, so within a namespace the target clusters take turns. */
  readonly #flood = new Turns<Item>(
    ({ key }) => key.namespace,
    ({ key }) => key.name.match(/\.([^.]*)$/)?.[1] ?? '',
  );
  readonly #background = new Set<Item>();
  /** For each namespace that has used some of its allowance: when it will have all of it again. */
  readonly #refilledAt = new Map<string, number>();
  #backgroundSentAt = -Infinity;
  #blindUntil = -Infinity;
  #waitMs = SHORTEST_WAIT_MS;
  /** Set while a round is scheduled or running. */
  #round: { timer: NodeJS.Timeout; isRunning: boolean } | undefined;
  #isOpen = false;

  constructor(options: IntakeOptions<Item>) {
    this.#options = options;
  }

  /** An item that waits in the background is moved forward. Any other must not be offered while it waits. */
  offer(item: Item, isBackground: boolean): void {
    const { namespace } = item.key;
    this.#background.delete(item);
    if (this.#isOpen || (!isBackground && !this.#flood.has(namespace) && this.#spendAllowance(namespace))) {
      this.#options.admit(item);
      return;
    }
    if (isBackground) this.#background.add(item);
    else {
      if (this.#flood.isEmpty) this.#hurry();
      this.#flood.add(item);
    }
    this.#schedule(0);
  }

  /** Admits the flood, and from now on everything at once. Returns the background items, which it drops. */
  open(): Item[] {
    this.#isOpen = true;
    clearTimeout(this.#round?.timer);
    this.#admitFlood(Infinity);
    const dropped = [...this.#background];
    this.#background.clear();
    return dropped;
  }

  #spendAllowance(namespace: string): boolean {
    const now = performance.now();
    const refilledAt = Math.max(this.#refilledAt.get(namespace) ?? now, now) + 1000 / ALLOWED_PER_SECOND;
    if (refilledAt - now > (BURST * 1000) / ALLOWED_PER_SECOND + 1) return false;
    // The map is in the order of last use, so those that are full again gather at its front.
    for (const [each, at] of this.#refilledAt) if (at > now || !this.#refilledAt.delete(each)) break;
    this.#refilledAt.delete(namespace);
    this.#refilledAt.set(namespace, refilledAt);
    return true;
  }

  /** A flood does not wait for a round that was scheduled for the background. */
  #hurry(): void {
    this.#waitMs = SHORTEST_WAIT_MS;
    if (this.#round?.isRunning) return;
    clearTimeout(this.#round?.timer);
    this.#round = undefined;
  }

  #schedule(waitMs: number): void {
    if (this.#round || this.#isOpen || (this.#flood.isEmpty && this.#background.size === 0)) return;
    const round = {
      isRunning: false,
      timer: setTimeout(async () => {
        round.isRunning = true;
        const nextInMs = await this.#admitWhatFits();
        this.#round = undefined;
        this.#schedule(nextInMs);
      }, waitMs),
    };
    this.#round = round;
  }

  /** Resolves to how long to wait until the next round. */
  async #admitWhatFits(): Promise<number> {
    const unsent = this.#options.unsent();
    const load = await this.#readLoad();
    if (this.#flood.isEmpty) return this.#admitBackground(!load || load.waiting + unsent < BATCH_LIMIT);

    // One invocation is left free for whatever comes next. Lambda adds pollers gradually, so a flood
    // grows only in step with what is in flight.
    const { waiting = 0, inFlight = 0, capacity = 0 } = load ?? {};
    const usable = Math.min(
      Math.max(capacity - BATCH_LIMIT, BATCH_LIMIT) - inFlight,
      Math.max(inFlight / 2, SMALLEST_STEP),
    );
    const batches = load ? Math.floor((usable - waiting - unsent) / BATCH_LIMIT) : Infinity;
    if (batches > 0) this.#admitFlood(batches * BATCH_LIMIT, true);
    else this.#admitAllowances();
    this.#admitBackground(false);
    // The queue is asked about as often as it has room for two batches.
    const factor = batches >= 2 ? 0.7 : batches === 1 ? 1.1 : 1.5;
    this.#waitMs = Math.min(Math.max(this.#waitMs * factor, SHORTEST_WAIT_MS), LONGEST_WAIT_MS);
    return this.#waitMs;
  }

  async #readLoad(): Promise<QueueLoad | undefined> {
    if (performance.now() < this.#blindUntil) return undefined;
    const load = await this.#options.readLoad();
    if (!load) this.#blindUntil = performance.now() + BLIND_MS;
    return load;
  }

  /** With `charged`, the allowances are used up too, so that they do not add to a flood that is moving. */
  #admitFlood(most: number, charged = false): void {
    for (let count = 0; count < most; count++) {
      const item = this.#flood.take();
      if (!item) return;
      if (charged) this.#spendAllowance(item.key.namespace);
      this.#options.admit(item);
    }
  }

  #admitAllowances(): void {
    for (const namespace of this.#flood.groups()) {
      while (this.#flood.has(namespace) && this.#spendAllowance(namespace))
        this.#options.admit(this.#flood.take(namespace) as Item);
    }
  }

  /** Returns how long to wait until the next round. */
  #admitBackground(isIdle: boolean): number {
    const now = performance.now();
    if (now - this.#backgroundSentAt >= BACKGROUND_MS[isIdle ? 'idle' : 'busy']) {
      for (const item of [...this.#background.values().take(BATCH_LIMIT)]) {
        this.#background.delete(item);
        this.#backgroundSentAt = now;
        this.#options.admit(item);
      }
    }
    return isIdle ? BACKGROUND_MS.idle : 4 * BACKGROUND_MS.idle;
  }
}
