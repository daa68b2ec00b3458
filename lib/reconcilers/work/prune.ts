// Decides when the objects that a Work has dropped may be pruned. Each stays until whatever may be
// replacing it is available.

import {
  type ApplyContext,
  type ApplyReport,
  findHoldersOfAllocation,
  type Identifier,
  type InventoryEntry,
  identityOf,
  isReadOnly,
  isSuspended,
  type ManifestCondition,
  type PlannedObject,
  type SiblingWorks,
  type TeardownResult,
  tearDown,
} from '../../apply/index.ts';
import type { WorkSpec } from './resource.ts';

export interface PruneResult extends TeardownResult {
  /**
   * Why the remaining objects may not be pruned yet: the list of manifests is empty, which is taken
   * for a mistake, or their possible replacements are not available.
   */
  heldBy?: 'emptyManifests' | 'replacement' | undefined;
}

export interface PruneInputs {
  spec: WorkSpec;
  /** Whether the Work has no manifest, once lists are unpacked. Copied Secrets do not count. */
  isEmpty: boolean;
  /** Whether a dependency or a hook holds back every change. */
  isHeld: boolean;
  /** The objects that the Work still wants. */
  objects: readonly PlannedObject[];
  entries: readonly ManifestCondition[];
  report: ApplyReport;
}

/** `dropped` is the part of the inventory that no manifest lists any more. */
export async function prune(
  applyContext: ApplyContext,
  dropped: InventoryEntry[],
  { spec, isEmpty, isHeld, objects, entries, report }: PruneInputs,
  siblings: SiblingWorks,
): Promise<PruneResult> {
  const kept = dropped.filter((entry) => entry.kept);
  const owned = dropped.filter((entry) => !entry.kept);
  if (owned.length === 0 || isReadOnly(spec))
    return { remaining: owned, kept, deferred: [], failures: [], terminating: [] };

  const failing = new Set(report.failures.map(({ identifier }) => identityOf(identifier)));
  // An object that has once been ready with its current manifest has replaced its predecessor, even
  // if it has become unready since.
  const neverReady = entries.filter(
    ({ identifier, rollout }) => !failing.has(identityOf(identifier)) && !rollout?.wasReady,
  );
  // A paused object may stay paused indefinitely, so it holds back only the dropped objects of its
  // own kind.
  const suspendedKinds = new Set(neverReady.filter(isSuspended).map(({ identifier }) => identifier.kind));
  const mayBeReplaced = ({ kind }: Identifier): boolean => suspendedKinds.has(kind);
  const isWaiting = isHeld || report.skipped.length > 0 || neverReady.some((entry) => !isSuspended(entry));

  let heldBy: PruneResult['heldBy'];
  if (isEmpty && !spec.allowEmpty) heldBy = 'emptyManifests';
  else if (isWaiting || failing.size > 0) heldBy = 'replacement';

  // A dropped Service goes early if its port or address is all that the Work still lacks.
  const inTheWay: Identifier[] = [];
  if (!isWaiting && report.failures.every(({ retry }) => retry === 'afterPruning')) {
    for (const object of objects.filter(({ identifier }) => failing.has(identityOf(identifier))))
      inTheWay.push(...(await findHoldersOfAllocation(applyContext, object, owned)));
  }
  const result = await tearDown(applyContext, dropped, {
    siblings,
    wanted: objects.map(({ identifier }) => identifier),
    propagationPolicy: spec.propagationPolicy,
    isDue: (entry) => (!heldBy && !mayBeReplaced(entry)) || inTheWay.includes(entry),
  });
  if (result.remaining.length === 0) return result;
  return { ...result, heldBy: heldBy ?? (result.remaining.every(mayBeReplaced) ? 'replacement' : undefined) };
}
