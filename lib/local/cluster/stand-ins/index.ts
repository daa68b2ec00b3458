// An embedded cluster has no nodes, no cloud and no add-ons. A stand-in is a small controller that
// writes the status that the real one would, so that a real application's manifests become ready.
// There is one each for pods, storage, load balancers, autoscalers and aggregated APIs, and
// `stand-in.ts` has the loop that most of them share. None of them ever runs against a user's own
// cluster.

import type { Cluster } from '../../../kube/cluster.ts';
import type { EgressGuard } from '../egress.ts';
import { aggregatedApiStandIn } from './aggregated-apis.ts';
import { autoscalerStandIn } from './autoscalers.ts';
import { registerNode, runStandInKubelet } from './kubelet.ts';
import { ingressStandIn, loadBalancerStandIn } from './load-balancers.ts';
import { runStandIn, STAND_IN_FIELD_MANAGER } from './stand-in.ts';
import { claimStandIn, volumeStandIn } from './storage.ts';

/**
 * Runs all the stand-ins until `signal` aborts, and never rejects. The one for aggregated APIs
 * needs the cluster's `egress`, and is left out without it.
 */
export async function runStandIns(
  cluster: Cluster,
  egress: EgressGuard | undefined,
  signal: AbortSignal,
): Promise<void> {
  const kube = cluster.client({ signal, fieldManager: STAND_IN_FIELD_MANAGER });
  await Promise.all([
    registerNode(cluster, signal),
    runStandInKubelet(cluster, signal),
    runStandIn(cluster, claimStandIn(kube), signal),
    runStandIn(cluster, volumeStandIn(kube), signal),
    runStandIn(cluster, loadBalancerStandIn(kube), signal),
    runStandIn(cluster, ingressStandIn(kube), signal),
    runStandIn(cluster, autoscalerStandIn(kube, cluster.connection), signal),
    egress && runStandIn(cluster, aggregatedApiStandIn(kube, egress), signal),
  ]);
}
