// Which objects of its kind a controller has business with: those that it selects, and those that
// still have one of its finalizers.
import { type AnyReconciler, isController, type Selection } from '../api/controller.ts';
import { groupOf, type Metadata } from '../api/object.ts';
import { matchesLabels } from '../api/values/labels.ts';

export function isSelected({ labels = {}, annotation }: Selection, metadata: Partial<Metadata>): boolean {
  const isAnnotated = annotation === undefined || Object.hasOwn(metadata.annotations ?? {}, annotation);
  return isAnnotated && matchesLabels(labels, metadata.labels);
}

/** Whether the reconciler is to clean up after the object: it is being deleted, or is no longer selected. */
export function isLeaving(reconciler: AnyReconciler, metadata: Metadata): boolean {
  return Boolean(metadata.deletionTimestamp) || (isController(reconciler) && !isSelected(reconciler.select, metadata));
}

/** The finalizer that stands for the reconciler's `finalize`. */
export function finalizerOf(reconciler: AnyReconciler): string {
  const { name, resource } = reconciler;
  return isController(reconciler) ? controllerFinalizer(name) : `${groupOf(resource)}/${name}`;
}

function controllerFinalizer(controller: string): string {
  return `outrigger.dev/${controller}`;
}

/**
 * The finalizer that an object has for each cluster with children that no owner reference ties to it.
 * Together they say where to look for such children, so that a cluster that has none is never asked.
 */
export function childrenFinalizer(reconciler: string, cluster: string): string {
  return `${cluster}.children.outrigger.dev/${reconciler}`;
}

/** The clusters that an object's finalizers name, as `childrenFinalizer` writes them. */
export function clustersWithChildren(reconciler: string, { finalizers = [] }: Metadata): string[] {
  const suffix = childrenFinalizer(reconciler, '');
  return finalizers.filter((each) => each.endsWith(suffix)).map((each) => each.slice(0, -suffix.length));
}

export function hasFinalizerOf(controller: string, metadata: Metadata): boolean {
  return (
    metadata.finalizers?.includes(controllerFinalizer(controller)) ||
    clustersWithChildren(controller, metadata).length > 0
  );
}
