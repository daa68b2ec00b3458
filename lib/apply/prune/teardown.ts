// Removes objects from a Work, when they are dropped from its manifests and when the Work is
// deleted.
//
// This file takes them in stages, in an order in which each deletion can finish. `Remover` deals
// with one object, and deletes it only if nothing speaks for keeping it: its annotations and the
// Work's other objects (`keep-rules.ts`), a pod or a finalizer that needs it (`in-use.ts`), or
// another Work that wants it (`siblings.ts`).
import { messageOf } from '../../api/errors.ts';
import type { Live } from '../../api/object.ts';
import { reasonOf } from '../../api/outcome.ts';
import { type ApplyContext, throwIfPassMustEnd } from '../context.ts';
import { isDeletable } from '../manifests/annotations.ts';
import { groupKindOf, type Identifier, inventoryOf, isCrd } from '../manifests/identity.ts';
import { inDeletionStages, mayBeOperator } from '../manifests/order.ts';
import { valueAt } from '../paths.ts';
import {
  chunksWithinDeadline,
  mapByRank,
  startWriteCutOff,
  WriteCutOffError,
  withCallOptions,
  withinShareOfTime,
} from '../scheduling.ts';
import type { ObjectMessage } from '../status/report.ts';
import type { InventoryEntry } from '../status/schema.ts';
import { findObjectWithFinalizer, operatorFinalizersOf } from './in-use.ts';
import { type RemovalOptions, Remover } from './remover.ts';

export interface TeardownResult {
  /**
   * What is still to be deleted. If the other fields do not say why, it was not due or time ran
   * out.
   */
  remaining: InventoryEntry[];
  /** What stays in the cluster and is no longer ours, from this teardown or an earlier one. */
  kept: InventoryEntry[];
  /**
   * What stays ours for now, and holds nothing up: a sibling Work is to take it over, or a pod
   * still uses it.
   */
  deferred: (ObjectMessage & { identifier: InventoryEntry })[];
  failures: ObjectMessage[];
  /** What was deleted and is still there, with the time of its deletion. */
  terminating: (ObjectMessage & { since: number })[];
  /**
   * A workload that is not deleted yet, because it may be the operator that has to remove some
   * object's finalizer.
   */
  neededOperator?: ObjectMessage | undefined;
}

export interface TeardownOptions extends RemovalOptions {
  /**
   * Which objects may be removed now. The others remain, unless a sibling Work lists them.
   * @default all
   */
  isDue?(entry: Identifier): boolean;
}

/**
 * Deletes objects in reverse dependency order. Being in the inventory is not enough to be deleted:
 * only an object with the Work's ownership annotation is touched, and its deletion is guarded by
 * its uid.
 */
export async function tearDown(
  passContext: ApplyContext,
  inventory: readonly InventoryEntry[],
  options: TeardownOptions,
): Promise<TeardownResult> {
  const { keepAll, siblings, isDue = () => true } = options;
  using cutOff = startWriteCutOff(passContext);
  const context = withCallOptions(passContext, { signal: cutOff.signal });
  const remaining = new Set(inventory.filter(({ kept }) => !kept));
  const kept = inventory.filter((entry) => entry.kept);
  const result: Omit<TeardownResult, 'remaining'> = { kept, deferred: [], failures: [], terminating: [] };
  const remover = new Remover(context, options, kept);

  const remove = async ({ identifier }: { identifier: InventoryEntry }): Promise<void> => {
    const removal = await remover.remove(identifier);
    switch (removal.outcome) {
      case 'gone':
        remaining.delete(identifier);
        break;
      case 'kept':
        remaining.delete(identifier);
        kept.push({ ...identifier, finished: undefined, kept: true });
        break;
      case 'deferred':
        remaining.delete(identifier);
        result.deferred.push({ identifier, reason: 'Deferred', message: removal.message });
        break;
      case 'terminating':
        result.terminating.push({ identifier, reason: 'Deleting', ...describeTermination(removal.live) });
        break;
      case 'failed':
        // A write that ran out of time has not failed. The next invocation tries it again.
        if (removal.error instanceof WriteCutOffError) break;
        result.failures.push({ identifier, reason: reasonOf(removal.error), message: messageOf(removal.error) });
    }
  };

  // Handing an object over to a sibling deletes nothing. So those objects come first, whether or
  // not they are due, and no later stage waits for them.
  const moving: InventoryEntry[] = [];
  for (const entry of keepAll ? [] : remaining) {
    if ((await remover.findSuccessors(entry)).length > 0) moving.push(entry);
  }
  const due = [...remaining].filter((entry) => !moving.includes(entry) && isDue(entry));
  const operators = keepAll ? [] : due.filter(mayBeOperator);
  const needingOperator = operators.length > 0 ? await findNeedingOperator(context, remover, due) : new Set();
  const stages = [moving, ...inDeletionStages(due, (entry) => needingOperator.has(entry))];

  for (const chunk of chunksWithinDeadline(context, stages)) {
    const index = stages.findIndex((entries) => entries.some((entry) => entry === chunk[0]));
    const stage = stages[index] ?? [];
    const earlierDeletions = stages.slice(1, index).flat();
    if (!keepAll && earlierDeletions.some((entry) => remaining.has(entry))) break;

    const beginsStage = stage[0] === chunk[0];
    const operatorsToCheck = beginsStage ? operators.filter((entry) => stage.includes(entry)) : [];
    result.neededOperator = await findNeededOperator(context, remover, operatorsToCheck, inventory, options);
    if (result.neededOperator) break;
    const objects = chunk.map((identifier) => ({ identifier }));
    await mapByRank(objects, remove);
  }

  const released = result.deferred.filter(({ identifier }) => moving.includes(identifier));
  const successors = await Promise.all(released.map(({ identifier }) => remover.findSuccessors(identifier)));
  for (const work of new Set(successors.flat())) await siblings.requestReconcile(work);
  return { ...result, remaining: inventoryOf([...remaining]) };
}

/**
 * The kinds that are never deleted before the workloads, even if they have a finalizer. A volume's
 * finalizer waits for the pods to go, and the operator may itself need a role or a Namespace.
 */
const NEVER_BEFORE_WORKLOADS = /^(Namespace|PersistentVolume(Claim)?)$|\.rbac\.authorization\.k8s\.io$/;

/**
 * The objects to delete before the workloads, because one of those may be the operator that
 * finishes their deletion. They are the objects with a finalizer, and CRDs, whose deletion takes
 * their custom resources along. An object that cannot be read now is passed over, and fails when
 * its turn comes.
 */
async function findNeedingOperator(
  context: ApplyContext,
  remover: Remover,
  due: readonly Identifier[],
): Promise<Set<Identifier>> {
  const candidates = due
    .filter((entry) => !NEVER_BEFORE_WORKLOADS.test(groupKindOf(entry)))
    .map((identifier) => ({ identifier }));
  const found = new Set<Identifier>();
  const check = async ({ identifier }: { identifier: Identifier }): Promise<void> => {
    const owned = await remover.findOwned(identifier).catch((error: unknown) => throwIfPassMustEnd(context, error));
    if (!owned) return;
    const needsOperator = isCrd(identifier) || operatorFinalizersOf(owned.live).length > 0;
    if (needsOperator && isDeletable(identifier, owned.live.metadata)) found.add(identifier);
  };
  await mapByRank(candidates, check, withinShareOfTime(context, 1 / 3));
  return found;
}

/**
 * Finds a workload that must stay because an object of one of the Work's CRDs still has a
 * finalizer. The workloads of a Work that ships a CRD are assumed to be its operator. A CRD that
 * stays in the manifests beside other workloads does not count, since the operator has then more
 * likely been renamed.
 */
async function findNeededOperator(
  context: ApplyContext,
  remover: Remover,
  operators: readonly Identifier[],
  inventory: readonly Identifier[],
  { wanted = [], siblings }: TeardownOptions,
): Promise<ObjectMessage | undefined> {
  const crds = [...inventory, ...(wanted.some(mayBeOperator) ? [] : wanted)].filter(isCrd);
  if (crds.length === 0) return undefined;
  for (const identifier of operators) {
    if (!(await remover.findOwned(identifier))) continue;
    const blocker = await findObjectWithFinalizer(context, crds, siblings);
    if (blocker === undefined) return undefined;
    const message =
      `it stays while ${blocker}, since it may be that object's operator. ` +
      'If it is not, or another has replaced it, delete it with kubectl.';
    return { identifier, reason: 'InUse', message };
  }
  return undefined;
}

/**
 * Says what keeps a deleted object from going. A Namespace lists what is left in it in its
 * conditions.
 */
function describeTermination(live: Live): { message: string; since: number } {
  const { finalizers = [], deletionTimestamp = '' } = live.metadata;
  const conditions = live.kind === 'Namespace' ? valueAt(live, ['status', 'conditions']) : undefined;
  const blockers = ((conditions ?? []) as { status: string; message: string }[]).filter(
    ({ status }) => status === 'True',
  );
  const held = finalizers.length > 0 ? `, held by ${finalizers.join(', ')}` : '';
  const message = [`it is being deleted${held}.`, ...blockers.map((each) => `${each.message}.`)].join(' ');
  return { message, since: Date.parse(deletionTimestamp) };
}
