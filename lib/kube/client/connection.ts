import { addAbortListener } from 'node:events';
import * as http from 'node:http';
import * as https from 'node:https';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { urlToHttpOptions } from 'node:url';
import { ApiError, ConfigError, isStatus, messageOf, type StatusDetails, UnreachableError } from '../../api/errors.ts';
import { fromJson, toJson } from '../../api/values/json.ts';
import { oneLine } from '../../api/values/text.ts';
import type { CredentialSource, Credentials } from '../auth/credentials.ts';
import { Breaker } from './breaker.ts';
import { isAdmissionDenial, SlowRequest } from './refusals.ts';
import { parseWarnings } from './warnings.ts';

export interface Request {
  /** @default 'GET' */
  method?: string;
  path: string;
  query?: Record<string, string | undefined>;
  headers?: Record<string, string>;
  body?: unknown;
  /** @default as JSON */
  encode?: (body: unknown) => string;
  signal?: AbortSignal | undefined;
  /** For one try, from connecting to the last byte. Past it, the cluster is unreachable. @default the connection's */
  timeoutMs?: number;
  /** Whether an integer beyond 2^53 in the answer comes as a `bigint`. @default false */
  exactIntegers?: boolean | undefined;
  /** Takes each `Warning` header of the answer, be that a success or a refusal. */
  onWarning?: ((text: string) => void) | undefined;
}

/** The body of a refusal, or of a watch's `ERROR` event. */
export interface Status {
  code?: number;
  message?: string;
  reason?: string;
  details?: StatusDetails;
}

export interface ConnectionOptions {
  /** How long a read may take, and how long a write waits before the cluster is probed. @default 10_000 */
  timeoutMs?: number;
  /** How long a write may take while the cluster answers probes. The server gives one 34 s. @default 35_000 */
  writeTimeoutMs?: number;
  /** Whether to stop waiting for a cluster that does not answer. See `Breaker`. @default false */
  breaker?: boolean;
}

const CREDENTIALS_LIFE_MS = 60_000;
const PROBE_TIMEOUT_MS = 2000;
const MAX_POLITE_RETRIES = 4;
/** A longer `Retry-After` is not slept through at Lambda's prices; it goes on the error, and into the backoff. */
const MAX_POLITE_WAIT_MS = 5000;

/**
 * The HTTP side of one cluster: a pool of kept-alive connections, credentials, time-outs and `Retry-After`. A request
 * that takes too long makes the cluster unreachable only if a short probe gets no answer either.
 */
export class Connection {
  readonly cluster: string;
  readonly #source: CredentialSource;
  readonly #timeoutMs: number;
  readonly #writeTimeoutMs: number;
  readonly #breaker: Breaker | undefined;
  #credentials: { loading: Promise<Credentials>; loadedAt: number; lifeMs: number } | undefined;
  #agent: http.Agent | undefined;
  #probing: Promise<boolean> | undefined;

  constructor(cluster: string, source: CredentialSource, options: ConnectionOptions = {}) {
    this.cluster = cluster;
    this.#source = source;
    this.#timeoutMs = options.timeoutMs ?? 10_000;
    this.#writeTimeoutMs = options.writeTimeoutMs ?? 35_000;
    this.#breaker = options.breaker ? new Breaker(() => this.#probe()) : undefined;
  }

  /** The JSON body of a successful answer. */
  json<T>(request: Request): Promise<T> {
    return this.send(request, async (response) => {
      const body = await text(response);
      try {
        return (request.exactIntegers ? fromJson(body) : JSON.parse(body)) as T;
      } catch {
        throw new Error('its answer is not JSON');
      }
    });
  }

  /** Sends a request and hands a successful response to `read`, which runs under the same time-out and signal. */
  async send<T>(request: Request, read: (response: http.IncomingMessage) => Promise<T>): Promise<T> {
    request.signal?.throwIfAborted();
    return this.#breaker?.guard(() => this.#sendPatiently(request, read)) ?? this.#sendPatiently(request, read);
  }

  async #sendPatiently<T>(request: Request, read: (response: http.IncomingMessage) => Promise<T>): Promise<T> {
    let refreshed = false;
    for (let waits = 0; ; ) {
      try {
        return await this.#sendOnce(request, read);
      } catch (error) {
        request.signal?.throwIfAborted();
        if (error instanceof StaleSocket) continue;
        if (!(error instanceof ApiError) || error instanceof SlowRequest) throw error;
        if (error.status === 504 && isWrite(request)) throw await this.#explainTimeout(error, request);
        if (error.status === 401 && !refreshed) {
          refreshed = true;
          this.#credentials = undefined;
          continue;
        }
        const wait = error.retryAfterMs;
        if (wait === undefined || wait > MAX_POLITE_WAIT_MS || ++waits > MAX_POLITE_RETRIES) throw error;
        await sleep(wait, undefined, { signal: request.signal }).catch(() => request.signal?.throwIfAborted());
      }
    }
  }

  close(): void {
    this.#agent?.destroy();
  }

  async #sendOnce<T>(request: Request, read: (response: http.IncomingMessage) => Promise<T>): Promise<T> {
    request.signal?.throwIfAborted();
    // Outside the `try`, since a body that cannot be written says nothing about the cluster.
    const payload = request.body === undefined ? undefined : Buffer.from((request.encode ?? toJson)(request.body));
    const stopped = Promise.withResolvers<never>();
    const timer = this.#startTimer(request, stopped.reject);
    const listener = request.signal && addAbortListener(request.signal, () => stopped.reject(request.signal?.reason));
    let outgoing: http.ClientRequest | undefined;
    let response: http.IncomingMessage | undefined;
    try {
      const opened = this.#open(request, payload, await Promise.race([this.#currentCredentials(), stopped.promise]));
      outgoing = opened;
      const answered = new Promise<http.IncomingMessage>((resolve, reject) =>
        opened.on('response', resolve).on('error', reject),
      );
      response = await Promise.race([answered, stopped.promise]);
      for (const warning of parseWarnings(response.headersDistinct?.warning)) request.onWarning?.(warning);
      const status = response.statusCode ?? 0;
      return await Promise.race([
        status >= 200 && status < 300 ? read(response) : this.#refuse(response),
        stopped.promise,
      ]);
    } catch (error) {
      if (!response?.complete) outgoing?.destroy();
      if (error instanceof ApiError || error instanceof ConfigError || request.signal?.aborted) throw error;
      this.#dropIdleSockets();
      const { code } = error as NodeJS.ErrnoException;
      const wasCut = !response && (code === 'ECONNRESET' || code === 'EPIPE');
      // A proxy may give up on a slow write before we do. The server has had that write, so it is not repeated.
      if (wasCut && timer.isOverdue() && (await this.#answers())) throw this.#slow(request, 'in time');
      if (wasCut && outgoing?.reusedSocket && !timer.isOverdue()) throw new StaleSocket();
      // A rotation may have changed the server's address or its certificate authority.
      if (this.#credentials) this.#credentials.lifeMs = CREDENTIALS_LIFE_MS;
      throw new UnreachableError(`Cluster ${this.cluster} cannot be reached: ${messageOf(error)}`);
    } finally {
      timer.cancel();
      listener?.[Symbol.dispose]();
    }
  }

  /** Calls `stop` when the request has had its time. A write gets its longer time only while the cluster answers. */
  #startTimer(request: Request, stop: (error: Error) => void): { cancel(): void; isOverdue(): boolean } {
    const usualMs = request.timeoutMs ?? this.#timeoutMs;
    const limitMs = isWrite(request) && !request.timeoutMs ? Math.max(this.#writeTimeoutMs, usualMs) : usualMs;
    let isOverdue = false;
    const check = async (afterMs: number): Promise<void> => {
      isOverdue = true;
      if (request.timeoutMs || !(await this.#answers())) stop(new Error(`no answer in ${afterMs / 1000} s`));
      else if (afterMs === limitMs) stop(this.#slow(request, `in ${afterMs / 1000} s`));
    };
    const timers = [...new Set([usualMs, limitMs])].map((ms) => setTimeout(check, ms, ms));
    return { cancel: () => timers.forEach(clearTimeout), isOverdue: () => isOverdue };
  }

  /** A 504 is the server giving up on a write, unless it comes from a proxy that has no server behind it. */
  async #explainTimeout(error: ApiError, request: Request): Promise<ApiError> {
    // A webhook may deny with any status.
    const isSlow = !isAdmissionDenial(error) && (await this.#answers());
    request.signal?.throwIfAborted();
    return isSlow ? this.#slow(request, 'in time', error) : error;
  }

  #slow(request: Request, when: string, answer?: ApiError): SlowRequest {
    const advice = isWrite(request)
      ? `Cluster ${this.cluster} answers, but did not finish this write ${when}. A slow admission webhook is the ` +
        `likely cause.${request.query?.dryRun ? '' : ' The write may yet land.'}`
      : `Cluster ${this.cluster} answers, but did not finish this read ${when}. Look for an overloaded API server, ` +
        'or a slow conversion webhook or APIService.';
    return new SlowRequest(advice, answer);
  }

  /** Requests that are slow together share one probe. A refusal is an answer, but a proxy's 5xx is not the cluster's. */
  #answers(): Promise<boolean> {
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
    this.#dropIdleSockets();
    return this.#sendOnce({ path: '/version', timeoutMs: Math.min(this.#timeoutMs, PROBE_TIMEOUT_MS) }, text);
  }

  /** Whatever cut one connection, such as a NAT that forgot it while Lambda froze us, has cut the idle ones too. */
  #dropIdleSockets(): void {
    for (const socket of Object.values(this.#agent?.freeSockets ?? {}).flat()) socket?.destroy();
  }

  #open(
    { method = 'GET', path, query = {}, headers }: Request,
    payload: Buffer | undefined,
    { server, options }: Credentials,
  ): http.ClientRequest {
    const transport = server.protocol === 'http:' ? http : https;
    this.#agent ??= new transport.Agent({ keepAlive: true });
    const search = new URLSearchParams(
      Object.entries(query).filter((pair): pair is [string, string] => Boolean(pair[1])),
    );
    const outgoing = transport.request({
      ...urlToHttpOptions(server),
      agent: this.#agent,
      ...options,
      method,
      path: `${server.pathname.replace(/\/$/, '')}${path}${search.size > 0 ? `?${search}` : ''}`,
      headers: {
        accept: 'application/json',
        'user-agent': 'outrigger',
        ...(payload && { 'content-type': 'application/json', 'content-length': payload.length }),
        ...(options.headers as http.OutgoingHttpHeaders),
        ...headers,
      },
    });
    return outgoing.end(payload);
  }

  #currentCredentials(): Promise<Credentials> {
    if (this.#credentials && Date.now() < this.#credentials.loadedAt + this.#credentials.lifeMs) {
      return this.#credentials.loading;
    }
    const loading = this.#source().then(
      (credentials) => {
        current.lifeMs = credentials.lifeMs ?? CREDENTIALS_LIFE_MS;
        return credentials;
      },
      (error: unknown) => {
        this.#credentials = undefined;
        throw error instanceof ConfigError
          ? error
          : new ConfigError(`The credentials for cluster ${this.cluster} cannot be loaded: ${messageOf(error)}`);
      },
    );
    const current = { loading, loadedAt: Date.now(), lifeMs: CREDENTIALS_LIFE_MS };
    this.#credentials = current;
    return loading;
  }

  async #refuse(response: http.IncomingMessage): Promise<never> {
    const status = response.statusCode ?? 0;
    const body = await text(response);
    let refusal: Status = {};
    try {
      refusal = JSON.parse(body) ?? {};
    } catch {
      // A proxy's page, or the server's own plain-text 404.
    }
    const message =
      status === 401
        ? `Cluster ${this.cluster} does not accept our credentials (401). Renew them.`
        : (refusal.message ?? `Cluster ${this.cluster} answered ${status}: ${oneLine(body, 200)}`);
    const retryAfterMs = status === 429 || status >= 500 ? retryAfter(response.headers['retry-after']) : undefined;
    throw new ApiError(message, { status, reason: refusal.reason, details: refusal.details, retryAfterMs });
  }
}

/** The server had closed a kept-alive connection. The pool is emptied first, so the next try is on a new one. */
class StaleSocket extends Error {}

function isWrite({ method = 'GET' }: Request): boolean {
  return method !== 'GET';
}

function retryAfter(header: string | undefined): number | undefined {
  const ms = /^\d+$/.test(header ?? '') ? Number(header) * 1000 : Date.parse(header ?? '') - Date.now();
  return Number.isNaN(ms) ? undefined : Math.max(ms, 0);
}
