import type { Kind } from '../api/object.ts';
import type { Reconciler } from '../api/reconciler.ts';

/** A watch as plain data. With neither a label nor an annotation, it is by reference. */
export interface WatchOutline {
  kind: Kind;
  label?: string | undefined;
  annotation?: string | undefined;
}

/** A reconciler as plain data, for those that must not load its code: the forwarder, the sweep and the relay. */
export interface ReconcilerOutline {
  name: string;
  resource: Kind;
  /** The kinds whose marked objects wake it. */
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
