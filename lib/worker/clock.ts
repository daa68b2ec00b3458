import { collectionPath } from '../kube/client/paths.ts';
import type { Cluster } from '../kube/cluster.ts';
import { Operation } from '../reconcilers/operation/resource.ts';

/**
 * How many milliseconds to add to this machine's clock to get the API server's. A heartbeat from a
 * clock that is behind would look old, and the target would be given to another Operation while the
 * worker still runs.
 *
 * The time is taken from the response to a list of Operations, which also checks that the worker
 * may list them.
 */
export function measureSkew(cluster: Cluster, namespace: string, signal: AbortSignal): Promise<number> {
  const request = { path: collectionPath(Operation, namespace), query: { limit: '1' }, signal };
  const sentAt = Date.now();
  return cluster.connection.send(request, async (response) => {
    await response.toArray();
    return skewOf(Date.parse(response.headers.date ?? ''), sentAt, Date.now());
  });
}

/**
 * The `Date` header has only whole seconds, so the skew is known only within a range. If that range
 * includes 0, the clocks are taken to agree. Otherwise its upper end is used, since a heartbeat
 * that is dated too late only keeps the target locked a little longer.
 */
export function skewOf(serverSecond: number, sentAt: number, answeredAt: number): number {
  const [least, most] = [serverSecond - answeredAt, serverSecond + 1000 - sentAt];
  return least > 0 || most < 0 ? most : 0;
}
