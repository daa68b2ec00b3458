import { createHash } from 'node:crypto';
import { DNS_LABEL, DNS_SUBDOMAIN, type Metadata } from './object.ts';

/** Names one object to reconcile, anywhere in the fleet. It is all that a message says about the object. */
export interface Key {
  reconciler: string;
  cluster: string;
  namespace: string;
  name: string;
}

export function keyText({ reconciler, cluster, namespace, name }: Key): string {
  return `${reconciler}/${cluster}/${namespace}/${name}`;
}

export function digest(text: string): string {
  return createHash('sha256').update(text).digest('hex');
}

/** On every object that a reconciler made, so that the forwarder can watch those alone. Holds the reconciler's name. */
export const MANAGED_LABEL = 'outrigger.dev/reconciler';

/** Holds the owner's key. It has no uid in it, so it outlives a cluster restored from backup. */
export const OWNER_ANNOTATION = 'outrigger.dev/owner';

/** The metadata with the mark by which a change to the object wakes its owner. */
export function marked<M extends Metadata>(metadata: M, owner: Key): M {
  return {
    ...metadata,
    labels: { ...metadata.labels, [MANAGED_LABEL]: owner.reconciler },
    annotations: { ...metadata.annotations, [OWNER_ANNOTATION]: keyText(owner) },
  };
}

/** Whose mark the object carries. Anyone can write an annotation, so one that is no key counts as none. */
export function ownerOf(metadata: Metadata): Key | undefined {
  return parseKey(metadata.annotations?.[OWNER_ANNOTATION] ?? '');
}

/** The reverse of `keyText`, or undefined for any other text. */
export function parseKey(text: string): Key | undefined {
  const [reconciler = '', cluster = '', namespace = '', name = '', ...rest] = text.split('/');
  const labels = [reconciler, cluster, namespace].every((part) => part.length <= 63 && DNS_LABEL.test(part));
  const valid = labels && name.length <= 253 && DNS_SUBDOMAIN.test(name) && rest.length === 0;
  return valid ? { reconciler, cluster, namespace, name } : undefined;
}

export function isOwnedBy(metadata: Metadata, owner: Key): boolean {
  return metadata.annotations?.[OWNER_ANNOTATION] === keyText(owner);
}
