// Divides a binding's clusters among its stages. Pure.
import type { FleetCluster } from '../../../api/index.ts';
import { matchesCluster } from '../cluster-match.ts';
import type { BindingSpec } from '../resource.ts';
import type { StageSpec } from './schema.ts';

/** The stage of the clusters that are in no other. No stage in a spec can have this name. */
const REST = '(rest)';

export interface RolloutStage extends Pick<StageSpec, 'name' | 'approval' | 'soak'> {
  /** In the order of the rollout, and with those that are held. */
  members: string[];
  maxUnavailable: number | string;
  alarms: string[];
}

/** Without stages in the spec, there is one for all clusters. `clusters` are in the binding's own order. */
export function assignStages(
  { stages = [], maxUnavailable }: BindingSpec['rollout'],
  clusters: readonly Pick<FleetCluster, 'name' | 'labels'>[],
): RolloutStage[] {
  const rest: StageSpec = { name: REST };
  const byStage = Map.groupBy(clusters, (cluster) => stages.find((stage) => matchesCluster(stage, cluster)) ?? rest);
  return [...stages, ...(byStage.has(rest) ? [rest] : [])].map((stage) => {
    const { name, approval, soak, alarms = [], clusters: listed = [] } = stage;
    const members = (byStage.get(stage) ?? []).map((cluster) => cluster.name);
    return {
      name,
      approval,
      soak,
      alarms: [...new Set(alarms)],
      maxUnavailable: stage.maxUnavailable ?? maxUnavailable,
      members: members.sort((a, b) => listed.indexOf(a) - listed.indexOf(b)),
    };
  });
}

/** The items of a stage's clusters, in its order. */
export function inStage<Item extends { cluster: string }>(
  { members }: Pick<RolloutStage, 'members'>,
  items: readonly Item[],
): Item[] {
  const byCluster = new Map(items.map((item) => [item.cluster, item]));
  return members.flatMap((name) => byCluster.get(name) ?? []);
}
