// The whole decision of a rollout, as one pure function: which clusters change now, which are removed,
// what the rollout waits for, and whether its revision has failed. `steps.ts` says whose turn it is, and
// `stages/gates.ts` which of them may go.
import type { Metadata } from '../../api/index.ts';
import { hashOf, isReadOnly } from '../../apply/index.ts';
import { workStateOf } from '../owned-work/status.ts';
import { deliveredContentOf, hasUnprovenContent, isOnTrial, needsGates } from './last-ready.ts';
import { hasFailed, isChosen, type Placement } from './placement.ts';
import type { BindingSpec } from './resource.ts';
import type { RevisionRecord } from './revisions/record.ts';
import { wayBackOf } from './revisions/rollback.ts';
import { explainPlacement } from './roll-up.ts';
import type { RolloutStage } from './stages/assign.ts';
import { decideGates, type GateDecision, type GateInputs, idleStages } from './stages/gates.ts';
import { keepsObjects, nextStep, type RolloutPolicy, type RolloutStep } from './steps.ts';
import { describeClusters } from './summary.ts';

export interface RolloutInputs extends Pick<GateInputs, 'placements' | 'approved' | 'earlier' | 'reading' | 'now'> {
  binding: Metadata;
  policy: RolloutPolicy & Pick<BindingSpec['rollout'], 'onFailure'> & { stages: readonly RolloutStage[] };
  /**
   * The history, with the current revision last. If that has been rolled back, the placements must be
   * those of `desiredAfterRollback`.
   */
  records: readonly RevisionRecord[];
}

export interface RolloutDecision extends Pick<GateDecision, 'stages' | 'gate' | 'watch'> {
  step: RolloutStep;
  /** Why the revision is to be rolled back. That must be recorded, and the decision then made again. */
  rollBackBecause?: string;
  /** Set if it has been: the clusters that are not ready at their earlier content yet. */
  goingBack?: Placement[];
}

export function decideRollout(inputs: RolloutInputs): RolloutDecision {
  const { placements, policy, records } = inputs;
  const current = records.at(-1);
  const isTried = (placement: Placement): boolean => isOnTrial(placement, current?.number);
  if (current?.result === 'RolledBack') {
    const stages = idleStages(gateInputsOf(inputs, []), (members) =>
      members.some(isTried) ? 'RolledBack' : 'Pending',
    );
    const tried = placements.filter((each) => isChosen(each) && isTried(each) && !isStranded(each));
    // The clusters that the revision has changed take their turns among themselves, so that an unrelated
    // failure elsewhere does not keep them at bad content. Any change of settings follows.
    const areDue = tried.some(({ phase }) => phase === 'outdated') && !isReadOnly(policy.template);
    const { change } = nextStep(areDue ? tried : placements, policy);
    return { step: { change, remove: [] }, stages, goingBack: tried.filter(({ phase }) => phase !== 'ready') };
  }

  const step = nextStep(placements, policy);
  const gateInputs = gateInputsOf(inputs, step.change);
  if (isReadOnly(policy.template)) return { step, stages: idleStages(gateInputs, () => 'Suspended') };
  const { stages, admitted, gate, watch, alarmFailure } = decideGates(gateInputs);

  // A cluster that cannot be reached says nothing against the revision.
  const failed = placements.filter(
    (each) => isTried(each) && hasFailed(each) && each.work && !workStateOf(each.work).unreachable,
  );
  const failure = alarmFailure ?? (failed.length > 0 ? describeClusters(failed, explainPlacement) : undefined);
  const mayRollBack = policy.onFailure === 'Rollback' && policy.mayChange && current?.result !== 'RolledOut';
  if (failure && mayRollBack && placements.some((each) => wayBackOf(each, records)))
    return { step: { change: [], remove: [] }, stages, rollBackBecause: failure };

  const gated = new Set(placements.filter(needsGates).map(({ cluster }) => cluster));
  const change = step.change.filter((cluster) => !gated.has(cluster) || admitted.includes(cluster));
  // An app that moves leaves its old cluster only once it has passed every gate in the new one.
  const remove = gate && !keepsObjects(policy.template) ? [] : step.remove;
  return { step: { change, remove }, stages, gate, watch };
}

/** A cluster that had nowhere to go back to has its wanted spec, and may never become ready at it. */
function isStranded({ phase, work, wasReady }: Placement): boolean {
  return phase === 'updating' && !!work && hasUnprovenContent({ work, wasReady });
}

function gateInputsOf({ binding, policy, records, ...rest }: RolloutInputs, inTurn: readonly string[]): GateInputs {
  const current = records.at(-1);
  const { number, hash, result } = current ?? {};
  return {
    ...rest,
    stages: policy.stages,
    inTurn: new Set(inTurn),
    revision: { id: hashOf(binding.uid, number, hash), number, isComplete: result === 'RolledOut' },
    approvalAdvice: (stage) =>
      `outrigger approve -n ${binding.namespace} ${binding.name} --stage ${stage} --revision ${number}`,
    isSuspect({ cluster, work, wasReady }) {
      const content = work && deliveredContentOf({ work, wasReady });
      const givers = records.filter(({ clusters }) => content !== undefined && clusters[cluster] === content);
      return givers.length > 0 && !givers.some((record) => record.result === 'RolledOut');
    },
  };
}
