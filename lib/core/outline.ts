// Reconcilers as plain data, for the parts that must know of them without loading their code: the
// forwarder, the webhook, the sweep and the relay. Outlines travel in the settings file.
import { type AnyReconciler, isController, type Selection } from '../api/controller.ts';
import type { Kind } from '../api/object.ts';
import { type LookupOutline, lookupOf } from './lookups.ts';

/** A watch with no label, annotation or lookup is a resource's watch by reference. */
export interface WatchOutline {
  kind: Kind;
  label?: string | undefined;
  annotation?: string | undefined;
  lookup?: LookupOutline | undefined;
}

export interface ControllerOutline {
  select: Selection;
  wakeOnStatus: boolean;
  /** Whether its objects may have a finalizer of ours. */
  finalizes: boolean;
}

export interface ReconcilerOutline {
  name: string;
  resource: Kind;
  /** The kinds in `owns` and `tracks`. A change to such an object has its owner reconciled. */
  children: Kind[];
  watches: WatchOutline[];
  /** Set if it came from `defineController`. */
  controller?: ControllerOutline | undefined;
}

export function outlineOf(reconciler: AnyReconciler): ReconcilerOutline {
  const { name, resource, owns, tracks, watches, finalize, reach } = reconciler;
  const plain = ({ apiVersion, kind, plural, namespaced }: Kind<unknown>): Kind => ({
    apiVersion,
    kind,
    plural,
    namespaced,
  });
  return {
    name,
    resource: plain(resource),
    children: [...owns, ...tracks].map(plain),
    watches: watches.map((watch) => {
      const lookup = lookupOf(reconciler, watch);
      return {
        kind: plain(watch.kind),
        ...('label' in watch && { label: watch.label }),
        ...('annotation' in watch && { annotation: watch.annotation }),
        ...(lookup && { lookup }),
      };
    }),
    ...(isController(reconciler) && {
      controller: {
        select: reconciler.select,
        wakeOnStatus: reconciler.wakeOnStatus,
        finalizes: Boolean(finalize || reach),
      },
    }),
  };
}
