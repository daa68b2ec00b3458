// A ResourceBinding keeps one Work in the hub for each chosen cluster. Each reconcile reads the Works, works out where
// each cluster stands (placement.ts), decides on the next step (steps.ts), writes it (advance.ts), and reports
// (roll-up.ts and verdict.ts). Only advance.ts and works.ts make requests.
import {
  type Context,
  defineReconciler,
  failed,
  failedForGood,
  type Outcome,
  ready,
  waiting,
} from '../../api/index.ts';
import { ownCrdRule, worksToRemove } from '../owned-work/release.ts';
import { decideRounding } from '../owned-work/rounding.ts';
import { Work } from '../work/resource.ts';
import { type Advance, advance } from './advance.ts';
import { chooseClusters } from './choose.ts';
import { mistakeIn, type Problem, type Wish, wishFor } from './placement.ts';
import { type BindingStatus, ResourceBinding } from './resource.ts';
import { rollUp, stateOf } from './roll-up.ts';
import type { Pace } from './steps.ts';
import { conditionsOf, sentencesOf, verdictOf } from './summary.ts';
import { claimWorks, listWorks } from './works.ts';

export default defineReconciler(ResourceBinding, {
  owns: [Work],
  rules: [ownCrdRule(ResourceBinding)],
  exactIntegers: true,

  async reconcile(binding, context) {
    const { spec, status } = binding;
    const { template, rollout } = spec;
    const choice = chooseClusters(spec, context.fleet, context.key.cluster);
    const works = await claimWorks(
      binding,
      choice.chosen.map(({ name }) => name),
      context,
    );
    const workIn = new Map(works.map((work) => [work.spec.cluster, work]));
    const asked: Wish[] = [...choice.chosen.map((cluster) => wishFor(spec, cluster)), ...choice.refused];

    const specIn = new Map<string | undefined, Wish['spec']>(asked.map((wish) => [wish.cluster, wish.spec]));
    const pairs = works.map((work) => ({ work, spec: specIn.get(work.spec.cluster) }));
    const rounding = decideRounding(template, status?.roundedIntegers, pairs);
    const wishes = asked.map((wish) =>
      wish.spec ? { cluster: wish.cluster, spec: rounding.specFor(wish.spec, workIn.get(wish.cluster)) } : wish,
    );

    const empty = mistakeIn(template, works);
    const mistake = choice.mistake ?? empty;
    const pace = { template, ...rollout, mayChange: !empty, mayRemove: !mistake };
    const outcome = outcomeOf(await advance(binding, { wishes, works }, pace, context), pace, context, mistake);
    return { ...outcome, status: { ...outcome.status, roundedIntegers: rounding.record } };
  },

  async finalize(binding, context) {
    const { template, rollout } = binding.spec;
    const works = await worksToRemove(binding, ResourceBinding, context, () => listWorks(binding, context.kube));
    const pace = { template, ...rollout, mayChange: false, mayRemove: true };
    const outcome = outcomeOf(await advance(binding, { wishes: [], works }, pace, context), pace, context);
    // The Work that is stuck has the retries and the dead letter. A second dead letter would say nothing new.
    return outcome.type === 'failedForGood' ? { ...outcome, type: 'waiting' } : outcome;
  },
});

function outcomeOf(
  { placements, unwritten }: Advance,
  pace: Pace,
  context: Context,
  mistake?: Problem,
): Outcome<BindingStatus> {
  const { state, reason, message } = verdictOf(placements, pace);
  const status = rollUp(placements);
  const details = { status, conditions: conditionsOf(placements, pace.template), reason };
  if (state === 'failed' && !mistake) context.alert(reason, message);

  if (unwritten.length > 0) return failed(sentencesOf(unwritten, stateOf), { ...details, reason: 'WorkNotWritten' });
  if (mistake) return failedForGood(mistake.message, { ...details, reason: mistake.reason });
  // The alert has raised one alarm already.
  if (state === 'failed') return failedForGood(message, { ...details, expected: true });
  // A long rollout is not overdue. Each Work has its own timeout.
  if (state === 'rolling') return waiting(message, { ...details, overdue: false });
  return ready(status, { ...details, message });
}
