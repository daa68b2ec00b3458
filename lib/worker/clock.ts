import { collectionPath } from '../kube/client/paths.ts';
import type { Cluster } from '../kube/cluster.ts';
import { Operation } from '../reconcilers/operation/resource.ts';

/**
 * What to add to this machine's clock to get the API server's. A heartbeat from a clock that is behind would look old,
 * and the target would be given away under a healthy worker. It asks by listing, which also proves the right to.
 */
export function measureSkew(cluster: Cluster, namespace: string, signal: AbortSignal): Promise<number> {
  const request = { path: collectionPath(Operation, namespace), query: { limit: '1' }, signal };
  const sentAt = Date.now();
  return cluster.connection.send(request, async (response) => {
    await response.toArray();
    return skewOf(Date.parse(response.headers.date ?? ''), sentAt, Date.now());
  });
}

/** The `Date` header has whole seconds. If ours could be the same clock, it is taken to be; if not, late is safe. */
export function skewOf(serverSecond: number, sentAt: number, answeredAt: number): number {
  const [least, most] = [serverSecond - answeredAt, serverSecond + 1000 - sentAt];
  return least > 0 || most < 0 ? most : 0;
}
