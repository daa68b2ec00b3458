// What an embedded cluster has in place of nodes, a cloud and add-ons, so that a real application becomes ready.
// Each stand-in writes what the real controller would, and none of them ever runs against a user's own cluster.
import type { Cluster } from '../../../kube/cluster.ts';
import type { EgressGuard } from '../egress.ts';
import { aggregatedApis } from './aggregated-apis.ts';
import { autoscalers } from './autoscalers.ts';
import { registerNode, runStandInKubelet } from './kubelet.ts';
import { ingresses, loadBalancers } from './load-balancers.ts';
import { runStandIn, STAND_IN_FIELD_MANAGER } from './stand-in.ts';
import { claims, volumes } from './storage.ts';

/** Resolves after `signal` aborts, and never rejects. Without the cluster's `egress`, no aggregated API is played. */
export async function runStandIns(
  cluster: Cluster,
  egress: EgressGuard | undefined,
  signal: AbortSignal,
): Promise<void> {
  const kube = cluster.client({ signal, fieldManager: STAND_IN_FIELD_MANAGER });
  await Promise.all([
    registerNode(cluster, signal),
    runStandInKubelet(cluster, signal),
    runStandIn(cluster, claims(kube), signal),
    runStandIn(cluster, volumes(kube), signal),
    runStandIn(cluster, loadBalancers(kube), signal),
    runStandIn(cluster, ingresses(kube), signal),
    runStandIn(cluster, autoscalers(kube, cluster.connection), signal),
    egress && runStandIn(cluster, aggregatedApis(kube, egress), signal),
  ]);
}
