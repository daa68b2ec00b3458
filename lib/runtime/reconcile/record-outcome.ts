// Turns an outcome into a timer or a dead letter, status, and an Event, in that order.
import { findCondition, timestamp } from '../../api/conditions.ts';
import type { KubeEvent } from '../../api/context.ts';
import { isStatus, messageOf } from '../../api/errors.ts';
import { failed, type Outcome } from '../../api/outcome.ts';
import type { RuntimeStatus } from '../../api/runtime-status.ts';
import { decideRetry, type RetryDecision } from '../../core/retry.ts';
import { retryPolicyOf } from '../../core/settings.ts';
import { retryAt, statusAfter } from '../../core/status.ts';
import { requestFor, timerFor } from '../../queue/message.ts';
import { requireAccepted } from '../../queue/outbox.ts';
import type { ObjectWriter } from './object-writer.ts';
import { type Pass, scopeOf, timeOf } from './run.ts';

export interface Recorded {
  outcome: Outcome;
  decision: RetryDecision;
}

/** Throws `SendError` with nothing written, `Superseded`, or whatever kept status from being written. */
export async function record(pass: Pass, subject: ObjectWriter, wanted: Outcome): Promise<Recorded> {
  const { environment, cluster, key, wakes, deadline } = pass;
  const { status: earlier, metadata } = subject.object;
  const kube = cluster.client(scopeOf(pass, deadline.record));
  const now = timeOf(pass);
  const situation = {
    key,
    now,
    jitter: Math.random(),
    retry: retryAt(earlier, metadata.generation),
    tokens: wakes.flatMap(({ nextAt }) => nextAt ?? []),
    unwritable: wakes.some(({ seen }) => seen === metadata.resourceVersion),
  };
  let sent: RetryDecision | undefined;

  const write = async (outcome: Outcome): Promise<Recorded> => {
    const decision = decideRetry({ ...situation, outcome }, retryPolicyOf(environment.settings));
    const next = (status: RuntimeStatus | undefined): RuntimeStatus =>
      statusAfter(status, metadata.generation, outcome, decision, now);
    // Send first: if we crash after the status write, the message that carries its token must be on its way.
    if (!sent || sent.retry?.nextAt !== decision.retry?.nextAt) {
      await send(pass, decision, { status: next(earlier), seen: metadata.resourceVersion, now });
    }
    sent = decision;
    await subject.writeStatus(kube, next);
    const dropped = Object.entries(outcome.status ?? {}).filter(
      ([name, value]) => value != null && !(name in (subject.object.status ?? {})),
    );
    for (const [name] of dropped)
      pass.log.warn(`status.${name} was not stored. Add it to the resource's status schema.`);
    pass.events.push(...eventsFor(earlier, metadata.generation, outcome, decision));
    return { outcome, decision };
  };

  try {
    return await write(wanted);
  } catch (error) {
    if (!isRefusalOfContent(error)) throw error;
    // The reconciler's own status is at fault. Without it, the runtime's can still say so.
    return write(
      failed(`The status that the reconciler returned cannot be stored: ${messageOf(error)}`, {
        reason: 'InvalidStatus',
      }),
    );
  }
}

/** Invalid, too large for the server or for etcd, or not JSON at all. */
function isRefusalOfContent(error: unknown): boolean {
  return (
    isStatus(error, 400, 413, 422) ||
    (isStatus(error, 500) && /too large|larger than max/.test(error.message)) ||
    error instanceof TypeError
  );
}

async function send(
  { environment, key, deadline }: Pass,
  decision: RetryDecision,
  { status, seen, now }: { status: RuntimeStatus; seen: string; now: number },
): Promise<void> {
  const { outbox, telemetry } = environment;
  if (decision.send === 'check') {
    await requireAccepted(outbox.delay([timerFor(key, 'check', decision.dueAt)], now, deadline.send));
  } else if (decision.send === 'retry') {
    const { nextAt } = decision.retry;
    await requireAccepted(
      outbox.delay([{ ...timerFor(key, 'retry', Date.parse(nextAt)), nextAt, seen }], now, deadline.send),
    );
  } else if (decision.send === 'deadLetter') {
    const { nextAt, attempts, lastError: error } = decision.retry;
    const since = findCondition(status.conditions, 'Stalled')?.lastTransitionTime ?? timestamp(now);
    await requireAccepted(
      outbox.deadLetter(
        { ...requestFor(key, 'redrive'), nextAt, seen, failure: { error, attempts, since } },
        deadline.send,
      ),
    );
    telemetry.measure('DeadLetters', 1, { reconciler: key.reconciler });
  }
}

/** Only trouble and its end make Events, so that a plain change costs one write. */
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
  const healed = (type === 'ready' || type === 'waiting') && (earlier?.retry || stalled);
  return healed ? [{ reason: 'Recovered', message: 'The failure is over.' }] : [];
}
