// This folder is a rollout's stages. `assign.ts` divides the clusters among them, and this file decides
// which of the clusters whose turn it is may pass the gates: `approval.ts`, the soak, and `alarms.ts`,
// for which `questions.ts` fetches readings. `progress.ts` says how long each stage has been ready,
// and `schema.ts` has the fields. Only `questions.ts` does I/O.
//
// Guarantees that a cluster gets new content only if every stage up to its own is approved, every
// earlier stage has soaked with quiet alarms, and its own stage's alarms were read for this very step.
// Content is not new to a cluster that has it already, or that goes back to it: see `needsGates`.
import { parseDuration } from '../../../api/index.ts';
import { hashOf } from '../../../apply/index.ts';
import { needsGates } from '../last-ready.ts';
import { hasFailed, type Placement } from '../placement.ts';
import { type AlarmVerdict, type AlarmWatch, describeFired, describeUnquiet, judgeAlarms } from './alarms.ts';
import { factsOf, gatesHashOf, type ProgressInputs, type StageFacts, type StageProgress } from './progress.ts';
import type { AlarmReading, StageStatus } from './schema.ts';

export interface GateInputs extends ProgressInputs {
  /** The clusters that would change now if there were no gates. */
  inTurn: ReadonlySet<string>;
  /** The names of the stages that have an approval for this revision. */
  approved: ReadonlySet<string>;
  /** The command that approves a stage. */
  approvalAdvice(stage: string): string;
  /** Whether the cluster runs content whose rollout never ended, and which may be why an alarm fires. */
  isSuspect(placement: Placement): boolean;
  reading: AlarmReading | 'unavailable' | undefined;
}

/** A gate at which the rollout stands. */
export interface ClosedGate {
  reason: 'AwaitingApproval' | 'Soaking' | 'WaitingForAlarms' | 'RolloutHalted' | 'EmptyStage';
  message: string;
  /** When it opens by itself. */
  until?: number;
}

export interface GateDecision {
  stages: StageStatus[];
  /** The clusters that may get new content now. */
  admitted: string[];
  gate?: ClosedGate | undefined;
  watch?: AlarmWatch | undefined;
  /** Says which alarms have fired during a stage, which counts against the revision. */
  alarmFailure?: string | undefined;
}

/** `isOpen` says whether the next stage may begin. */
type StageDecision = Partial<Omit<GateDecision, 'stages'>> & {
  phase: StageStatus['phase'];
  progress: StageProgress;
  isOpen: boolean;
};

const PHASE_AT: Record<ClosedGate['reason'], StageStatus['phase']> = {
  AwaitingApproval: 'AwaitingApproval',
  Soaking: 'Soaking',
  WaitingForAlarms: 'WaitingForAlarms',
  RolloutHalted: 'Halted',
  EmptyStage: 'Halted',
};

export function decideGates(inputs: GateInputs): GateDecision {
  const stages: StageStatus[] = [];
  const admitted: string[] = [];
  let front: StageDecision | undefined;
  for (const facts of factsOf(inputs)) {
    const isAtStake = facts.hasWaiting || facts.hasTrial;
    const decision = isAtStake && !front ? decideStage(facts, inputs) : passOver(facts, isAtStake, inputs);
    if (!decision.isOpen) front ??= decision;
    admitted.push(...(decision.admitted ?? []));
    const { phase, progress, gate } = decision;
    const until = gate?.until === undefined ? undefined : new Date(gate.until).toISOString();
    stages.push({ ...countsOf(facts), phase, message: gate?.message, until, ...progress });
  }
  return { stages, admitted, gate: front?.gate, watch: front?.watch, alarmFailure: front?.alarmFailure };
}

/** The stages of a rollout that stands still as a whole. None of them soaks meanwhile. */
export function idleStages(inputs: GateInputs, phaseOf: (members: Placement[]) => StageStatus['phase']): StageStatus[] {
  return factsOf(inputs).map((facts) => ({
    ...countsOf(facts),
    phase: phaseOf(facts.members),
    ...facts.progress,
    readySince: undefined,
  }));
}

function countsOf({ stage, members }: StageFacts): Pick<StageStatus, 'name' | 'clusters' | 'ready'> {
  return { name: stage.name, clusters: members.length, ready: members.filter(({ phase }) => phase === 'ready').length };
}

/** For a stage that the rollout has not reached, or whose gates have nothing to guard. */
function passOver({ members, isReady, progress }: StageFacts, isAtStake: boolean, inputs: GateInputs): StageDecision {
  const isMoving = members.some(
    ({ cluster, phase }) => phase === 'updating' || (!isAtStake && inputs.inTurn.has(cluster)),
  );
  const isDone = !isAtStake && (isReady || (inputs.revision.isComplete && !members.some(isOutdated)));
  return { phase: isDone ? 'Done' : isMoving ? movingPhaseOf(members) : 'Pending', progress, isOpen: true };
}

function decideStage(facts: StageFacts, inputs: GateInputs): StageDecision {
  const { stage, members, isReady, hasWaiting, guardsLater } = facts;
  const { name, approval, soak, alarms } = stage;
  if (stage.members.length === 0 && guardsLater && (approval === 'Manual' || soak || alarms.length > 0)) {
    // A misspelt selector would otherwise send the revision past the very gates that were set for it.
    const message = `Stage ${name} has gates and no cluster, so no later stage begins. Correct its clusters, or remove it.`;
    return closedAt({ reason: 'EmptyStage', message }, facts.progress);
  }
  if (approval === 'Manual' && hasWaiting && !inputs.approved.has(name)) {
    const message = `Stage ${name} waits for approval of revision ${inputs.revision.number}. Run: ${inputs.approvalAdvice(name)}`;
    return closedAt({ reason: 'AwaitingApproval', message }, facts.progress);
  }

  const turn = members.filter((each) => inputs.inTurn.has(each.cluster) && needsGates(each));
  const time = new Date(inputs.now).toISOString();
  // A stage whose clusters all have the content already begins with its soak.
  const progress =
    isReady && !facts.progress.startedAt ? { ...facts.progress, startedAt: time, readySince: time } : facts.progress;
  if (progress.record.passed && turn.length === 0)
    return { phase: members.some(isOutdated) || !isReady ? movingPhaseOf(members) : 'Done', progress, isOpen: true };

  const decision =
    alarms.length > 0
      ? decideWithAlarms({ ...facts, progress }, turn, inputs)
      : proceed({ ...facts, progress }, turn, (end) => inputs.now >= end);
  if (!decision.admitted?.length) return decision;
  return { ...decision, progress: { ...decision.progress, startedAt: progress.startedAt ?? time } };
}

/** Changes the clusters in `turn`, or else soaks. */
function proceed(
  { stage, members, progress }: StageFacts,
  turn: readonly Placement[],
  isSoakOver: (end: number) => boolean,
): StageDecision {
  if (!progress.readySince)
    return { phase: movingPhaseOf(members), progress, isOpen: false, admitted: turn.map(({ cluster }) => cluster) };
  const until = Date.parse(progress.readySince) + (stage.soak ? parseDuration(stage.soak) : 0);
  if (isSoakOver(until))
    return {
      phase: 'Done',
      progress: { ...progress, record: { ...progress.record, passed: gatesHashOf(stage) } },
      isOpen: true,
    };
  const message = stage.soak
    ? `Stage ${stage.name} soaks until ${new Date(until).toISOString()}.`
    : `Stage ${stage.name} waits for a last reading of its alarms.`;
  return closedAt({ reason: 'Soaking', message, until }, progress);
}

function decideWithAlarms(facts: StageFacts, turn: readonly Placement[], inputs: GateInputs): StageDecision {
  const { stage, members } = facts;
  // A stage that has passed, and now has a cluster more, only asks that its alarms are quiet.
  const startedAt = facts.progress.record.passed ? undefined : facts.progress.startedAt;
  const verdict = judgeAlarms(stage, { revision: inputs.revision.id, startedAt }, inputs.reading, inputs.now);
  const { reading, isFresh, fired, unquiet } = verdict;
  const progress = progressAfter(verdict, facts.progress, inputs.now);
  const alarmFailure = fired.length > 0 ? `${describeFired(fired)} That was during stage ${stage.name}.` : undefined;
  const halting = fired.filter(({ state }) => state === 'Firing');

  // An alarm that was firing already does not keep a correction from the clusters that may be its cause.
  const isOnlyFiringStill = halting.length === 0 && unquiet.every(({ state }) => state === 'Firing');
  const candidates = unquiet.length === 0 ? turn : isOnlyFiringStill ? turn.filter(inputs.isSuspect) : [];
  const purpose = turn.length > 0 ? `step ${hashOf(turn.map(({ cluster }) => cluster))}` : verdict.watch.purpose;
  const mustRead = turn.length > 0 && (reading?.purpose !== purpose || (!isFresh && candidates.length > 0));
  const watch = { ...verdict.watch, purpose, ...(mustRead && { known: undefined }) };
  const admitted = mustRead ? [] : candidates;

  if (halting.length > 0) {
    const message = `The rollout has halted in stage ${stage.name}. ${describeFired(halting)}`;
    return { ...closedAt({ reason: 'RolloutHalted', message }, progress), watch, alarmFailure };
  }
  if (unquiet.length > 0 && admitted.length === 0) {
    const message = `Stage ${stage.name} is held. ${describeUnquiet(unquiet)}`;
    return { ...closedAt({ reason: 'WaitingForAlarms', message }, progress), watch, alarmFailure };
  }
  const isSoakOver = (end: number): boolean => isFresh && Date.parse(reading?.readAt ?? '') >= end;
  const decision = proceed({ ...facts, progress }, admitted, isSoakOver);
  const isWatched = progress.startedAt !== undefined || turn.length > 0;
  const isBrief = members.some(({ phase }) => phase !== 'ready') && !members.some(hasFailed);
  return {
    ...decision,
    alarmFailure,
    watch: isWatched ? { ...watch, answerBy: decision.gate?.until, isBrief } : undefined,
  };
}

/** An alarm that fires starts the soak again. One that cannot be read does not, since its history fills the gap. */
function progressAfter({ fired, unquiet }: AlarmVerdict, progress: StageProgress, now: number): StageProgress {
  const firedAt = fired[0]?.firedAt ?? progress.firedAt;
  if (unquiet.some(({ state }) => state !== 'Unreadable')) return { ...progress, firedAt, readySince: undefined };
  const restarts = firedAt !== progress.firedAt && progress.readySince !== undefined;
  return { ...progress, firedAt, ...(restarts && { readySince: new Date(now).toISOString() }) };
}

function closedAt(gate: ClosedGate, progress: StageProgress): StageDecision {
  return { phase: PHASE_AT[gate.reason], gate, progress, isOpen: false };
}

function movingPhaseOf(members: readonly Placement[]): StageStatus['phase'] {
  return members.some((each) => hasFailed(each) || each.phase === 'blocked') ? 'Halted' : 'RollingOut';
}

function isOutdated({ phase }: Placement): boolean {
  return phase === 'outdated';
}
