// One invocation of a real handler, whose every call to the outside waits until the test decides its fate.
import { ApiError, UnreachableError } from '../../../lib/api/errors.ts';
import { KubeClient } from '../../../lib/kube/client/client.ts';
import { Outbox } from '../../../lib/queue/outbox.ts';

const nothing = () => {};
const log = { debug: nothing, info: nothing, warn: nothing, error: nothing };
const telemetry = { log: () => log, measure: nothing, count: nothing };

export class Invocation {
  /** Those that are waiting for their fate. */
  calls = [];
  /** The objects for which the reconciler has been called, with what the service said. */
  moods = new Map();
  /** The `nextAt` of each message that SQS has taken. */
  sent = [];
  /** To whom a call has failed, and whether the deadline was reached. */
  troubled = { api: false, sqs: false, service: false, time: false };
  #work = new AbortController();

  constructor(world, queue, messages, skewMs) {
    Object.assign(this, { world, queue, messages, startedAt: world.now, now: () => world.now + skewMs });
    const never = new AbortController().signal;
    this.deadline = { work: this.#work.signal, record: never, send: never, remainingMs: () => 50_000 };
    const Records = messages.map(({ id, body, group }) => ({
      messageId: id,
      body,
      attributes: { MessageGroupId: group },
    }));
    this.event = { Records };

    const connection = { cluster: 'hub', json: (request) => this.#request(request) };
    const client = (scope) => new KubeClient(connection, undefined, scope);
    const cluster = { name: 'hub', connection, client, provesUnserved: async () => false };
    this.environment = {
      settings: world.settings,
      clusters: new Map([['hub', cluster]]),
      outbox: new Outbox({ send: (name, entries) => this.#send(name, entries) }, world.settings.name),
      fleetPause: { readCached: async () => (world.outage === 'brake' ? [{}] : []) },
      telemetry,
      now: this.now,
    };
  }

  /**
   * Waits for a fate. The effect happens unless that is `refused` or `late`; the caller hears of it only if it is `ok`.
   * A `late` call takes effect at some time after its caller has given up.
   */
  call(to, title, effect, { signal, isWrite = true } = {}) {
    signal?.throwIfAborted();
    const { promise, resolve, reject } = Promise.withResolvers();
    const meet = (fate) => {
      if (fate === 'late' && isWrite) this.world.stragglers.push({ title, effect });
      try {
        const answer = fate === 'ok' || fate === 'unanswered' ? effect() : undefined;
        if (fate === 'ok') return resolve(answer);
      } catch (error) {
        if (!(error instanceof ApiError)) throw error;
        if (error.status === 409) this.troubled.api = true;
        if (fate === 'ok') return reject(error);
      }
      this.troubled[to] = true;
      reject(fate === 'refused' ? new ApiError('Refused.', { status: 500 }) : new UnreachableError('No answer.'));
    };
    this.calls.push({ invocation: this, to, title, isWrite, signal, meet });
    return promise;
  }

  /** Ends the reconciler's share of the time. */
  runOutOfTime() {
    this.troubled.time = true;
    this.#work.abort(new Error('The invocation ran out of time.'));
    for (const call of this.calls.filter(({ signal }) => signal?.aborted)) call.meet('refused');
    this.calls = this.calls.filter(({ signal }) => !signal?.aborted);
  }

  #request(request) {
    const { method = 'GET', path, signal } = request;
    // Events are best effort, and nothing reads them.
    if (path.includes('/events')) return Promise.resolve({});
    const title = `${method} ${path.split('/widgets')[1]}`;
    return this.call('api', title, () => this.world.serve(request, this), { signal, isWrite: method !== 'GET' });
  }

  /** Each entry has a fate of its own, since a batch can fail in part. */
  #send(queue, entries) {
    const sending = entries.map((entry) =>
      this.call('sqs', `send ${queue} ${entry.MessageBody}`, () => this.world.accept(queue, entry, this)).then(
        () => undefined,
        (error) => error.message,
      ),
    );
    return Promise.all(sending);
  }
}
