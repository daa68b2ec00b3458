// What wakes whom. These rules see metadata only, and know nothing of where it came from.
import { digest, type Key, keyText, MANAGED_LABEL, ownerOf, parseKey } from '../api/key.ts';
import { type Kind, type LiveMetadata, resourceName } from '../api/object.ts';
import { compareText } from '../api/values/text.ts';
import type { ReconcilerOutline, WatchOutline } from '../core/outline.ts';
import { REFERENCES_ANNOTATION, referenceTo } from '../core/references.ts';

/** All that has to be remembered of an object: whom it wakes, and a value that differs whenever it should. */
export interface Observation {
  keys: Key[];
  fingerprint: string;
  /** On one of our own objects: what it refers to. Following these takes a memory of all objects: see `References`. */
  refersTo?: string[] | undefined;
  /** On an object that ours may refer to: how they would name it. */
  reference?: string;
}

/** One kind to follow, and how to read its objects. */
export interface EventSource {
  kind: Kind;
  /** `child` stands for related objects too. */
  cause: 'change' | 'child';
  /** The key of a label that its objects must have. */
  labelSelector?: string | undefined;
  observe(metadata: LiveMetadata): Observation;
}

export interface Place {
  cluster: string;
  hub: string;
}

/** A source for each reconciler's resource, for each kind of child however many share it, and for each watch. */
export function eventSourcesOf(outlines: readonly ReconcilerOutline[], place: Place): EventSource[] {
  const own = outlines.map(
    ({ name, resource }): EventSource => ({
      kind: resource,
      cause: 'change',
      observe: (metadata) => sightObject(name, place.cluster, metadata),
    }),
  );
  const kinds = new Map(outlines.flatMap(({ children }) => children.map((kind) => [resourceName(kind), kind])));
  const names = outlines.map(({ name }) => name);
  const children = [...kinds.values()].map(
    (kind): EventSource => ({
      kind,
      cause: 'child',
      labelSelector: MANAGED_LABEL,
      observe: (metadata) => sightChild(names, place, metadata),
    }),
  );
  const related = outlines.flatMap(({ name, watches }) =>
    watches.map((watch) => relatedSource(name, place.cluster, watch)),
  );
  return [...own, ...children, ...related];
}

function relatedSource(reconciler: string, cluster: string, { kind, label, annotation }: WatchOutline): EventSource {
  const sight = (metadata: LiveMetadata): Observation => {
    const fingerprint = metadata.resourceVersion;
    if (!label && !annotation) return { keys: [], fingerprint, reference: referenceTo(kind, metadata) };
    const value = (label ? metadata.labels?.[label] : metadata.annotations?.[annotation ?? '']) ?? '';
    const place = value.includes('/') ? value : `${metadata.namespace}/${value}`;
    const key = parseKey(`${reconciler}/${cluster}/${place}`);
    return { keys: key ? [key] : [], fingerprint };
  };
  return { kind, cause: 'child', labelSelector: label, observe: sight };
}

/** Status and finalizers are left out, so our own writes start no loop. */
function sightObject(reconciler: string, cluster: string, metadata: LiveMetadata): Observation {
  const { namespace = '', name, uid, generation, labels, annotations, deletionTimestamp } = metadata;
  const sorted = (map: object = {}): unknown[] => Object.entries(map).sort(([a], [b]) => compareText(a, b));
  const facts = [uid, generation, sorted(labels), sorted(annotations), Boolean(deletionTimestamp)];
  return {
    keys: [{ reconciler, cluster, namespace, name }],
    fingerprint: digest(JSON.stringify(facts)),
    refersTo: annotations?.[REFERENCES_ANNOTATION]?.split(' '),
  };
}

/** Any change to a child counts. A mark is only believed if this deployment could have written it here. */
function sightChild(reconcilers: string[], { cluster, hub }: Place, metadata: LiveMetadata): Observation {
  const owner = ownerOf(metadata);
  const plausible = owner && reconcilers.includes(owner.reconciler) && [cluster, hub].includes(owner.cluster);
  return { keys: plausible ? [owner] : [], fingerprint: metadata.resourceVersion };
}

/** A child whose mark was changed or removed wakes its former owner too. */
export function keysToReconcile(before: Observation | undefined, after: Observation | undefined): Key[] {
  if (before?.fingerprint === after?.fingerprint) return [];
  const keys = [...(before?.keys ?? []), ...(after?.keys ?? [])];
  return [...new Map(keys.map((key) => [keyText(key), key])).values()];
}

/**
 * Who refers to what, in one cluster. A change that comes before a new reference is known here is not lost: the
 * annotation that makes it known wakes its object too.
 */
export class References {
  readonly #referrers = new Map<string, Map<string, Key>>();

  /** Takes note of any change, and returns the objects that refer to the one that changed. */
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
