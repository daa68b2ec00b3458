// Runs a deployment's functions in this process, step by step. Nothing runs unless a method here is
// awaited.

import type { SQSRecord } from 'aws-lambda';
import type { AnyReconciler } from '../api/controller.ts';
import { type Key, keyText } from '../api/key.ts';
import { groupIdOf } from '../core/key.ts';
import type { ReconcilerOutline } from '../core/outline.ts';
import type { Settings } from '../core/settings.ts';
import type { Cluster } from '../kube/cluster.ts';
import { decodeMessage, type EventMessage, type ReconcileRequest, requestFor } from '../queue/message.ts';
import { timerQueues, workQueues } from '../queue/names.ts';
import { Outbox } from '../queue/outbox.ts';
import { inBatches } from '../queue/sqs.ts';
import { deadlineIn } from '../runtime/deadline.ts';
import type { Environment } from '../runtime/environment.ts';
import { reconcileBatch } from '../runtime/reconcile/batch.ts';
import { relayBatch } from '../runtime/relay.ts';
import { ClockedQueues } from './clocked-queues.ts';
import { Recording } from './recording.ts';
import type { TestScope } from './scope.ts';

export interface SimulationOptions {
  settings: Settings;
  /** Each reconciler, with connections to the clusters that use its own role. */
  functions: readonly { reconciler: AnyReconciler; clusters: ReadonlyMap<string, Cluster> }[];
  scope: TestScope;
  /** Returns the reconcile requests for all that has changed since the last call. */
  changes(): Promise<ReconcileRequest[]>;
  timeoutMs: number;
}

/**
 * Far more rounds than a chain of owners and children needs, and few enough to stop a loop before
 * the test times out.
 */
const MAX_ROUNDS = 50;

export class Simulation {
  readonly recording: Recording;
  readonly queues = new ClockedQueues(() => this.#now);
  readonly #options: SimulationOptions;
  readonly #outbox: Outbox;
  #now = Date.now();

  constructor(options: SimulationOptions) {
    this.#options = options;
    this.recording = new Recording(options.settings.name);
    this.#outbox = new Outbox(this.queues, options.settings.name);
  }

  get outlines(): readonly ReconcilerOutline[] {
    return this.#options.settings.reconcilers;
  }

  get now(): number {
    return this.#now;
  }

  /** Moves the clock forward to that time, without firing any timer. */
  catchUp(time: number): void {
    if (time > this.#now) this.#now = time;
  }

  /** Reconciles one object once, for all the requests that are queued for it. */
  async reconcile(key: Key): Promise<void> {
    await this.#outbox.enqueue([...(await this.#options.changes()), requestFor(key, 'manual')]);
    const group = groupIdOf(key);
    await this.#deliver(key.reconciler, ({ attributes }) => attributes.MessageGroupId === group);
  }

  /** Reconciles until no change is left to react to. */
  async settle(): Promise<void> {
    for (let round = 0; round < MAX_ROUNDS; round++) {
      await this.#outbox.enqueue(await this.#options.changes());
      let delivered = 0;
      for (const { reconciler } of this.#options.functions) delivered += await this.#deliver(reconciler.name);
      if (delivered === 0) return;
    }
    const last = this.recording.reconciles.at(-1);
    throw new Error(
      `${last && keyText(last)} has not settled after ${MAX_ROUNDS} rounds. ` +
        `Its last reconcile was caused by: ${last?.causes.join(', ')}. ` +
        'Each reconcile changes something that triggers another. Look for a time or a random value in what it writes.',
    );
  }

  /** Moves the clock to that time, and stops at each timer on the way to fire it and settle. */
  async advanceTo(time: number): Promise<void> {
    await this.settle();
    while (this.#nextTimerMessageAt() <= time) if (await this.#relay()) await this.settle();
    this.catchUp(time);
  }

  /** Moves the clock to the next timer, fires it and settles. False if there is none. */
  async advanceToTimer(): Promise<boolean> {
    await this.settle();
    while (this.#nextTimerMessageAt() < Infinity) {
      if (!(await this.#relay())) continue;
      await this.settle();
      return true;
    }
    return false;
  }

  /** Sends events as EventBridge's rules would, has the relay pass them on, and settles. */
  async emit(messages: readonly EventMessage[]): Promise<void> {
    await this.#outbox.emit(messages);
    await this.#relay();
    await this.settle();
  }

  deadLetters(): ReconcileRequest[] {
    const records = this.#workQueues().flatMap(({ deadLetters }) => this.queues.peek(deadLetters));
    return records.map(({ body }) => decodeMessage(body)).filter((message) => message.type === 'wake');
  }

  async redrive(): Promise<void> {
    for (const { deadLetters, queue } of this.#workQueues()) this.queues.move(deadLetters, queue);
    await this.settle();
  }

  #workQueues(): ReturnType<typeof workQueues>[] {
    const { name, reconcilers } = this.#options.settings;
    return reconcilers.map((reconciler) => workQueues(name, reconciler.name));
  }

  #nextTimerMessageAt(): number {
    return this.queues.nextAt(timerQueues(this.#options.settings.name).queue);
  }

  /**
   * Moves the clock to the next message in the timer queue and runs the relay. Returns whether a
   * timer came due: one that is longer than SQS's maximum delay is only sent to the timer queue
   * again.
   */
  async #relay(): Promise<boolean> {
    this.catchUp(this.#nextTimerMessageAt());
    using deadline = deadlineIn(this.#options.timeoutMs);
    const Records = this.queues.take(timerQueues(this.#options.settings.name).queue);
    await relayBatch(this.#environment(new Map()), { Records }, deadline);
    return this.#workQueues().some(({ queue }) => this.queues.peek(queue).length > 0);
  }

  /**
   * Runs a reconciler on its queued messages, or on those that are `wanted`, and returns how many
   * there were.
   */
  async #deliver(name: string, wanted?: (record: SQSRecord) => boolean): Promise<number> {
    const { queue } = workQueues(this.#options.settings.name, name);
    const isAbout = ({ body }: SQSRecord, test: (request: ReconcileRequest) => unknown): boolean => {
      const message = decodeMessage(body);
      return message.type === 'wake' && Boolean(test(message));
    };
    // Lookups and events go first, since they may find another test's objects, which do not count.
    await this.#invoke(
      name,
      this.queues.take(queue, (record) => !isAbout(record, ({ related }) => !related)),
    );
    this.queues.take(queue, (record) => isAbout(record, (request) => !this.#options.scope.has(request)));
    const records = this.queues.take(queue, wanted);
    await this.#invoke(name, records);
    return records.length;
  }

  async #invoke(name: string, records: SQSRecord[]): Promise<void> {
    const { functions, timeoutMs } = this.#options;
    const target = functions.find(({ reconciler }) => reconciler.name === name);
    if (!target) return;
    // All of an object's requests go in one batch, so that how often it is reconciled does not
    // depend on other objects.
    const groups = [...Map.groupBy(records, ({ attributes }) => attributes.MessageGroupId).values()];
    for (const batch of inBatches(groups)) {
      using deadline = deadlineIn(timeoutMs);
      await reconcileBatch(this.#environment(target.clusters), target.reconciler, { Records: batch.flat() }, deadline);
    }
  }

  #environment(clusters: ReadonlyMap<string, Cluster>): Environment {
    const { settings } = this.#options;
    return {
      settings,
      clusters,
      fleetPause: { readCached: async () => [] },
      outbox: this.#outbox,
      telemetry: this.recording,
      now: () => this.#now,
      listPaceMs: 0,
    };
  }
}
