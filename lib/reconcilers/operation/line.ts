// Whose turn it is at a target.
import { compareText } from '../../api/index.ts';
import { isHeldBack } from './protocol.ts';
import type { OperationObject } from './resource.ts';

const FINALIZER = 'outrigger.dev/operation';

/**
 * Those that wait, in order of creation. A creation time has whole seconds only, and one `kubectl apply` fits many
 * Operations in a second, so ties go by the version that each was created at.
 */
export function lineOf(operations: readonly OperationObject[]): OperationObject[] {
  return operations
    .filter((operation) => (operation.status?.phase ?? 'Pending') === 'Pending' && !isHeldBack(operation))
    .sort(
      (a, b) =>
        compareText(a.metadata.creationTimestamp ?? '', b.metadata.creationTimestamp ?? '') ||
        // Versions outgrow a number, so they are compared as digits.
        compareText((ticketOf(a) ?? '').padStart(32), (ticketOf(b) ?? '').padStart(32)),
    );
}

/**
 * Undefined for the moment between the runtime's first write to an Operation and the saving of its ticket. It then
 * goes first in its second, so that nobody overtakes it.
 */
export function ticketOf({ metadata, status }: OperationObject): string | undefined {
  return status?.ticket ?? (metadata.finalizers?.includes(FINALIZER) ? undefined : metadata.resourceVersion);
}
