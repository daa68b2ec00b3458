import type { AnyReconciler } from '../api/controller.ts';
import { outlineOf } from '../core/outline.ts';
import { listReconciledKeys } from '../kube/reconciled-keys.ts';
import { requestFor } from '../queue/message.ts';
import { type Outbox, requireAccepted } from '../queue/outbox.ts';
import type { FleetMember } from './cluster/fleet.ts';

/**
 * Requests a reconcile of every object of these reconcilers at once. A sweep would spread them over
 * minutes.
 */
export async function reconcileAllObjects(
  reconcilers: readonly AnyReconciler[],
  members: readonly FleetMember[],
  outbox: Outbox,
): Promise<void> {
  for (const outline of reconcilers.map(outlineOf)) {
    for (const { cluster } of members) {
      const keys = (await Array.fromAsync(listReconciledKeys(cluster, outline, AbortSignal.timeout(60_000)))).flat();
      await requireAccepted(outbox.enqueue(keys.map((key) => requestFor(key, 'manual'))));
    }
  }
}
