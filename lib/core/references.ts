// How a resource's watch by reference works. The reference is in an object's spec, but forwarders see only
// metadata. So the runtime copies each object's references to an annotation.
import { type Kind, type Ref, resourceName } from '../api/object.ts';
import type { Instance } from '../api/resource.ts';
import type { Watch } from '../api/watch.ts';
import { referentsOf } from './lookups.ts';

/** Holds an object's references, each as `referenceTo` writes it, separated by spaces. */
export const REFERENCES_ANNOTATION = 'outrigger.dev/references';

/** A reference as text, such as `configmaps/shop/settings`. */
export function referenceTo(kind: Kind<unknown>, { namespace = '', name }: Ref): string {
  return [resourceName(kind), kind.namespaced ? namespace : '', name].map(encodeURIComponent).join('/');
}

/** The value for the annotation, or undefined if the object refers to nothing. */
export function referencesOf(object: Instance, watches: readonly Watch[]): string | undefined {
  const references = watches.flatMap((watch) => referentsOf(object, watch).map((ref) => referenceTo(watch.kind, ref)));
  return [...new Set(references)].sort().join(' ') || undefined;
}
