// What must hold at every moment of a run, whatever has gone wrong. The simulation calls these
// checks on each reconcile, write and send. `recovery.ts` checks what must hold in the end.
import { isDeepStrictEqual } from 'node:util';
import { findCondition } from '../../../lib/api/conditions.ts';
import { PAUSED_ANNOTATION } from '../../../lib/core/status.ts';
import { SERVICE_ERROR, specIdOf } from './widget.ts';

/**
 * The most by which two functions' clocks differ. Outrigger tolerates less than a second, since it
 * sets each periodic check at least a second ahead.
 */
export const MAX_SKEW_MS = 900;
/** The finalizer of another controller. That controller also writes `status.theirs`. */
export const THEIR_FINALIZER = 'example.com/theirs';

const PROMISES = {
  noLoss: 'No change is lost',
  exclusive: 'One reconcile at a time, and every write guarded',
  retried: 'A failure shows in status and is retried',
  waiting: 'Waiting is not failing',
  freshChange: 'A new change does not wait, and starts with no attempts used',
  oneRetry: 'One pending retry per object',
  deadLetter: 'A dead letter says why, and can be redriven',
  noWaste: 'An unchanged object causes no writes or messages',
};

/** Throws unless `holds`, naming the promise that is broken and how. */
export function assertPromise(name, holds, otherwise) {
  if (!holds) throw new Error(`Broken: "${PROMISES[name]}": ${otherwise}.`);
}

export const isPaused = ({ metadata }) => metadata.annotations?.[PAUSED_ANNOTATION] === 'true';

/** The state that a user would read from the conditions. */
export function stateOf({ metadata, status }) {
  if (status.observedGeneration !== metadata.generation) return 'unseen';
  if (findCondition(status.conditions, 'Ready').status === 'True') return 'ready';
  const { reason } = findCondition(status.conditions, 'Stalled') ?? findCondition(status.conditions, 'Reconciling');
  return { Retrying: 'retrying', DeadLettered: 'deadLettered', Refused: 'failedForGood' }[reason] ?? 'waiting';
}

export class Invariants {
  /**
   * The objects whose reconcile request or dead letter the test itself has destroyed. Only a sweep
   * or a later change reconciles them again, so some checks skip them.
   */
  lost = new Set();
  reconciles = new Map();
  writes = 0;

  constructor(simulation, work, timers) {
    Object.assign(this, { simulation, work, timers });
  }

  /** Every message about the object, on any queue. */
  messagesOf(name) {
    const queues = [this.work, this.timers].flatMap(({ queue, deadLetters }) => [queue, deadLetters]);
    return queues
      .flatMap((queue) => this.simulation.queues.messages(queue))
      .filter(({ request }) => request.name === name);
  }

  /** An object that has no message on its way must have nothing left to do. */
  checkNoneForgotten() {
    const { objects, unsent, settings } = this.simulation;
    for (const [name, object] of objects) {
      if (isPaused(object) || this.lost.has(name) || unsent.has(name) || this.messagesOf(name).length > 0) continue;
      const { metadata, spec, status } = object;
      const state = stateOf(object);
      if (metadata.deletionTimestamp && isDeepStrictEqual(metadata.finalizers, [THEIR_FINALIZER])) continue;
      const seen = status.of === specIdOf(object) && status.note === metadata.annotations?.note;
      const leftToSweep = settings.sweepEvery !== 'off' && spec.every !== '1m';
      const wantsCheck = state === 'ready' && (spec.every || spec.at) && !leftToSweep;
      const settled = seen && !metadata.deletionTimestamp && ['ready', 'failedForGood'].includes(state) && !wantsCheck;
      assertPromise(status.retry ? 'retried' : 'noLoss', settled, `${name} is ${state}, and nothing will reconcile it`);
    }
  }

  /** No other invocation may hold the object, and its finalizer must precede any side effect. */
  onReconcile({ metadata: { name, uid } }, invocation) {
    const { simulation } = this;
    simulation.count('reconciles');
    this.reconciles.set(name, (this.reconciles.get(name) ?? 0) + 1);
    const holders = [...simulation.running].filter(
      ({ queue, messages }) => queue === this.work.queue && messages.some(({ request }) => request.name === name),
    );
    const twice = invocation.calls.some(({ title }) => title === `reconcile ${name}`);
    assertPromise('exclusive', holders.length === 1 && !twice, `${name} is reconciled twice at once`);
    const stored = simulation.objects.get(name)?.metadata;
    if (stored?.uid !== uid || stored.deletionTimestamp) return;
    const held = stored.finalizers?.some((each) => each !== THEIR_FINALIZER);
    assertPromise('noLoss', held || !simulation.setup.finalizes, `${name} has a side effect before its finalizer`);
  }

  /** A write must change something, keep what others wrote, and describe the current object. */
  onWrite(before, after, invocation) {
    const { name, finalizers, generation } = after.metadata;
    const { status } = after;
    this.writes++;
    assertPromise(
      'noWaste',
      before.metadata.resourceVersion !== after.metadata.resourceVersion,
      'a write changed nothing',
    );
    const theirs = (object, held) => [object.status.theirs, held?.includes(THEIR_FINALIZER) ?? false];
    const intact = isDeepStrictEqual(theirs(before, before.metadata.finalizers), theirs(after, finalizers));
    assertPromise('exclusive', intact, `another controller's write to ${name} was undone`);
    if (isDeepStrictEqual(before.status, status) || findCondition(status.conditions, 'Paused')) return;

    const current = status.observedGeneration === generation && [before.status.of, specIdOf(after)].includes(status.of);
    assertPromise('exclusive', current, `${name} was given the status of another generation or object`);
    const state = stateOf(after);
    if (this.simulation.setup.sharesStatus && state === 'ready')
      assertPromise('exclusive', status.echo === status.theirs, `${name} was decided from a status that had changed`);
    assertPromise('retried', ['retrying', 'deadLettered'].includes(state) === !!status.retry, `${name} is ${state}`);
    if (['failing', 'throwing'].includes(invocation.serviceModes.get(name)) && !invocation.failures.time)
      assertPromise('retried', status.retry, `${name} failed, and is ${state}`);
    const earlier = before.status.observedGeneration === generation ? before.status.retry : undefined;
    if (status.retry && !isDeepStrictEqual(status.retry, earlier)) this.onAttempt(after, earlier, invocation);
  }

  /** Only a failure that was due may use an attempt, and its retry must already have been sent. */
  onAttempt({ metadata: { name }, status: { retry } }, earlier, invocation) {
    const { now, settings } = this.simulation;
    assertPromise('waiting', this.#hasFailed(name, invocation), `${name} spent an attempt without failing`);
    const expected = (earlier?.attempts ?? 0) + 1;
    assertPromise(
      earlier ? 'oneRetry' : 'freshChange',
      retry.attempts === expected,
      `attempt ${expected} is ${retry.attempts}`,
    );
    const redriven = invocation.messages.some(({ request }) => request.failure && request.nextAt === earlier?.nextAt);
    const due = !earlier || redriven || Date.parse(earlier.nextAt) <= now + MAX_SKEW_MS;
    assertPromise('oneRetry', due, `${name} spent an attempt before its retry was due`);
    if (retry.attempts >= settings.maxAttempts) this.simulation.count('dead letters');
    // If this write took effect late, its retry message may have been consumed already.
    if (!this.simulation.running.has(invocation) || this.lost.has(name)) return;
    const sent = invocation.sent.includes(retry.nextAt);
    assertPromise('retried', sent, `the retry of ${name} was recorded before its message was sent`);
  }

  /** No timer may be released early, and a new dead letter needs a real failure and its error. */
  onSend(queue, { name, dueAt, nextAt, failure }, invocation) {
    invocation.sent.push(nextAt);
    if (queue === this.work.queue)
      assertPromise('oneRetry', Date.parse(dueAt) <= invocation.now(), 'a timer fired early');
    if (queue !== this.work.deadLetters || invocation.messages.some(({ request }) => request.nextAt === nextAt)) return;
    assertPromise('waiting', this.#hasFailed(name, invocation), `${name} was dead-lettered without failing`);
    assertPromise(
      'freshChange',
      failure.attempts >= this.simulation.settings.maxAttempts,
      `${name} was dead-lettered early`,
    );
    const ownFault = !Object.values(invocation.failures).includes(true);
    assertPromise(
      'deadLetter',
      ownFault ? failure.error === SERVICE_ERROR : failure.error,
      `the dead letter of ${name} does not say why`,
    );
  }

  /**
   * A message that is reported as failed holds up its group, and counts towards SQS's own
   * dead-lettering. So a handler may report one only if SQS has refused a send.
   */
  onBatchResponse(batchItemFailures, { failures }) {
    assertPromise(
      'freshChange',
      batchItemFailures.length === 0 || failures.sqs,
      'a message was reported as failed, although SQS accepted every send',
    );
  }

  #hasFailed(name, { serviceModes, failures }) {
    const failing = ['failing', 'throwing', 'refusing'].includes(serviceModes.get(name));
    return failing || failures.time || failures.service || failures.api;
  }
}
