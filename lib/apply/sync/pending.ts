// A change that the first release could not apply, and that a new rule could. Carrying it out at the upgrade would
// restart a workload or run a Job at a moment that nobody chose, so it waits for the manifest's next change.
import { messageOf, PermanentError } from '../../api/errors.ts';
import type { ManifestCondition } from '../status/schema.ts';

export const PENDING_CHANGE = 'PendingChange';
/** The reasons with which the first release reported such a change. */
const REFUSALS = ['AdmissionDenied', 'InternalError', 'Invalid', 'InvalidManifest', 'Failed'];

/** `entry` is what status last said of the object. Only later releases note which manifest was refused. */
export function isPendingChange(entry: ManifestCondition | undefined, hash: string, generation: number): boolean {
  const [applied] = entry?.conditions ?? [];
  if (applied?.status !== 'False') return false;
  if (entry?.refusedManifest) return applied.reason === PENDING_CHANGE && entry.refusedManifest === hash;
  return applied.observedGeneration === generation && REFUSALS.includes(applied.reason);
}

export function pendingChangeError(refusal: unknown): PermanentError {
  return new PermanentError(
    PENDING_CHANGE,
    'an earlier release of Outrigger could not apply this change, and the upgrade alone does not. To go ahead, change ' +
      `its manifest in any way, such as by adding an annotation. The refusal was: ${messageOf(refusal)}`,
  );
}
