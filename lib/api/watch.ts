// Related objects are those that a reconciler does not write, but whose changes it must react to.
import type { Kind, Ref } from './object.ts';
import type { Instance } from './resource.ts';

/** A related object. A plain name is in the reconciled object's own namespace. */
type Referent = string | Ref | undefined;

/**
 * A related kind, and how to find the object to reconcile when one of that kind changes.
 * @example { kind: Pod, label: 'example.com/site' }
 */
export type Watch<Spec = unknown, Status = unknown> = { kind: Kind<unknown> } & (
  | {
      /**
       * The key of a label on the related object. Its value names the object to reconcile, in that
       * namespace.
       */
      label: string;
    }
  | {
      /** The key of an annotation on the related object. Its value is `NAME` or `NAMESPACE/NAME`. */
      annotation: string;
    }
  | {
      /** Returns the related objects that a reconciled object refers to. They need not exist yet. */
      reference(object: Instance<Spec, Status>): Referent | readonly Referent[];
    }
);
