// How far a revision has come in each stage: what status remembers, checked against the Works. Pure.
import { hashOf } from '../../../apply/index.ts';
import { currentConditionOf } from '../../owned-work/status.ts';
import { isOnTrial, needsGates } from '../last-ready.ts';
import type { Placement } from '../placement.ts';
import { inStage, type RolloutStage } from './assign.ts';
import type { StageStatus } from './schema.ts';

export interface ProgressInputs {
  stages: readonly RolloutStage[];
  /** Every cluster that is not held. */
  placements: readonly Placement[];
  /** `id` is a hash of the binding's uid and the revision. It is complete once it has been rolled out. */
  revision: { id: string; number: number | undefined; isComplete: boolean };
  /** The stages as the last reconcile left them. */
  earlier: readonly StageStatus[];
  now: number;
}

export type StageProgress = Pick<StageStatus, 'startedAt' | 'readySince' | 'firedAt' | 'record'>;

export interface StageFacts {
  stage: RolloutStage;
  members: Placement[];
  isReady: boolean;
  /** Whether the revision has changed one of its clusters, and has not been rolled out in full yet. */
  hasTrial: boolean;
  /** Whether a cluster of this stage, or of a later one, has still to get new content. */
  hasWaiting: boolean;
  /** Whether that is so of a later stage. */
  guardsLater: boolean;
  progress: StageProgress;
}

export function factsOf({ stages, placements, revision, earlier, now }: ProgressInputs): StageFacts[] {
  const groups = stages.map((stage) => {
    const members = inStage(stage, placements);
    const stored = earlier.find(({ name, record }) => name === stage.name && record.revision === revision.id);
    return { stage, members, stored, isWaiting: members.some(needsGates) };
  });
  return groups.map(({ stage, members, stored, isWaiting }, index) => {
    const later = groups.slice(index + 1);
    const guardsLater = later.some((each) => each.isWaiting);
    const isReady = members.every(({ phase }) => phase === 'ready');
    const record = { revision: revision.id, members: hashOf(members.map(({ cluster }) => cluster).sort()) };
    // A Work's own condition reveals a lapse that began and ended between two reconciles of the binding.
    const isReadyAnew = ({ work }: Placement): boolean =>
      Date.parse((work && currentConditionOf(work, 'Ready'))?.lastTransitionTime ?? '') >
      Date.parse(stored?.readySince ?? '');
    const hasLapsed = !isReady || stored?.record.members !== record.members || members.some(isReadyAnew);
    // Once the next stage has begun, a lapse only makes it wait for as long as the lapse lasts.
    const mustSoakAgain = hasLapsed && guardsLater && !later.some((each) => each.stored?.startedAt);
    const passed = stored?.record.passed === gatesHashOf(stage) && !mustSoakAgain ? stored.record.passed : undefined;
    const time = new Date(now).toISOString();
    const hasTrial = !revision.isComplete && members.some((each) => isOnTrial(each, revision.number));
    // The Works show that a stage has begun even if a crash or a restore has lost the time.
    const { startedAt = hasTrial ? time : undefined, firedAt } = stored ?? {};
    const since = (!hasLapsed && stored?.readySince) || time;
    const progress = {
      startedAt,
      readySince: isReady && startedAt ? since : undefined,
      firedAt,
      record: { ...record, passed },
    };
    return { stage, members, isReady, hasTrial, hasWaiting: isWaiting || guardsLater, guardsLater, progress };
  });
}

/** A stage that has passed must pass again if these are edited. */
export function gatesHashOf({ soak, alarms }: RolloutStage): string {
  return hashOf(soak, alarms);
}
