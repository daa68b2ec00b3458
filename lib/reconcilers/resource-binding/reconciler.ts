// A ResourceBinding rolls a template out to many clusters, by keeping one Work in the hub for each.
// Every reconcile goes through the same stages:
// - `choose.ts` picks the clusters.
// - `works.ts` lists the binding's Works, and `slim.ts` keeps of each what a roll-up needs.
// - `placement.ts` works out each cluster's spec, and where it is in the rollout. `history.ts` adds
//   the content at which it has been ready before.
// - `obstacles.ts` looks for what must stop the rollout as a whole, such as a missing Bundle.
// - `steps.ts` decides which clusters change now, and `advance.ts` writes their Works.
// - `roll-up.ts` builds the status, and `summary.ts` the conditions and the message.
//
// Only `works.ts`, `obstacles.ts` and `advance.ts` make requests. The rest is pure.
import {
  type Context,
  defineReconciler,
  failed,
  failedForGood,
  type Instance,
  type Outcome,
  ready,
  waiting,
} from '../../api/index.ts';
import { listWorksToRemove, readOwnCrdRule } from '../owned-work/owned-work.ts';
import { decideRounding } from '../owned-work/rounding.ts';
import type { LiveWork } from '../owned-work/status.ts';
import { Work } from '../work/resource.ts';
import { type AdvanceResult, advanceRollout } from './advance.ts';
import { chooseClusters } from './choose.ts';
import { findObstacle, type RolloutObstacle } from './obstacles.ts';
import {
  type DesiredWork,
  desiredWorkFor,
  emptyTemplateProblem,
  type Placement,
  placementsOf,
  seenReadyIn,
} from './placement.ts';
import { type BindingSpec, type BindingStatus, ResourceBinding } from './resource.ts';
import { explainPlacement, rollUp } from './roll-up.ts';
import type { RolloutPolicy } from './steps.ts';
import { conditionsOf, describeClusters, summarizeRollout } from './summary.ts';
import { listAndAdoptWorks, listWorks } from './works.ts';

export default defineReconciler(ResourceBinding, {
  owns: [Work],
  rules: [readOwnCrdRule(ResourceBinding), { apiGroups: ['outrigger.dev'], resources: ['bundles'], verbs: ['list'] }],
  exactIntegers: true,

  async reconcile(binding, context) {
    const { spec } = binding;
    const { template, rollout } = spec;
    const choice = chooseClusters(spec, context.fleet, context.key.cluster);
    const chosenNames = choice.chosen.map(({ name }) => name);
    const allWorks = await listAndAdoptWorks(binding, chosenNames, context);
    const exact = [...choice.chosen.map((cluster) => desiredWorkFor(spec, cluster)), ...choice.refused];
    const { desired: allDesired, roundedIntegers } = keepRoundedIntegers(binding, exact, allWorks);
    const { desired, works, held } = setAsideHeld(binding, allDesired, allWorks);

    const emptyTemplate = emptyTemplateProblem(template, works);
    const obstacle = emptyTemplate ?? (await findObstacle(binding, desired, works, context));
    const problem = choice.problem ?? obstacle;
    const policy = { template, ...rollout, mayChange: !obstacle, mayRemove: !problem };
    const result = await advanceRollout(binding, { desired, works }, policy, context);
    const outcome = outcomeOf(result, held, policy, context, problem);
    return { ...outcome, status: { ...outcome.status, roundedIntegers } };
  },

  async finalize(binding, context) {
    const { template, rollout } = binding.spec;
    const all = await listWorksToRemove(binding, ResourceBinding, context, () => listWorks(binding, context.kube));
    // With `Keep`, removing a Work leaves its cluster as it is, which is all that a hold asks.
    const { works, held } =
      template.deletionPolicy === 'Keep' ? { works: all, held: [] } : setAsideHeld(binding, [], all);
    const policy = { template, ...rollout, mayChange: false, mayRemove: true };
    const result = await advanceRollout(binding, { desired: [], works }, policy, context);
    const outcome = outcomeOf(result, held, policy, context);
    if (outcome.type === 'ready' && held.length > 0) {
      const message = `${outcome.message} Take them out of spec.hold, or set spec.template.deletionPolicy to Keep.`;
      return { ...outcome, type: 'waiting', reason: 'Held', message };
    }
    // A Work that cannot be deleted is retried and dead-lettered itself. The binding only waits for
    // it, since a second dead letter would say nothing new.
    return outcome.type === 'failedForGood' ? { ...outcome, type: 'waiting' } : outcome;
  },
});

/** Separates the clusters of `spec.hold`, of which the rollout then knows nothing. */
function setAsideHeld(
  { spec: { hold = [] }, status }: Instance<BindingSpec, BindingStatus>,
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
  { spec, status }: Instance<BindingSpec, BindingStatus>,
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

/**
 * `problem` keeps the binding as a whole from going ahead. It is reported in place of any failing
 * cluster.
 */
function outcomeOf(
  { placements, unwritten }: AdvanceResult,
  held: readonly Placement[],
  policy: RolloutPolicy,
  context: Context,
  problem?: RolloutObstacle,
): Outcome<BindingStatus> {
  const { state, reason, message } = summarizeRollout(placements, policy, held);
  const status = rollUp([...placements, ...held]);
  const details = { status, conditions: conditionsOf(placements, policy.template), reason };
  if (state === 'failed' && !problem) context.alert(reason, message);

  if (unwritten.length > 0)
    return failed(describeClusters(unwritten, explainPlacement), { ...details, reason: 'WorkNotWritten' });
  if (problem) {
    const { isTemporary, message, ...check } = problem;
    return (isTemporary ? waiting : failedForGood)(message, { ...details, ...check });
  }
  // The alert above has raised an alarm, and `expected` keeps this outcome from raising a second
  // one.
  if (state === 'failed') return failedForGood(message, { ...details, expected: true });
  // A rollout may take any time without being overdue, because each Work has a timeout of its own.
  if (state === 'rolling') return waiting(message, { ...details, overdue: false });
  return ready(status, { ...details, message });
}
