// This folder turns changes in a cluster into reconcile requests. There are two ways in: the
// `forwarder/`, a process that watches a cluster, and the `webhook/`, a function that forwarders
// without an AWS identity, API servers' admission, and other systems can call.
//
// This file has the rules that both share: which objects must be reconciled when an object changes.
// The rules see only metadata, and do not know whether it came from a watch or an admission review.
import { digest, type Key, keyText, MANAGED_LABEL, ownerOf, parseKey } from '../api/key.ts';
import { type Kind, type LiveMetadata, resourceName } from '../api/object.ts';
import { compareText } from '../api/values/text.ts';
import type { ReconcilerOutline, WatchOutline } from '../core/outline.ts';
import { REFERENCES_ANNOTATION, referenceTo } from '../core/references.ts';

/** All that has to be remembered about one version of an object, to judge its next change. */
export interface Observation {
  /** The objects to reconcile when this one changes. */
  keys: Key[];
  /** Differs between two versions of the object exactly when the change calls for a reconcile. */
  fingerprint: string;
  /** On a reconciled object: the related objects that it refers to. `References` keeps track of these. */
  refersTo?: string[] | undefined;
  /** On an object that may be referred to: the text by which `refersTo` would name it. */
  reference?: string;
}

/** One kind of object to watch, and how to interpret its objects. */
export interface EventSource {
  kind: Kind;
  /** `change` for a reconciler's own resource. `child` for its children, and for related objects too. */
  cause: 'change' | 'child';
  /** The key of a label that its objects must have. */
  labelSelector?: string | undefined;
  observe(metadata: LiveMetadata): Observation;
}

export interface ClusterAndHub {
  cluster: string;
  hub: string;
}

/** One source for each reconciler's resource, each kind of child (even a shared one), and each watch. */
export function eventSourcesOf(outlines: readonly ReconcilerOutline[], place: ClusterAndHub): EventSource[] {
  const own = outlines.map(
    ({ name, resource }): EventSource => ({
      kind: resource,
      cause: 'change',
      observe: (metadata) => observeOwnObject(name, place.cluster, metadata),
    }),
  );
  const kinds = new Map(outlines.flatMap(({ children }) => children.map((kind) => [resourceName(kind), kind])));
  const names = outlines.map(({ name }) => name);
  const children = [...kinds.values()].map(
    (kind): EventSource => ({
      kind,
      cause: 'child',
      labelSelector: MANAGED_LABEL,
      observe: (metadata) => observeChild(names, place, metadata),
    }),
  );
  const related = outlines.flatMap(({ name, watches }) =>
    watches.map((watch) => relatedSource(name, place.cluster, watch)),
  );
  return [...own, ...children, ...related];
}

/** The source for one entry of a reconciler's `watches`. */
function relatedSource(reconciler: string, cluster: string, { kind, label, annotation }: WatchOutline): EventSource {
  const observe = (metadata: LiveMetadata): Observation => {
    const fingerprint = metadata.resourceVersion;
    if (!label && !annotation) return { keys: [], fingerprint, reference: referenceTo(kind, metadata) };
    const value = (label ? metadata.labels?.[label] : metadata.annotations?.[annotation ?? '']) ?? '';
    const path = value.includes('/') ? value : `${metadata.namespace}/${value}`;
    const key = parseKey(`${reconciler}/${cluster}/${path}`);
    return { keys: key ? [key] : [], fingerprint };
  };
  return { kind, cause: 'child', labelSelector: label, observe };
}

/** The fingerprint leaves out status and finalizers, so that the runtime's own writes start no loop. */
function observeOwnObject(reconciler: string, cluster: string, metadata: LiveMetadata): Observation {
  const { namespace = '', name, uid, generation, labels, annotations, deletionTimestamp } = metadata;
  const sorted = (map: object = {}): unknown[] => Object.entries(map).sort(([a], [b]) => compareText(a, b));
  const facts = [uid, generation, sorted(labels), sorted(annotations), Boolean(deletionTimestamp)];
  return {
    keys: [{ reconciler, cluster, namespace, name }],
    fingerprint: digest(JSON.stringify(facts)),
    refersTo: annotations?.[REFERENCES_ANNOTATION]?.split(' '),
  };
}

/**
 * Any change to a child counts. Anyone can write the owner annotation, so it is believed only if
 * this deployment could have written it: for one of its reconcilers, and an owner here or in the
 * hub.
 */
function observeChild(reconcilers: string[], { cluster, hub }: ClusterAndHub, metadata: LiveMetadata): Observation {
  const owner = ownerOf(metadata);
  const plausible = owner && reconcilers.includes(owner.reconciler) && [cluster, hub].includes(owner.cluster);
  return { keys: plausible ? [owner] : [], fingerprint: metadata.resourceVersion };
}

/**
 * The objects to reconcile for a change. `before` is undefined for a creation, and `after` for a
 * deletion. If a child's owner annotation was changed or removed, its former owner is among them.
 */
export function keysToReconcile(before: Observation | undefined, after: Observation | undefined): Key[] {
  if (before?.fingerprint === after?.fingerprint) return [];
  const keys = [...(before?.keys ?? []), ...(after?.keys ?? [])];
  return [...new Map(keys.map((key) => [keyText(key), key])).values()];
}

/**
 * An index of which objects refer to which related objects, in one cluster. If a related object
 * changes before a new reference to it has arrived here, nothing is lost: the reference arrives as a
 * change to an annotation, and that has the referring object reconciled anyway.
 */
export class References {
  readonly #referrers = new Map<string, Map<string, Key>>();

  /** Updates the index for a change to any object, and returns the objects that refer to that one. */
  observe(before: Observation | undefined, after: Observation | undefined): Key[] {
    if (before?.fingerprint === after?.fingerprint) return [];
    for (const reference of before?.refersTo ?? []) {
      const referrers = this.#referrers.get(reference);
      for (const key of before?.keys ?? []) referrers?.delete(keyText(key));
      if (referrers?.size === 0) this.#referrers.delete(reference);
    }
    for (const reference of after?.refersTo ?? []) {
      const referrers = this.#referrers.get(reference) ?? new Map<string, Key>();
      for (const key of after?.keys ?? []) referrers.set(keyText(key), key);
      this.#referrers.set(reference, referrers);
    }
    const changed = (after ?? before)?.reference;
    return changed ? [...(this.#referrers.get(changed)?.values() ?? [])] : [];
  }
}
