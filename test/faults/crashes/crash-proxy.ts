// The loopback proxy between a function and all that it writes to. It lists the writes, and can end an invocation at one.
import { once } from 'node:events';
import * as http from 'node:http';
import * as https from 'node:https';
import { text } from 'node:stream/consumers';
import { callOf } from '../../../lib/testing/faults.ts';

export class Tripwire {
  /** Those that took effect, in order. Each has a `title` that is the same in every run. */
  writes = [];
  /** Whether an invocation has been ended. That happens once. */
  tripped = false;
  /** The stage of the life cycle, for the titles. */
  stage = '';
  #cutAfter;
  #plain;
  #invocation;
  #inFlight = new Set();
  #cleanup = new DisposableStack();

  /** `plain` takes out of a name whatever differs between runs. */
  constructor(cutAfter, plain) {
    this.#cutAfter = cutAfter;
    this.#plain = plain;
  }

  /** Resolves to the address that stands for the API server. Callers bring their own token. */
  before(server, { ca }) {
    const agent = this.#cleanup.adopt(new https.Agent({ keepAlive: true, ca }), (each) => each.destroy());
    return this.#listen(server, (url, options) => https.request(url, { ...options, agent }), readApiCall);
  }

  /** The same for SQS. Delays are dropped, since the test keeps the time. */
  beforeSqs(server) {
    return this.#listen(server, http.request, readSqsCall);
  }

  /** Runs an invocation, and resolves to its answer, or to undefined if it was cut off. */
  async watch(name, handle) {
    const death = new AbortController();
    this.#invocation = { name, death };
    const { signal } = death;
    const answer = await handle({ work: signal, record: signal, send: signal, remainingMs: () => 50_000 });
    await Promise.allSettled(this.#inFlight);
    return signal.aborted ? undefined : answer;
  }

  [Symbol.dispose]() {
    this.#cleanup.dispose();
  }

  async #listen(upstream, request, read) {
    const serve = async (incoming, response) => {
      const { name, death } = this.#invocation;
      const { body, writeOf } = read(incoming, await text(incoming));
      death.signal.throwIfAborted();
      const headers = { ...incoming.headers, 'content-length': Buffer.byteLength(body) };
      delete headers.host;
      const outgoing = request(new URL(incoming.url, upstream), { method: incoming.method, headers });
      const [answer] = await once(outgoing.end(body), 'response');
      const content = await text(answer);
      const write = answer.statusCode < 300 && writeOf?.(answer.statusCode, JSON.parse(content));
      if (write && this.#record(name, write) === this.#cutAfter) {
        this.tripped = true;
        death.abort(new Error('Cut off.'));
      }
      death.signal.throwIfAborted();
      response.writeHead(answer.statusCode, answer.headers).end(content);
    };
    const server = http.createServer((incoming, response) => {
      const serving = serve(incoming, response)
        .catch(() => response.destroy())
        .finally(() => this.#inFlight.delete(serving));
      this.#inFlight.add(serving);
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    this.#cleanup.defer(() => server.close().closeAllConnections());
    return `http://127.0.0.1:${server.address().port}`;
  }

  /** A write is known by what it is and by how many like it came before, since parallel ones have no fixed order. */
  #record(by, { verb, object, uid }) {
    const write = { by, verb, object: this.#plain(object), uid, stage: this.stage };
    const what = `${this.stage}: ${by} ${verb} ${write.object}`;
    const title = `${what} #${this.writes.filter((each) => each.what === what).length + 1}`;
    this.writes.push({ ...write, what, title });
    return title;
  }
}

function readApiCall({ method, url }, body) {
  if (method === 'GET' || url.includes('dryRun=')) return { body };
  const { plural, name, subresource } = callOf(method, url);
  const writeOf = (status, { metadata, details, reason }) => ({
    // An apply that creates answers 201 too.
    verb: status === 201 ? 'creates' : method === 'DELETE' ? 'deletes' : 'patches',
    object: [plural, plural === 'events' ? reason : (name ?? metadata.name), subresource].filter(Boolean).join('/'),
    uid: metadata?.uid ?? details?.uid,
  });
  return { body, writeOf };
}

function readSqsCall({ headers }, body) {
  if (!headers['x-amz-target'].endsWith('SendMessageBatch')) return { body };
  const input = JSON.parse(body);
  const Entries = input.Entries.map(({ DelaySeconds, ...entry }) => entry);
  const { cause, name } = JSON.parse(Entries[0].MessageBody);
  const object = `${cause} of ${name} to ${input.QueueUrl.split('/').pop()}`;
  return { body: JSON.stringify({ ...input, Entries }), writeOf: () => ({ verb: 'sends', object }) };
}
