// Reads what an API server, or a proxy in front of it, has answered: a body, a refusal or a redirect.
import type { IncomingMessage } from 'node:http';
import { pipeline } from 'node:stream';
import { text } from 'node:stream/consumers';
import { createGunzip } from 'node:zlib';
import { ApiError, ConfigError, type StatusDetails } from '../../api/errors.ts';
import { oneLine } from '../../api/values/text.ts';
import type { Credentials } from '../auth/credentials.ts';

/** Kubernetes's `Status` object: the body of an error response, or of a watch's `ERROR` event. */
export interface ApiStatus {
  code?: number;
  message?: string;
  reason?: string;
  details?: StatusDetails;
}

/** As many as kubectl follows. */
const MAX_REDIRECTS = 10;

/** Reads a body, unpacked. One that is longer than `maxBytes` is abandoned, with a 413 of our own. */
export function readBody(response: IncomingMessage, maxBytes?: number): Promise<string> {
  // The pipeline's errors reach the reader through its last stream.
  const body =
    response.headers['content-encoding'] === 'gzip' ? pipeline(response, createGunzip(), () => {}) : response;
  return text(maxBytes ? atMost(maxBytes, body) : body);
}

async function* atMost(bytes: number, chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let left = bytes;
  for await (const chunk of chunks) {
    left -= chunk.length;
    if (left < 0) throw new ApiError(`The answer is longer than ${bytes} bytes.`, { status: 413 });
    yield chunk;
  }
}

export async function throwApiError(cluster: string, response: IncomingMessage): Promise<never> {
  const status = response.statusCode ?? 0;
  const body = await readBody(response);
  let refusal: ApiStatus = {};
  try {
    refusal = JSON.parse(body) ?? {};
  } catch {
    // The body is a proxy's error page, or the server's own plain-text 404.
  }
  const message =
    status === 401
      ? `Cluster ${cluster} does not accept our credentials (401). Renew them.`
      : (refusal.message ?? `Cluster ${cluster} answered ${status}: ${oneLine(body, 200)}`);
  const retryAfterMs = status === 429 || status >= 500 ? parseRetryAfter(response.headers['retry-after']) : undefined;
  throw new ApiError(message, { status, reason: refusal.reason, details: refusal.details, retryAfterMs });
}

/** A request that has been answered. `redirects` is how many led up to it. */
interface Answered {
  cluster: string;
  method: string;
  url: URL;
  credentials: Credentials;
  redirects: number;
}

/**
 * Where to repeat the request, or undefined if the response is no redirect. The credentials go with
 * it, so another host must prove itself to the cluster's own certificate authority. Without one, any
 * site with a public certificate would do, such as a proxy's login page.
 */
export function redirectOf(
  { statusCode: status = 0, headers: { location } }: IncomingMessage,
  { cluster, method, url, credentials: { server, options }, redirects }: Answered,
): URL | undefined {
  const target = [301, 302, 303, 307, 308].includes(status) && location ? URL.parse(location, url.href) : null;
  if (!target) return undefined;
  const refuse = (why: string): never => {
    throw new ConfigError(
      `Cluster ${cluster} redirects to ${target.origin} (${status}), ${why}. ` +
        "Set its server to the API server's own address.",
    );
  };
  if (redirects >= MAX_REDIRECTS) refuse(`and has done so ${MAX_REDIRECTS} times`);
  if (target.protocol !== server.protocol) refuse('by another protocol');
  const isVouchedFor = options.ca !== undefined && options.rejectUnauthorized !== false;
  if (target.hostname !== server.hostname && !isVouchedFor)
    refuse('and no certificate-authority says that this host may have our credentials');
  // These statuses ask for a GET in place of the write, which would then seem to have succeeded.
  if (method !== 'GET' && status < 307) refuse('in a way that would turn a write into a read');
  return target;
}

/** Converts a `Retry-After` header, which holds either seconds or a date, to milliseconds from now. */
function parseRetryAfter(header: string | undefined): number | undefined {
  const ms = /^\d+$/.test(header ?? '') ? Number(header) * 1000 : Date.parse(header ?? '') - Date.now();
  return Number.isNaN(ms) ? undefined : Math.max(ms, 0);
}
