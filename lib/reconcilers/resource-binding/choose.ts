import { compareText, type Fleet, type FleetCluster } from '../../api/index.ts';
import type { Problem } from './placement.ts';
import type { BindingSpec, ClusterSelector } from './resource.ts';

export interface Choice {
  /** In the order of the rollout: as `clusters` lists them, or by name for a selector. */
  chosen: FleetCluster[];
  /** Asked for, and not to be had. */
  refused: { cluster: string; problem: Problem }[];
  /** Why the choice cannot be what was meant. Nothing is removed while there is one. */
  mistake: Problem | undefined;
}

/** The clusters that a binding asks for. `home` is the cluster that holds it. */
export function chooseClusters(
  { clusters: listed = [], clusterSelector }: Pick<BindingSpec, 'clusters' | 'clusterSelector'>,
  { hub, clusters }: Fleet,
  home: string,
): Choice {
  const configured = new Map(clusters.map((cluster) => [cluster.name, cluster]));
  const selected = clusters.filter(({ labels }) => clusterSelector && selects(clusterSelector, labels));
  const names = new Set([...listed, ...selected.map(({ name }) => name).sort(compareText)]);
  const chosen: FleetCluster[] = [];
  const refused: Choice['refused'] = [];
  for (const name of names) {
    const cluster = configured.get(name);
    // Its Work would be refused too, but by then it would hold the other cluster's variables.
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
  const problem = names.size > 0 ? refused[0]?.problem : { reason: 'NoClusters', message: advice };
  const mistake = problem && { ...problem, message: `${problem.message} Nothing is removed meanwhile.` };
  return { chosen, refused, mistake };
}

/** As in Kubernetes: every requirement must hold, so an empty selector selects all. */
function selects(
  { matchLabels = {}, matchExpressions = [] }: ClusterSelector,
  labels: FleetCluster['labels'],
): boolean {
  const labelled = new Map(Object.entries(labels));
  return (
    Object.entries(matchLabels).every(([key, value]) => labelled.get(key) === value) &&
    matchExpressions.every(({ key, operator, values = [] }) => {
      const listed = values.some((value) => value === labelled.get(key));
      return { In: listed, NotIn: !listed, Exists: labelled.has(key), DoesNotExist: !labelled.has(key) }[operator];
    })
  );
}
