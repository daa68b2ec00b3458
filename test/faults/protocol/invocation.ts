// One invocation of a real handler. Each call that it makes to the API server, SQS or the external
// service waits until the test decides how that call ends.
import { ApiError, UnreachableError } from '../../../lib/api/errors.ts';
import { KubeClient } from '../../../lib/kube/client/client.ts';
import { Outbox } from '../../../lib/queue/outbox.ts';

const nothing = () => {};
const log = { debug: nothing, info: nothing, warn: nothing, error: nothing };
const telemetry = { log: () => log, measure: nothing, count: nothing };

export class Invocation {
  /** The calls that are waiting for the test to finish them. */
  calls = [];
  /** By object name: the mode that the service was in when the reconciler called it. */
  serviceModes = new Map();
  /** The `nextAt` of each message that SQS has accepted. */
  sent = [];
  /** The services to which a call has failed, and (`time`) whether the deadline was reached. */
  failures = { api: false, sqs: false, service: false, time: false };
  #work = new AbortController();

  constructor(simulation, queue, messages, skewMs) {
    Object.assign(this, { simulation, queue, messages, startedAt: simulation.now, now: () => simulation.now + skewMs });
    const never = new AbortController().signal;
    this.deadline = { work: this.#work.signal, record: never, send: never, remainingMs: () => 50_000 };
    const Records = messages.map(({ id, body, group }) => ({
      messageId: id,
      body,
      attributes: { MessageGroupId: group },
    }));
    this.event = { Records };

    const connection = { cluster: 'hub', json: (request) => this.#request(request), closeIdle() {} };
    const client = (scope) => new KubeClient(connection, undefined, scope);
    const cluster = { name: 'hub', connection, client, provesUnserved: async () => false };
    this.environment = {
      settings: simulation.settings,
      clusters: new Map([['hub', cluster]]),
      outbox: new Outbox({ send: (name, entries) => this.#send(name, entries) }, simulation.settings.name),
      fleetPause: { readCached: async () => (simulation.outage === 'fleetPause' ? [{}] : []) },
      telemetry,
      now: this.now,
    };
  }

  /**
   * Adds a pending call, which the test ends with `finish(result)`. With `ok`, the call takes
   * effect and the caller gets the response. With `unanswered`, it takes effect but the caller gets
   * an error. With `refused`, it has no effect. With `late`, the caller gets an error, and a write
   * takes effect at some later step.
   */
  call(to, title, effect, { signal, isWrite = true } = {}) {
    signal?.throwIfAborted();
    const { promise, resolve, reject } = Promise.withResolvers();
    const finish = (result) => {
      if (result === 'late' && isWrite) this.simulation.lateWrites.push({ title, effect });
      try {
        const answer = result === 'ok' || result === 'unanswered' ? effect() : undefined;
        if (result === 'ok') return resolve(answer);
      } catch (error) {
        if (!(error instanceof ApiError)) throw error;
        if (error.status === 409) this.failures.api = true;
        if (result === 'ok') return reject(error);
      }
      this.failures[to] = true;
      reject(result === 'refused' ? new ApiError('Refused.', { status: 500 }) : new UnreachableError('No answer.'));
    };
    this.calls.push({ invocation: this, to, title, isWrite, signal, finish });
    return promise;
  }

  /** Aborts the reconciler's own work, as the deadline does. Status can still be written. */
  runOutOfTime() {
    this.failures.time = true;
    this.#work.abort(new Error('The invocation ran out of time.'));
    for (const call of this.calls.filter(({ signal }) => signal?.aborted)) call.finish('refused');
    this.calls = this.calls.filter(({ signal }) => !signal?.aborted);
  }

  #request(request) {
    const { method = 'GET', path, signal } = request;
    // Events are best effort, and nothing reads them.
    if (path.includes('/events')) return Promise.resolve({});
    const title = `${method} ${path.split('/widgets')[1] ?? path.split('/v1alpha1')[1]}`;
    return this.call('api', title, () => this.simulation.serve(request, this), { signal, isWrite: method !== 'GET' });
  }

  /** Each entry is a call of its own, since SQS can refuse part of a batch. */
  #send(queue, entries) {
    const sending = entries.map((entry) =>
      this.call('sqs', `send ${queue} ${entry.MessageBody}`, () => this.simulation.accept(queue, entry, this)).then(
        () => undefined,
        (error) => error.message,
      ),
    );
    return Promise.all(sending);
  }
}
