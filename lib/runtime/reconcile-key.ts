import { MESSAGE_LIMIT } from '../core/conditions.ts';
import { isStatus, messageOf } from '../core/errors.ts';
import type { Outcome } from '../core/outcome.ts';
import type { Instance } from '../core/resource.ts';
import { FALLBACK_PERIOD_MS, nextSlot } from '../core/schedule.ts';
import { bounded } from '../core/text.ts';
import { timerOf } from '../queue/message.ts';
import { accepted, SendError } from '../queue/outbox.ts';
import { attempt } from './attempt.ts';
import { fieldManagerOf, type Pass, timeOf } from './pass.ts';
import { record } from './record.ts';
import { recordEvent } from './recorder.ts';
import { Subject, Superseded } from './subject.ts';

/** How a pass ended, for its log line and its metric. */
export interface Report {
  outcome: Outcome['type'] | 'deadLettered' | 'finalized' | 'gone' | 'superseded' | 'unrecorded';
  reason?: string;
  detail?: string;
  /** Set when this failure counted. */
  attempts?: number;
  nextAt?: string;
}

/**
 * Reconciles one object. When this resolves, its wakes may be acknowledged: the object has settled, or something is on
 * its way that will wake it again. It rejects only with `SendError`, when that could not be arranged.
 */
export async function reconcileKey(pass: Pass): Promise<Report> {
  const { reconciler, cluster, key, deadline } = pass;
  let subject: Subject | undefined;
  try {
    const object = await cluster.client({ signal: deadline.work }).get(reconciler.resource, key);
    if (!object) return { outcome: 'gone' };
    subject = new Subject(reconciler.resource, object as Instance);
    const result = await attempt(pass, subject);
    if (subject.superseded) return { outcome: 'superseded' };
    if (result === 'finalized') return { outcome: 'finalized' };

    const { outcome, decision } = await record(pass, subject, result);
    const counted = decision.send === 'retry' || decision.send === 'deadLetter' ? decision.retry : undefined;
    return {
      outcome: decision.send === 'deadLetter' ? 'deadLettered' : outcome.type,
      reason: outcome.reason,
      detail: bounded(outcome.message, MESSAGE_LIMIT),
      attempts: counted?.attempts,
      nextAt: counted?.nextAt,
    };
  } catch (error) {
    if (error instanceof SendError) throw error;
    if (error instanceof Superseded) return { outcome: 'superseded' };
    // The cluster has just failed to take a write, and Events would only wait for it too.
    pass.events.length = 0;
    return await postpone(pass, error, subject?.object.metadata.resourceVersion);
  } finally {
    if (subject) await flushEvents(pass, subject.object);
  }
}

/**
 * Nothing could be recorded, so no attempt is spent. Leaving the message to SQS's own retry would hold up fresh edits
 * behind it, and would dead-letter objects that are only waiting for their cluster.
 */
async function postpone(pass: Pass, error: unknown, seen: string | undefined): Promise<Report> {
  const { environment, key, wakes, deadline } = pass;
  const { outbox, telemetry } = environment;
  const now = timeOf(pass);
  const timer = { ...timerOf(key, 'check', nextSlot(key, FALLBACK_PERIOD_MS, now)), seen };
  // The timer goes first, since a repeat of it merges and a repeat of a letter does not.
  await accepted(outbox.delay([timer], now, deadline.send));
  // A letter that is known never to have been recorded is not put back, or each redrive would add to the pile.
  const live = wakes.filter((wake) => wake.failure && (seen === undefined || wake.seen !== seen));
  const letters = new Map(live.map((letter) => [letter.nextAt, letter]));
  for (const letter of letters.values()) await accepted(outbox.deadLetter(letter, deadline.send));
  if (!isStatus(error, 409)) telemetry.measure('Unreachable', 1, { cluster: key.cluster });
  return { outcome: 'unrecorded', detail: messageOf(error), nextAt: timer.dueAt };
}

async function flushEvents(pass: Pass, object: Instance): Promise<void> {
  const kube = pass.cluster.client({ signal: pass.deadline.record });
  try {
    for (const event of pass.events)
      await recordEvent(kube, object, event, fieldManagerOf(pass), pass.environment.now());
  } catch (error) {
    // A terminating namespace, for one, takes no Events. Status has the same facts.
    pass.log.debug('An Event could not be recorded', { detail: messageOf(error) });
  }
}
