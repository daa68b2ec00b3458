import { compareText, type Fleet, type FleetCluster, matchesLabels } from '../../api/index.ts';
import type { PlacementProblem } from './placement.ts';
import type { BindingSpec } from './resource.ts';

export interface ClusterChoice {
  /** In the order of the rollout: as `clusters` lists them, or by name for a selector. */
  chosen: FleetCluster[];
  /**
   * The clusters that the binding asks for and cannot have, because they are unknown or not
   * allowed.
   */
  refused: { cluster: string; problem: PlacementProblem }[];
  /**
   * Set if the choice looks like a mistake. No cluster is removed then, so that a misspelt name
   * does not take a workload down.
   */
  problem: PlacementProblem | undefined;
}

/**
 * The clusters that a binding asks for. `home` is the cluster in which the binding itself is
 * stored.
 */
export function chooseClusters(
  { clusters: listed = [], clusterSelector }: Pick<BindingSpec, 'clusters' | 'clusterSelector'>,
  { hub, clusters }: Fleet,
  home: string,
): ClusterChoice {
  const configured = new Map(clusters.map((cluster) => [cluster.name, cluster]));
  const selected = clusters.filter(({ labels }) => clusterSelector && matchesLabels(clusterSelector, labels));
  const names = new Set([...listed, ...selected.map(({ name }) => name).sort(compareText)]);
  const chosen: FleetCluster[] = [];
  const refused: ClusterChoice['refused'] = [];
  for (const name of names) {
    const cluster = configured.get(name);
    // The Work's reconciler would refuse this too. But the Work would have been written by then,
    // and would show the other cluster's variables to anyone who can read it.
    if (home !== hub && name !== home) {
      const message = `Only objects in the hub may name another cluster. To reach ${name}, create a binding for it on ${hub}.`;
      refused.push({ cluster: name, problem: { reason: 'ClusterNotAllowed', message } });
    } else if (!cluster) {
      const message = `This deployment has no cluster "${name}". Correct the name, or add the cluster to the config.`;
      refused.push({ cluster: name, problem: { reason: 'UnknownCluster', message } });
    } else chosen.push(cluster);
  }
  const advice = clusterSelector
    ? 'No cluster in the config has the labels that spec.clusterSelector asks for.'
    : 'No cluster is chosen. Set spec.clusters or spec.clusterSelector.';
  const cause = names.size > 0 ? refused[0]?.problem : { reason: 'NoClusters', message: advice };
  const problem = cause && { ...cause, message: `${cause.message} Nothing is removed meanwhile.` };
  return { chosen, refused, problem };
}
