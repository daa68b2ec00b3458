// Whose doing a difference is, on an object whose manifest has not changed since it was applied.

import type { Live } from '../../api/object.ts';
import { toJson } from '../../api/values/json.ts';
import { valueAt } from '../paths.ts';
import type { Change } from './changes.ts';
import { ownersOf, splitOwnedFields } from './field-owners.ts';
import { memberKeyOf, membersOf, mergeKeyOf, stepsOf } from './managed-fields.ts';

/** The maps of built-in kinds that the server only replaces whole. */
const ATOMIC_MAPS = /([sS]elector|KeyRef|[fF]ieldRef|secretRef|^requiredDuringSchedulingIgnoredDuringExecution)$/;

/**
 * Whoever changes or removes a field takes it out of our entry in `managedFields`. Admission runs after that
 * bookkeeping, so a difference in a field that is still ours alone was made by a webhook, as we wrote the object.
 * `wanted` is the object that the change was found against.
 */
export function isByAdmission(change: Change, wanted: unknown, live: Live, manager: string, builtIn: boolean): boolean {
  if (change.actual !== undefined && hasOtherOwner(change, live, manager)) return false;
  // Nobody can have reordered what cannot change.
  if (change.reordered) return builtIn && ['Job', 'Pod'].includes(live.kind);
  let { ours: set, theirs }: Record<string, unknown> = splitOwnedFields(live, manager);
  for (const [depth, step] of change.origin.entries()) {
    const [around, field] = [valueAt(wanted, change.origin.slice(0, depth)), change.origin[depth - 1]];
    if (depth > 0 && membersOf(set).length === 0) {
      // We hold the value around it as a whole, or all that was in it has been taken from us. Both are noted alike.
      if (!Array.isArray(around)) return builtIn && ATOMIC_MAPS.test(String(field));
      return mergeKeyOf(around[0], { field, known: theirs, builtIn }) === undefined;
    }
    const key = memberKeyOf(set, around, step);
    // The server does not track the items of a key that a list repeats.
    if (key === undefined || stepsOf(key, around).length > 1) return false;
    [set, theirs] = [valueAt(set, [key]), valueAt(theirs, [key])];
  }
  // A merged list that differs as a whole is in another order, or lacks a value, and says nothing of who did that.
  return change.wanted !== undefined && (change.actual === undefined || membersOf(set).length === 0);
}

/** What the first release changed on its way to the server: it rounded large integers, and sent these as they are. */
const ALTERED_CHARACTERS = /[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]/;

/**
 * A difference that the first release made itself, or did not look for. On an object that it applied, such a
 * difference is only reported until the manifest changes, so that an upgrade restarts no workload.
 */
export function isFromFirstRelease(change: Change, live: Live, manager: string): boolean {
  if (change.reordered) return true;
  const { path, wanted, actual } = change;
  const isRounded = typeof wanted === 'bigint' && Number(wanted) === Number(actual);
  return (isRounded || ALTERED_CHARACTERS.test(toJson([path, wanted]))) && !hasOtherOwner(change, live, manager);
}

function hasOtherOwner({ path }: Change, live: Live, manager: string): boolean {
  return ownersOf(live, path).some((owner) => owner.manager !== manager);
}
