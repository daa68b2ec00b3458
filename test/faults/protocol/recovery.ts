// What must hold once the faults of a run are over. Each stage starts from wherever the last one has left the world.
import { findCondition } from '../../../lib/api/conditions.ts';
import { PAUSED_ANNOTATION } from '../../../lib/core/status.ts';
import { isPaused, promise, stateOf } from './invariants.ts';
import { annotate, edit, NAMES, setTheirFinalizer } from './steps.ts';
import { COMPLAINT, stampOf } from './widget.ts';
import { TIMERS, WORK } from './simulation.ts';

const MINUTE = 60_000;
/** One visibility time-out, and then the whole backoff. */
const RECOVERY_MS = 8 * MINUTE;

const lettersOf = ({ queues }, name) => queues.messages(WORK.deadLetters).filter(({ wake }) => wake.name === name);
const inState = ({ store }, state) => [...store.objects].filter(([, object]) => stateOf(object) === state);

export async function aftermath(world) {
  for (const stage of [outlast, recover, redriveOnce, linger, storm, editAgain, heal, rest]) {
    world.note(`-- ${stage.name}`);
    await stage(world);
  }
}

/** However long an outage lasts, messages do not pile up. */
async function outlast(world) {
  for (const straggler of world.stragglers.splice(0)) world.land(straggler);
  if (!['cluster', 'writes', 'brake'].includes(world.outage)) return;
  // What a crash has left invisible comes back first, or the wakes behind it would all count in one round.
  await world.pass(RECOVERY_MS);
  const pile = async () => {
    for (let round = 0; round < 6; round++) {
      await world.wake(...NAMES);
      world.redrive();
      await world.pass(10_000);
    }
    // Timers for the same moment have yet to merge.
    const distinct = ({ id, wake }) => (wake.failure ? id : `${wake.dueAt} ${wake.nextAt}`);
    return NAMES.map((name) => new Set(world.promises.messagesOf(name).map(distinct)).size);
  };
  const [before, , after] = [await pile(), await pile(), await pile()];
  for (const [index, name] of NAMES.entries())
    promise(
      'single',
      after[index] <= before[index] + 3,
      `${name} went from ${before[index]} to ${after[index]} messages`,
    );
}

/** With the service as it is, every object gets as far as it can. */
async function recover(world) {
  world.outage = undefined;
  for (const [name, object] of world.store.objects) {
    if (isPaused(object)) annotate(world, name, PAUSED_ANNOTATION, 'false');
    setTheirFinalizer(world, name, false);
  }
  await world.pass(RECOVERY_MS);
  // A letter's two redrive periods, and then a sweep with its spread.
  if (world.promises.excused.size > 0) await world.pass(45 * MINUTE);
  world.promises.excused.clear();
  // What has crashed five times over is SQS's own dead letter.
  const crashed = [WORK, TIMERS].flatMap(({ deadLetters }) => world.queues.messages(deadLetters));
  if (crashed.some(({ wake }) => !wake.failure)) await redriveAndWait(world);

  for (const [name, object] of world.store.objects) {
    const state = stateOf(object);
    // A change that crashed five times over may be a letter of ours.
    if (state === 'unseen' && lettersOf(world, name).length > 0) continue;
    promise('kept', state !== 'unseen', `${name} has not been reconciled`);
    if (state === 'deadLettered') promise('letter', lettersOf(world, name).length > 0, `${name} has no letter`);
  }
}

async function redriveAndWait(world) {
  world.redrive();
  await world.pass(1.5 * MINUTE);
}

/** A redrive clears away superseded letters, and gives each live one a single attempt. */
async function redriveOnce(world) {
  await redriveAndWait(world);
  await redriveAndWait(world);
  promise('retried', inState(world, 'retrying').length === 0, 'the retries have not ended in a dead letter');
  const before = new Map(inState(world, 'deadLettered'));
  world.redrive();
  await world.drain();
  for (const name of NAMES) {
    const object = world.store.objects.get(name);
    const state = object ? stateOf(object) : 'gone';
    const letters = lettersOf(world, name);
    if (state !== 'deadLettered') promise('waiting', letters.length === 0, `${name} is ${state}, and has a letter`);
    if (!before.has(name)) continue;
    promise('single', letters.length === 1, `${name} has ${letters.length} letters after a redrive`);
    const spent = object.status.retry.attempts - before.get(name).status.retry.attempts;
    promise('letter', spent === 1, `a redrive gave ${name} ${spent} attempts`);
    const shown = [letters[0].wake.failure.error, findCondition(object.status.conditions, 'Ready').message];
    promise('retried', String(shown) === String([COMPLAINT, COMPLAINT]), `${name} shows ${shown}`);
  }
}

/** However long a failure lasts, and however often the object is woken, it keeps to one letter. */
async function linger(world) {
  if (inState(world, 'deadLettered').length === 0) return;
  for (let round = 0; round < 2; round++) {
    await world.pass(14 * MINUTE);
    await world.wake(...NAMES);
    await world.drain();
    for (const name of NAMES) promise('single', lettersOf(world, name).length <= 1, `letters of ${name} pile up`);
  }
}

/** Events that change nothing add no write, no letter and no second chain of timers. */
async function storm(world) {
  const { promises, queues } = world;
  await world.wake(...NAMES);
  await world.pass(MINUTE);
  for (let round = 0; round < 5; round++) {
    await world.pass(1700);
    const before = [promises.writes, queues.messages(WORK.deadLetters).length];
    await world.wake(...NAMES);
    // Not a moment passes, so no schedule comes between.
    await world.drain();
    promise('quiet', promises.writes === before[0], 'an event that changed nothing led to a write');
    promise('single', queues.messages(WORK.deadLetters).length === before[1], 'an event added a letter');
  }
  promises.reconciles.clear();
  await world.pass(MINUTE);
  // Two slots of the 30 s grid, and at most one each of an older check, a sweep and a redrive.
  for (const [name, count] of promises.reconciles) promise('single', count <= 6, `${name} had ${count} reconciles`);
}

async function editAgain(world) {
  for (const name of world.store.objects.keys()) edit(world, name);
  await world.drain();
  for (const [name, object] of world.store.objects)
    promise('fresh', stateOf(object) !== 'unseen', `the edit to ${name} is held up`);
}

/** The service recovers, which no event tells. */
async function heal(world) {
  const refused = inState(world, 'failedForGood').map(([name]) => name);
  world.moods.clear();
  await world.wake(...refused);
  await redriveAndWait(world);
  for (const [name, object] of world.store.objects) {
    const done = stateOf(object) === 'ready' && object.status.of === stampOf(object);
    promise('kept', done && !object.metadata.deletionTimestamp, `${name} has not converged`);
  }
  const live = new Set(world.store.objects.values().map(({ metadata }) => metadata.uid));
  if (world.setup.finalizes) promise('kept', world.records.isSubsetOf(live), 'a record has outlived its object');
  promise('letter', world.queues.messages(WORK.deadLetters).length === 0, 'a letter has outlived its failure');
}

/** Old timers run out, and set no new ones. */
async function rest(world) {
  const { promises, settings } = world;
  const { writes } = promises;
  await world.pass(61 * MINUTE);
  promise('quiet', promises.writes === writes, 'a settled object was written to');
  const left = NAMES.flatMap((name) => promises.messagesOf(name)).filter(({ wake }) => wake.cause !== 'sweep');
  promise('quiet', left.length === 0, `${left.length} messages are left, with the sweep ${settings.sweepEvery}`);
}
