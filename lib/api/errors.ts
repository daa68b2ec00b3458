/** The `details` of a Kubernetes `Status`. */
export interface StatusDetails {
  name?: string;
  group?: string;
  kind?: string;
  causes?: { reason?: string; message?: string; field?: string }[];
}

/** The API server answered, and refused. */
export class ApiError extends Error {
  override readonly name = 'ApiError';
  /** The HTTP status. */
  readonly status: number;
  /** Such as `Forbidden` or `Conflict`. */
  readonly reason: string | undefined;
  readonly details: StatusDetails | undefined;
  /** How long the server asked us to wait before trying again, in its `Retry-After` header. */
  readonly retryAfterMs: number | undefined;

  constructor(message: string, answer: Pick<ApiError, 'status'> & Partial<ApiError>) {
    super(message);
    this.status = answer.status;
    this.reason = answer.reason;
    this.details = answer.details;
    this.retryAfterMs = answer.retryAfterMs;
  }
}

/**
 * Whether the API server refused with one of these HTTP statuses.
 * @example catch (error) { if (!isStatus(error, 409)) throw error; }
 */
export function isStatus(error: unknown, ...statuses: number[]): error is ApiError {
  return error instanceof ApiError && statuses.includes(error.status);
}

/** The API server gave no answer. A write may or may not have happened. */
export class UnreachableError extends Error {
  override readonly name = 'UnreachableError';
}

/**
 * Thrown from `reconcile`, this has the effect of `failedForGood`. Any other error is retried.
 * @example throw new PermanentError('UnknownZone', 'spec.zone names a zone that we do not run.');
 */
export class PermanentError extends Error {
  override readonly name = 'PermanentError';
  /** The reason on the object's conditions. */
  readonly reason: string;

  constructor(reason: string, message: string) {
    super(message);
    this.reason = reason;
  }
}

/** A definition, setting or file cannot be used. The message says why, and what to do about it. */
export class ConfigError extends Error {
  override readonly name = 'ConfigError';
}

/**
 * The message of anything that can be thrown, followed by those of its causes. A message such as
 * `fetch failed` is of no use without them.
 */
export function messageOf(error: unknown, depth = 0): string {
  if (!(error instanceof Error)) {
    const text = (error as { message?: unknown } | null | undefined)?.message ?? error;
    return typeof text === 'object' && text !== null ? 'An object that is not an Error was thrown.' : String(text);
  }
  const own = error.message || (error as { code?: string }).code || error.name;
  const cause = error.cause === undefined || depth >= 3 ? '' : messageOf(error.cause, depth + 1);
  return own.includes(cause) ? own : `${own}: ${cause}`;
}
