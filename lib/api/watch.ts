// Related objects are those that a reconciler does not write, but whose changes it must react to.
import type { Kind, Ref } from './object.ts';
import type { Instance } from './resource.ts';
import type { Labels } from './values/labels.ts';

/** A related object. A plain name is in the reconciled object's own namespace. */
type Referent = string | Ref | undefined;

/**
 * A related kind, and how to find the object to reconcile when one of that kind changes.
 * `Reconciled` is the type of the object that is reconciled.
 * @example { kind: Pod, label: 'example.com/site' }
 */
export type WatchFor<Reconciled> = { kind: Kind<unknown> } & (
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
      reference(object: Reconciled): Referent | readonly Referent[];
      /**
       * Whether a controller's objects may refer to other namespaces than their own. Those of a
       * resource always may.
       * @default false
       */
      anyNamespace?: boolean;
    }
  | {
      /**
       * Returns the labels of the related objects, or undefined for none. An object that loses those
       * labels causes a reconcile too.
       * @example selector: (team) => ({ team: team.metadata.name })
       */
      selector(object: Reconciled): Labels | undefined;
      /** Whether it selects in other namespaces than the reconciled object's too. @default false */
      anyNamespace?: boolean;
    }
);

/** A watch of a resource's reconciler. */
export type Watch<Spec = unknown, Status = unknown> = WatchFor<Instance<Spec, Status>>;
