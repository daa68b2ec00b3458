// When what a Work has dropped may go. It stays until whatever may be replacing it is available.

import { findCondition } from '../../api/index.ts';
import {
  type ApplyContext,
  type ApplyReport,
  findHoldersOfAllocation,
  type Identifier,
  type InventoryEntry,
  identityOf,
  isReadOnly,
  type ManifestCondition,
  type PlannedObject,
  type SiblingWorks,
  type TeardownResult,
  tearDown,
} from '../../apply/index.ts';
import type { WorkSpec } from './resource.ts';

export interface PruneResult extends TeardownResult {
  /** Why what remains may not go yet, if it may not. */
  heldBy?: 'emptiness' | 'replacement' | undefined;
}

export interface PruneInputs {
  spec: WorkSpec;
  /** Whether there is no manifest, with lists unpacked. */
  isEmpty: boolean;
  items: readonly PlannedObject[];
  entries: readonly ManifestCondition[];
  report: ApplyReport;
}

export async function prune(
  applyContext: ApplyContext,
  dropped: InventoryEntry[],
  { spec, isEmpty, items, entries, report }: PruneInputs,
  siblings: SiblingWorks,
): Promise<PruneResult> {
  const [kept, present] = [dropped.filter((entry) => entry.kept), dropped.filter((entry) => !entry.kept)];
  if (present.length === 0 || isReadOnly(spec))
    return { remaining: present, kept, deferred: [], failures: [], lingering: [] };

  const isMistake = isEmpty && !spec.allowEmpty;
  // One that has been ready at its present manifest has replaced what it had to, whatever has befallen it since.
  const failing = new Set(report.failures.map(({ identifier }) => identityOf(identifier)));
  const { suspended = [], coming = [] } = Object.groupBy(
    entries.filter(({ identifier, rollout }) => !failing.has(identityOf(identifier)) && !rollout?.wasReady),
    ({ conditions }) => (findCondition(conditions, 'Available')?.reason === 'Suspended' ? 'suspended' : 'coming'),
  );
  // One that was told to stand still may do so for good, and holds back only what it could be replacing.
  const mayBeReplaced = ({ kind }: Identifier): boolean => suspended.some(({ identifier }) => identifier.kind === kind);
  const isAwaited = report.held.length > 0 || coming.length > 0;
  const heldBy = isMistake ? 'emptiness' : isAwaited || failing.size > 0 ? 'replacement' : undefined;

  const onlyAllocations = report.failures.every(({ reason }) => reason === 'AlreadyAllocated');
  const inTheWay: Identifier[] = [];
  for (const item of onlyAllocations && !isAwaited ? items : []) {
    if (failing.has(identityOf(item.identifier)))
      inTheWay.push(...(await findHoldersOfAllocation(applyContext, item, present)));
  }
  const result = await tearDown(applyContext, dropped, {
    siblings,
    wanted: items.map(({ identifier }) => identifier),
    propagationPolicy: spec.propagationPolicy,
    isDue: (entry) => (!heldBy && !mayBeReplaced(entry)) || inTheWay.includes(entry),
  });
  if (result.remaining.length === 0) return result;
  return { ...result, heldBy: heldBy ?? (result.remaining.every(mayBeReplaced) ? 'replacement' : undefined) };
}
