import { type AnyReconciler, isController } from '../../api/controller.ts';
import { PermanentError } from '../../api/errors.ts';
import type { Live } from '../../api/object.ts';
import type { Instance } from '../../api/resource.ts';
import { describeIssues } from '../../api/values/text.ts';

/**
 * The object as the reconciler sees it, with a resource's spec parsed, or the error that makes it
 * invalid. It is a copy: if a reconciler could edit the stored object, the edit would look like an
 * unchanged status and never be written.
 */
export function instanceOf(object: Live<unknown>, reconciler: AnyReconciler): Instance | PermanentError {
  const copy = structuredClone(object) as Instance;
  if (isController(reconciler)) return copy;
  copy.metadata.namespace ??= '';
  const parsed = reconciler.resource.spec.safeParse(copy.spec ?? {});
  if (parsed.success) return { ...copy, spec: parsed.data };
  // The API server accepted this spec. A check that only zod makes must not block the deletion.
  if (copy.metadata.deletionTimestamp) return copy;
  return new PermanentError('InvalidSpec', describeIssues(parsed.error.issues, 'spec'));
}
