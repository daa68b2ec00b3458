// Describes the faults that a test can inject: which calls to the API server they match, and what
// the caller sees.

import { STATUS_CODES } from 'node:http';
import { ConfigError } from '../api/errors.ts';
import { groupOf, type Kind } from '../api/object.ts';

const VERBS = ['get', 'list', 'create', 'patch', 'delete'] as const;

/**
 * Which calls of the reconciler or its runtime should fail, and how. A field that is left out
 * matches any call.
 */
export interface Fault {
  /** As in RBAC, so `apply` is a `patch`. */
  verb?: (typeof VERBS)[number];
  kind?: Kind<unknown>;
  name?: string;
  /** Such as `status`. @default none, if `kind` is given */
  subresource?: string;
  /** The HTTP status to answer with, or `unreachable` for no answer. @default 500 */
  status?: number | 'unreachable';
  message?: string;
  /**
   * If true, the API server carries out the call, and only the response is replaced by the failure.
   * @default false
   */
  afterEffect?: boolean;
  /** How many calls fail. `Infinity` lasts until `clear()`. @default 1 */
  times?: number;
}

export interface ActiveFault {
  /** How many calls it has made fail. */
  readonly hits: number;
  clear(): void;
}

/** A request to the API server, in RBAC's terms. */
export interface Call {
  verb: string;
  group: string;
  /** Undefined for discovery. */
  plural: string | undefined;
  name: string | undefined;
  subresource: string | undefined;
}

const PATH = /^\/(?:api|apis\/([^/]+))\/[^/]+\/(?:namespaces\/[^/]+\/)?([^/]+)(?:\/([^/]+))?(?:\/(.+))?$/;
const METHODS: Record<string, string> = { POST: 'create', PATCH: 'patch', DELETE: 'delete' };

export function callOf(method: string, url: string): Call {
  const [, group = '', plural, name, subresource] = PATH.exec(url.split('?')[0] ?? '') ?? [];
  const verb = METHODS[method] ?? (plural && !name ? 'list' : 'get');
  return { verb, group, plural, name: name && decodeURIComponent(name), subresource };
}

export function matches({ verb, kind, name, subresource }: Fault, call: Call): boolean {
  return (
    (!verb || verb === call.verb) &&
    (!name || name === call.name) &&
    (!kind || (kind.plural === call.plural && groupOf(kind) === call.group)) &&
    (!(kind || subresource) || subresource === call.subresource)
  );
}

/**
 * Refuses a fault that could never take effect, since the test would then pass without meeting the
 * failure.
 */
export function checkFault({ verb, status = 500, times = 1 }: Fault): void {
  if (verb !== undefined && !VERBS.includes(verb))
    throw new ConfigError(`fail(): "${verb}" is not a verb. Use one of ${VERBS.join(', ')}; an apply is a patch.`);
  if (status !== 'unreachable' && !(Number.isInteger(status) && status >= 400 && status <= 599))
    throw new ConfigError(`fail(): status must be from 400 to 599, or 'unreachable'.`);
  if (!(times >= 1)) throw new ConfigError('fail(): times must be 1 or more.');
}

/** The `Status` body of an error response, as the API server would write it. */
export function refusalOf(code: number, message: string | undefined, { name }: Call): object {
  const reason = { 422: 'Invalid', 500: 'InternalError' }[code] ?? STATUS_CODES[code]?.replaceAll(' ', '');
  return {
    kind: 'Status',
    code,
    reason,
    message: message ?? `The test made this call fail (${code}).`,
    details: { name },
  };
}
