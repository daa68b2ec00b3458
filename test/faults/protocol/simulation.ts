// A deployment on a virtual clock. It runs the real handlers, and the forwarder's real rules for
// which changes trigger a reconcile, between a model of SQS and a model of the API server. Nothing
// happens unless one of its methods is called.
import { setImmediate as microtasksDone } from 'node:timers/promises';
import { ApiError } from '../../../lib/api/errors.ts';
import { outlineOf } from '../../../lib/core/outline.ts';
import { periodMs, settingsSchema } from '../../../lib/core/settings.ts';
import { functionsOf, queuesOf } from '../../../lib/deploy/topology.ts';
import { eventSourcesOf, keysToReconcile } from '../../../lib/events/rules.ts';
import { requestFor } from '../../../lib/queue/message.ts';
import { timerQueues, workQueues } from '../../../lib/queue/names.ts';
import { Outbox } from '../../../lib/queue/outbox.ts';
import { reconcileBatch } from '../../../lib/runtime/reconcile/batch.ts';
import { relayBatch } from '../../../lib/runtime/relay.ts';
import { sweep } from '../../../lib/runtime/sweep.ts';
import { ControlledWidgets } from './controlled.ts';
import { assertPromise, Invariants, MAX_SKEW_MS } from './invariants.ts';
import { Invocation } from './invocation.ts';
import { ModelQueues } from './queues.ts';
import { ModelStore } from './store.ts';
import { keyFor, widgetReconciler } from './widget.ts';

export const START = Date.UTC(2030, 0, 1);
export const WORK = workQueues('test', 'widget');
export const TIMERS = timerQueues('test');
const FUNCTION_TIMEOUT_MS = 60_000;

/** The calls that each kind of outage refuses. The fleet pause refuses none. */
const REFUSES = {
  cluster: ({ to }) => to === 'api',
  writes: ({ to, isWrite }) => to === 'api' && isWrite,
  sqs: ({ to }) => to === 'sqs',
};

export class Simulation {
  now = START;
  outage;
  serviceModes = new Map();
  /** The uids of the objects that have a record in the external service. */
  records = new Set();
  /** The names of changed objects for which the forwarder has yet to send a request. */
  unsent = new Set();
  running = new Set();
  /** Writes whose callers have given up, and which have yet to take effect. */
  lateWrites = [];
  trace = [];
  #fatalError;
  #deliveries = 0;

  /** `count(what)` is called for each reconcile, crash and so on, for the test's statistics. */
  constructor(setup, count) {
    const outline = outlineOf(widgetReconciler(setup));
    const [source] = eventSourcesOf([outline], { cluster: 'hub', hub: 'hub' });
    const base = { version: 1, name: 'test', hub: 'hub', queueBaseUrl: 'memory://queues', clusters: [] };
    this.settings = settingsSchema.parse({ ...base, ...setup, reconcilers: [outline] });
    Object.assign(this, { setup, count, invariants: new Invariants(this, WORK, TIMERS) });
    this.controlled = setup.asController ? new ControlledWidgets(this) : undefined;
    this.queues = new ModelQueues(queuesOf(functionsOf(this.settings)), () => this.now);
    this.store = new ModelStore((before, after) => {
      for (const { name } of keysToReconcile(...[before, after].map((each) => each && source.observe(each.metadata)))) {
        assertPromise(
          'noWaste',
          !this.writer || !after || (setup.asController && !source.observe(after.metadata).keys.length),
          'a write of our own triggered a reconcile',
        );
        this.unsent.add(name);
      }
    });
    this.outbox = new Outbox({ send: async (queue, all) => all.map((each) => this.queues.send(queue, each)) }, 'test');
  }

  note(text) {
    this.trace.push([this.now, text]);
  }

  /** The objects by name, as a user would judge them. */
  get objects() {
    return (this.controlled ?? this.store).objects;
  }

  get calls() {
    return [...this.running].flatMap(({ calls }) => calls);
  }

  /** Serves an invocation's request to the API server, and checks any write that it makes. */
  serve(request, invocation) {
    if (request.path.includes('/controllerfailures')) return this.controlled.serveFailures(request, invocation);
    if (!request.method) return this.store.serve(request);
    const name = request.path.split('/widgets/')[1].split('/')[0];
    const before = this.store.objects.get(name);
    this.writer = invocation;
    try {
      const after = this.store.serve(request);
      (this.controlled ?? this.invariants).onWrite(before, after, invocation);
      return after;
    } finally {
      this.writer = undefined;
    }
  }

  /** Checks a message that an invocation sends, and queues it. */
  accept(queue, entry, invocation) {
    this.invariants.onSend(queue, JSON.parse(entry.MessageBody), invocation);
    this.queues.send(queue, entry);
  }

  async enqueue(...names) {
    await this.outbox.enqueue(names.map((name) => requestFor(keyFor(name), 'change')));
  }

  /** Sends the requests that the forwarder is holding. */
  async forward() {
    if (this.outage === 'sqs') return;
    await this.enqueue(...this.unsent);
    this.unsent.clear();
  }

  redrive() {
    for (const { deadLetters, queue } of [WORK, TIMERS]) this.queues.move(deadLetters, queue);
  }

  sweep() {
    return this.#start(new Invocation(this, undefined, [], 0), (each) => sweep(each.environment, each.deadline));
  }

  /**
   * Receives a batch and starts an invocation, as Lambda's event source does. `skewMs` is how far
   * that instance's clock is off.
   */
  async deliver(queue, { limit = 10, first = 0, skewMs = 0 } = {}) {
    const messages = this.outage === 'sqs' ? [] : this.queues.receive(queue, limit, first);
    if (messages.length === 0) return;
    this.note(`${queue} delivers ${messages.map(({ request }) => `${request.name}:${request.cause}`)}, skew ${skewMs}`);
    if (new Set(messages.map(({ group, id }) => group ?? id)).size < messages.length) this.count('shared batches');
    const invocation = new Invocation(this, queue, messages, skewMs);
    const reconciler = widgetReconciler(this.setup, (widget, wanted) => this.#callService(invocation, widget, wanted));
    await this.#start(invocation, ({ environment, event, deadline }) =>
      queue === WORK.queue
        ? reconcileBatch(environment, reconciler, event, deadline)
        : relayBatch(environment, event, deadline),
    );
  }

  /** Ends a pending call with `result`, and lets its invocation run up to its next call. */
  async finishCall(call, result = 'ok') {
    const { invocation } = call;
    const actual = REFUSES[this.outage]?.(call) ? 'refused' : result;
    this.now++;
    this.note(`${actual}: ${call.title}`);
    invocation.calls = invocation.calls.filter((each) => each !== call);
    call.finish(actual);
    await this.proceed();
  }

  /** Lets every invocation run until it waits for a call, and then checks the invariants. */
  async proceed() {
    await microtasksDone();
    if (this.#fatalError) throw this.#fatalError;
    this.invariants.checkNoneForgotten();
  }

  /**
   * Ends an invocation. It makes no more calls, and its messages stay invisible until they time
   * out.
   */
  crash(invocation) {
    this.count('crashes');
    this.running.delete(invocation);
  }

  applyLateWrite({ title, effect }) {
    this.note(`lands late: ${title}`);
    try {
      effect();
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
    }
  }

  /**
   * Moves the clock and delivers nothing. An invocation that outlasts Lambda's time-out crashes.
   */
  skipTime(ms) {
    this.now += ms;
    for (const each of this.running) if (this.now - each.startedAt >= FUNCTION_TIMEOUT_MS) this.crash(each);
  }

  /** Finishes every call and delivers every message that is due, without adding a fault. */
  async drain() {
    for (let rounds = 0; ; rounds++) {
      assertPromise('noWaste', rounds < 200, 'messages never stop coming');
      while (this.calls.length > 0) await this.finishCall(this.calls[0]);
      await this.forward();
      if (this.#nextDelivery() > this.now) return;
      // This is the worst case of clock skew: the relay's clock is ahead, and the reconciler's is
      // alternately behind and ahead.
      const skewMs = this.setup.skewed ? MAX_SKEW_MS / 2 : 0;
      await this.deliver(TIMERS.queue, { skewMs });
      if (this.queues.nextAt(WORK.queue) > this.now) continue;
      await this.deliver(WORK.queue, { skewMs: this.#deliveries++ % 2 ? skewMs : -skewMs });
    }
  }

  /**
   * Lets time pass, with each message delivered when it is due, and sweeps and redrives on
   * schedule.
   */
  async runFor(ms) {
    const end = this.now + ms;
    const next = (period) =>
      period === 'off' ? Infinity : (Math.floor(this.now / periodMs(period)) + 1) * periodMs(period);
    await this.drain();
    while (this.now < end) {
      const [sweepAt, redriveAt] = [next(this.settings.sweepEvery), next(this.settings.redriveEvery)];
      this.now = Math.min(end, sweepAt, redriveAt, this.#nextDelivery());
      if (this.now === redriveAt && this.outage !== 'sqs') this.redrive();
      if (this.now === sweepAt) await this.sweep();
      await this.drain();
    }
  }

  #nextDelivery() {
    return this.outage === 'sqs'
      ? Infinity
      : Math.min(this.queues.nextAt(WORK.queue), this.queues.nextAt(TIMERS.queue));
  }

  #callService(invocation, widget, wanted) {
    const { name, uid } = widget.metadata;
    try {
      this.invariants.onReconcile(widget, invocation);
    } catch (error) {
      // If the error were thrown from here, the runtime would treat it as a failed reconcile.
      this.#fatalError = error;
    }
    const effect = () => {
      const serviceMode = this.serviceModes.get(name) ?? 'healthy';
      if (wanted) this.records.add(uid);
      else if (serviceMode === 'healthy') this.records.delete(uid);
      invocation.serviceModes.set(name, serviceMode);
      this.controlled?.lastCalls.set(name, { object: widget, wanted, serviceMode });
      return serviceMode;
    };
    return invocation.call('service', `reconcile ${name}`, effect, {
      signal: invocation.deadline.work,
      isWrite: false,
    });
  }

  async #start(invocation, handle) {
    this.running.add(invocation);
    const acknowledge = ({ batchItemFailures = [] }) => {
      if (!this.running.delete(invocation)) return;
      this.invariants.onBatchResponse(batchItemFailures, invocation);
      for (const message of invocation.messages) {
        const kept = batchItemFailures.some(({ itemIdentifier }) => itemIdentifier === message.id);
        if (!kept) this.queues.remove(invocation.queue, message);
      }
    };
    handle(invocation)
      .then(acknowledge)
      .catch((error) => {
        this.#fatalError = error;
      });
    await this.proceed();
  }
}
