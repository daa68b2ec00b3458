import { MESSAGE_LIMIT } from '../../api/conditions.ts';
import { isStatus, messageOf } from '../../api/errors.ts';
import { fieldManagerOf } from '../../api/reconciler.ts';
import type { Instance } from '../../api/resource.ts';
import { bounded } from '../../api/values/text.ts';
import { FALLBACK_PERIOD_MS, nextSlot } from '../../core/schedule.ts';
import { PAUSED_ANNOTATION, statusWhilePaused } from '../../core/status.ts';
import { type Trouble, troubleOf, watchful } from '../../core/trouble.ts';
import { isSlowOrStoppedByWebhook } from '../../kube/client/refusals.ts';
import { timerFor } from '../../queue/message.ts';
import { requireAccepted, SendError } from '../../queue/outbox.ts';
import type { OUTCOMES } from '../metrics.ts';
import { attempt, Braked } from './attempt.ts';
import { recordEvent } from './kubernetes-events.ts';
import { Contended, MAX_REPEATS, ObjectWriter, Superseded } from './object-writer.ts';
import { record } from './record-outcome.ts';
import { type Pass, scopeOf, timeOf } from './run.ts';

/** How a pass ended, for its log line and its metric. */
export interface ReconcileReport {
  outcome: (typeof OUTCOMES)[number];
  reason?: string;
  detail?: string;
  trouble?: Trouble;
  /** Set when this failure counted. */
  attempts?: number;
  nextAt?: string;
}

/**
 * Reconciles one object. When this resolves, its wakes may be acknowledged: the object has settled, or something is on
 * its way that will wake it again. It rejects only with `SendError`, when that could not be arranged.
 */
export async function reconcileKey(pass: Pass): Promise<ReconcileReport> {
  const { reconciler, cluster, key, deadline } = pass;
  for (let repeats = 0; ; repeats++) {
    let subject: ObjectWriter | undefined;
    try {
      if (pass.isPaused(key.cluster)) throw new Braked(key.cluster);
      const object = await cluster.client(scopeOf(pass, deadline.work)).get(reconciler.resource, key);
      if (!object) return { outcome: 'gone' };
      subject = new ObjectWriter(reconciler, object as Instance);
      return await reconcileSubject(pass, subject);
    } catch (error) {
      if (error instanceof SendError) throw error;
      if (error instanceof Superseded) return { outcome: 'superseded' };
      // Either they speak of a decision that did not land, or the cluster has just failed to take a write.
      pass.events.length = 0;
      pass.alerts.length = 0;
      if (error instanceof Contended && repeats < MAX_REPEATS) continue;
      // A pass that the brake stopped has tried no write, and so says nothing of whether one would land.
      return await postpone(
        pass,
        error,
        error instanceof Braked ? undefined : subject?.object.metadata.resourceVersion,
      );
    } finally {
      if (subject) await flushEvents(pass, subject.object);
    }
  }
}

async function reconcileSubject(pass: Pass, subject: ObjectWriter): Promise<ReconcileReport> {
  const { annotations, generation } = subject.object.metadata;
  if (annotations?.[PAUSED_ANNOTATION] === 'true') {
    const kube = pass.cluster.client(scopeOf(pass, pass.deadline.record));
    await subject.writeStatus(kube, (status) => statusWhilePaused(status, generation, timeOf(pass)));
    return { outcome: 'paused' };
  }
  const result = await attempt(pass, subject);
  if (result === 'finalized') return { outcome: 'finalized' };

  const trouble = troubleOf(subject.object, result, timeOf(pass));
  // Failing for good sets no timer of its own, and the sweep keeps its alarm up.
  const watched = pass.alerts.length > 0 || (trouble && trouble !== 'FailedForGood');
  const { outcome, decision } = await record(pass, subject, watched ? watchful(result) : result);
  const counted = decision.send === 'retry' || decision.send === 'deadLetter' ? decision.retry : undefined;
  return {
    outcome: decision.send === 'deadLetter' ? 'deadLettered' : outcome.type,
    reason: outcome.reason,
    detail: bounded(outcome.message, MESSAGE_LIMIT),
    trouble,
    attempts: counted?.attempts,
    nextAt: counted?.nextAt,
  };
}

/**
 * Nothing could be recorded, so no attempt is spent. Leaving the message to SQS's own retry would hold up fresh edits
 * behind it, and would dead-letter objects that are only waiting for their cluster.
 */
async function postpone(pass: Pass, error: unknown, seen: string | undefined): Promise<ReconcileReport> {
  const { environment, key, wakes, deadline } = pass;
  const { outbox } = environment;
  const now = timeOf(pass);
  const timer = { ...timerFor(key, 'check', nextSlot(key, FALLBACK_PERIOD_MS, now)), seen };
  // The timer goes first, since a repeat of it merges and a repeat of a letter does not.
  await requireAccepted(outbox.delay([timer], now, deadline.send));
  // A letter that is known never to have been recorded is not put back, or each redrive would add to the pile.
  const live = wakes.filter((wake) => wake.failure && (seen === undefined || wake.seen !== seen));
  const letters = new Map(live.map((letter) => [letter.nextAt, letter]));
  for (const letter of letters.values()) await requireAccepted(outbox.deadLetter(letter, deadline.send));
  const answered = error instanceof Braked || error instanceof Contended || isStatus(error, 409);
  // A cluster that gave us the object, and then held a write until our own time ran out, is slow and not silent.
  const ranOut = seen !== undefined && error === deadline.record.reason && !pass.tally.unreachable.has(key.cluster);
  if (ranOut || isSlowOrStoppedByWebhook(error)) {
    // Status cannot tell of this, and no dead letter will, so it needs an alarm of its own.
    pass.alerts.push({ reason: 'Unrecorded', message: messageOf(error) });
  } else if (!answered) pass.tally.unreachable.add(key.cluster);
  return { outcome: error instanceof Braked ? 'braked' : 'unrecorded', detail: messageOf(error), nextAt: timer.dueAt };
}

async function flushEvents(pass: Pass, object: Instance): Promise<void> {
  const kube = pass.cluster.client(scopeOf(pass, pass.deadline.record));
  try {
    for (const event of pass.events)
      await recordEvent(kube, object, event, fieldManagerOf(pass.reconciler), pass.environment.now());
  } catch (error) {
    // A terminating namespace, for one, takes no Events. Status has the same facts.
    pass.log.debug('An Event could not be recorded', { detail: messageOf(error) });
  }
}
