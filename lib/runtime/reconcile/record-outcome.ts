// Makes an outcome last: sends its notices and its timer or dead letter, writes status, and prepares
// an Event, in that order. `decideRetry`, `decideNotices` and `statusAfter` in lib/core make the decisions.
import { findCondition, timestamp } from '../../api/conditions.ts';
import type { KubeEvent } from '../../api/context.ts';
import { isController } from '../../api/controller.ts';
import { isStatus, messageOf } from '../../api/errors.ts';
import { LONGEST_WRITE_MS } from '../../api/kube.ts';
import { failed, type Outcome } from '../../api/outcome.ts';
import type { RuntimeStatus } from '../../api/runtime-status.ts';
import { decideNotices, withMarkers } from '../../core/notices/decide.ts';
import { decideRetry, type RetryDecision } from '../../core/retry.ts';
import { FALLBACK_PERIOD_MS, isRoutine, nextSlot } from '../../core/schedule.ts';
import { retryPolicyOf } from '../../core/settings.ts';
import { retryAt, statusAfter, withFields } from '../../core/status.ts';
import { requestFor, timerFor } from '../../queue/message.ts';
import { requireAccepted } from '../../queue/outbox.ts';
import { announce } from './announce.ts';
import { warnOfDroppedFields } from './dropped-fields.ts';
import type { Interruption } from './interruption.ts';
import type { ReconciledObject } from './read-object.ts';
import { currentTime, type ReconcileRun, scopeOf } from './run.ts';

export interface RecordedOutcome {
  type: 'recorded';
  /** The reconciler's outcome, or a failure in its place if its status could not be stored. */
  outcome: Outcome;
  decision: RetryDecision;
}

/**
 * Rejects with `SendError`, before status is written, if SQS refuses one of those messages.
 * Any other rejection is the error that kept status from being written.
 */
export async function recordOutcome(
  run: ReconcileRun,
  { store, writer: { object } }: ReconciledObject,
  wanted: Outcome,
): Promise<RecordedOutcome | Interruption> {
  const { environment, cluster, key, requests, deadline } = run;
  const { status: earlier, generation, version } = store;
  const kube = cluster.client(scopeOf(run, deadline.record));
  const now = currentTime(run);
  const inputs = {
    key,
    now,
    jitter: Math.random(),
    retry: retryAt(earlier, generation),
    tokens: requests.flatMap(({ nextAt }) => nextAt ?? []),
    unwritable: requests.some(({ seen }) => seen === version),
  };
  let sent: RetryDecision | undefined;

  const record = async (outcome: Outcome): Promise<RecordedOutcome | Interruption> => {
    const decision = decideRetry({ ...inputs, outcome }, retryPolicyOf(environment.settings));
    const next = statusAfter(earlier, generation, outcome, decision, now);
    const facts = { metadata: object.metadata, generation, earlier, next, outcome, now };
    // With notices off, any marker that is left from when they were on is removed.
    const { due, markers } = environment.settings.notices
      ? decideNotices({ ...facts, hasAlert: run.alerts.length > 0 })
      : { due: [], markers: [] };
    // An outcome whose fields cannot be stored becomes a failure, so they are stored before it is
    // announced as a recovery. Otherwise each redrive of such an object would announce one.
    if (due.some(({ type }) => type === 'Recovered') && Object.keys(outcome.status ?? {}).length > 0) {
      const saved = await store.writeStatus(kube, (status) => withFields(status, outcome.status));
      if (saved.type !== 'written' && saved.type !== 'unchanged') return saved;
    }
    await announce(run, { object, status: earlier }, due);
    // The message is sent first. In the other order, a crash between the two would leave status
    // waiting for a retry that nobody has sent. A second call does not send the same retry again.
    if (!sent || sent.retry?.nextAt !== decision.retry?.nextAt) {
      await sendFollowUp(run, outcome, decision, { status: next, seen: version, now });
    }
    sent = decision;
    const result = await store.writeStatus(kube, (status) =>
      withMarkers(statusAfter(status, generation, outcome, decision, now), markers),
    );
    if (result.type !== 'written' && result.type !== 'unchanged') return result;
    // The write that has not landed may still do so, since nothing has changed the version that guards it.
    if (result.type === 'unchanged' && inputs.unwritable) {
      const timer = timerFor(key, 'check', nextSlot(key, FALLBACK_PERIOD_MS, now + LONGEST_WRITE_MS));
      await requireAccepted(environment.outbox.delay([timer], now, deadline.send));
    }
    warnOfDroppedFields(run, outcome.status, store.status);
    run.events.push(...eventsFor(earlier, generation, outcome, decision));
    return { type: 'recorded', outcome, decision };
  };

  try {
    return await record(wanted);
  } catch (error) {
    if (!isUnstorableStatus(error)) throw error;
    // The reconciler's own fields are at fault. The runtime's fields alone can still report that.
    const message = `The status that the reconciler returned cannot be stored: ${messageOf(error)}`;
    return record(failed(message, { reason: 'InvalidStatus' }));
  }
}

/** Whether the status was invalid, was too large for the API server or etcd, or is not JSON. */
function isUnstorableStatus(error: unknown): boolean {
  return (
    isStatus(error, 400, 413, 422) ||
    (isStatus(error, 500) && /too large|larger than max/.test(error.message)) ||
    error instanceof TypeError
  );
}

/** Sends the timer or the dead letter that the decision calls for, if any. */
async function sendFollowUp(
  { environment, reconciler, key, requests, deadline, timers }: ReconcileRun,
  outcome: Outcome,
  decision: RetryDecision,
  { status, seen, now }: { status: RuntimeStatus; seen: string; now: number },
): Promise<void> {
  const { outbox, telemetry } = environment;
  if (decision.send === 'check' && outcome.type === 'waiting' && isController(reconciler)) {
    const waitingSince = findCondition(status.conditions, 'Reconciling')?.lastTransitionTime;
    // Of the timers for one slot, the relay keeps the first to arrive. One that starts the count
    // afresh is held back a second, so that it loses to one that knows of an earlier start.
    const isFresh = !outcome.checkAt && !requests.some((request) => request.waitingSince);
    const timer = { ...timerFor(key, 'check', decision.dueAt), waitingSince };
    await requireAccepted(outbox.delay([timer], isFresh ? now - 1000 : now, deadline.send));
  } else if (decision.send === 'check' && isRoutine(outcome)) {
    const timer = { ...timerFor(key, 'check', decision.dueAt), routine: true };
    await requireAccepted(timers?.send(timer) ?? outbox.delay([timer], now, deadline.send));
  } else if (decision.send === 'check') {
    const timer = { ...timerFor(key, 'check', decision.dueAt), ...(outcome.type === 'waiting' && { poll: true }) };
    await requireAccepted(outbox.delay([timer], now, deadline.send));
  } else if (decision.send === 'retry') {
    const { nextAt } = decision.retry;
    const timer = { ...timerFor(key, 'retry', Date.parse(nextAt)), nextAt, seen };
    await requireAccepted(outbox.delay([timer], now, deadline.send));
  } else if (decision.send === 'deadLetter') {
    const { nextAt, attempts, lastError: error } = decision.retry;
    const since = findCondition(status.conditions, 'Stalled')?.lastTransitionTime ?? timestamp(now);
    const deadLetter = { ...requestFor(key, 'redrive'), nextAt, seen, failure: { error, attempts, since } };
    await requireAccepted(outbox.deadLetter(deadLetter, deadline.send));
    telemetry.measure('DeadLetters', 1, { reconciler: key.reconciler });
  }
}

/** Only failures and recoveries produce Events, so that an ordinary change costs a single write. */
function eventsFor(
  earlier: RuntimeStatus | undefined,
  generation: number,
  outcome: Outcome,
  { send }: RetryDecision,
): KubeEvent[] {
  const { type, reason, message } = outcome;
  const stalled = findCondition(earlier?.conditions, 'Stalled');
  if (send === 'deadLetter') return [{ type: 'Warning', reason: 'DeadLettered', message }];
  const newlyStalled =
    type === 'failedForGood' && !(stalled?.reason === reason && stalled.observedGeneration === generation);
  if (send === 'retry' || newlyStalled) return [{ type: 'Warning', reason, message }];
  const recovered = (type === 'ready' || type === 'waiting') && (earlier?.retry || stalled);
  return recovered ? [{ reason: 'Recovered', message: 'The failure is over.' }] : [];
}
