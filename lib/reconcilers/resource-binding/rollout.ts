// One reconcile of a binding that is not being deleted: read, decide, write, and report.

import type { Check, Context, Outcome, Selector } from '../../api/index.ts';
import { isReadOnly } from '../../apply/index.ts';
import type { LiveWork } from '../owned-work/status.ts';
import { listByField } from '../select.ts';
import { type AdvanceResult, advanceRollout } from './advance.ts';
import { decideRollout, type RolloutDecision } from './decide.ts';
import { milestoneOf, rolloutEventsOf } from './events.ts';
import { deliveredContentOf, needsGates } from './last-ready.ts';
import { outcomeOf, withWriteProblems } from './outcome.ts';
import { type Placement, placementsOf, seenReadyIn } from './placement.ts';
import type { BindingObject, BindingStatus } from './resource.ts';
import { RevisionHistory } from './revisions/history.ts';
import { type RevisionRecord, revisionWith } from './revisions/record.ts';
import { desiredAfterRollback } from './revisions/rollback.ts';
import { Approval, approvalsOf } from './stages/approval.ts';
import type { RolloutStage } from './stages/assign.ts';
import { giveUpTimeOf, watchAlarms, withAnswers } from './stages/questions.ts';
import type { AlarmsStatus, StageStatus } from './stages/schema.ts';
import { type RolloutSummary, summarizeRollback, summarizeRollout } from './summary.ts';
import { type RolloutSurvey, surveyRollout } from './survey.ts';

/** Where a rollout stands once this reconcile's step has been taken. */
interface StepResult extends AdvanceResult {
  /** The clusters, compared with the template, or after a rollback with what they go back to. */
  placed: Placement[];
  /** What it waits for now. */
  decision: RolloutDecision;
  alarms: AlarmsStatus | undefined;
}

export async function rollOut(
  binding: BindingObject,
  context: Context<BindingStatus>,
): Promise<Outcome<BindingStatus>> {
  const { metadata, spec, status } = binding;
  const survey = await surveyRollout(binding, context);
  const { desired, held, policy, problem, roundedIntegers } = survey;
  const place = (works: LiveWork[]): Placement[] => placementsOf(desired, works, seenReadyIn(status));
  const forward = place(survey.works);
  const history = await RevisionHistory.open(binding, [...forward, ...held], context);
  const revisionBefore = history?.current;
  const { works, placed, problems, decision, alarms } = await takeStep(binding, survey, forward, history, context);

  const { goingBack, gate } = decision;
  const stages = spec.rollout.stages?.length ? decision.stages : undefined;
  const placements = withWriteProblems(goingBack ? place(works).map(asRolledBack) : placed, problems);
  const summary =
    history && goingBack
      ? summarizeRollback(metadata, history.current, goingBack)
      : summarizeRollout(placements, policy, held, gate);
  if (history && revisionBefore) {
    // A revision that is rolled out is not soaked again, so the last stage's pass must be stored before that result.
    if (stages && summary.state === 'ready' && revisionBefore.result !== 'RolledOut')
      await context.saveStatus({ stages });
    if (!problem && !isReadOnly(spec.template)) await recordResult(history, summary);
    await history.prune([...placements, ...held]);
    for (const event of rolloutEventsOf(status, stages ?? [], revisionBefore, history.current)) context.event(event);
  }

  const shown = [...placements, ...held].map(withStageAndRevision(stages ? policy.stages : [], history?.records ?? []));
  const check = checkAtGate(decision, alarms);
  const outcome = outcomeOf(
    { placements: shown, summary, template: spec.template, unwritten: problems, problem, check },
    context,
  );
  // In the other cases the outcome is about something else than the rollout, or nothing is delivered.
  const isAboutRollout = history && !problem && problems.size === 0 && !isReadOnly(spec.template);
  return {
    ...outcome,
    milestone: isAboutRollout ? milestoneOf(summary, history.current, stages ?? [], placements) : undefined,
    status: { ...outcome.status, revision: history?.current.number, stages, alarms, roundedIntegers },
  };
}

async function takeStep(
  binding: BindingObject,
  { desired, works, policy }: RolloutSurvey,
  forward: Placement[],
  history: RevisionHistory | undefined,
  context: Context<BindingStatus>,
): Promise<StepResult> {
  const { metadata, status } = binding;
  const seenReady = seenReadyIn(status);
  const now = context.now();
  const known = withAnswers(status?.alarms ?? {}, context.alarms?.answers ?? [], now);
  const reading = context.alarms ? known.reading : 'unavailable';
  const approved = await listApprovedStages(binding, forward, history?.current, context);
  const decide = (placements: Placement[], earlier: StageStatus[] = status?.stages ?? []): RolloutDecision =>
    decideRollout({
      binding: metadata,
      placements,
      policy,
      records: history?.records ?? [],
      approved,
      earlier,
      reading,
      now,
    });

  // The verdict is stored before any cluster goes back, so that a crash cannot have the revision tried again.
  const first = decide(forward);
  if (first.rollBackBecause) await history?.setResult('RolledBack', first.rollBackBecause);
  const back =
    history?.current.result === 'RolledBack'
      ? await desiredAfterRollback(forward, history.records, (record) => history.readSpec(record))
      : undefined;

  const placements = back ? placementsOf(back, works, seenReady) : forward;
  const { step, stages } = back ? decide(placements) : first;
  // Only an alarm that fires after a stage has begun counts against it, so that moment must outlast a crash.
  if (step.change.length > 0 && policy.stages.some((stage) => stage.alarms.length > 0))
    await context.saveStatus({ stages });
  const written = await advanceRollout(binding, placements, step, history?.current, context);

  const placed = placementsOf(back ?? desired, written.works, seenReady);
  const decision = decide(placed, stages);
  return { ...written, placed, decision, alarms: await watchAlarms(context.alarms, known, decision.watch, now) };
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
  const list = (selector: Selector) => kube.list(Approval, selector);
  const approvals = await listByField(list, { namespace: metadata.namespace }, 'spec.bindingUID', [metadata.uid]);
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
