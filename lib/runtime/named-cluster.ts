import { type AnyReconciler, isController } from '../api/controller.ts';
import type { Live } from '../api/object.ts';
import type { Instance } from '../api/resource.ts';

/** The cluster that the reconciler's `clusterOf` names for an object, if any. */
export function clusterNamedBy(reconciler: AnyReconciler, object: Live<unknown>): string | undefined {
  try {
    return isController(reconciler) ? undefined : reconciler.clusterOf?.(object as Instance);
  } catch {
    // It is given the object as it is stored, whose spec may be missing or invalid.
    return undefined;
  }
}
