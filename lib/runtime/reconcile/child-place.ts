// Where a child may be, and how it is tied to its owner.
//
// A child is near if an owner reference can reach it: it is in the owner's cluster, and in the owner's
// namespace if that has one. The garbage collector then deletes it with its owner. Any other child is
// far. It names its owner by key, and the runtime deletes it before it lets the owner go.
//
// Labels only let the API server select an owner's children. `isChildOf` decides what is one.
import type { ChildRef } from '../../api/context.ts';
import type { AnyReconciler } from '../../api/controller.ts';
import { ConfigError } from '../../api/errors.ts';
import { digest, isOwnedBy, type Key, keyText, MANAGED_LABEL, marked } from '../../api/key.ts';
import {
  controllerOf,
  groupOf,
  isBuiltIn,
  type Kind,
  type Live,
  type Metadata,
  resourceName,
  titleOf,
} from '../../api/object.ts';

export interface ChildPlace {
  cluster: string;
  namespace?: string | undefined;
  name: string;
}

/** Holds a hash of the owner's key, so that one list finds its children in every namespace. */
const OWNER_LABEL = 'outrigger.dev/owner-hash';

/**
 * Holds the uid of a near child's owner. No selector can tell a label that someone has changed from a
 * neighbour's, so such a child has both labels, and either finds it.
 */
const OWNER_UID_LABEL = 'outrigger.dev/owner-uid';

/**
 * Holds a far child's own place. Tools copy objects with their labels and annotations, and such a
 * copy must not be taken for a child, and pruned.
 */
const PLACE_ANNOTATION = 'outrigger.dev/place';

/** Throws for a kind that the reconciler has not declared. */
export function requireOwned({ name, owns }: AnyReconciler, kind: Kind<unknown>): void {
  if (owns.some((owned) => resourceName(owned) === resourceName(kind))) return;
  throw new ConfigError(
    `Reconciler "${name}" does not own ${kind.kind}. Add it to owns, which grants the rights to it and watches it.`,
  );
}

/** Fills in the defaults, and throws if the place is beyond the reconciler's `reach`. */
export function placeOf(reconciler: AnyReconciler, owner: Key, kind: Kind<unknown>, ref: ChildRef): ChildPlace {
  requireOwned(reconciler, kind);
  const { name, cluster = owner.cluster, namespace = owner.namespace } = ref;
  const place = { cluster, name, ...(kind.namespaced && { namespace }) };
  if (place.namespace === '') {
    throw new ConfigError(`${titleOf(kind.kind, place)} needs a namespace, since its owner has none.`);
  }
  const needed = cluster === owner.cluster ? 'cluster' : 'fleet';
  if (isNear(owner, place) || reconciler.reach === 'fleet' || reconciler.reach === needed) return place;
  throw new ConfigError(
    `${titleOf(kind.kind, place)}${needed === 'fleet' ? ` on ${cluster}` : ''} is beyond the reach of ` +
      `"${reconciler.name}". Set reach: '${needed}', provided that no tenant can choose where its children go.`,
  );
}

export function isNear(owner: Key, { cluster, namespace }: ChildPlace): boolean {
  return cluster === owner.cluster && (!owner.namespace || namespace === owner.namespace);
}

/** Selects the near children of an owner whose uid label is intact. */
export function nearSelector(owner: Live<unknown>): string {
  return `${OWNER_UID_LABEL}=${owner.metadata.uid}`;
}

/**
 * Together these select the near children that `nearSelector` misses, and of the neighbours' only those
 * without the uid label. List them in this order: a child that is given its labels meanwhile then moves
 * to the list that is still to come.
 */
export function straySelectors(owner: Key): string[] {
  return [`${MANAGED_LABEL}=${owner.reconciler},!${OWNER_UID_LABEL}`, `${OWNER_LABEL}=${hashOf(owner)}`];
}

/** Selects the far children of an owner, along with its near ones. */
export function farSelector(owner: Key): string {
  return `${MANAGED_LABEL}=${owner.reconciler},${OWNER_LABEL}=${hashOf(owner)}`;
}

/**
 * The labels by which a near child is selected. `live` is the child, if it exists.
 *
 * A custom resource that exists without them gets none. Some operators copy a resource's labels to its
 * pods, so a new label could restart a workload.
 */
export function nearLabels(
  owner: Live<unknown>,
  key: Key,
  kind: Kind<unknown>,
  live: Metadata | undefined,
): Record<string, string> {
  const labels = { [OWNER_LABEL]: hashOf(key), [OWNER_UID_LABEL]: owner.metadata.uid };
  const isUnlabelled = live && !Object.keys(labels).some((label) => live.labels?.[label] !== undefined);
  return isUnlabelled && !isBuiltIn({ group: groupOf(kind) }) ? {} : labels;
}

/** A child's metadata, with what ties it to its owner. `live` is the child, if it exists. */
export function tiedTo(
  owner: Live<unknown>,
  key: Key,
  { kind: childKind, cluster, live }: { kind: Kind<unknown>; cluster: string; live: Metadata | undefined },
  metadata: Metadata,
): Metadata {
  const { apiVersion, kind } = owner;
  const { name, uid } = owner.metadata;
  const place = { ...metadata, cluster };
  // A reconciler may pass on the labels of another object, which name that object's owner.
  const { [OWNER_LABEL]: _hash, [OWNER_UID_LABEL]: _uid, ...given } = metadata.labels ?? {};
  if (!isNear(key, place)) {
    const labels = { ...given, [OWNER_LABEL]: hashOf(key) };
    const annotations = { ...metadata.annotations, [PLACE_ANNOTATION]: placeText(place) };
    return marked({ ...metadata, labels, annotations }, key);
  }
  const ownerReferences = [{ apiVersion, kind, name, uid, controller: true }];
  const labels = { ...given, ...nearLabels(owner, key, childKind, live) };
  return marked({ ...metadata, ownerReferences, labels }, key);
}

/** An object that merely has the right name or label is no child. */
export function isChildOf(owner: Live<unknown>, key: Key, cluster: string, metadata: Metadata): boolean {
  const place = { ...metadata, cluster };
  if (isNear(key, place)) return controllerOf(metadata)?.uid === owner.metadata.uid;
  return isOwnedBy(metadata, key) && metadata.annotations?.[PLACE_ANNOTATION] === placeText(place);
}

export function placeText({ cluster, namespace = '', name }: ChildPlace): string {
  return `${cluster}/${namespace}/${name}`;
}

function hashOf(owner: Key): string {
  return digest(keyText(owner)).slice(0, 32);
}
