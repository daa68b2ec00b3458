// Who caused a difference on an object whose manifest has not changed since it was applied. An edit
// is drift, and is corrected. What an admission webhook did to our own write is not drift, and what
// Outrigger's first release left behind is only reported.

import type { Live } from '../../api/object.ts';
import { toJson } from '../../api/values/json.ts';
import { sparedPointersIn } from '../manifests/annotations.ts';
import { isBuiltIn } from '../manifests/identity.ts';
import { isWithin, pathOf, valueAt } from '../paths.ts';
import type { Change } from './changes.ts';
import type { Comparison, DesiredAndLive } from './compare.ts';
import { memberKeyOf, membersOf, mergeKeyOf, ownersOf, splitOwnedFields, stepsOf } from './managed-fields.ts';

/** The maps of built-in kinds that the server only replaces whole. */
const ATOMIC_MAPS = /([sS]elector|KeyRef|[fF]ieldRef|secretRef|^requiredDuringSchedulingIgnoredDuringExecution)$/;

/**
 * For an object that was last written with this same manifest: moves the changes that are not to be
 * corrected out of `changes`, and into `byAdmission` or `tolerated`.
 */
export function classifyChanges(
  { identifier, draft, live }: DesiredAndLive,
  comparison: Comparison,
  manager: string,
): Comparison {
  const spared = sparedPointersIn(live.metadata) ?? sparedPointersIn(draft.metadata);
  const mayBeByAdmission = ({ path }: Change): boolean => {
    if (comparison.isInvalid) return false;
    // At a spared path we wrote the live value, so it can be ours alone and still differ from the
    // manifest.
    if (spared) return !spared.map(pathOf).some((place) => isWithin(path, place) || isWithin(place, path));
    // The first release kept no list of spared paths. But it undid what admission did wherever the
    // server allowed that, so such a change can be left only where the server refuses the dry run.
    return comparison.noDryRunBecause !== undefined;
  };
  const groups = Object.groupBy(comparison.changes, (change) => {
    if (!spared && isFromFirstRelease(change, live, manager)) return 'tolerated';
    const byAdmission =
      mayBeByAdmission(change) && isByAdmission(change, comparison.wanted, live, manager, isBuiltIn(identifier));
    return byAdmission ? 'byAdmission' : 'drift';
  });
  return { ...comparison, changes: groups.drift ?? [], byAdmission: groups.byAdmission, tolerated: groups.tolerated };
}

/**
 * Whether an admission webhook made the change while we wrote the object. Whoever edits or removes
 * a field takes it out of our entry in `managedFields`. Mutating admission runs after that
 * bookkeeping, so a field that differs and is still ours alone was changed by a webhook.
 *
 * `wanted` is the object that the live one was compared with.
 */
function isByAdmission(change: Change, wanted: unknown, live: Live, manager: string, builtIn: boolean): boolean {
  if (change.actual !== undefined && hasOtherOwner(change, live, manager)) return false;
  // The pod spec of a Job or a Pod is immutable, so only a webhook can have reordered a list in it.
  if (change.reordered) return builtIn && ['Job', 'Pod'].includes(live.kind);
  let { ours: set, theirs }: Record<string, unknown> = splitOwnedFields(live, manager);
  for (const [depth, step] of change.origin.entries()) {
    const [parent, field] = [valueAt(wanted, change.origin.slice(0, depth)), change.origin[depth - 1]];
    if (depth > 0 && membersOf(set).length === 0) {
      // Our entry lists nothing below the parent. Either we own the parent as one atomic value, or
      // every field in it has been taken from us. `managedFields` records both alike, so the answer
      // depends on whether the parent is of an atomic type.
      if (!Array.isArray(parent)) return builtIn && ATOMIC_MAPS.test(String(field));
      return mergeKeyOf(parent[0], { field, known: theirs, builtIn }) === undefined;
    }
    const key = memberKeyOf(set, parent, step);
    // The field is no longer ours, or it is in a list item whose merge key is repeated, and the
    // server does not track such items.
    if (key === undefined || stepsOf(key, parent).length > 1) return false;
    [set, theirs] = [valueAt(set, [key]), valueAt(theirs, [key])];
  }
  // A list that is merged by item and differs as a whole has been reordered or has lost a value,
  // and `managedFields` does not say who did that.
  return change.wanted !== undefined && (change.actual === undefined || membersOf(set).length === 0);
}

/** The first release sent these characters unescaped, and the server's YAML parser altered them. */
const ALTERED_CHARACTERS = /[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]/;

/**
 * Whether the first release caused this difference, by rounding a large integer or by sending such
 * a character, or did not look for it, as with the order of a list. On an object that it applied,
 * such a difference is only reported until the manifest changes, so that an upgrade restarts no
 * workload.
 */
function isFromFirstRelease(change: Change, live: Live, manager: string): boolean {
  if (change.reordered) return true;
  const { path, wanted, actual } = change;
  const isRounded = typeof wanted === 'bigint' && Number(wanted) === Number(actual);
  return (isRounded || ALTERED_CHARACTERS.test(toJson([path, wanted]))) && !hasOtherOwner(change, live, manager);
}

function hasOtherOwner({ path }: Change, live: Live, manager: string): boolean {
  return ownersOf(live, path).some((owner) => owner.manager !== manager);
}
