// The errors that the engine raises about a single object, and how each kind of error is retried.
// Their messages begin in lower case, because they follow the object's name in status.
import { ApiError, messageOf, PermanentError } from '../api/errors.ts';

/** The condition reasons of the failures that a retry cannot fix. */
export const PERMANENT_REASONS = [
  'InvalidManifest',
  'DuplicateManifest',
  'PendingChange',
  'ImmutableField',
  'DriftNotCorrected',
] as const;

export type PermanentReason = (typeof PERMANENT_REASONS)[number];

/**
 * A failure of one object that lasts until somebody changes its manifest or the object. Its reason
 * must be one of `PERMANENT_REASONS`, so that a later invocation can recognize the failure in
 * status.
 */
export class PermanentObjectError extends PermanentError {
  constructor(reason: PermanentReason, message: string) {
    super(reason, message);
  }
}

export const ALREADY_ALLOCATED = 'AlreadyAllocated';

/** A Service asks for a node port or an address that another Service has. */
export class AllocationError extends ApiError {
  constructor(refusal: ApiError) {
    super(refusal.message, { ...refusal, reason: ALREADY_ALLOCATED });
  }
}

/** The object cannot exist, because the cluster lacks its kind or its namespace. */
export class MissingPrerequisiteError extends ApiError {
  constructor(reason: 'UnknownKind' | 'NamespaceMissing', message: string) {
    super(message, { status: 404, reason });
  }
}

/**
 * What to do about an object that has failed.
 *
 * - `withBackoff`: try again, since the cause may pass.
 * - `afterPruning`: the same, but first prune a dropped Service if that frees what the object
 *   needs.
 * - `never`: spend no attempts on it. The periodic check still comes back to it.
 */
export type ObjectRetry = 'withBackoff' | 'afterPruning' | 'never';

export function retryFor(error: unknown): ObjectRetry {
  if (error instanceof PermanentObjectError) return 'never';
  return error instanceof AllocationError ? 'afterPruning' : 'withBackoff';
}

export function terminatingError(namespace: string): ApiError {
  const message =
    `namespace "${namespace}" is terminating, and nothing can be created in it until it has gone. ` +
    `See what holds it with: kubectl describe namespace ${namespace}`;
  return new ApiError(message, { status: 403, reason: 'NamespaceTerminating' });
}

/**
 * For a change that Outrigger's first release could not apply, and that this one could. Applying it
 * on upgrade would restart a workload or run a Job at a moment that nobody chose, so it waits for
 * the manifest's next change.
 */
export function pendingChangeError(refusal: unknown): PermanentObjectError {
  return new PermanentObjectError(
    'PendingChange',
    'an earlier release of Outrigger could not apply this change, and the upgrade alone does not. To go ahead, change ' +
      `its manifest in any way, such as by adding an annotation. The refusal was: ${messageOf(refusal)}`,
  );
}
