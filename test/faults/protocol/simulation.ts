// A deployment on a virtual clock: the real handlers and the real wake rules, between a model of SQS and one of the
// API server. Nothing moves unless a method here is called.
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
import { Invocation } from './invocation.ts';
import { MAX_SKEW_MS, Promises, promise } from './invariants.ts';
import { ModelQueues } from './queues.ts';
import { ModelStore } from './store.ts';
import { keyFor, widgetReconciler } from './widget.ts';

export const START = Date.UTC(2030, 0, 1);
export const WORK = workQueues('test', 'widget');
export const TIMERS = timerQueues('test');
const FUNCTION_TIMEOUT_MS = 60_000;

/** Which calls each outage refuses. With the brake on, all are served. */
const REFUSES = {
  cluster: ({ to }) => to === 'api',
  writes: ({ to, isWrite }) => to === 'api' && isWrite,
  sqs: ({ to }) => to === 'sqs',
};

export class World {
  now = START;
  outage;
  moods = new Map();
  /** The uids that have a record in the outside service. */
  records = new Set();
  /** The names that the forwarder has yet to send. */
  unsent = new Set();
  running = new Set();
  stragglers = [];
  trace = [];
  #escaped;
  #deliveries = 0;

  /** `count` is told of each thing worth counting. */
  constructor(setup, count) {
    const outline = outlineOf(widgetReconciler(setup));
    const [source] = eventSourcesOf([outline], { cluster: 'hub', hub: 'hub' });
    const base = { version: 1, name: 'test', hub: 'hub', queueBaseUrl: 'memory://queues', clusters: [] };
    this.settings = settingsSchema.parse({ ...base, ...setup, reconcilers: [outline] });
    Object.assign(this, { setup, count, promises: new Promises(this, WORK, TIMERS) });
    this.queues = new ModelQueues(queuesOf(functionsOf(this.settings)), () => this.now);
    this.store = new ModelStore((before, after) => {
      for (const { name } of keysToReconcile(...[before, after].map((each) => each && source.observe(each.metadata)))) {
        promise('quiet', !this.writer || !after, 'a write of our own woke the object');
        this.unsent.add(name);
      }
    });
    this.outbox = new Outbox({ send: async (queue, all) => all.map((each) => this.queues.send(queue, each)) }, 'test');
  }

  note(text) {
    this.trace.push([this.now, text]);
  }

  get calls() {
    return [...this.running].flatMap(({ calls }) => calls);
  }

  serve(request, invocation) {
    if (!request.method) return this.store.serve(request);
    const name = request.path.split('/widgets/')[1].split('/')[0];
    const before = this.store.objects.get(name);
    this.writer = invocation;
    try {
      const after = this.store.serve(request);
      this.promises.onWrite(before, after, invocation);
      return after;
    } finally {
      this.writer = undefined;
    }
  }

  accept(queue, entry, invocation) {
    this.promises.onSend(queue, JSON.parse(entry.MessageBody), invocation);
    this.queues.send(queue, entry);
  }

  async wake(...names) {
    await this.outbox.enqueue(names.map((name) => requestFor(keyFor(name), 'change')));
  }

  async forward() {
    if (this.outage === 'sqs') return;
    await this.wake(...this.unsent);
    this.unsent.clear();
  }

  redrive() {
    for (const { deadLetters, queue } of [WORK, TIMERS]) this.queues.move(deadLetters, queue);
  }

  sweep() {
    return this.#start(new Invocation(this, undefined, [], 0), (each) => sweep(each.environment, each.deadline));
  }

  /** As Lambda's event source does. `skewMs` is how far that instance's clock is off. */
  async deliver(queue, { limit = 10, first = 0, skewMs = 0 } = {}) {
    const messages = this.outage === 'sqs' ? [] : this.queues.receive(queue, limit, first);
    if (messages.length === 0) return;
    this.note(`${queue} delivers ${messages.map(({ wake }) => `${wake.name}:${wake.cause}`)}, skew ${skewMs}`);
    if (new Set(messages.map(({ group, id }) => group ?? id)).size < messages.length) this.count('shared batches');
    const invocation = new Invocation(this, queue, messages, skewMs);
    const reconciler = widgetReconciler(this.setup, (widget, wanted) => this.#ask(invocation, widget, wanted));
    await this.#start(invocation, ({ environment, event, deadline }) =>
      queue === WORK.queue
        ? reconcileBatch(environment, reconciler, event, deadline)
        : relayBatch(environment, event, deadline),
    );
  }

  /** Gives a waiting call its fate, and lets its invocation run up to the next. */
  async decide(call, fate = 'ok') {
    const { invocation } = call;
    const met = REFUSES[this.outage]?.(call) ? 'refused' : fate;
    this.now++;
    this.note(`${met}: ${call.title}`);
    invocation.calls = invocation.calls.filter((each) => each !== call);
    call.meet(met);
    await this.proceed();
  }

  async proceed() {
    await microtasksDone();
    if (this.#escaped) throw this.#escaped;
    this.promises.always();
  }

  /** It makes no more calls, and its messages stay invisible until they time out. */
  crash(invocation) {
    this.count('crashes');
    this.running.delete(invocation);
  }

  land({ title, effect }) {
    this.note(`lands late: ${title}`);
    try {
      effect();
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
    }
  }

  /** Moves the clock with nothing delivered. Lambda ends what runs too long. */
  stall(ms) {
    this.now += ms;
    for (const each of this.running) if (this.now - each.startedAt >= FUNCTION_TIMEOUT_MS) this.crash(each);
  }

  /** Does all that can be done without waiting, and adds no fault. */
  async drain() {
    for (let rounds = 0; ; rounds++) {
      promise('quiet', rounds < 200, 'it does not come to rest');
      while (this.calls.length > 0) await this.decide(this.calls[0]);
      await this.forward();
      if (this.#nextDelivery() > this.now) return;
      // The worst that clocks can do: the relay's is ahead, and the reconciler's are ahead and behind by turns.
      const skewMs = this.setup.skewed ? MAX_SKEW_MS / 2 : 0;
      await this.deliver(TIMERS.queue, { skewMs });
      if (this.queues.nextAt(WORK.queue) > this.now) continue;
      await this.deliver(WORK.queue, { skewMs: this.#deliveries++ % 2 ? skewMs : -skewMs });
    }
  }

  /** Lets time pass with everything delivered when it is due, and the schedules running. */
  async pass(ms) {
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

  #ask(invocation, widget, wanted) {
    const { name, uid } = widget.metadata;
    try {
      this.promises.onReconcile(widget, invocation);
    } catch (error) {
      // Thrown from here, the runtime would take it for the reconciler's failure.
      this.#escaped = error;
    }
    const effect = () => {
      const mood = this.moods.get(name) ?? 'well';
      if (wanted) this.records.add(uid);
      else if (mood === 'well') this.records.delete(uid);
      invocation.moods.set(name, mood);
      return mood;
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
      this.promises.onAnswer(batchItemFailures, invocation);
      for (const message of invocation.messages) {
        const kept = batchItemFailures.some(({ itemIdentifier }) => itemIdentifier === message.id);
        if (!kept) this.queues.remove(invocation.queue, message);
      }
    };
    handle(invocation)
      .then(acknowledge)
      .catch((error) => {
        this.#escaped = error;
      });
    await this.proceed();
  }
}
