// Sends requests with Node's own HTTP client. The clients of @kubernetes/client-node are not used,
// because that package opens a new TLS connection for each request, its typed reads drop the fields
// that it does not know, and it is several times the size of a function, which every cold start
// would pay for.

import { addAbortListener } from 'node:events';
// A namespace that is used as a value would read every export, and some of those load undici.
import http from 'node:http';
import https from 'node:https';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { urlToHttpOptions } from 'node:url';
import { ApiError, ConfigError, isStatus, messageOf, UnreachableError } from '../../api/errors.ts';
import { LONGEST_WRITE_MS } from '../../api/kube.ts';
import { fromJson, toJson } from '../../api/values/json.ts';
import { closeIdleSockets } from '../../net/idle-sockets.ts';
import { CredentialCache } from '../auth/cache.ts';
import type { CredentialSource, Credentials } from '../auth/credentials.ts';
import { Breaker } from './breaker.ts';
import { isAdmissionDenial, SlowRequestError } from './refusals.ts';
import { readBody, redirectOf, throwApiError } from './responses.ts';
import { parseWarnings } from './warnings.ts';

export interface ApiRequest {
  /** @default 'GET' */
  method?: string;
  path: string;
  query?: Record<string, string | undefined>;
  headers?: Record<string, string>;
  body?: unknown;
  /** @default as JSON */
  encode?: (body: unknown) => string;
  signal?: AbortSignal | undefined;
  /**
   * The limit for one attempt, from connecting to the last byte. When it passes, the cluster counts
   * as unreachable, without a probe.
   * @default the connection's time-outs
   */
  timeoutMs?: number;
  /** Whether to ask for gzip, which the server then uses for a large answer. @default false */
  compress?: boolean;
  /** A longer answer is abandoned, with a 413 of our own. @default no limit */
  maxBytes?: number | undefined;
  /** Whether an integer beyond 2^53 in the answer comes as a `bigint`. @default false */
  exactIntegers?: boolean | undefined;
  /** Receives each `Warning` header of the response, whether it is a success or an error. */
  onWarning?: ((text: string) => void) | undefined;
}

export interface ConnectionOptions {
  /** How long a read may take, and how long a write waits before the cluster is probed. @default 10_000 */
  timeoutMs?: number;
  /** How long a write may take if the cluster answers the probe. @default LONGEST_WRITE_MS */
  writeTimeoutMs?: number;
  /** Whether to fail fast while the cluster does not answer. See `Breaker`. @default false */
  breaker?: boolean;
  /** The clock by which the breaker opens and closes. Tests replace it. @default Date.now */
  now?: () => number;
  /** Waits out a `Retry-After`, and ends early if the signal aborts. Tests replace it. @default a real sleep */
  sleep?: (ms: number, signal: AbortSignal | undefined) => Promise<void>;
}

/** The path is kept as text, because a `URL` would resolve a name such as `..` in it. */
interface RequestTarget {
  host: URL;
  path: string;
}

interface RequestTimer {
  cancel(): void;
  isOverdue(): boolean;
}

const PROBE_TIMEOUT_MS = 2000;
const MAX_RETRY_AFTER_WAITS = 4;
/**
 * Lambda bills for time spent sleeping, so a longer `Retry-After` is not waited for here. It is put
 * on the error, and the caller's backoff honours it.
 */
const MAX_RETRY_AFTER_MS = 5000;

/**
 * The HTTP side of one cluster: a pool of kept-alive connections, credentials, time-outs and
 * `Retry-After`. When a request times out, a short probe tells a slow request (`SlowRequestError`)
 * from a cluster that does not answer at all (`UnreachableError`).
 */
export class Connection {
  readonly cluster: string;
  readonly #credentials: CredentialCache;
  readonly #timeoutMs: number;
  readonly #writeTimeoutMs: number;
  readonly #breaker: Breaker | undefined;
  readonly #sleep: NonNullable<ConnectionOptions['sleep']>;
  #agent: http.Agent | undefined;
  #probing: Promise<boolean> | undefined;

  constructor(cluster: string, source: CredentialSource, options: ConnectionOptions = {}) {
    this.cluster = cluster;
    this.#credentials = new CredentialCache(cluster, source);
    this.#timeoutMs = options.timeoutMs ?? 10_000;
    this.#writeTimeoutMs = options.writeTimeoutMs ?? LONGEST_WRITE_MS;
    this.#breaker = options.breaker ? new Breaker(() => this.#probe(), options.now) : undefined;
    this.#sleep = options.sleep ?? ((ms, signal) => sleep(ms, undefined, { signal }));
  }

  /** Sends a request, and resolves to the JSON body of a successful response. */
  json<T>(request: ApiRequest): Promise<T> {
    return this.send(request, async (response) => {
      const body = await readBody(response, request.maxBytes);
      try {
        return (request.exactIntegers ? fromJson(body) : JSON.parse(body)) as T;
      } catch {
        throw new Error('its answer is not JSON');
      }
    });
  }

  /** Sends a request and hands a successful response to `read`, which runs under the same time-out and signal. */
  async send<T>(request: ApiRequest, read: (response: http.IncomingMessage) => Promise<T>): Promise<T> {
    request.signal?.throwIfAborted();
    return this.#breaker?.guard(() => this.#sendWithRetries(request, read)) ?? this.#sendWithRetries(request, read);
  }

  /** Repeats a request after a stale socket, after the first 401, and after a short `Retry-After`. */
  async #sendWithRetries<T>(request: ApiRequest, read: (response: http.IncomingMessage) => Promise<T>): Promise<T> {
    let refreshed = false;
    for (let waits = 0; ; ) {
      const used = this.#credentials.current();
      try {
        return await this.#sendOnce(request, used, read);
      } catch (error) {
        request.signal?.throwIfAborted();
        if (error instanceof StaleSocketError) continue;
        if (!(error instanceof ApiError) || error instanceof SlowRequestError) throw error;
        if (error.status === 504 && isWrite(request)) throw await this.#explainTimeout(error, request);
        if (error.status === 401 && !refreshed) {
          refreshed = true;
          this.#credentials.discard(used);
          continue;
        }
        const wait = error.retryAfterMs;
        if (wait === undefined || wait > MAX_RETRY_AFTER_MS || ++waits > MAX_RETRY_AFTER_WAITS) throw error;
        await this.#sleep(wait, request.signal).catch(() => request.signal?.throwIfAborted());
      }
    }
  }

  /** Closes the connections that no request is using. */
  closeIdle(): void {
    if (this.#agent) closeIdleSockets(this.#agent, -Infinity);
  }

  close(): void {
    this.#agent?.destroy();
  }

  async #sendOnce<T>(
    request: ApiRequest,
    loading: Promise<Credentials>,
    read: (response: http.IncomingMessage) => Promise<T>,
  ): Promise<T> {
    request.signal?.throwIfAborted();
    // This is outside the `try`, so that a body that cannot be encoded is not reported as an
    // unreachable cluster.
    const payload = request.body === undefined ? undefined : Buffer.from((request.encode ?? toJson)(request.body));
    const stopped = Promise.withResolvers<never>();
    let timer: RequestTimer | undefined;
    const listener = request.signal && addAbortListener(request.signal, () => stopped.reject(request.signal?.reason));
    let outgoing: http.ClientRequest | undefined;
    let response: http.IncomingMessage | undefined;
    try {
      // The time-out starts after this. A login may take as long as a person needs, and every other
      // source of credentials has a time-out of its own.
      const credentials = await Promise.race([loading, stopped.promise]);
      timer = this.#startTimer(request, stopped.reject);
      let target = targetOf(request, credentials.server);
      for (let redirects = 0; ; redirects++) {
        response = undefined;
        const opened = this.#startRequest(request, target, payload, credentials);
        outgoing = opened;
        const answered = new Promise<http.IncomingMessage>((resolve, reject) =>
          opened.on('response', resolve).on('error', reject),
        );
        response = await Promise.race([answered, stopped.promise]);
        if (!response.headers.location) break;
        const { cluster } = this;
        const url = new URL(target.path, target.host);
        const next = redirectOf(response, { cluster, method: opened.method, url, credentials, redirects });
        if (!next) break;
        response.on('error', () => {}).resume();
        target = { host: next, path: `${next.pathname}${next.search}` };
      }
      for (const warning of parseWarnings(response.headersDistinct?.warning)) request.onWarning?.(warning);
      const status = response.statusCode ?? 0;
      return await Promise.race([
        status >= 200 && status < 300 ? read(response) : throwApiError(this.cluster, response),
        stopped.promise,
      ]);
    } catch (error) {
      if (!response?.complete) outgoing?.destroy();
      if (error instanceof ApiError || error instanceof ConfigError || request.signal?.aborted) throw error;
      // Whatever cut one connection has probably cut the idle ones too.
      this.closeIdle();
      const { code } = error as NodeJS.ErrnoException;
      const wasCut = !response && (code === 'ECONNRESET' || code === 'EPIPE');
      // A proxy may cut a slow write before our own time-out. The server has received that write,
      // so it must not be repeated as if the socket had been stale.
      if (wasCut && timer?.isOverdue() && (await this.#isClusterAnswering()))
        throw this.#slowRequestError(request, 'in time');
      if (wasCut && outgoing?.reusedSocket && !timer?.isOverdue()) throw new StaleSocketError();
      this.#credentials.doubt();
      throw new UnreachableError(`Cluster ${this.cluster} cannot be reached: ${messageOf(error)}`);
    } finally {
      timer?.cancel();
      listener?.[Symbol.dispose]();
    }
  }

  /**
   * Calls `stop` when the request times out. At the time-out for reads the cluster is probed, and a
   * write may go on to its own longer time-out only if the probe is answered.
   */
  #startTimer(request: ApiRequest, stop: (error: Error) => void): RequestTimer {
    const probeAfterMs = request.timeoutMs ?? this.#timeoutMs;
    const limitMs =
      isWrite(request) && !request.timeoutMs ? Math.max(this.#writeTimeoutMs, probeAfterMs) : probeAfterMs;
    let isOverdue = false;
    const check = async (afterMs: number): Promise<void> => {
      isOverdue = true;
      if (request.timeoutMs || !(await this.#isClusterAnswering())) stop(new Error(`no answer in ${afterMs / 1000} s`));
      else if (afterMs === limitMs) stop(this.#slowRequestError(request, `in ${afterMs / 1000} s`));
    };
    const timers = [...new Set([probeAfterMs, limitMs])].map((ms) => setTimeout(check, ms, ms));
    return { cancel: () => timers.forEach(clearTimeout), isOverdue: () => isOverdue };
  }

  /**
   * A 504 means that the API server gave up on a slow write, unless it comes from a proxy that
   * cannot reach the server. A probe tells the two apart.
   */
  async #explainTimeout(error: ApiError, request: ApiRequest): Promise<ApiError> {
    // An admission webhook can deny a write with any status code, 504 included.
    const isSlow = !isAdmissionDenial(error) && (await this.#isClusterAnswering());
    request.signal?.throwIfAborted();
    return isSlow ? this.#slowRequestError(request, 'in time', error) : error;
  }

  #slowRequestError(request: ApiRequest, when: string, answer?: ApiError): SlowRequestError {
    const advice = isWrite(request)
      ? `Cluster ${this.cluster} answers, but did not finish this write ${when}. A slow admission webhook is the ` +
        `likely cause.${request.query?.dryRun ? '' : ' The write may yet land.'}`
      : `Cluster ${this.cluster} answers, but did not finish this read ${when}. Look for an overloaded API server, ` +
        'or a slow conversion webhook or APIService.';
    return new SlowRequestError(advice, answer);
  }

  /**
   * Probes the cluster, once for all the requests that are slow at the same time. A 401, 403 or 429
   * shows that the API server is there, but a 5xx may come from a proxy.
   */
  #isClusterAnswering(): Promise<boolean> {
    this.#probing ??= this.#probe()
      .then(
        () => true,
        (error: unknown) => isStatus(error, 401, 403, 429),
      )
      .finally(() => {
        this.#probing = undefined;
      });
    return this.#probing;
  }

  #probe(): Promise<unknown> {
    this.closeIdle();
    return this.#sendOnce(
      { path: '/version', timeoutMs: Math.min(this.#timeoutMs, PROBE_TIMEOUT_MS) },
      this.#credentials.current(),
      text,
    );
  }

  #startRequest(
    { method = 'GET', headers, compress }: ApiRequest,
    { host, path }: RequestTarget,
    payload: Buffer | undefined,
    { server, options, impersonation, compression = true }: Credentials,
  ): http.ClientRequest {
    const transport = server.protocol === 'http:' ? http : https;
    this.#agent ??= new transport.Agent({ keepAlive: true });
    closeIdleSockets(options.agent instanceof http.Agent ? options.agent : this.#agent);
    const outgoing = transport.request({
      ...urlToHttpOptions(host),
      agent: this.#agent,
      // Go, and so kubectl, trusts an intermediate authority without its root. Node has to be asked to.
      ...(options.ca && { allowPartialTrustChain: true }),
      ...options,
      method,
      path,
      headers: {
        accept: 'application/json',
        'user-agent': 'outrigger',
        ...(compress && compression && { 'accept-encoding': 'gzip' }),
        ...(payload && { 'content-type': 'application/json', 'content-length': payload.length }),
        ...(options.headers as http.OutgoingHttpHeaders),
        // A request that impersonates an account must not have the kubeconfig's groups added to it.
        ...(!headers?.['impersonate-user'] && impersonation),
        ...headers,
      },
    });
    return outgoing.end(payload);
  }
}

/**
 * The server had already closed a kept-alive connection. The idle sockets are dropped before this
 * is thrown, so the next attempt uses a new one.
 */
class StaleSocketError extends Error {}

function targetOf({ path, query = {} }: ApiRequest, server: URL): RequestTarget {
  const search = new URLSearchParams(
    Object.entries(query).filter((pair): pair is [string, string] => Boolean(pair[1])),
  );
  return { host: server, path: `${server.pathname.replace(/\/$/, '')}${path}${search.size > 0 ? `?${search}` : ''}` };
}

function isWrite({ method = 'GET' }: ApiRequest): boolean {
  return method !== 'GET';
}
