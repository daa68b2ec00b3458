// Edits an object's `managedFields`, to control which fields the next server-side apply removes and
// which it leaves. The fields themselves are not changed.

import { OWNER_ANNOTATION } from '../../../api/key.ts';
import type { Kind, Live, ManagedFields } from '../../../api/object.ts';
import { type ApplyContext, managerOf, sharedNamespaceManagerOf } from '../../context.ts';
import { type FieldSet, fieldsOfAll, MANUAL_TOOLS, membersOf, withoutField } from '../../diff/managed-fields.ts';
import { LAST_APPLIED } from '../../manifests/server-fields.ts';
import { type Path, pointerOf, withValue } from '../../paths.ts';

const OWNER_ANNOTATION_FIELD = { 'f:metadata': { 'f:annotations': { [`f:${OWNER_ANNOTATION}`]: {} } } };

/**
 * Removes the entries of kubectl, Helm and any earlier Work from `managedFields`, along with
 * kubectl's last-applied annotation. With `inherit` their fields become ours, and the next apply
 * removes those that the manifest lacks. Without it, those fields stay, with no owner.
 *
 * This must come before the apply that sets our ownership annotation, so that both are repeated
 * after a crash between the two.
 */
export function takeOverFields(context: ApplyContext, kind: Kind, live: Live, inherit: boolean): Promise<Live> {
  const entries = managedFieldsAfterTakeover(context, live, inherit);
  const { annotations } = live.metadata;
  const hasLastApplied = annotations?.[LAST_APPLIED] !== undefined;
  const removeLastApplied = hasLastApplied
    ? [{ op: 'remove', path: pointerOf(['metadata', 'annotations', LAST_APPLIED]) }]
    : [];
  return writeManagedFields(context, kind, live, entries, removeLastApplied);
}

export function managedFieldsAfterTakeover(context: ApplyContext, live: Live, inherit: boolean): ManagedFields[] {
  const own = [managerOf(context), sharedNamespaceManagerOf(context)];
  const isFormer = ({ manager = '', subresource }: ManagedFields): boolean =>
    !subresource && (MANUAL_TOOLS.test(manager) || own.includes(manager));
  const { managedFields = [] } = live.metadata;
  const inherited = managedFields.filter((entry) => inherit && isFormer(entry) && entry.apiVersion === live.apiVersion);
  return [
    ...managedFields.filter((entry) => !isFormer(entry)),
    appliedEntry(context, live.apiVersion, fieldsOfAll(inherited)),
  ];
}

export interface Removals {
  /** What the next apply is to remove, whoever else has written the same value. */
  dropped: readonly Path[];
  /** What it is to remove as well, though no manager owns it. */
  unowned: readonly Path[];
  /**
   * What the manifest has dropped and is to stay all the same, such as the replicas of an
   * autoscaled workload.
   */
  handedOver: readonly Path[];
}

/**
 * Rewrites `managedFields` so that the next apply carries out the removals. An apply removes a
 * field only if our `Apply` entry has it, and no other entry does. That other entry may be our own,
 * since the server records our patches in a separate `Update` entry. Nothing is written if the
 * entries are already right.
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
    // A Work that shares this Namespace still wants the fields that it owns.
    const sharesNamespace = entry.manager?.startsWith(`${managerOf(context)}-`);
    return sharesNamespace || entry.subresource === 'status' || fieldsV1 === entry.fieldsV1
      ? entry
      : { ...entry, fieldsV1 };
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

/**
 * Our `Apply` entry for a field set. It always includes the ownership annotation, so that it is
 * never empty: the server takes an object without managers for one that has never been applied to.
 */
export function appliedEntry(context: ApplyContext, apiVersion: string, set: FieldSet): ManagedFields {
  const fieldsV1 = fieldsOfAll([{ fieldsV1: OWNER_ANNOTATION_FIELD }, { fieldsV1: set }]);
  return { manager: managerOf(context), operation: 'Apply', apiVersion, fieldsType: 'FieldsV1', fieldsV1 };
}

/** Fails with a 409 if the object has changed since `live` was read. */
export function writeManagedFields(
  context: ApplyContext,
  kind: Kind,
  live: Live,
  entries: ManagedFields[],
  moreOperations: object[] = [],
): Promise<Live> {
  return context.target.asAccount.patch(kind, live.metadata, [
    { op: 'replace', path: '/metadata/resourceVersion', value: live.metadata.resourceVersion },
    { op: 'add', path: '/metadata/managedFields', value: entries },
    ...moreOperations,
  ]);
}
