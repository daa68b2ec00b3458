// A ResourceBinding rolls a template out to many clusters, by keeping one Work in the hub for each.
// Every reconcile goes through the same stages:
// - `choose.ts` picks the clusters, and `substitute.ts` fills in the template for each.
// - `works.ts` lists the binding's Works.
// - `placement.ts` works out where each cluster is in the rollout. `history.ts` adds the content at
//   which it has been ready before.
// - `steps.ts` decides which clusters change now, and `advance.ts` writes their Works.
// - `roll-up.ts` builds the status, and `summary.ts` the conditions and the message.
//
// Only `works.ts` and `advance.ts` make requests. The rest is pure.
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
import { type DesiredWork, desiredWorkFor, emptyTemplateProblem, type PlacementProblem } from './placement.ts';
import { type BindingSpec, type BindingStatus, ResourceBinding } from './resource.ts';
import { explainPlacement, rollUp } from './roll-up.ts';
import type { RolloutPolicy } from './steps.ts';
import { conditionsOf, describeClusters, summarizeRollout } from './summary.ts';
import { listAndAdoptWorks, listWorks } from './works.ts';

export default defineReconciler(ResourceBinding, {
  owns: [Work],
  rules: [readOwnCrdRule(ResourceBinding)],
  exactIntegers: true,

  async reconcile(binding, context) {
    const { spec } = binding;
    const { template, rollout } = spec;
    const choice = chooseClusters(spec, context.fleet, context.key.cluster);
    const chosenNames = choice.chosen.map(({ name }) => name);
    const works = await listAndAdoptWorks(binding, chosenNames, context);
    const exact = [...choice.chosen.map((cluster) => desiredWorkFor(spec, cluster)), ...choice.refused];
    const { desired, roundedIntegers } = keepRoundedIntegers(binding, exact, works);

    const emptyTemplate = emptyTemplateProblem(template, works);
    const problem = choice.problem ?? emptyTemplate;
    const policy = { template, ...rollout, mayChange: !emptyTemplate, mayRemove: !problem };
    const result = await advanceRollout(binding, { desired, works }, policy, context);
    const outcome = outcomeOf(result, policy, context, problem);
    return { ...outcome, status: { ...outcome.status, roundedIntegers } };
  },

  async finalize(binding, context) {
    const { template, rollout } = binding.spec;
    const works = await listWorksToRemove(binding, ResourceBinding, context, () => listWorks(binding, context.kube));
    const policy = { template, ...rollout, mayChange: false, mayRemove: true };
    const outcome = outcomeOf(await advanceRollout(binding, { desired: [], works }, policy, context), policy, context);
    // A Work that cannot be deleted is retried and dead-lettered itself. The binding only waits for
    // it, since a second dead letter would say nothing new.
    return outcome.type === 'failedForGood' ? { ...outcome, type: 'waiting' } : outcome;
  },
});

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
 * `problem` is a mistake in the binding's own spec. It is reported in place of any failing cluster.
 */
function outcomeOf(
  { placements, unwritten }: AdvanceResult,
  policy: RolloutPolicy,
  context: Context,
  problem?: PlacementProblem,
): Outcome<BindingStatus> {
  const { state, reason, message } = summarizeRollout(placements, policy);
  const status = rollUp(placements);
  const details = { status, conditions: conditionsOf(placements, policy.template), reason };
  if (state === 'failed' && !problem) context.alert(reason, message);

  if (unwritten.length > 0)
    return failed(describeClusters(unwritten, explainPlacement), { ...details, reason: 'WorkNotWritten' });
  if (problem) return failedForGood(problem.message, { ...details, reason: problem.reason });
  // The alert above has raised an alarm, and `expected` keeps this outcome from raising a second
  // one.
  if (state === 'failed') return failedForGood(message, { ...details, expected: true });
  // A rollout may take any time without being overdue, because each Work has a timeout of its own.
  if (state === 'rolling') return waiting(message, { ...details, overdue: false });
  return ready(status, { ...details, message });
}
