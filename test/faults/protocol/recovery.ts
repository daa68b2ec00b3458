// What must hold once a run's steps are over. The stages below end the faults one by one, and each
// starts from the state in which the one before has left the simulation.
import { findCondition } from '../../../lib/api/conditions.ts';
import { PAUSED_ANNOTATION } from '../../../lib/core/status.ts';
import { assertPromise, isPaused, stateOf } from './invariants.ts';
import { TIMERS, WORK } from './simulation.ts';
import { annotate, edit, NAMES, setTheirFinalizer } from './steps.ts';
import { SERVICE_ERROR, specIdOf } from './widget.ts';

const MINUTE = 60_000;
/** Long enough for one visibility time-out, and then every retry's backoff. */
const RECOVERY_MS = 8 * MINUTE;

const deadLettersOf = ({ queues }, name) =>
  queues.messages(WORK.deadLetters).filter(({ request }) => request.name === name);
const inState = ({ objects }, state) => [...objects].filter(([, object]) => stateOf(object) === state);

export async function checkRecovery(simulation) {
  for (const stage of [
    prolongOutage,
    endFaults,
    redriveOnce,
    prolongFailure,
    repeatEvents,
    editAgain,
    restoreService,
    runOutTimers,
  ]) {
    simulation.note(`-- ${stage.name}`);
    await stage(simulation);
  }
}

/** However long an outage lasts, messages do not pile up. */
async function prolongOutage(simulation) {
  for (const write of simulation.lateWrites.splice(0)) simulation.applyLateWrite(write);
  if (!['cluster', 'writes', 'fleetPause'].includes(simulation.outage)) return;
  // First let the messages that a crash has left invisible come back. Otherwise the requests that
  // wait behind them would all be counted in one round.
  await simulation.runFor(RECOVERY_MS);
  const countAfterEvents = async () => {
    for (let round = 0; round < 6; round++) {
      await simulation.enqueue(...NAMES);
      simulation.redrive();
      await simulation.runFor(10_000);
    }
    // Timers for the same time count as one, since SQS merges them when they are released.
    const distinct = ({ id, request }) => (request.failure ? id : `${request.dueAt} ${request.nextAt}`);
    return NAMES.map((name) => new Set(simulation.invariants.messagesOf(name).map(distinct)).size);
  };
  const [before, , after] = [await countAfterEvents(), await countAfterEvents(), await countAfterEvents()];
  for (const [index, name] of NAMES.entries())
    assertPromise(
      'oneRetry',
      after[index] <= before[index] + 3,
      `${name} went from ${before[index]} to ${after[index]} messages`,
    );
}

/**
 * Ends every fault but the service's. Each object must then be reconciled or have a dead letter.
 */
async function endFaults(simulation) {
  simulation.outage = undefined;
  for (const [name, object] of simulation.store.objects) {
    if (isPaused(object)) annotate(simulation, name, PAUSED_ANNOTATION, 'false');
    setTheirFinalizer(simulation, name, false);
  }
  await simulation.runFor(RECOVERY_MS);
  // An object whose message was destroyed may need two redrive periods, and then a sweep, whose
  // requests are spread over time.
  if (simulation.invariants.lost.size > 0) await simulation.runFor(45 * MINUTE);
  simulation.invariants.lost.clear();
  // SQS itself dead-letters a message whose invocation has crashed five times. It adds no
  // `failure`, which is how such a message is recognized here.
  const crashed = [WORK, TIMERS].flatMap(({ deadLetters }) => simulation.queues.messages(deadLetters));
  if (crashed.some(({ request }) => !request.failure)) await redriveAndWait(simulation);

  for (const [name, object] of simulation.objects) {
    const state = stateOf(object);
    // The message that crashed five times may itself have been a redriven dead letter. It then has
    // a `failure`, and was not redriven above.
    if (state === 'unseen' && deadLettersOf(simulation, name).length > 0) continue;
    assertPromise('noLoss', state !== 'unseen', `${name} has not been reconciled`);
    if (state === 'deadLettered')
      assertPromise('deadLetter', deadLettersOf(simulation, name).length > 0, `${name} has no dead letter`);
  }
}

async function redriveAndWait(simulation) {
  simulation.redrive();
  await simulation.runFor(1.5 * MINUTE);
}

/** A redrive removes superseded dead letters, and gives each current one a single attempt. */
async function redriveOnce(simulation) {
  await redriveAndWait(simulation);
  await redriveAndWait(simulation);
  assertPromise('retried', inState(simulation, 'retrying').length === 0, 'the retries have not ended in a dead letter');
  const before = new Map(inState(simulation, 'deadLettered'));
  simulation.redrive();
  await simulation.drain();
  for (const name of NAMES) {
    const object = simulation.objects.get(name);
    const state = object ? stateOf(object) : 'gone';
    const messages = deadLettersOf(simulation, name);
    if (state !== 'deadLettered')
      assertPromise('waiting', messages.length === 0, `${name} is ${state}, and has a dead letter`);
    if (!before.has(name)) continue;
    assertPromise('oneRetry', messages.length === 1, `${name} has ${messages.length} dead letters after a redrive`);
    const spent = object.status.retry.attempts - before.get(name).status.retry.attempts;
    assertPromise('deadLetter', spent === 1, `a redrive gave ${name} ${spent} attempts`);
    const shown = [messages[0].request.failure.error, findCondition(object.status.conditions, 'Ready').message];
    assertPromise('retried', String(shown) === String([SERVICE_ERROR, SERVICE_ERROR]), `${name} shows ${shown}`);
  }
}

/**
 * However long a failure lasts and however many events arrive, an object has at most one dead
 * letter.
 */
async function prolongFailure(simulation) {
  if (inState(simulation, 'deadLettered').length === 0) return;
  for (let round = 0; round < 2; round++) {
    await simulation.runFor(14 * MINUTE);
    await simulation.enqueue(...NAMES);
    await simulation.drain();
    for (const name of NAMES)
      assertPromise('oneRetry', deadLettersOf(simulation, name).length <= 1, `dead letters of ${name} pile up`);
  }
}

/** Events that change nothing add no write, no dead letter and no second series of timers. */
async function repeatEvents(simulation) {
  const { invariants, queues } = simulation;
  await simulation.enqueue(...NAMES);
  await simulation.runFor(MINUTE);
  for (let round = 0; round < 5; round++) {
    await simulation.runFor(1700);
    const before = [invariants.writes, queues.messages(WORK.deadLetters).length];
    await simulation.enqueue(...NAMES);
    // `drain` does not run the schedules, so no sweep or redrive can affect the counts.
    await simulation.drain();
    assertPromise('noWaste', invariants.writes === before[0], 'an event that changed nothing led to a write');
    assertPromise('oneRetry', queues.messages(WORK.deadLetters).length === before[1], 'an event added a dead letter');
  }
  invariants.reconciles.clear();
  await simulation.runFor(MINUTE);
  // A minute allows two checks 30 s apart, and at most one each of an older check, a sweep and a
  // redrive.
  for (const [name, count] of invariants.reconciles)
    assertPromise('oneRetry', count <= 6, `${name} had ${count} reconciles`);
}

/** An edit is reconciled at once, whatever state its object is in. */
async function editAgain(simulation) {
  for (const name of simulation.objects.keys()) edit(simulation, name);
  await simulation.drain();
  for (const [name, object] of simulation.objects)
    assertPromise('freshChange', stateOf(object) !== 'unseen', `the edit to ${name} is held up`);
}

/** The service recovers, which causes no event. After a redrive, every object must be ready. */
async function restoreService(simulation) {
  const refused = inState(simulation, 'failedForGood').map(([name]) => name);
  simulation.serviceModes.clear();
  await simulation.enqueue(...refused);
  await redriveAndWait(simulation);
  for (const [name, object] of simulation.objects) {
    const done = stateOf(object) === 'ready' && object.status.of === specIdOf(object);
    assertPromise('noLoss', done && !object.metadata.deletionTimestamp, `${name} has not converged`);
  }
  const live = new Set(simulation.objects.values().map(({ metadata }) => metadata.uid));
  if (simulation.setup.finalizes)
    assertPromise('noLoss', simulation.records.isSubsetOf(live), 'a record has outlived its object');
  assertPromise(
    'noWaste',
    !simulation.controlled?.failures.objects.size,
    'a ControllerFailure has outlived its failure',
  );
  assertPromise(
    'deadLetter',
    simulation.queues.messages(WORK.deadLetters).length === 0,
    'a dead letter has outlived its failure',
  );
}

/** The remaining timers fire, and cause no writes and no new timers. */
async function runOutTimers(simulation) {
  const { invariants, settings } = simulation;
  const { writes } = invariants;
  await simulation.runFor(61 * MINUTE);
  assertPromise('noWaste', invariants.writes === writes, 'a settled object was written to');
  const left = NAMES.flatMap((name) => invariants.messagesOf(name)).filter(({ request }) => request.cause !== 'sweep');
  assertPromise(
    'noWaste',
    left.length === 0,
    `${left.length} messages are left, with the sweep ${settings.sweepEvery}`,
  );
}
