// Related objects: those that a reconciler does not write, but whose changes it must hear of.
import type { Kind, Ref } from './object.ts';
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
