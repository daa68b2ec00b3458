// Some watches cannot be resolved from metadata, which is all that a forwarder sees: a watch by
// selector, and a controller's watch by reference, which may not annotate its objects. For those the
// forwarder sends a lookup, a request that names the related object. The reconciler's function then
// lists its own objects, and requests a reconcile of those that refer to that one or select it.
import { type AnyReconciler, isController } from '../api/controller.ts';
import { ConfigError } from '../api/errors.ts';
import { type Live, type Ref, titleOf } from '../api/object.ts';
import { matchesLabels, toLabelSelector } from '../api/values/labels.ts';
import type { WatchFor } from '../api/watch.ts';
import type { Related } from './key.ts';

export interface LookupOutline {
  by: 'reference' | 'selector';
  /** Whether only objects in the related object's namespace can be concerned. */
  inNamespace: boolean;
}

/** A watch of either kind of reconciler. */
export type AnyWatch = AnyReconciler['watches'][number];

/** How the watch is looked up, or undefined if a forwarder can resolve it. */
export function lookupOf(reconciler: AnyReconciler, watch: AnyWatch): LookupOutline | undefined {
  if ('label' in watch || 'annotation' in watch) return undefined;
  if ('reference' in watch && !isController(reconciler)) return undefined;
  const inNamespace = reconciler.resource.namespaced && watch.kind.namespaced && !watch.anyNamespace;
  return { by: 'reference' in watch ? 'reference' : 'selector', inNamespace };
}

/** The related objects that an object refers to by this watch. Throws for one that cannot exist. */
export function referentsOf(object: Live<unknown>, watch: AnyWatch): Ref[] {
  const referents = 'reference' in watch ? [(watch as Referring).reference(object)].flat() : [];
  return referents.flatMap((referent) => {
    if (!referent) return [];
    const { name, namespace = object.metadata.namespace } =
      typeof referent === 'string' ? { name: referent } : referent;
    if (!watch.kind.namespaced) return { name, namespace: '' };
    if (namespace) return { name, namespace };
    throw new ConfigError(`The watch of ${titleOf(watch.kind.kind, { name })} must return { namespace, name }.`);
  });
}

type Referring = Extract<WatchFor<Live<unknown>>, { reference: unknown }>;
type Selecting = Extract<WatchFor<Live<unknown>>, { selector: unknown }>;

/** Whether the object refers to the related one by this watch, or selects it. */
export function isRelated(object: Live<unknown>, watch: AnyWatch, related: Ref & Related): boolean {
  if ('selector' in watch) {
    const labels = (watch as Selecting).selector(object);
    return Boolean(labels && related.labels && matchesLabels(toLabelSelector(labels), related.labels));
  }
  return referentsOf(object, watch).some(
    ({ name, namespace }) => name === related.name && namespace === related.namespace,
  );
}

/**
 * Throws if a watch that is looked up cannot work for this object. Otherwise the changes that it is
 * meant to report would be missed in silence.
 */
export function checkLookups(reconciler: AnyReconciler, object: Live<unknown>): void {
  for (const watch of reconciler.watches) {
    const lookup = lookupOf(reconciler, watch);
    if (!lookup) continue;
    if ('selector' in watch) (watch as Selecting).selector(object);
    const outside = referentsOf(object, watch).find(({ namespace }) => namespace !== object.metadata.namespace);
    if (outside && lookup.inNamespace) {
      throw new ConfigError(
        `${titleOf(watch.kind.kind, outside)} is in another namespace. To follow it, set anyNamespace: true on the watch.`,
      );
    }
  }
}
