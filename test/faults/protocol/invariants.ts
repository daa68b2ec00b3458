// What must hold at every moment of a run, whatever has gone wrong. `aftermath.ts` has what must hold in the end.
import { isDeepStrictEqual } from 'node:util';
import { findCondition } from '../../../lib/api/conditions.ts';
import { PAUSED_ANNOTATION } from '../../../lib/core/status.ts';
import { COMPLAINT, stampOf } from './widget.ts';

/** The most by which two functions' clocks differ. Past a second, the lead of a check no longer covers it. */
export const MAX_SKEW_MS = 900;
export const THEIR_FINALIZER = 'example.com/theirs';

const PROMISES = {
  kept: 'No change is lost',
  alone: 'One reconcile at a time, and every write guarded',
  retried: 'A failure shows in status and is retried',
  waiting: 'Waiting is not failing',
  fresh: 'A fresh change does not wait, and has a fresh budget',
  single: 'One live retry per object',
  letter: 'A dead letter is not the end',
  quiet: 'Quiet costs nothing',
};

export function promise(name, holds, otherwise) {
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

export class Promises {
  /** Objects whose wake or letter the test itself has destroyed. Only a sweep or a later change brings them back. */
  excused = new Set();
  reconciles = new Map();
  writes = 0;

  constructor(world, work, timers) {
    Object.assign(this, { world, work, timers });
  }

  /** Every message about the object, on any queue. */
  messagesOf(name) {
    const queues = [this.work, this.timers].flatMap(({ queue, deadLetters }) => [queue, deadLetters]);
    return queues.flatMap((queue) => this.world.queues.messages(queue)).filter(({ wake }) => wake.name === name);
  }

  always() {
    const { store, unsent, settings } = this.world;
    for (const [name, object] of store.objects) {
      if (isPaused(object) || this.excused.has(name) || unsent.has(name) || this.messagesOf(name).length > 0) continue;
      const { metadata, spec, status } = object;
      const state = stateOf(object);
      if (metadata.deletionTimestamp && isDeepStrictEqual(metadata.finalizers, [THEIR_FINALIZER])) continue;
      const seen = status.of === stampOf(object) && status.note === metadata.annotations?.note;
      const leftToSweep = settings.sweepEvery !== 'off' && spec.every !== '1m';
      const wantsCheck = state === 'ready' && (spec.every || spec.at) && !leftToSweep;
      const settled = seen && !metadata.deletionTimestamp && ['ready', 'failedForGood'].includes(state) && !wantsCheck;
      promise(status.retry ? 'retried' : 'kept', settled, `${name} is ${state}, and nothing will wake it`);
    }
  }

  onReconcile({ metadata: { name, uid } }, invocation) {
    const { world } = this;
    world.count('reconciles');
    this.reconciles.set(name, (this.reconciles.get(name) ?? 0) + 1);
    const holders = [...world.running].filter(
      ({ queue, messages }) => queue === this.work.queue && messages.some(({ wake }) => wake.name === name),
    );
    const twice = invocation.calls.some(({ title }) => title === `reconcile ${name}`);
    promise('alone', holders.length === 1 && !twice, `${name} is reconciled twice at once`);
    const stored = world.store.objects.get(name)?.metadata;
    if (stored?.uid !== uid || stored.deletionTimestamp) return;
    const held = stored.finalizers?.some((each) => each !== THEIR_FINALIZER);
    promise('kept', held || !world.setup.finalizes, `${name} has a side effect before its finalizer`);
  }

  onWrite(before, after, invocation) {
    const { name, finalizers, generation } = after.metadata;
    const { status } = after;
    this.writes++;
    promise('quiet', before.metadata.resourceVersion !== after.metadata.resourceVersion, 'a write changed nothing');
    const theirs = (object, held) => [object.status.theirs, held?.includes(THEIR_FINALIZER) ?? false];
    const intact = isDeepStrictEqual(theirs(before, before.metadata.finalizers), theirs(after, finalizers));
    promise('alone', intact, `another's write to ${name} was undone`);
    if (isDeepStrictEqual(before.status, status) || findCondition(status.conditions, 'Paused')) return;

    const current = status.observedGeneration === generation && [before.status.of, stampOf(after)].includes(status.of);
    promise('alone', current, `${name} was given the status of another generation or object`);
    const state = stateOf(after);
    if (this.world.setup.sharesStatus && state === 'ready')
      promise('alone', status.echo === status.theirs, `${name} was decided from a status that had changed`);
    promise('retried', ['retrying', 'deadLettered'].includes(state) === !!status.retry, `${name} is ${state}`);
    if (['failing', 'throwing'].includes(invocation.moods.get(name)) && !invocation.troubled.time)
      promise('retried', status.retry, `${name} failed, and is ${state}`);
    const earlier = before.status.observedGeneration === generation ? before.status.retry : undefined;
    if (status.retry && !isDeepStrictEqual(status.retry, earlier)) this.#onAttempt(after, earlier, invocation);
  }

  #onAttempt({ metadata: { name }, status: { retry } }, earlier, invocation) {
    const { now, settings } = this.world;
    promise('waiting', this.#hasFailed(name, invocation), `${name} spent an attempt without failing`);
    const expected = (earlier?.attempts ?? 0) + 1;
    promise(earlier ? 'single' : 'fresh', retry.attempts === expected, `attempt ${expected} is ${retry.attempts}`);
    const redriven = invocation.messages.some(({ wake }) => wake.failure && wake.nextAt === earlier?.nextAt);
    const due = !earlier || redriven || Date.parse(earlier.nextAt) <= now + MAX_SKEW_MS;
    promise('single', due, `${name} spent an attempt before its retry was due`);
    if (retry.attempts >= settings.maxAttempts) this.world.count('dead letters');
    // The message of a write that lands late may have been used up already.
    if (!this.world.running.has(invocation) || this.excused.has(name)) return;
    const sent = invocation.sent.includes(retry.nextAt);
    promise('retried', sent, `the retry of ${name} was recorded before its message was sent`);
  }

  onSend(queue, { name, dueAt, nextAt, failure }, invocation) {
    invocation.sent.push(nextAt);
    if (queue === this.work.queue) promise('single', Date.parse(dueAt) <= invocation.now(), 'a timer fired early');
    if (queue !== this.work.deadLetters || invocation.messages.some(({ wake }) => wake.nextAt === nextAt)) return;
    promise('waiting', this.#hasFailed(name, invocation), `${name} was dead-lettered without failing`);
    promise('fresh', failure.attempts >= this.world.settings.maxAttempts, `${name} was dead-lettered early`);
    const ownFault = !Object.values(invocation.troubled).includes(true);
    promise('letter', ownFault ? failure.error === COMPLAINT : failure.error, `the letter of ${name} does not say why`);
  }

  /** A message that is left to SQS holds up its group, and counts towards SQS's own dead-lettering. */
  onAnswer(batchItemFailures, { troubled }) {
    promise(
      'fresh',
      batchItemFailures.length === 0 || troubled.sqs,
      'a message was left to SQS, which took every send',
    );
  }

  #hasFailed(name, { moods, troubled }) {
    const failing = ['failing', 'throwing', 'refusing'].includes(moods.get(name));
    return failing || troubled.time || troubled.service || troubled.api;
  }
}
