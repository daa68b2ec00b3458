// Who set which field, as `metadata.managedFields` records it.
import type { Live, ManagedFields } from '../../api/object.ts';
import { isJsonObject } from '../../api/values/json.ts';
import { type Path, valueAt } from '../paths.ts';
import { type FieldSet, fieldsOfAll, memberKeyOf, membersOf } from './managed-fields.ts';

export interface FieldOwner {
  manager: string;
  /** It owns a value around this place that the server only replaces whole. */
  atomic: boolean;
  /** The place is a list that the server merges item by item. */
  merged: boolean;
}

/** The managers under which people write by hand, and the one that the server makes up for an untracked object. */
export const MANUAL_TOOLS = /^(kubectl(-.*)?|helm|before-first-apply)$/i;

/** Those who have set the place, something in it, or an atomic value around it. */
export function ownersOf(object: Live, path: Path): FieldOwner[] {
  return nonStatusEntriesOf(object).flatMap(({ manager = '', fieldsV1 = {} }) => {
    let node: unknown = fieldsV1;
    for (const [depth, step] of path.entries()) {
      if (!isJsonObject(node)) return [];
      if (depth > 0 && Object.keys(node).length === 0) return { manager, atomic: true, merged: false };
      const key = memberKeyOf(node, valueAt(object, path.slice(0, depth)), step);
      node = key === undefined ? undefined : node[key];
    }
    if (!isJsonObject(node)) return [];
    return { manager, atomic: false, merged: membersOf(node).some((key) => !key.startsWith('f:')) };
  });
}

/** The entries that speak of anything but status. */
export function nonStatusEntriesOf({ metadata }: Live): ManagedFields[] {
  return (metadata.managedFields ?? []).filter(({ subresource }) => subresource !== 'status');
}

/** What one manager holds, and what all the others hold. */
export function splitOwnedFields(object: Live, manager: string): { ours: FieldSet; theirs: FieldSet } {
  const { ours = [], theirs = [] } = Object.groupBy(nonStatusEntriesOf(object), (entry) =>
    entry.manager === manager ? 'ours' : 'theirs',
  );
  return { ours: fieldsOfAll(ours), theirs: fieldsOfAll(theirs) };
}
