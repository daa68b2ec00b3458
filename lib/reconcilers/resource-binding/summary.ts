// What the clusters' positions come to: the binding's conditions, and one sentence on the rollout.
import { type ConditionUpdate, counted, firstOf } from '../../api/index.ts';
import { fieldsNamedIn, shortened } from '../owned-work/messages.ts';
import { currentConditionOf } from '../owned-work/status.ts';
import type { WorkTemplate } from '../work/resource.ts';
import { hasFailed, isChosen, type Placement, type Problem } from './placement.ts';
import { stateOf } from './roll-up.ts';
import { nextTurn, type Pace } from './steps.ts';

const CLUSTERS_TOLD = 3;
/** For all the clusters in one message. It leaves room for the sentences around them in a condition's 2,048. */
const SENTENCES_LIMIT = 1600;
/** The binding would undo an edit to the Work itself. */
export const WHERE_TO_SET = 'Set the fields of a Work in spec.template of this binding.';

export interface Verdict extends Problem {
  state: 'ready' | 'rolling' | 'failed';
}

export function verdictOf(placements: readonly Placement[], pace: Pick<Pace, 'template' | 'maxUnavailable'>): Verdict {
  const { suspend } = pace.template;
  const chosen = placements.filter(isChosen);
  const done = placements.filter(({ position }) => position === 'done');
  const progress = chosen.length > 0 ? `${done.length} of ${counted(chosen.length, 'cluster')} ready.` : '';
  const queued = placements.filter(({ position }) => position === 'due' || position === 'leaving');
  const moving = placements.filter(({ position }) => position === 'changing' || position === 'removing');
  const failed = placements.filter(hasFailed);
  const blocked = placements.filter(({ position }) => position === 'blocked');
  // Once no cluster is due, what is left in the queue are removals, which wait for every cluster.
  const isDue = queued.some(isChosen);
  const holders = isDue ? nextTurn(placements, pace).holders : queued.length > 0 ? moving : [];
  const say = (state: Verdict['state'], reason: string, lead: string, about: Placement[]): Verdict => {
    const sentences = sentencesOf([...new Set(about)], stateOf);
    const hint = fieldsNamedIn(sentences).length > 0 ? WHERE_TO_SET : '';
    return { state, reason, message: [`${progress} ${lead}`.trim(), sentences, hint].filter(Boolean).join('\n') };
  };

  const halting = holders.filter(hasFailed);
  if (halting.length > 0) {
    const lead = `The rollout has halted at ${namesOf(halting)}, with ${counted(queued.length, 'cluster')} still to go.`;
    return say('failed', 'RolloutHalted', lead, [...halting, ...failed, ...blocked]);
  }
  const held = holders.length > 0 ? `The rollout waits for ${namesOf(holders)}.` : '';
  if (failed.length > 0) return say('failed', 'ClustersFailing', held, [...holders, ...failed, ...blocked]);
  if (blocked[0]) return say('failed', stateOf(blocked[0]).reason, held, [...blocked, ...holders]);
  if (done.length === placements.length) return say('ready', suspend ? 'Suspended' : 'RolledOut', '', []);
  const left = placements.length - chosen.length;
  const removals = left > 0 ? `${counted(left, 'cluster')} to remove${suspend ? ', once suspend is lifted' : ''}.` : '';
  return say('rolling', suspend ? 'Suspended' : 'RollingOut', `${held} ${removals}`.trim(), [...holders, ...moving]);
}

function namesOf(placements: readonly Placement[]): string {
  const names = placements.slice(0, CLUSTERS_TOLD).map(({ cluster }) => cluster);
  return `${names.join(', ')}${placements.length > names.length ? ` and ${placements.length - names.length} more` : ''}`;
}

export function conditionsOf(placements: readonly Placement[], { applyStrategy }: WorkTemplate): ConditionUpdate[] {
  const chosen = placements.filter(isChosen);
  return [
    inAll('Applied', chosen),
    inAll('Available', chosen),
    applyStrategy.type === 'ReportDiff'
      ? inAll('DiffReported', chosen)
      : { type: 'DiffReported', status: false, reason: 'NotRequested' },
    driftIn(placements),
    synchronized(placements),
  ];
}

/** True when every chosen cluster says so of the present template, and false as soon as one denies it. */
function inAll(type: string, chosen: readonly Placement[]): ConditionUpdate {
  if (chosen.length === 0) return { type, status: 'Unknown', reason: 'NoClusters' };
  const said = (placement: Placement): ConditionUpdate =>
    (placement.work && hasTemplate(placement) && currentConditionOf(placement.work, type)) || {
      type,
      status: placement.problem && type === 'Applied' ? 'False' : 'Unknown',
      reason: placement.problem?.reason ?? (hasTemplate(placement) ? 'Pending' : 'AwaitingRollout'),
      message: placement.problem?.message,
    };
  for (const status of ['False', 'Unknown'] as const) {
    const those = chosen.filter((placement) => said(placement).status === status);
    if (those[0]) return { type, status, reason: said(those[0]).reason, message: sentencesOf(those, said) };
  }
  return { type, status: true, reason: type };
}

function driftIn(placements: readonly Placement[]): ConditionUpdate {
  const type = 'Drifted';
  const said = ({ work }: Placement): ConditionUpdate =>
    (work && currentConditionOf(work, type)) ?? { type, status: 'Unknown', reason: 'Pending' };
  const placed = placements.filter(({ work }) => work && !work.metadata.deletionTimestamp);
  for (const status of ['True', 'Unknown'] as const) {
    const those = placed.filter((placement) => said(placement).status === status);
    if (those[0]) return { type, status, reason: said(those[0]).reason, message: sentencesOf(those, said) };
  }
  return placed.length > 0
    ? { type, status: false, reason: 'NoDrift' }
    : { type, status: 'Unknown', reason: 'NoWorks' };
}

function synchronized(placements: readonly Placement[]): ConditionUpdate {
  const type = 'WorkSynchronized';
  if (!placements.some(isChosen)) return { type, status: false, reason: 'NoClusters' };
  const behind = placements.filter((placement) => !hasTemplate(placement));
  const first = behind.find(({ problem }) => problem) ?? behind[0];
  if (!first) return { type, status: true, reason: type };
  return { type, status: false, reason: first.problem?.reason ?? 'RollingOut', message: sentencesOf(behind, stateOf) };
}

function hasTemplate({ position, work }: Placement): boolean {
  return (position === 'done' || position === 'changing') && !work?.metadata.deletionTimestamp;
}

/** Each is cut, so that one cluster's long error leaves room for the next. */
export function sentencesOf(
  placements: readonly Placement[],
  said: (placement: Placement) => Pick<ConditionUpdate, 'reason' | 'message'>,
): string {
  const limit = Math.floor(SENTENCES_LIMIT / Math.min(placements.length, CLUSTERS_TOLD));
  return firstOf(
    placements.map((placement) => {
      const { reason, message } = said(placement);
      return shortened(`${placement.cluster}: ${message || reason}`, limit);
    }),
    CLUSTERS_TOLD,
  );
}
