// Related objects: those that a reconciler does not write, but whose changes it must hear of.
import { type Kind, type Ref, resourceName } from './object.ts';
import type { Instance } from './resource.ts';

/** A plain name is in the object's own namespace. */
type Referent = string | Ref | undefined;

/** A related kind, and how a change to one of its objects finds the object to wake. */
export type Watch<Spec = unknown, Status = unknown> = { kind: Kind<unknown> } & (
  | {
      /** A label on the related object, holding the name of ours in the same namespace. */
      label: string;
    }
  | {
      /** An annotation on the related object, holding `NAME` or `NAMESPACE/NAME`. */
      annotation: string;
    }
  | {
      /** The related objects that ours names. They need not exist yet. */
      reference(object: Instance<Spec, Status>): Referent | readonly Referent[];
    }
);

/** A watch as plain data. With neither a label nor an annotation, it is by reference. */
export interface WatchOutline {
  kind: Kind;
  label?: string | undefined;
  annotation?: string | undefined;
}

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
