// The one place where condition reasons are read in order to decide what happens next.
//
// Within an invocation, a failure carries a typed `ObjectRetry`. But a pass may span several
// invocations, and the stored conditions are all that an earlier one leaves behind. The functions
// here turn those conditions back into typed values.
import { findCondition } from '../../api/conditions.ts';
import { ALREADY_ALLOCATED, type ObjectRetry, PERMANENT_REASONS, type PermanentReason } from '../errors.ts';
import { HELD, type ObjectStatus, SKIP_REASONS } from './entry.ts';
import type { ManifestCondition } from './schema.ts';

/** The status of an object that an earlier invocation dealt with, as that invocation had it. */
export function restoreObjectStatus(entry: ManifestCondition): ObjectStatus {
  const condition = findCondition(entry.conditions, 'Applied') ?? findCondition(entry.conditions, 'DiffReported');
  const hasFailed = condition?.status === 'False' && !SKIP_REASONS.some((each) => each === condition.reason);
  return { entry, retry: hasFailed ? retryForReason(condition.reason) : undefined };
}

function retryForReason(reason: string): ObjectRetry {
  if (PERMANENT_REASONS.some((each) => each === reason)) return 'never';
  return reason === ALREADY_ALLOCATED ? 'afterPruning' : 'withBackoff';
}

/**
 * What to expect of an object that has not failed to apply, and yet is not applied and available.
 *
 * - `inProgress`: it should get there by itself.
 * - `suspended`: somebody has paused it or its Work, which may last indefinitely.
 * - `overdue`: it reports a failure, or has exceeded the Work's timeout. This raises an alarm.
 */
export type WaitState = 'inProgress' | 'suspended' | 'overdue';

/** `reason` is that of an object's `Available` or `Applied` condition, when that is false. */
export function waitStateOf(reason: string): WaitState {
  if (reason === 'Failed' || reason === 'TimedOut') return 'overdue';
  return reason === 'Suspended' ? 'suspended' : 'inProgress';
}

/** Whether the object itself is paused, as a Deployment with `spec.paused` is. */
export function isSuspended({ conditions }: ManifestCondition): boolean {
  return findCondition(conditions, 'Available')?.reason === 'Suspended';
}

/** Whether its change waits for a wave, a hook or a dependency. */
export function isHeld({ conditions }: ManifestCondition): boolean {
  return findCondition(conditions, 'Applied')?.reason === HELD;
}

const PENDING_CHANGE: PermanentReason = 'PendingChange';
/** The reasons with which Outrigger's first release reported a change that later ones can apply. */
const FIRST_RELEASE_REFUSALS = ['AdmissionDenied', 'InternalError', 'Invalid', 'InvalidManifest', 'Failed'];

/**
 * Whether the manifest with this hash is a change that the first release failed to apply. See
 * `pendingChangeError`.
 *
 * Later releases record the hash of a refused manifest in the entry. So a failure without one was
 * written by the first release, and is about this manifest if the Work's generation is still the
 * same.
 */
export function isPendingChange(entry: ManifestCondition | undefined, hash: string, generation: number): boolean {
  const [applied] = entry?.conditions ?? [];
  if (applied?.status !== 'False') return false;
  if (entry?.refusedManifest) return applied.reason === PENDING_CHANGE && entry.refusedManifest === hash;
  return applied.observedGeneration === generation && FIRST_RELEASE_REFUSALS.includes(applied.reason);
}
