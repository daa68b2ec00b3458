import type { Reconciler } from '../api/reconciler.ts';
import { requestFor } from '../queue/message.ts';
import { type Outbox, requireAccepted } from '../queue/outbox.ts';
import type { FleetMember } from './cluster/fleet.ts';

/**
 * Requests a reconcile of every object of these reconcilers at once. A sweep would spread them over
 * minutes.
 */
export async function reconcileAllObjects(
  reconcilers: readonly Reconciler[],
  members: readonly FleetMember[],
  outbox: Outbox,
): Promise<void> {
  for (const { name: reconciler, resource } of reconcilers) {
    for (const { name: cluster, cluster: admin } of members) {
      const objects = await admin.client().list(resource);
      const keys = objects.map(({ metadata: { namespace = '', name } }) => ({ reconciler, cluster, namespace, name }));
      await requireAccepted(outbox.enqueue(keys.map((key) => requestFor(key, 'manual'))));
    }
  }
}
