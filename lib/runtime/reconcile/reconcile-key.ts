// One object's reconcile from start to end: read it, make an attempt, record the outcome. This is
// the one place that decides what follows when there is no outcome to record.
import { MESSAGE_LIMIT } from '../../api/conditions.ts';
import { isController } from '../../api/controller.ts';
import { isStatus, messageOf } from '../../api/errors.ts';
import type { Live } from '../../api/object.ts';
import { fieldManagerOf } from '../../api/reconciler.ts';
import { bounded } from '../../api/values/text.ts';
import { FALLBACK_PERIOD_MS, nextSlot } from '../../core/schedule.ts';
import { isAnnotatedPaused, statusWhilePaused } from '../../core/status.ts';
import { type Trouble, troubleOf, withFrequentChecks } from '../../core/trouble.ts';
import { isSlowOrStoppedByWebhook } from '../../kube/client/refusals.ts';
import { type Timer, timerFor } from '../../queue/message.ts';
import { requireAccepted, SendError } from '../../queue/outbox.ts';
import { type HoldCause, holdBy, isOut, timersWhileHeld } from '../hold.ts';
import type { OUTCOMES } from '../metrics.ts';
import { attempt } from './attempt.ts';
import { describeInterruption, type Interruption } from './interruption.ts';
import { recordEvent } from './kubernetes-events.ts';
import { MAX_CONFLICT_RETRIES, type StatusStore } from './object-writer.ts';
import { type ReconciledObject, readObject } from './read-object.ts';
import { recordOutcome } from './record-outcome.ts';
import { currentTime, type ReconcileRun, scopeOf } from './run.ts';

/** How a reconcile ended, for its log line and its metrics. */
export interface ReconcileReport {
  outcome: (typeof OUTCOMES)[number];
  reason?: string;
  detail?: string;
  trouble?: Trouble;
  /** The failed attempts so far. Set only when this failure was counted as one of them. */
  attempts?: number;
  /** When the retry, or the check of a postponed object, is due. */
  nextAt?: string;
}

type Ending =
  /** Status is up to date, or there is none to write. */
  | { type: 'done'; report: ReconcileReport }
  /** The object could not be read, its status could not be written, or SQS refused a message. */
  | { type: 'error'; error: unknown }
  | Interruption;

/**
 * Reconciles one object. When this resolves, its reconcile requests may be acknowledged: either the
 * object has settled, or a message is on its way that will have it reconciled again. It rejects
 * only with `SendError`, when SQS would not take that message.
 */
export async function reconcileKey(run: ReconcileRun): Promise<ReconcileReport> {
  for (let retries = 0; ; retries++) {
    const { ending, reconciled } = await reconcileOnce(run);
    const [object, seen] = [reconciled?.writer.object, reconciled?.store.version];
    try {
      switch (ending.type) {
        case 'done':
          return ending.report;
        case 'superseded':
          return { outcome: 'superseded' };
        case 'fleetPaused': {
          // No `seen`: the pause stopped the status write, so nothing suggests that one would fail.
          const nextAt = await postpone(run, undefined, holdBy(ending.cluster, run.reconciler, object));
          return { outcome: 'braked', detail: describeInterruption(ending), nextAt };
        }
        case 'contended':
          if (retries === MAX_CONFLICT_RETRIES) {
            return { outcome: 'unrecorded', detail: describeInterruption(ending), nextAt: await postpone(run, seen) };
          }
          discardEventsAndAlerts(run);
          continue;
        case 'error': {
          if (ending.error instanceof SendError) throw ending.error;
          const hold = object ? undefined : holdBy(run.key.cluster, run.reconciler, object);
          const nextAt = await postpone(run, seen, hold);
          raiseAlarmFor(run, ending.error, object !== undefined);
          return { outcome: 'unrecorded', detail: messageOf(ending.error), nextAt };
        }
      }
    } finally {
      if (object) await flushEvents(run, object);
    }
  }
}

/** Never rejects. `reconciled` is missing if the object was never read. */
async function reconcileOnce(
  run: ReconcileRun,
): Promise<{ ending: Ending; reconciled?: ReconciledObject | undefined }> {
  const { cluster } = run.key;
  if (run.isPaused(cluster)) return { ending: { type: 'fleetPaused', cluster } };
  let reconciled: ReconciledObject | undefined;
  try {
    reconciled = await readObject(run);
    if (!reconciled) return { ending: done({ outcome: 'gone' }) };
    const ending = await (isAnnotatedPaused(reconciled.writer.object)
      ? recordPaused(run, reconciled.store)
      : attemptAndRecord(run, reconciled));
    return { ending, reconciled };
  } catch (error) {
    return { ending: { type: 'error', error }, reconciled };
  }
}

function done(report: ReconcileReport): Ending {
  return { type: 'done', report };
}

/** Sets the `Paused` condition on an object that its annotation has paused. */
async function recordPaused(run: ReconcileRun, store: StatusStore): Promise<Ending> {
  const { generation } = store;
  const kube = run.cluster.client(scopeOf(run, run.deadline.record));
  const result = await store.writeStatus(kube, (status) => statusWhilePaused(status, generation, currentTime(run)));
  return result.type === 'written' || result.type === 'unchanged' ? done({ outcome: 'paused' }) : result;
}

async function attemptAndRecord(run: ReconcileRun, reconciled: ReconciledObject): Promise<Ending> {
  const { writer, store } = reconciled;
  const result = await attempt(run, reconciled);
  if (result.type === 'finalized') {
    // An empty status deletes a controller's record of an earlier failure.
    const kube = run.cluster.client(scopeOf(run, run.deadline.record));
    if (isController(run.reconciler)) await store.writeStatus(kube, () => ({}));
    return done({ outcome: writer.object.metadata.deletionTimestamp ? 'finalized' : 'unselected' });
  }
  if (result.type !== 'completed') return result;

  const trouble = troubleOf(
    { metadata: writer.object.metadata, status: store.status },
    result.outcome,
    currentTime(run),
  );
  // An object that has failed for good gets no timer. The sweep's reconciles keep its alarm raised.
  const needsChecks = run.alerts.length > 0 || (trouble && trouble !== 'FailedForGood');
  const recorded = await recordOutcome(
    run,
    reconciled,
    needsChecks ? withFrequentChecks(result.outcome) : result.outcome,
  );
  if (recorded.type !== 'recorded') return recorded;

  const { outcome, decision } = recorded;
  const countedRetry = decision.send === 'retry' || decision.send === 'deadLetter' ? decision.retry : undefined;
  return done({
    outcome: decision.send === 'deadLetter' ? 'deadLettered' : outcome.type,
    reason: outcome.reason,
    detail: bounded(outcome.message, MESSAGE_LIMIT),
    trouble,
    attempts: countedRetry?.attempts,
    nextAt: countedRetry?.nextAt,
  });
}

/**
 * Schedules another reconcile within about 30 s, without spending an attempt, and resolves to when
 * it is due. `seen` is the version of its status, if a status write was tried and did not land. An
 * object that meets a `hold` for the second time in a row waits for that to end instead. Most outages
 * are over by then, and have cost nothing for the objects that they did not touch.
 *
 * The alternative, leaving the message for SQS to deliver again, would hold up fresh edits behind
 * it in its FIFO group, and would dead-letter objects that are only waiting for their cluster.
 */
async function postpone(run: ReconcileRun, seen: string | undefined, hold?: HoldCause): Promise<string> {
  const { environment, key, requests, deadline } = run;
  const { outbox } = environment;
  discardEventsAndAlerts(run);
  const now = currentTime(run);
  const timers: [Timer, ...Timer[]] =
    hold && requests.some(({ held }) => held) && (run.isPaused(hold.cluster) || (await isOut(run)))
      ? timersWhileHeld(key, hold, now)
      : [{ ...timerFor(key, 'check', nextSlot(key, FALLBACK_PERIOD_MS, now)), seen, ...(hold && { held: true }) }];
  // The timer is sent first. If a later send fails, all of this is repeated, and the relay merges
  // duplicate timers, whereas nothing merges duplicate dead letters.
  await requireAccepted(outbox.delay(timers, now, deadline.send));

  // A redriven dead letter goes back to the dead-letter queue, since its failure is not resolved.
  // The exception is one that was sent at this same `resourceVersion`: status never recorded it, so
  // the next recorded failure sends another, and keeping both would add one with each redrive.
  const redriven = requests.filter((request) => request.failure && (seen === undefined || request.seen !== seen));
  const distinct = new Map(redriven.map((deadLetter) => [deadLetter.nextAt, deadLetter]));
  for (const deadLetter of distinct.values()) await requireAccepted(outbox.deadLetter(deadLetter, deadline.send));
  return timers[0].dueAt;
}

/**
 * For a reconcile whose outcome was not recorded. Its Events and alerts describe a decision that
 * did not take effect, and a cluster that has just failed a write is unlikely to take Events.
 */
function discardEventsAndAlerts(run: ReconcileRun): void {
  run.events.length = 0;
  run.alerts.length = 0;
}

/** Chooses between the alert for one object and the alarm for a whole cluster that cannot be reached. */
function raiseAlarmFor({ key, deadline, alerts, tally }: ReconcileRun, error: unknown, wasRead: boolean): void {
  // A cluster that returned the object, and then held a write until our time ran out, is only slow.
  const writeRanOutOfTime = wasRead && error === deadline.record.reason && !tally.unreachable.has(key.cluster);
  if (writeRanOutOfTime || isSlowOrStoppedByWebhook(error)) {
    // Neither status nor a dead letter will show this problem, so it needs an alert.
    alerts.push({ reason: 'Unrecorded', message: messageOf(error) });
  } else if (!isStatus(error, 409)) {
    tally.unreachable.add(key.cluster);
  }
}

/** Records the Kubernetes Events that the run has collected. Never rejects. */
async function flushEvents(run: ReconcileRun, object: Live<unknown>): Promise<void> {
  const kube = run.cluster.client(scopeOf(run, run.deadline.record));
  try {
    for (const event of run.events) {
      await recordEvent(kube, object, event, fieldManagerOf(run.reconciler), run.environment.now());
    }
  } catch (error) {
    // This is normal in a terminating namespace, for example, and status holds the same facts.
    run.log.debug('An Event could not be recorded', { detail: messageOf(error) });
  }
}
