// Reconcilers as plain data, for the parts that must know of them without loading their code: the
// forwarder, the webhook, the sweep and the relay. Outlines travel in the settings file.
import type { Kind } from '../api/object.ts';
import type { Reconciler } from '../api/reconciler.ts';

/** A watch with neither a label nor an annotation is a watch by reference. */
export interface WatchOutline {
  kind: Kind;
  label?: string | undefined;
  annotation?: string | undefined;
}

export interface ReconcilerOutline {
  name: string;
  resource: Kind;
  /** The kinds in `owns` and `tracks`. A change to such an object has its owner reconciled. */
  children: Kind[];
  watches: WatchOutline[];
}

export function outlineOf({ name, resource, owns, tracks, watches }: Reconciler): ReconcilerOutline {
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
    watches: watches.map((watch) => ({
      kind: plain(watch.kind),
      ...('label' in watch && { label: watch.label }),
      ...('annotation' in watch && { annotation: watch.annotation }),
    })),
  };
}
