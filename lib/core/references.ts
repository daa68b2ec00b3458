import { type Kind, type Ref, resourceName } from '../api/object.ts';
import type { Instance } from '../api/resource.ts';
import type { Watch } from '../api/watch.ts';

/** Forwarders see metadata only, so the runtime copies an object's references here, separated by spaces. */
export const REFERENCES_ANNOTATION = 'outrigger.dev/references';

export function referenceTo(kind: Kind<unknown>, { namespace = '', name }: Ref): string {
  return [resourceName(kind), kind.namespaced ? namespace : '', name].map(encodeURIComponent).join('/');
}

/** The value for the annotation, or undefined if the object refers to nothing. */
export function referencesOf(object: Instance, watches: readonly Watch[]): string | undefined {
  const references = watches.flatMap((watch) =>
    ('reference' in watch ? [watch.reference(object)].flat() : []).flatMap((referent) => {
      if (!referent) return [];
      const ref: Ref = typeof referent === 'string' ? { name: referent } : referent;
      return referenceTo(watch.kind, { name: ref.name, namespace: ref.namespace ?? object.metadata.namespace });
    }),
  );
  return [...new Set(references)].sort().join(' ') || undefined;
}
