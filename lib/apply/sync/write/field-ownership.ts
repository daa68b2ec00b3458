// Edits to `managedFields`, by which the next apply removes or leaves a field. They change nothing else in the object.

import { OWNER_ANNOTATION } from '../../../api/key.ts';
import type { Kind, Live, ManagedFields } from '../../../api/object.ts';
import { type ApplyContext, managerOf, sharedNamespaceManagerOf } from '../../context.ts';
import { MANUAL_TOOLS } from '../../diff/field-owners.ts';
import { type FieldSet, fieldsOfAll, membersOf, withoutField } from '../../diff/managed-fields.ts';
import { LAST_APPLIED } from '../../manifests/server-fields.ts';
import { type Path, pointerOf, withValue } from '../../paths.ts';

const OUR_MARK = { 'f:metadata': { 'f:annotations': { [`f:${OWNER_ANNOTATION}`]: {} } } };

/**
 * Ends the claims of kubectl, Helm and any earlier Work. With `inherit` their fields become ours, and the next apply
 * removes those that the manifest lacks; without, those stay. It comes before the apply that sets our mark, so that a
 * crash between the two repeats both.
 */
export function takeOverFields(context: ApplyContext, kind: Kind, live: Live, inherit: boolean): Promise<Live> {
  const own = [managerOf(context), sharedNamespaceManagerOf(context)];
  const isFormer = ({ manager = '', subresource }: ManagedFields): boolean =>
    !subresource && (MANUAL_TOOLS.test(manager) || own.includes(manager));
  const { managedFields = [], annotations } = live.metadata;
  const inherited = managedFields.filter((entry) => inherit && isFormer(entry) && entry.apiVersion === live.apiVersion);
  const entries = [
    ...managedFields.filter((entry) => !isFormer(entry)),
    appliedEntry(context, live.apiVersion, fieldsOfAll(inherited)),
  ];
  const hasRecord = annotations?.[LAST_APPLIED] !== undefined;
  const forget = hasRecord ? [{ op: 'remove', path: pointerOf(['metadata', 'annotations', LAST_APPLIED]) }] : [];
  return writeManagedFields(context, kind, live, entries, forget);
}

export interface Removals {
  /** What the next apply is to remove, whoever else has written the same value. */
  dropped: readonly Path[];
  /** The same, for fields that no manager owns. */
  unowned: readonly Path[];
  /** What the manifest has dropped, and is to stay all the same. */
  handedOver: readonly Path[];
}

/**
 * An apply removes a field only if our entry for applies has it, and no other entry does. That other entry may be our
 * own, since the server books our patches apart from our applies. Nothing is written if the entries are right already.
 */
export async function prepareRemovals(
  context: ApplyContext,
  kind: Kind,
  live: Live,
  removals: Removals,
): Promise<Live> {
  const { dropped, unowned, handedOver } = removals;
  const { ours = [], theirs = [] } = Object.groupBy(live.metadata.managedFields ?? [], (entry) =>
    entry.manager === managerOf(context) && !entry.subresource ? 'ours' : 'theirs',
  );
  const without = (set: FieldSet, places: readonly Path[]): FieldSet =>
    places.reduce((rest, place) => withoutField(rest, live, place), set);
  const released = theirs.map((entry) => {
    const fieldsV1 = entry.fieldsV1 && without(entry.fieldsV1, [...dropped, ...unowned]);
    // A Work that shares a Namespace with us still wants what it holds.
    const isGuest = entry.manager?.startsWith(`${managerOf(context)}-`);
    return isGuest || entry.subresource === 'status' || fieldsV1 === entry.fieldsV1 ? entry : { ...entry, fieldsV1 };
  });
  const isShared = released.some((entry, index) => entry !== theirs[index]);
  const hasPatched = ours.some(({ operation }) => operation === 'Update');
  if (!isShared && !hasPatched && unowned.length + handedOver.length === 0) return live;

  const claim = (set: FieldSet, place: Path): FieldSet =>
    withValue(
      set,
      place.map((field) => `f:${field}`),
      {},
    );
  const apiVersion = ours.find(({ operation }) => operation === 'Apply')?.apiVersion ?? live.apiVersion;
  return writeManagedFields(context, kind, live, [
    ...released.filter(({ fieldsV1 }) => membersOf(fieldsV1).length > 0),
    appliedEntry(context, apiVersion, unowned.reduce(claim, without(fieldsOfAll(ours), handedOver))),
  ]);
}

/** It is never empty: the server takes an object without managers for one that has never been applied to. */
export function appliedEntry(context: ApplyContext, apiVersion: string, set: FieldSet): ManagedFields {
  const fieldsV1 = fieldsOfAll([{ fieldsV1: OUR_MARK }, { fieldsV1: set }]);
  return { manager: managerOf(context), operation: 'Apply', apiVersion, fieldsType: 'FieldsV1', fieldsV1 };
}

export function writeManagedFields(
  context: ApplyContext,
  kind: Kind,
  live: Live,
  entries: ManagedFields[],
  more: object[] = [],
): Promise<Live> {
  return context.target.asAccount.patch(kind, live.metadata, [
    { op: 'replace', path: '/metadata/resourceVersion', value: live.metadata.resourceVersion },
    { op: 'add', path: '/metadata/managedFields', value: entries },
    ...more,
  ]);
}
