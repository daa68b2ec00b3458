// One pass over a Work's objects, in which one object's failure does not stop the others.
//
// The objects are taken in chunks that fit the time left. For each chunk, `examine.ts` reads the
// objects, `decide.ts` decides what to do about each, the inventory is saved, and `execute.ts`
// makes the writes, using `write/`. `ObjectSyncer` wraps those steps in retries. A pass that runs
// out of time says where the next invocation is to resume. `waves.ts` says which changes must wait, and
// `listed-objects.ts` reads many objects at once.
import { ApiError } from '../../api/errors.ts';
import { type ApplyContext, type ApplyPolicy, isReadOnly } from '../context.ts';
import { retryFor } from '../errors.ts';
import { type Identifier, identityOf } from '../manifests/identity.ts';
import { isPrerequisite } from '../manifests/order.ts';
import type { DesiredObject, PlannedObject } from '../manifests/plan.ts';
import {
  chunksWithinDeadline,
  mapByRank,
  startWriteCutOff,
  WriteCutOffError,
  withinShareOfTime,
} from '../scheduling.ts';
import { type ObjectStatus, statusEntryOf } from '../status/entry.ts';
import { isHeld, isPendingChange, restoreObjectStatus } from '../status/read-back.ts';
import type { InventoryEntry, ManifestCondition } from '../status/schema.ts';
import type { PreviousState } from './applied-state.ts';
import { recentCorrections } from './conflict-backoff.ts';
import { ListedObjects } from './listed-objects.ts';
import { ObjectSyncer } from './object-syncer.ts';
import { findUnreadyWave, type Gate, holdFor, isApplied } from './waves.ts';

const TOO_SLOW =
  "the API server did not finish writing it within the function's time. Look for a slow admission webhook that matches it.";

/**
 * A pass that has been applying a new spec for this long leaves the rest to another invocation. Until it ends it
 * holds one of the few invocations, and SQS withholds further messages for every object in its batch.
 */
const TIME_SLICE_MS = 15_000;

/** What is known of the Work when the invocation begins. */
export interface PassStart {
  /** The Work's current generation. */
  generation: number;
  /** The stored `status.manifestConditions`. */
  entries: readonly ManifestCondition[];
  inventory: readonly InventoryEntry[];
  /** The index of the object at which an earlier invocation ran out of time, if one did. */
  resumeAt: number | undefined;
  /** What holds changes back, apart from the waves. @default nothing */
  gate?: Gate | undefined;
  /**
   * Whether an object that has its manifest may keep its stored entry, and need not be read.
   * @default every object is read
   */
  mayPassOver?: ((object: DesiredObject) => boolean) | undefined;
}

export interface ApplyResult {
  /**
   * In the order of applying. An object that this invocation did not reach keeps its stored status,
   * if it has one.
   */
  statuses: ObjectStatus[];
  /** The index of the object at which to go on, if time ran out. */
  resumeAt: number | undefined;
  /** How many objects had drift corrected. */
  corrected: number;
}

/** One object's progress through the pass. */
interface SyncTask {
  identifier: Identifier;
  object: PlannedObject;
  previous: PreviousState;
  status: ObjectStatus | undefined;
  /** Whether this pass has dealt with it, in this invocation or an earlier one. */
  done: boolean;
}

/**
 * `addToInventory` is called with each object before that object can exist, so that a crash cannot
 * leave one behind that nothing tracks. It is not called with an object that the account may not
 * even read, since pruning could never prove such an object to be gone.
 */
export async function applyAll(
  context: ApplyContext,
  policy: ApplyPolicy,
  objects: readonly PlannedObject[],
  start: PassStart,
  addToInventory: (entries: InventoryEntry[]) => Promise<void>,
): Promise<ApplyResult> {
  const { generation } = start;
  const tasks = tasksFor(objects, start, context.now());
  const isCurrent = ({ status }: SyncTask): boolean => status?.entry.conditions[0]?.observedGeneration === generation;
  const setHolds = (some: readonly SyncTask[]): void => {
    if (isReadOnly(policy)) return;
    const unready = findUnreadyWave(tasks.map(({ object, status }) => ({ ...object, entry: status?.entry })));
    for (const { object, previous } of some) previous.hold = holdFor(object, unready, start.gate);
  };
  // What an earlier invocation held back, and is free now, must be applied before the objects after it.
  const held = tasks.filter(({ done, status }) => done && status && isHeld(status.entry));
  setHolds(held);
  for (const task of held) task.done = task.previous.hold !== undefined;
  const applied = new Map(tasks.flatMap((task) => (hasItsManifest(task) ? [[task, task.object] as const] : [])));
  const toRecheck = tasks.filter(({ done }) => done);
  for (const [task, object] of applied) {
    if (!isCurrent(task) || !start.mayPassOver?.(object)) continue;
    task.done = true;
    applied.delete(task);
  }
  const due = tasks.filter(({ done }) => !done);
  // Prerequisites get chunks of their own, since the other objects cannot be examined until those
  // are written. What an earlier invocation did is checked again if time allows, because the
  // reconcile requests for any changes to those objects have been merged into this one.
  // No chunk spans two waves, since the results of one decide whether the next may start.
  const byWave = (some: SyncTask[]): SyncTask[][] => [...Map.groupBy(some, ({ object }) => object.wave).values()];
  const groups = [
    ...byWave(due).flatMap((wave) => [
      wave.filter(({ identifier }) => isPrerequisite(identifier)),
      wave.filter(({ identifier }) => !isPrerequisite(identifier)),
    ]),
    ...byWave(toRecheck),
  ];

  using cutOff = startWriteCutOff(context);
  const listed = new ListedObjects(context, [...applied.values()], objects);
  const syncer = new ObjectSyncer(context, policy, cutOff.signal, listed);
  let corrected = 0;
  let sliceEndsAt = Infinity;
  for (const chunk of chunksWithinDeadline(context, groups, TIME_SLICE_MS / 2)) {
    setHolds(chunk);
    // Behind a slow admission webhook even dry runs take long, so examining stops at half of the
    // time left, and leaves the rest for the writes.
    const examined = await mapByRank(
      chunk,
      async (task) => ({
        identifier: task.identifier,
        task,
        decision: await syncer.examine(task.object, task.previous),
      }),
      withinShareOfTime(context, 0.5),
    );
    await addToInventory(
      examined.flatMap(({ identifier, decision: { inInventory, finished } }) =>
        inInventory ? { ...identifier, ...(finished && { finished }) } : [],
      ),
    );
    if (examined.some(({ decision }) => decision.action !== 'none'))
      sliceEndsAt = Math.min(sliceEndsAt, context.now() + TIME_SLICE_MS);
    await mapByRank(examined, async ({ task, decision }) => {
      const { object, previous } = task;
      const result = await syncer.execute(object, previous, decision);
      if (result.error instanceof WriteCutOffError) {
        // The object is left for the next invocation, which begins with it. If this invocation
        // already began with it, it has had all the time that it can ever get, and fails.
        const hadWholeInvocation = task === due[0] && start.resumeAt !== undefined;
        if (!hadWholeInvocation) return;
        result.error = new ApiError(TOO_SLOW, { status: 504, reason: 'Timeout' });
      }
      const entry = statusEntryOf(result, task.status?.entry, policy, { generation, now: context.now() });
      const hasFailed = result.error !== undefined;
      if (hasFailed && object.error === undefined) entry.refusedManifest = object.hash;
      task.status = { entry, retry: hasFailed ? retryFor(result.error) : undefined };
      task.done = true;
      if (result.corrected) corrected++;
    });
    if (cutOff.signal.aborted || examined.length < chunk.length) break;
    // With objects left at an earlier generation, the Work will say that it is resuming.
    if (context.now() >= sliceEndsAt && due.some((task) => !task.done && !isCurrent(task))) break;
  }
  const next = tasks.findIndex(({ done }) => !done);
  return { statuses: tasks.flatMap(({ status }) => status ?? []), resumeAt: next < 0 ? undefined : next, corrected };
}

/** Whether, by its stored entry, the object has been given the manifest that it is to have now. */
function hasItsManifest(task: SyncTask): task is SyncTask & { object: DesiredObject } {
  const { object, status, previous } = task;
  if (object.error !== undefined || !isApplied({ ...object, entry: status?.entry })) return false;
  return [object.hash, object.roundedHash].some((hash) => previous.rollout?.revision.startsWith(hash));
}

/** Matches each object with what the Work's status holds about it. */
export function tasksFor(objects: readonly PlannedObject[], start: PassStart, now: number): SyncTask[] {
  const { generation, resumeAt = 0 } = start;
  const entries = Map.groupBy(start.entries, ({ identifier }) => identityOf(identifier));
  const inventory = new Map(start.inventory.map((entry) => [identityOf(entry), entry]));
  return objects.map((object, index) => {
    const { identifier } = object;
    // A duplicate manifest has the same identity as the original, and each has an entry of its own.
    const entry = entries.get(identityOf(identifier))?.shift();
    const previous = {
      rollout: entry?.rollout,
      warnings: entry?.warnings,
      corrections: recentCorrections(entry?.corrections, now),
      finished: inventory.get(identityOf(identifier))?.finished,
      isPending: object.error === undefined && isPendingChange(entry, object.hash, generation),
    };
    const done = index < resumeAt && entry?.conditions[0]?.observedGeneration === generation;
    return { identifier, object, previous, status: entry && restoreObjectStatus(entry), done };
  });
}
