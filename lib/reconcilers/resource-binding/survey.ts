// Reads what a rollout starts from: the binding's Works, the spec that each should have, and whatever
// keeps the binding as a whole from going ahead.
import type { Context } from '../../api/index.ts';
import { decideRounding } from '../owned-work/rounding.ts';
import type { LiveWork } from '../owned-work/status.ts';
import { chooseClusters } from './choose.ts';
import type { RolloutInputs } from './decide.ts';
import { findObstacle, type RolloutObstacle } from './obstacles.ts';
import {
  type DesiredWork,
  desiredWorkFor,
  emptyTemplateProblem,
  type Placement,
  placementsOf,
  seenReadyIn,
} from './placement.ts';
import type { BindingObject } from './resource.ts';
import { assignStages, inStage } from './stages/assign.ts';
import { listAndAdoptWorks } from './works.ts';

export interface RolloutSurvey {
  /** In the order of the rollout. Like `works`, it leaves out the clusters that are held. */
  desired: DesiredWork[];
  works: LiveWork[];
  held: Placement[];
  policy: RolloutInputs['policy'];
  /** It is reported in place of any failing cluster. */
  problem: RolloutObstacle | undefined;
  roundedIntegers: string | undefined;
}

export async function surveyRollout(binding: BindingObject, context: Context): Promise<RolloutSurvey> {
  const { spec } = binding;
  const { template, rollout } = spec;
  const { chosen, refused, problem: wrongChoice } = chooseClusters(spec, context.fleet, context.key.cluster);
  const allWorks = await listAndAdoptWorks(
    binding,
    chosen.map(({ name }) => name),
    context,
  );
  const stages = assignStages(rollout, [...chosen, ...refused.map(({ cluster }) => ({ name: cluster, labels: {} }))]);
  const exact = [...chosen.map((cluster) => desiredWorkFor(spec, cluster)), ...refused];
  const ordered = stages.flatMap((stage) => inStage(stage, exact));
  const { desired: allDesired, roundedIntegers } = keepRoundedIntegers(binding, ordered, allWorks);
  const { desired, works, held } = setAsideHeld(binding, allDesired, allWorks);

  const obstacle = emptyTemplateProblem(template, works) ?? (await findObstacle(binding, desired, works, context));
  const problem = wrongChoice ?? obstacle;
  const policy = { template, ...rollout, stages, mayChange: !obstacle, mayRemove: !problem };
  return { desired, works, held, policy, problem, roundedIntegers };
}

/** Separates the clusters of `spec.hold`, of which the rollout then knows nothing. */
export function setAsideHeld(
  { spec: { hold = [] }, status }: BindingObject,
  desired: DesiredWork[],
  works: LiveWork[],
): { desired: DesiredWork[]; works: LiveWork[]; held: Placement[] } {
  const isHeld = ({ cluster = '' }: { cluster?: string | undefined }): boolean => hold.includes(cluster);
  const held = placementsOf(
    desired.filter(isHeld),
    works.filter(({ spec }) => isHeld(spec)),
    seenReadyIn(status),
  );
  return {
    desired: desired.filter((each) => !isHeld(each)),
    works: works.filter(({ spec }) => !isHeld(spec)),
    held: held.map((placement) => ({ ...placement, phase: 'held', problem: undefined })),
  };
}

/** Leaves a Work's manifests as they are where they differ only by rounding. See `rounding.ts`. */
function keepRoundedIntegers(
  { spec, status }: BindingObject,
  exact: readonly DesiredWork[],
  works: readonly LiveWork[],
): { desired: DesiredWork[]; roundedIntegers: string | undefined } {
  const workByCluster = new Map(works.map((work) => [work.spec.cluster, work]));
  const specByCluster = new Map<string | undefined, DesiredWork['spec']>(
    exact.map((each) => [each.cluster, each.spec]),
  );
  const pairs = works.map((work) => ({ work, spec: specByCluster.get(work.spec.cluster) }));
  const rounding = decideRounding(spec.template, status?.roundedIntegers, pairs);
  const desired = exact.map((each) =>
    each.spec ? { cluster: each.cluster, spec: rounding.specFor(each.spec, workByCluster.get(each.cluster)) } : each,
  );
  return { desired, roundedIntegers: rounding.record };
}
