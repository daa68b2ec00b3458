// A loopback proxy between the functions and both the API server and SQS. It lists their writes,
// and can crash an invocation just after a chosen one: the write takes effect, but its response is
// lost and no later request gets through.
import { once } from 'node:events';
import * as http from 'node:http';
import * as https from 'node:https';
import { text } from 'node:stream/consumers';
import { callOf } from '../../../lib/testing/faults.ts';

export class CrashProxy {
  /** The writes that took effect, in order. Each has a `title` that is the same in every run. */
  writes = [];
  /** Whether an invocation has been crashed, which happens at most once in a run. */
  hasCrashed = false;
  /** The scenario's current stage, which is part of each title. */
  stage = '';
  #crashAfter;
  #normalize;
  #invocation;
  #inFlight = new Set();
  #cleanup = new DisposableStack();

  /** `crashAfter` is a write's title. `normalize` removes from a name what differs between runs. */
  constructor(crashAfter, normalize) {
    this.#crashAfter = crashAfter;
    this.#normalize = normalize;
  }

  /** Starts a proxy for the API server, and resolves to its URL. Callers send their own token. */
  proxyApiServer(server, { ca }) {
    const agent = this.#cleanup.adopt(new https.Agent({ keepAlive: true, ca }), (each) => each.destroy());
    return this.#listen(server, (url, options) => https.request(url, { ...options, agent }), readApiCall);
  }

  /**
   * Starts a proxy for SQS. It removes messages' delays, since the test decides when timers fire.
   */
  proxySqs(server) {
    return this.#listen(server, http.request, readSqsCall);
  }

  /** Runs an invocation, and resolves to its result, or to undefined if it crashed. */
  async invoke(name, handle) {
    const crash = new AbortController();
    this.#invocation = { name, crash };
    const { signal } = crash;
    const result = await handle({ work: signal, record: signal, send: signal, remainingMs: () => 50_000 });
    await Promise.allSettled(this.#inFlight);
    return signal.aborted ? undefined : result;
  }

  [Symbol.dispose]() {
    this.#cleanup.dispose();
  }

  async #listen(upstream, request, read) {
    const serve = async (incoming, response) => {
      const { name, crash } = this.#invocation;
      const { body, writeOf } = read(incoming, await text(incoming));
      crash.signal.throwIfAborted();
      const headers = { ...incoming.headers, 'content-length': Buffer.byteLength(body) };
      delete headers.host;
      const outgoing = request(new URL(incoming.url, upstream), { method: incoming.method, headers });
      const [result] = await once(outgoing.end(body), 'response');
      const content = await text(result);
      const write = result.statusCode < 300 && writeOf?.(result.statusCode, JSON.parse(content));
      if (write && this.#record(name, write) === this.#crashAfter) {
        this.hasCrashed = true;
        crash.abort(new Error('Crashed by the test.'));
      }
      crash.signal.throwIfAborted();
      response.writeHead(result.statusCode, result.headers).end(content);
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

  /**
   * Records a write and returns its title. Parallel writes have no fixed order, so a title says
   * what the write is and how many like it came before, and not its position in the run.
   */
  #record(by, { verb, object, uid }) {
    const write = { by, verb, object: this.#normalize(object), uid, stage: this.stage };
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
