import type { Reconciler } from '../api/reconciler.ts';
import { wakeOf } from '../queue/message.ts';
import { accepted, type Outbox } from '../queue/outbox.ts';
import type { Member } from './cluster/fleet.ts';

/** At once, where the sweep would spread its wakes over minutes. */
export async function wakeAll(
  reconcilers: readonly Reconciler[],
  members: readonly Member[],
  outbox: Outbox,
): Promise<void> {
  for (const { name: reconciler, resource } of reconcilers) {
    for (const { name: cluster, cluster: admin } of members) {
      const objects = await admin.client().list(resource);
      const keys = objects.map(({ metadata: { namespace = '', name } }) => ({ reconciler, cluster, namespace, name }));
      await accepted(outbox.wake(keys.map((key) => wakeOf(key, 'manual'))));
    }
  }
}
