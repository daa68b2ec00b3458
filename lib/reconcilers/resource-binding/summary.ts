// Sums up all clusters of a binding: the state and message of its rollout, and its conditions.
import { type ConditionUpdate, counted, firstOf, type Ref } from '../../api/index.ts';
import { listFirstFew } from '../../api/values/text.ts';
import { advisedFieldsIn, currentConditionOf, shortenMessage } from '../owned-work/status.ts';
import type { WorkTemplate } from '../work/resource.ts';
import { hasFailed, isChosen, type Placement, type PlacementProblem } from './placement.ts';
import type { RevisionRecord } from './revisions/record.ts';
import { explainPlacement } from './roll-up.ts';
import type { ClosedGate } from './stages/gates.ts';
import { nextBatch, type RolloutPolicy } from './steps.ts';

const CLUSTERS_NAMED = 3;
/**
 * The room for all clusters in one message. A condition's message may have 2,048 characters, and
 * the rest is for the sentences around them.
 */
const CLUSTER_LINES_LIMIT = 1600;
/**
 * Follows a Work's advice to set a field, because the binding would undo an edit to the Work
 * itself.
 */
export const WHERE_TO_SET = 'Set the fields of a Work in spec.template of this binding.';

export interface RolloutSummary extends PlacementProblem {
  state: 'ready' | 'rolling' | 'failed';
}

/**
 * A failed cluster that others wait for halts the rollout. Any other failed or blocked cluster
 * fails the binding too, under another reason. The message names first the clusters that matter
 * most.
 */
export function summarizeRollout(
  placements: readonly Placement[],
  policy: Pick<RolloutPolicy, 'template' | 'maxUnavailable' | 'stages'>,
  held: readonly Placement[] = [],
  gate?: ClosedGate,
): RolloutSummary {
  const { suspend } = policy.template;
  const chosen = placements.filter(isChosen);
  const ready = placements.filter(({ phase }) => phase === 'ready');
  const progress = [
    chosen.length > 0 ? `${ready.length} of ${counted(chosen.length, 'cluster')} ready.` : '',
    held.length > 0 ? `Held: ${namesOf(held)}.` : '',
  ]
    .join(' ')
    .trim();
  const queued = placements.filter(({ phase }) => phase === 'outdated' || phase === 'awaitingRemoval');
  const inProgress = placements.filter(({ phase }) => phase === 'updating' || phase === 'removing');
  const failed = placements.filter(hasFailed);
  const blocked = placements.filter(({ phase }) => phase === 'blocked');
  // Once no cluster is outdated, only removals are still queued, and they wait for every cluster
  // that is being updated or removed.
  const hasOutdated = queued.some(isChosen);
  const removalsWaitFor = queued.length > 0 ? inProgress : [];
  const waitingFor = hasOutdated ? nextBatch(placements, policy).waitingFor : removalsWaitFor;
  const summary = (
    state: RolloutSummary['state'],
    reason: string,
    lead: string,
    about: Placement[],
  ): RolloutSummary => {
    const sentences = describeClusters([...new Set(about)], explainPlacement);
    const hint = advisedFieldsIn(sentences).length > 0 ? WHERE_TO_SET : '';
    return { state, reason, message: [`${progress} ${lead}`.trim(), sentences, hint].filter(Boolean).join('\n') };
  };

  const halting = waitingFor.filter(hasFailed);
  if (halting.length > 0) {
    const lead = `The rollout has halted at ${namesOf(halting)}, with ${counted(queued.length, 'cluster')} still to go.`;
    return summary('failed', 'RolloutHalted', lead, [...halting, ...failed, ...blocked]);
  }
  const waitingNote = waitingFor.length > 0 ? `The rollout waits for ${namesOf(waitingFor)}.` : '';
  if (failed.length > 0)
    return summary('failed', 'ClustersFailing', waitingNote, [...waitingFor, ...failed, ...blocked]);
  if (blocked[0])
    return summary('failed', explainPlacement(blocked[0]).reason, waitingNote, [...blocked, ...waitingFor]);
  if (gate) {
    const isFailure = gate.reason === 'RolloutHalted' || gate.reason === 'EmptyStage';
    return summary(isFailure ? 'failed' : 'rolling', gate.reason, gate.message, inProgress);
  }
  if (ready.length === placements.length) return summary('ready', suspend ? 'Suspended' : 'RolledOut', '', []);
  const left = placements.length - chosen.length;
  const removals = left > 0 ? `${counted(left, 'cluster')} to remove${suspend ? ', once suspend is lifted' : ''}.` : '';
  const lead = `${waitingNote} ${removals}`.trim();
  return summary('rolling', suspend ? 'Suspended' : 'RollingOut', lead, [...waitingFor, ...inProgress]);
}

/** For a revision that has been rolled back. `pending` are the clusters that are not ready at their earlier content yet. */
export function summarizeRollback(
  binding: Ref,
  { number, cause = '' }: RevisionRecord,
  pending: readonly Placement[],
): RolloutSummary {
  const progress = pending.length > 0 ? `is being rolled back, which waits for ${namesOf(pending)}` : 'was rolled back';
  const advice = `Apply a correction, or put the spec back too: outrigger rollback -n ${binding.namespace} ${binding.name}`;
  return {
    state: 'failed',
    reason: pending.length > 0 ? 'RollingBack' : 'RolledBack',
    message: `Revision ${number} has failed and ${progress}. It is not tried again.\n${cause}\n${advice}`,
  };
}

function namesOf(placements: readonly Placement[]): string {
  const names = placements.map(({ cluster }) => cluster);
  return listFirstFew(names, CLUSTERS_NAMED);
}

export function conditionsOf(placements: readonly Placement[], { applyStrategy }: WorkTemplate): ConditionUpdate[] {
  const chosen = placements.filter(isChosen);
  return [
    conditionInAll('Applied', chosen),
    conditionInAll('Available', chosen),
    applyStrategy.type === 'ReportDiff'
      ? conditionInAll('DiffReported', chosen)
      : { type: 'DiffReported', status: false, reason: 'NotRequested' },
    driftCondition(placements),
    synchronizedCondition(placements),
  ];
}

/**
 * True if the condition is true in every chosen cluster at the present template. False as soon as
 * it is false in one, and otherwise unknown.
 */
function conditionInAll(type: string, chosen: readonly Placement[]): ConditionUpdate {
  if (chosen.length === 0) return { type, status: 'Unknown', reason: 'NoClusters' };
  const conditionFor = (placement: Placement): ConditionUpdate =>
    (placement.work && hasTemplate(placement) && currentConditionOf(placement.work, type)) || {
      type,
      status: placement.problem && type === 'Applied' ? 'False' : 'Unknown',
      reason: placement.problem?.reason ?? (hasTemplate(placement) ? 'Pending' : 'AwaitingRollout'),
      message: placement.problem?.message,
    };
  return combineFirst(['False', 'Unknown'], type, chosen, conditionFor) ?? { type, status: true, reason: type };
}

/** True if any Work reports drift, whichever template it has. */
function driftCondition(placements: readonly Placement[]): ConditionUpdate {
  const type = 'Drifted';
  const conditionFor = ({ work }: Placement): ConditionUpdate =>
    (work && currentConditionOf(work, type)) ?? { type, status: 'Unknown', reason: 'Pending' };
  const placed = placements.filter(({ work }) => work && !work.metadata.deletionTimestamp);
  if (placed.length === 0) return { type, status: 'Unknown', reason: 'NoWorks' };
  return combineFirst(['True', 'Unknown'], type, placed, conditionFor) ?? { type, status: false, reason: 'NoDrift' };
}

/**
 * Takes the first of `statuses` that any cluster's condition has, and combines those clusters into
 * one condition, with the reason of the first. Undefined if no cluster has any of them.
 */
function combineFirst(
  statuses: readonly ('True' | 'False' | 'Unknown')[],
  type: string,
  placements: readonly Placement[],
  conditionFor: (placement: Placement) => ConditionUpdate,
): ConditionUpdate | undefined {
  for (const status of statuses) {
    const matching = placements.filter((placement) => conditionFor(placement).status === status);
    const [first] = matching;
    if (first)
      return { type, status, reason: conditionFor(first).reason, message: describeClusters(matching, conditionFor) };
  }
  return undefined;
}

/** True if every chosen cluster's Work has the present template, and no other Work is left. */
function synchronizedCondition(placements: readonly Placement[]): ConditionUpdate {
  const type = 'WorkSynchronized';
  if (!placements.some(isChosen)) return { type, status: false, reason: 'NoClusters' };
  const behind = placements.filter((placement) => !hasTemplate(placement));
  const first = behind.find(({ problem }) => problem) ?? behind[0];
  if (!first) return { type, status: true, reason: type };
  return {
    type,
    status: false,
    reason: first.problem?.reason ?? 'RollingOut',
    message: describeClusters(behind, explainPlacement),
  };
}

function hasTemplate({ phase, work }: Placement): boolean {
  return (phase === 'ready' || phase === 'updating') && !work?.metadata.deletionTimestamp;
}

/**
 * A line for each of the first few clusters. Each line is cut, so that one cluster's long error
 * leaves room for the next.
 */
export function describeClusters(
  placements: readonly Placement[],
  conditionFor: (placement: Placement) => Pick<ConditionUpdate, 'reason' | 'message'>,
): string {
  const limit = Math.floor(CLUSTER_LINES_LIMIT / Math.min(placements.length, CLUSTERS_NAMED));
  return firstOf(
    placements.map((placement) => {
      const { reason, message } = conditionFor(placement);
      return shortenMessage(`${placement.cluster}: ${message || reason}`, limit);
    }),
    CLUSTERS_NAMED,
  );
}
