// This folder turns changes in a cluster into reconcile requests. There are two ways in: the
// `forwarder/`, a process that watches a cluster, and the `webhook/`, a function that forwarders
// without an AWS identity, API servers' admission, and other systems can call.
//
// This file has the rules that both share: which objects must be reconciled when an object changes.
// The rules see only metadata, and do not know whether it came from a watch or an admission review.
import type { ChangedChild } from '../api/context.ts';
import type { Selection } from '../api/controller.ts';
import { digest, type Key, keyText, MANAGED_LABEL, ownerOf, parseKey } from '../api/key.ts';
import { groupOf, isBuiltIn, isObjectName, type Kind, type LiveMetadata, resourceName } from '../api/object.ts';
import { fieldManagerOf } from '../api/reconciler.ts';
import { compareText } from '../api/values/text.ts';
import { fitsScope, type RequestKey } from '../core/key.ts';
import { type ReconcilerOutline, takesName, type WatchOutline } from '../core/outline.ts';
import { REFERENCES_ANNOTATION, referenceTo } from '../core/references.ts';
import { hasFinalizerOf, isSelected } from '../core/selection.ts';
import { DOCTOR_PROBE } from '../core/settings.ts';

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
  /** On such an object, if only the reconciler's function can tell which objects it concerns. */
  lookup?: RequestKey;
  /** On a child: which one it is. */
  child?: ChangedChild;
  /** On a reconciled object: it seems to have changed since its last reconcile. This only orders the work. */
  seemsDue?: boolean;
}

/** One kind of object to watch, and how to interpret its objects. */
export interface EventSource {
  kind: Kind;
  /** `change` for a reconciler's own resource. `child` for its children, and for related objects too. */
  cause: 'change' | 'child';
  /** Which objects of the kind matter. The API server can filter by the labels. */
  select: Selection;
  /** Whether a change to status alone can call for a reconcile. */
  followsStatus: boolean;
  observe(metadata: LiveMetadata): Observation;
}

export interface ClusterAndHub {
  cluster: string;
  hub: string;
}

/** Stands for every object that a controller does not select, which may be most of its kind. */
const IGNORED: Observation = { keys: [], fingerprint: '' };

/** One source for each reconciler's resource, each kind of child (even a shared one), and each watch. */
export function eventSourcesOf(outlines: readonly ReconcilerOutline[], place: ClusterAndHub): EventSource[] {
  const own = outlines.map(
    (outline): EventSource => ({
      kind: outline.resource,
      cause: 'change',
      select: outline.controller?.select ?? {},
      followsStatus: Boolean(
        outline.controller && (outline.controller.wakeOnStatus || !hasGeneration(outline.resource)),
      ),
      observe: (metadata) => observeOwnObject(outline, place.cluster, metadata),
    }),
  );
  const kinds = new Map(outlines.flatMap(({ children }) => children.map((kind) => [resourceName(kind), kind])));
  const children = [...kinds.values()].map(
    (kind): EventSource => ({
      kind,
      cause: 'child',
      select: withLabel(MANAGED_LABEL),
      followsStatus: true,
      observe: (metadata) => observeChild(outlines, place, kind, metadata),
    }),
  );
  const related = outlines.flatMap((outline) =>
    outline.watches.map(
      (watch): EventSource => ({
        kind: watch.kind,
        cause: 'child',
        select: watch.label ? withLabel(watch.label) : {},
        followsStatus: true,
        observe: (metadata) => observeRelated(outline, watch, place.cluster, metadata),
      }),
    ),
  );
  return [...own, ...children, ...related];
}

function withLabel(key: string): Selection {
  return { labels: { matchExpressions: [{ key, operator: 'Exists' }] } };
}

/** Whether every object of the kind is sure to have `metadata.generation`. Many built-in kinds lack it. */
function hasGeneration(kind: Kind): boolean {
  const group = groupOf(kind);
  return ['apps', 'batch'].includes(group) || !isBuiltIn({ group });
}

/** The name in `References` of the objects that a lookup would list. No reference has a colon. */
function lookupScope(reconciler: string, namespace = ''): string {
  return `${reconciler}:${namespace}`;
}

function observeRelated(
  outline: ReconcilerOutline,
  { kind, label, annotation, lookup }: WatchOutline,
  cluster: string,
  metadata: LiveMetadata,
): Observation {
  const { name: reconciler, resource } = outline;
  const { namespace = '', name, labels = {}, annotations = {}, resourceVersion: fingerprint } = metadata;
  if (lookup) {
    if (!isObjectName(name)) return IGNORED;
    const related = { resource: resourceName(kind), ...(lookup.by === 'selector' && { labels }) };
    const reference = lookupScope(reconciler, lookup.inNamespace ? namespace : '');
    return { keys: [], fingerprint, reference, lookup: { reconciler, cluster, namespace, name, related } };
  }
  if (!label && !annotation) return { keys: [], fingerprint, reference: referenceTo(kind, metadata) };
  const value = (label ? labels[label] : annotations[annotation ?? '']) ?? '';
  const path = value.includes('/') ? value : `${resource.namespaced ? namespace : ''}/${value}`;
  const key = parseKey(`${reconciler}/${cluster}/${path}`);
  return { keys: key && fitsScope(key, resource) && takesName(outline, key.name) ? [key] : [], fingerprint };
}

/**
 * The fingerprint leaves out status and finalizers, so that the runtime's own writes start no loop.
 * Without a generation, a change to those cannot be told from any other, so every change counts.
 */
function observeOwnObject(outline: ReconcilerOutline, cluster: string, metadata: LiveMetadata): Observation {
  const { name: reconciler, controller, watches } = outline;
  const { namespace = '', name, uid, generation, labels, annotations, deletionTimestamp } = metadata;
  const concerns = !controller || isSelected(controller.select, metadata) || hasFinalizerOf(reconciler, metadata);
  if (!concerns || !isObjectName(name)) return IGNORED;

  const sorted = (map: object = {}): unknown[] => Object.entries(map).sort(([a], [b]) => compareText(a, b));
  const facts = [uid, generation, sorted(labels), sorted(annotations), Boolean(deletionTimestamp)];
  const followsAll = controller && (controller.wakeOnStatus || generation === undefined);
  const refersTo = [
    ...((!controller && annotations?.[REFERENCES_ANNOTATION]?.split(' ')) || []),
    ...watches.flatMap(({ lookup }) => (lookup ? lookupScope(reconciler, lookup.inNamespace ? namespace : '') : [])),
  ];
  return {
    keys: [{ reconciler, cluster, namespace, name }],
    fingerprint: followsAll ? metadata.resourceVersion : digest(JSON.stringify(facts)),
    refersTo: refersTo.length > 0 ? refersTo : undefined,
    seemsDue: Boolean(deletionTimestamp) || (!controller && !hasStatusSinceLastEdit(reconciler, metadata)),
  };
}

/** Metadata does not have `status.observedGeneration`, but it has the second of each manager's last write. */
function hasStatusSinceLastEdit(reconciler: string, { managedFields = [] }: LiveMetadata): boolean {
  const ours = fieldManagerOf({ name: reconciler });
  const recordedAt = managedFields.find(
    ({ manager, subresource }) => manager === ours && subresource === 'status',
  )?.time;
  return (
    recordedAt !== undefined &&
    managedFields.every(({ subresource, time = '' }) => subresource === 'status' || time <= recordedAt)
  );
}

/** Any change to a child counts. Anyone can write the owner annotation, so it is not always believed. */
function observeChild(
  outlines: readonly ReconcilerOutline[],
  place: ClusterAndHub,
  kind: Kind,
  metadata: LiveMetadata,
): Observation {
  const { namespace = '', name, resourceVersion: fingerprint } = metadata;
  const owner = ownerOf(metadata);
  const keys = owner && couldRequest(outlines, place, owner) ? [owner] : [];
  return { keys, fingerprint, child: { resource: resourceName(kind), namespace, name } };
}

/**
 * Whether a change in this cluster could call for the request. It must be for one of the reconcilers,
 * and about an object in this cluster, or about a child's owner in the hub.
 */
export function couldRequest(
  outlines: readonly ReconcilerOutline[],
  { cluster, hub }: ClusterAndHub,
  key: RequestKey,
): boolean {
  const outline = outlines.find(({ name }) => name === key.reconciler);
  if (!outline) return false;
  if (key.related) {
    const isWatched = outline.watches.some(
      ({ kind, lookup }) => lookup && resourceName(kind) === key.related?.resource,
    );
    return isWatched && key.cluster === cluster;
  }
  const couldBeOwner = key.cluster === hub && outlines.some(({ children }) => children.length > 0);
  const isProbe = key.namespace === DOCTOR_PROBE.namespace && key.name === DOCTOR_PROBE.name;
  return (
    (isProbe || (fitsScope(key, outline.resource) && takesName(outline, key.name))) &&
    (key.cluster === cluster || couldBeOwner)
  );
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
