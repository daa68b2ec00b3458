// How an object is named across the fleet, and how the objects that a reconciler writes name their
// owner.
import { createHash } from 'node:crypto';
import { DNS_LABEL, isObjectName, type Metadata } from './object.ts';

/**
 * Names one object to reconcile, anywhere in the fleet. It is all that a message says about the
 * object.
 */
export interface Key {
  reconciler: string;
  cluster: string;
  /** Empty for a cluster-scoped object. */
  namespace: string;
  name: string;
}

/** A key as `RECONCILER/CLUSTER/NAMESPACE/NAME`. */
export function keyText({ reconciler, cluster, namespace, name }: Key): string {
  return `${reconciler}/${cluster}/${namespace}/${name}`;
}

/** The SHA-256 of a text, in hexadecimal. */
export function digest(text: string): string {
  return createHash('sha256').update(text).digest('hex');
}

/**
 * The ownership label, which holds the reconciler's name. It is on every object that a reconciler
 * made, so that a forwarder can watch those objects alone.
 */
export const MANAGED_LABEL = 'outrigger.dev/reconciler';

/**
 * The ownership annotation, which holds the owner's key. It has no uid, so it survives a restore
 * from backup.
 */
export const OWNER_ANNOTATION = 'outrigger.dev/owner';

/**
 * Adds the ownership label and annotation to metadata. If the object's kind is in the reconciler's
 * `tracks`, a change to the object then has its owner reconciled. `children.apply` does this itself.
 * @example await context.kube.apply(Namespace, { metadata: marked({ name: 'shop' }, context.key) });
 */
export function marked<M extends Metadata>(metadata: M, owner: Key): M {
  return {
    ...metadata,
    labels: { ...metadata.labels, [MANAGED_LABEL]: owner.reconciler },
    annotations: { ...metadata.annotations, [OWNER_ANNOTATION]: keyText(owner) },
  };
}

/**
 * The owner that the ownership annotation names. Anyone can write it, so an invalid one counts as
 * none.
 */
export function ownerOf(metadata: Metadata): Key | undefined {
  return parseKey(metadata.annotations?.[OWNER_ANNOTATION] ?? '');
}

/** The reverse of `keyText`, or undefined for any other text. */
export function parseKey(text: string): Key | undefined {
  const [reconciler = '', cluster = '', namespace = '', name = '', ...rest] = text.split('/');
  const isLabel = (part: string): boolean => part.length <= 63 && DNS_LABEL.test(part);
  const valid =
    [reconciler, cluster].every(isLabel) &&
    (!namespace || isLabel(namespace)) &&
    isObjectName(name) &&
    rest.length === 0;
  return valid ? { reconciler, cluster, namespace, name } : undefined;
}

/** Whether the object's ownership annotation, as `marked` writes it, names this owner. */
export function isOwnedBy(metadata: Metadata, owner: Key): boolean {
  return metadata.annotations?.[OWNER_ANNOTATION] === keyText(owner);
}
