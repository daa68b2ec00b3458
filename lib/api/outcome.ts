import type { ConditionUpdate } from './conditions.ts';
import { ApiError, ConfigError, messageOf, PermanentError, UnreachableError } from './errors.ts';
import { parseDuration } from './values/duration.ts';

/** What any outcome may say. */
export interface Details<Status> {
  /** One CamelCase word for the `Ready` condition. */
  reason?: string;
  /** Fields to set in status. Fields left out keep their value; `undefined` removes one. */
  status?: Partial<Status>;
  /** Conditions of the reconciler's own. Types left out stay as they are. */
  conditions?: ConditionUpdate[];
}

/** When to reconcile again even if nothing changes. With both, the sooner wins. */
export interface Check {
  /** A duration such as `10m`. The checks fall on a fixed grid, so the first may come sooner. */
  checkEvery?: string;
  /** Derive it from the object, not from the clock, so that the timers of many reconciles merge into one. */
  checkAt?: Date;
}

export interface Patience {
  /** Whether it has waited too long, which raises an alarm. @default true after an hour of waiting */
  overdue?: boolean;
}

export interface Expectation {
  /** True for a verdict that is the object's own result, such as a failed test run. It raises no alarm. @default false */
  expected?: boolean;
}

interface Verdict<Status> extends Details<Status> {
  reason: string;
  message: string;
}

/** How a reconcile ended. Make one with `ready`, `waiting`, `failed` or `failedForGood`. */
export type Outcome<Status = unknown> =
  | (Verdict<Status> & Check & { type: 'ready' })
  | (Verdict<Status> & Check & Patience & { type: 'waiting' })
  | (Verdict<Status> & { type: 'failed'; retryAfterMs?: number | undefined })
  | (Verdict<Status> & Check & Expectation & { type: 'failedForGood' });

/**
 * The object is as its spec asks.
 * @example return ready({ bytes: 120 }, { checkEvery: '10m' });
 */
export function ready<Status = never>(
  status?: Partial<Status>,
  details: Omit<Details<Status>, 'status'> & Check & { message?: string } = {},
): Outcome<Status> {
  const { reason = 'Reconciled', message = '' } = details;
  return { ...checked(details), type: 'ready', reason, message, status };
}

/**
 * Something else has to happen first. Waiting spends no attempt, and is checked again within 30 s by default.
 * @example return waiting('The certificate has not been issued yet.', { checkEvery: '1m' });
 */
export function waiting<Status = never>(
  message: string,
  details: Details<Status> & Check & Patience = {},
): Outcome<Status> {
  return { ...checked(details), type: 'waiting', reason: details.reason ?? 'Waiting', message };
}

/**
 * It went wrong, and may go right next time. Throwing does the same, but cannot carry status.
 * @example return failed(error, { reason: 'DnsUnavailable' });
 */
export function failed<Status = never>(error: unknown, details: Details<Status> = {}): Outcome<Status> {
  const retryAfterMs = error instanceof ApiError ? error.retryAfterMs : undefined;
  return {
    ...details,
    type: 'failed',
    reason: details.reason ?? reasonOf(error),
    message: messageOf(error),
    retryAfterMs,
  };
}

/**
 * Trying again cannot help until somebody changes something. No timer is set unless a check is asked for;
 * any later wake tries again.
 * @example return failedForGood('spec.zone names a zone that we do not run.', { reason: 'UnknownZone' });
 */
export function failedForGood<Status = never>(
  error: unknown,
  details: Details<Status> & Check & Expectation = {},
): Outcome<Status> {
  return {
    ...checked(details),
    type: 'failedForGood',
    reason: details.reason ?? reasonOf(error),
    message: messageOf(error),
  };
}

/** The outcome that a thrown error stands for. */
export function outcomeOfError<Status = never>(error: unknown, details: Details<Status> = {}): Outcome<Status> {
  return error instanceof PermanentError ? failedForGood(error, details) : failed(error, details);
}

/** One word for an error, for a condition. */
export function reasonOf(error: unknown): string {
  if (error instanceof UnreachableError) return 'ClusterUnreachable';
  return ((error instanceof ApiError || error instanceof PermanentError) && error.reason) || 'Failed';
}

/** Throws inside the reconciler, where a bad time becomes a failure that shows in status. */
function checked<C extends Check>(check: C): C {
  if (check.checkEvery !== undefined) parseDuration(check.checkEvery);
  if (check.checkAt !== undefined && !Number.isFinite(check.checkAt.getTime())) {
    throw new ConfigError('checkAt is an invalid Date.');
  }
  return check;
}
