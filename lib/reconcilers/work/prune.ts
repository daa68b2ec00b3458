// When what a Work has dropped may go. It stays until whatever may be replacing it is available.

import { findCondition } from '../../api/index.ts';
import {
  type ApplyContext,
  findHoldersOfAllocation,
  type Identifier,
  type InventoryEntry,
  type Item,
  identityOf,
  isPassive,
  type ManifestCondition,
  type Neighbours,
  type Report,
  type Teardown,
  tearDown,
} from '../../apply/index.ts';
import type { WorkSpec } from './resource.ts';

export interface Pruning extends Teardown {
  /** Why what remains may not go yet, if it may not. */
  heldBy?: 'emptiness' | 'replacement' | undefined;
}

export interface Outset {
  spec: WorkSpec;
  /** Whether there is no manifest, with lists unpacked. */
  isEmpty: boolean;
  items: readonly Item[];
  entries: readonly ManifestCondition[];
  report: Report;
}

export async function prune(
  site: ApplyContext,
  dropped: InventoryEntry[],
  { spec, isEmpty, items, entries, report }: Outset,
  neighbours: Neighbours,
): Promise<Pruning> {
  const [kept, present] = [dropped.filter((entry) => entry.kept), dropped.filter((entry) => !entry.kept)];
  if (present.length === 0 || isPassive(spec))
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
      inTheWay.push(...(await findHoldersOfAllocation(site, item, present)));
  }
  const result = await tearDown(site, dropped, {
    neighbours,
    wanted: items.map(({ identifier }) => identifier),
    propagationPolicy: spec.propagationPolicy,
    isDue: (entry) => (!heldBy && !mayBeReplaced(entry)) || inTheWay.includes(entry),
  });
  if (result.remaining.length === 0) return result;
  return { ...result, heldBy: heldBy ?? (result.remaining.every(mayBeReplaced) ? 'replacement' : undefined) };
}
