// One reconcile of a binding that is not being deleted: read, decide, write, and report.
import type { Check, Context, Outcome } from '../../api/index.ts';
import type { LiveWork } from '../owned-work/status.ts';
import { advanceRollout } from './advance.ts';
import { writesNothing } from './content.ts';
import { decideRollout, type RolloutDecision } from './decide.ts';
import { rolloutEventsOf } from './events.ts';
import { deliveredContentOf, isOnTrial, needsGates } from './last-ready.ts';
import { outcomeOf, withWriteProblems } from './outcome.ts';
import { type DesiredWork, type Placement, placementsOf, seenReadyIn } from './placement.ts';
import type { BindingObject, BindingStatus } from './resource.ts';
import { RevisionHistory } from './revisions/history.ts';
import { type RevisionRecord, revisionWith } from './revisions/record.ts';
import { desiredAfterRollback } from './revisions/rollback.ts';
import { Approval, approvalsOf } from './stages/approval.ts';
import type { RolloutStage } from './stages/assign.ts';
import { giveUpTimeOf, watchAlarms, withAnswers } from './stages/questions.ts';
import type { AlarmsStatus, StageStatus } from './stages/schema.ts';
import { type RolloutSummary, summarizeRollback, summarizeRollout } from './summary.ts';
import { surveyRollout } from './survey.ts';

export async function rollOut(
  binding: BindingObject,
  context: Context<BindingStatus>,
): Promise<Outcome<BindingStatus>> {
  const { metadata, spec, status } = binding;
  const { desired, works, held, policy, problem, roundedIntegers } = await surveyRollout(binding, context);
  const place = (wanted: DesiredWork[], some: LiveWork[]): Placement[] =>
    placementsOf(wanted, some, seenReadyIn(status));
  let placements = place(desired, works);
  const history = await RevisionHistory.open(binding, [...placements, ...held], context);
  const revisionBefore = history?.current;
  const records = history?.records ?? [];
  const hasStages = Boolean(spec.rollout.stages?.length);

  const now = context.now();
  const alarms = withAnswers(status?.alarms ?? {}, context.alarms?.answers ?? [], now);
  const reading = context.alarms ? alarms.reading : 'unavailable';
  const approved = await listApprovedStages(binding, placements, history?.current, context);
  const decide = (earlier: readonly StageStatus[]): RolloutDecision =>
    decideRollout({ binding: metadata, placements, policy, records, approved, earlier, reading, now });

  const isRolledBack = (): boolean => history?.current.result === 'RolledBack';
  const cause = isRolledBack() ? undefined : decide(status?.stages ?? []).rollBackBecause;
  // The verdict is stored before any cluster goes back, so that a crash cannot have the revision tried again.
  if (cause) await history?.setResult('RolledBack', cause);
  const wanted =
    history && isRolledBack()
      ? await desiredAfterRollback(placements, records, (each) => history.readSpec(each))
      : desired;
  placements = place(wanted, works);
  const { step, stages } = decide(status?.stages ?? []);
  // Only an alarm that fires after a stage has begun counts against it, so that moment must outlast a crash.
  if (step.change.length > 0 && policy.stages.some((stage) => stage.alarms.length > 0))
    await context.saveStatus({ stages });
  const written = await advanceRollout(binding, placements, step, history?.current, context);

  // The decision is made once more, for what the rollout waits for now that these clusters have changed.
  placements = place(wanted, written.works);
  const after = decide(stages);
  const watched = await watchAlarms(context.alarms, alarms, after.watch, now);
  const pending = placements.filter((each) => isOnTrial(each, history?.current.number) && each.phase !== 'ready');
  const reported = withWriteProblems(
    isRolledBack() ? place(desired, written.works).map(asRolledBack) : placements,
    written.problems,
  );
  const summary =
    history && isRolledBack()
      ? summarizeRollback(metadata, history.current, pending)
      : summarizeRollout(reported, policy, held, after.gate);

  if (history && revisionBefore) {
    if (!problem && !writesNothing(spec.template)) await recordResult(history, summary);
    await history.prune([...placements, ...held]);
    for (const event of rolloutEventsOf(status, hasStages ? after.stages : [], revisionBefore, history.current))
      context.event(event);
  }
  const shown = [...reported, ...held].map(withStageAndRevision(hasStages ? policy.stages : [], records));
  const check = checkAtGate(after, watched);
  const outcome = outcomeOf(
    { placements: shown, summary, template: spec.template, unwritten: written.problems, problem, check },
    context,
  );
  const progress = { revision: history?.current.number, stages: hasStages ? after.stages : undefined, alarms: watched };
  return { ...outcome, status: { ...outcome.status, ...progress, roundedIntegers } };
}

/** The Approvals are listed only while one could make a difference. */
async function listApprovedStages(
  { metadata, spec }: BindingObject,
  placements: readonly Placement[],
  revision: RevisionRecord | undefined,
  { kube }: Context,
): Promise<Set<string>> {
  const isManual = spec.rollout.stages?.some(({ approval }) => approval === 'Manual');
  if (!revision || !isManual || !placements.some(needsGates)) return new Set();
  const approvals = await kube.list(Approval, { namespace: metadata.namespace });
  return new Set(approvalsOf(approvals, metadata, revision).map((each) => each.spec.stage));
}

function recordResult(history: RevisionHistory, { state, message }: RolloutSummary): Promise<void> {
  if (state === 'failed') return history.setResult('Halted', message);
  return history.setResult(state === 'ready' ? 'RolledOut' : undefined);
}

/** A cluster that lacks the template will not get it, and must not be said to wait for its turn. */
function asRolledBack(placement: Placement): Placement {
  return placement.phase === 'outdated' ? { ...placement, problem: { reason: 'RolledBack', message: '' } } : placement;
}

function withStageAndRevision(
  stages: readonly RolloutStage[],
  records: readonly RevisionRecord[],
): (placement: Placement) => Placement {
  const stageOf = new Map(stages.flatMap(({ name, members }) => members.map((cluster) => [cluster, name])));
  return (placement) => {
    const { cluster, work, wasReady } = placement;
    const revision = revisionWith(records, cluster, work && deliveredContentOf({ work, wasReady }))?.number;
    return { ...placement, stage: stageOf.get(cluster), revision };
  };
}

/**
 * A gate is not polled. An approval and an answer about alarms each bring a reconcile of their own, so
 * there is one timer: for the end of a soak, or for an answer that does not come.
 */
function checkAtGate({ gate }: RolloutDecision, alarms: AlarmsStatus | undefined): Check {
  if (!gate) return {};
  const time = alarms?.question ? giveUpTimeOf(alarms.question) : gate.until;
  return time === undefined ? { checkEvery: '24h' } : { checkAt: new Date(time) };
}
