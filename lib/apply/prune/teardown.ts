// Removes many objects, in an order in which each deletion can finish.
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
  /** What is still to be deleted. With no failures, nothing lingering and nothing needed, time ran out. */
  remaining: InventoryEntry[];
  /** What was let go, now or earlier. */
  kept: InventoryEntry[];
  /** What stays ours for now, and holds nothing up: another Work is to take it, or a pod still uses it. */
  deferred: (ObjectMessage & { identifier: InventoryEntry })[];
  failures: ObjectMessage[];
  /** Deleted, and still there. */
  lingering: (ObjectMessage & { since: number })[];
  /** A workload that is not deleted yet, since somebody's finalizer may need it. */
  needed?: ObjectMessage | undefined;
}

export interface TeardownOptions extends RemovalOptions {
  /** Which objects may be removed now. The others remain, unless another Work takes them. @default all */
  isDue?(entry: Identifier): boolean;
}

/**
 * Deletes objects in reverse dependency order. The inventory is a hint and no authority: only an object that carries
 * the owner's mark is touched, and only that very object, by its uid.
 */
export async function tearDown(
  given: ApplyContext,
  inventory: readonly InventoryEntry[],
  options: TeardownOptions,
): Promise<TeardownResult> {
  const { keepAll, siblings, isDue = () => true } = options;
  using cutOff = startWriteCutOff(given);
  const context = withCallOptions(given, { signal: cutOff.signal });
  const remaining = new Set(inventory.filter(({ kept }) => !kept));
  const kept = inventory.filter((entry) => entry.kept);
  const result: Omit<TeardownResult, 'remaining'> = { kept, deferred: [], failures: [], lingering: [] };
  const remover = new Remover(context, options, kept);

  const remove = async ({ identifier }: { identifier: InventoryEntry }): Promise<void> => {
    const end = await remover.remove(identifier);
    if (end === 'kept') kept.push({ ...identifier, finished: undefined, kept: true });
    if (typeof end !== 'object' || 'deferred' in end) remaining.delete(identifier);
    if (typeof end !== 'object') return;
    if ('deferred' in end) result.deferred.push({ identifier, reason: 'Deferred', message: end.deferred });
    else if ('left' in end) result.lingering.push({ identifier, reason: 'Deleting', ...blockersOf(end.left) });
    else if (!(end.error instanceof WriteCutOffError))
      result.failures.push({ identifier, reason: reasonOf(end.error), message: messageOf(end.error) });
  };

  // Moving an object to another Work deletes nothing, and so waits for nothing.
  const moving: InventoryEntry[] = [];
  for (const entry of keepAll ? [] : remaining) if ((await remover.heirsOf(entry)).length > 0) moving.push(entry);
  const due = [...remaining].filter((entry) => !moving.includes(entry) && isDue(entry));
  const operators = keepAll ? [] : due.filter(mayBeOperator);
  const early = operators.length > 0 ? await findAwaitingOperator(context, remover, due) : new Set();
  const stages = [moving, ...inDeletionStages(due, (entry) => early.has(entry))];

  for (const chunk of chunksWithinDeadline(context, stages)) {
    const index = stages.findIndex((entries) => entries.some((entry) => entry === chunk[0]));
    const [earlier, stage = []] = [stages.slice(1, index).flat(), stages[index]];
    if (!keepAll && earlier.some((entry) => remaining.has(entry))) break;
    const here = stage[0] === chunk[0] ? operators.filter((entry) => stage.includes(entry)) : [];
    result.needed = await findNeededOperator(context, remover, here, inventory, options);
    if (result.needed) break;
    await mapByRank(
      chunk.map((identifier) => ({ identifier })),
      remove,
    );
  }
  const released = result.deferred.filter(({ identifier }) => moving.includes(identifier));
  const heirs = await Promise.all(released.map(({ identifier }) => remover.heirsOf(identifier)));
  for (const heir of new Set(heirs.flat())) await siblings.wake(heir);
  return { ...result, remaining: inventoryOf([...remaining]) };
}

/** A volume's finalizer waits for the pods to go, and the operator may need a role or a Namespace for itself. */
const NEVER_EARLY = /^(Namespace|PersistentVolume(Claim)?)$|\.rbac\.authorization\.k8s\.io$/;

/**
 * The objects whose deletion may need an operator among the workloads: those with a finalizer, and a CRD that takes its
 * objects with it. One that cannot be read now fails in its own turn.
 */
async function findAwaitingOperator(
  context: ApplyContext,
  remover: Remover,
  due: readonly Identifier[],
): Promise<Set<Identifier>> {
  const candidates = due.filter((entry) => !NEVER_EARLY.test(groupKindOf(entry)));
  const early = new Set<Identifier>();
  const look = async ({ identifier }: { identifier: Identifier }): Promise<void> => {
    const { live } =
      (await remover.find(identifier).catch((error: unknown) => throwIfPassMustEnd(context, error))) ?? {};
    if (!live) return;
    const awaits = isCrd(identifier) || operatorFinalizersOf(live).length > 0;
    if (awaits && isDeletable(identifier, live.metadata)) early.add(identifier);
  };
  await mapByRank(
    candidates.map((identifier) => ({ identifier })),
    look,
    withinShareOfTime(context, 1 / 3),
  );
  return early;
}

/**
 * The workloads of a Work that ships a CRD are taken for its operator. If the CRD stays in the manifests beside other
 * workloads, the operator has more likely been renamed.
 */
async function findNeededOperator(
  context: ApplyContext,
  remover: Remover,
  operators: readonly Identifier[],
  inventory: readonly Identifier[],
  { wanted = [], siblings }: TeardownOptions,
): Promise<ObjectMessage | undefined> {
  const definitions = [...inventory, ...(wanted.some(mayBeOperator) ? [] : wanted)].filter(isCrd);
  for (const identifier of definitions.length > 0 ? operators : []) {
    if (!(await remover.find(identifier))) continue;
    const finding = await findObjectWithFinalizer(context, definitions, siblings);
    const message =
      `it stays while ${finding}, since it may be that object's operator. ` +
      'If it is not, or another has replaced it, delete it with kubectl.';
    return finding === undefined ? undefined : { identifier, reason: 'InUse', message };
  }
  return undefined;
}

function blockersOf(left: Live): { message: string; since: number } {
  const { finalizers = [], deletionTimestamp = '' } = left.metadata;
  const reports = left.kind === 'Namespace' ? valueAt(left, ['status', 'conditions']) : undefined;
  const contents = ((reports ?? []) as { status: string; message: string }[]).filter(({ status }) => status === 'True');
  const held = finalizers.length > 0 ? `, held by ${finalizers.join(', ')}` : '';
  const message = [`it is being deleted${held}.`, ...contents.map((each) => `${each.message}.`)].join(' ');
  return { message, since: Date.parse(deletionTimestamp) };
}
