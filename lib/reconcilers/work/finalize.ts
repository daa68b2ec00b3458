// Deletes the objects of a Work that is being deleted, or leaves them in the cluster without an
// owner.

import {
  type Context,
  CustomResourceDefinition,
  counted,
  failed,
  messageOf,
  type Outcome,
  PermanentError,
  ready,
  waiting,
} from '../../api/index.ts';
import {
  type ApplyContext,
  buildReport,
  type HookObject,
  type Identifier,
  identityOf,
  inventoryOf,
  isHookObject,
  type Manifest,
  mayHostHooks,
  type ObjectStatus,
  planObjects,
  readNamespaceState,
  readStates,
  stepsOf,
  summarize,
  tearDown,
} from '../../apply/index.ts';
import { MissingContentError } from '../bundle/store.ts';
import { readContent, withSecretValues } from './content.ts';
import { findDependant } from './dependencies.ts';
import { resumeDeletion } from './hooks.ts';
import { StaleWorkError, WorkLedger } from './ledger.ts';
import { pollPeriodAfter, RESUME } from './outcome.ts';
import { REPLACED, type WorkObject, type WorkStatus } from './resource.ts';
import { siblingWorksOf } from './siblings.ts';
import { createApplyContext, verifyClusterUid } from './target.ts';

export const CRD_NAME = 'works.outrigger.dev';
const KEEP_ADVICE = 'To leave the objects in place instead, set spec.deletionPolicy to Keep.';
/**
 * How long a deleted Work waits for a sibling to take over the objects that were released to it. If
 * the sibling is deleted meanwhile, they are then still cleaned up. The wait is short, since a
 * ResourceBinding's rollout may be waiting for this deletion, and the sibling can still take the
 * objects over afterwards.
 */
const HANDOVER_MS = 30_000;

export async function finalize(work: WorkObject, context: Context<WorkStatus>): Promise<Outcome<WorkStatus>> {
  const { applyStrategy, deletionPolicy, suspend } = work.spec;
  const hasDeleteHooksLeft = work.status?.hooks?.occasion === 'delete' && !work.status.hooks.finished;
  const isEmpty = readStates(work.status).inventory.length === 0 && !hasDeleteHooksLeft;
  if (isEmpty || applyStrategy.type === 'ReportDiff') return ready();
  if (deletionPolicy === 'Keep' && work.metadata.annotations?.[REPLACED] === 'true') return ready();
  // Deleting the CRD deletes every Work. Removing Outrigger must leave the workloads running.
  const crd = await context.kube.get(CustomResourceDefinition, { name: CRD_NAME });
  const keepAll = deletionPolicy === 'Keep' || Boolean(crd?.metadata.deletionTimestamp);
  if (suspend && !keepAll)
    return waiting(`Nothing is deleted while spec.suspend is true. ${KEEP_ADVICE}`, { reason: 'Suspended' });

  try {
    const dependant = keepAll ? undefined : await findDependant(work, context);
    if (dependant) {
      const message = `It stays while ${dependant} depends on it. Delete that too, or take this one out of its dependsOn. ${KEEP_ADVICE}`;
      return waiting(message, {
        reason: 'WaitingForDependants',
        checkEvery: pollPeriodAfter(msSinceDeletion(work, context)),
      });
    }
    return await removeObjects(work, context, keepAll);
  } catch (error) {
    if (error instanceof StaleWorkError) return waiting(error.message, RESUME);
    if (!keepAll) return { ...failed(error), message: `${messageOf(error)}\n${KEEP_ADVICE}` };
    // `Keep` is also how to delete a Work whose cluster is gone for good, so a failure must not
    // hold the Work back.
    context.log.warn('Kept objects still carry the mark of their Work', { detail: messageOf(error) });
    return ready();
  }
}

/** Runs the hooks that come before a deletion, removes the objects, and runs the hooks that come after. */
async function removeObjects(
  work: WorkObject,
  context: Context<WorkStatus>,
  keepAll: boolean,
): Promise<Outcome<WorkStatus>> {
  const { spec } = work;
  const applyContext = createApplyContext(work, context);
  const ledger = new WorkLedger(work, context, await verifyClusterUid(work, applyContext));
  const { manifests, hooks } = keepAll
    ? { manifests: [], hooks: [] }
    : await readForDeletion(work, applyContext, context);
  const runner = await resumeDeletion({ applyContext, spec, ledger, hooks });
  const before = await runner?.advance('preDelete');
  if (before?.pending) return awaitHooks(before.statuses, ledger);

  // What the last hooks create is removed only once they have finished.
  const lastHooks = runner?.run.finished ? [] : stepsOf(hooks, 'postDelete', 'delete').flatMap((step) => step.hooks);
  const spared = new Set(lastHooks.map(({ identifier }) => identityOf(identifier)));
  const isSpared = (entry: Identifier): boolean => spared.has(identityOf(entry));
  const isLastChance = msSinceDeletion(work, context) >= HANDOVER_MS;
  const result = await tearDown(
    applyContext,
    ledger.inventory.filter((entry) => !isSpared(entry)),
    {
      keepAll,
      isLastChance,
      manifests,
      propagationPolicy: spec.propagationPolicy,
      siblings: siblingWorksOf(work, context),
      // A Namespace or a CRD that the last hooks need goes after them.
      isDue: (entry) => lastHooks.length === 0 || !mayHostHooks(entry),
    },
  );
  const { remaining, kept, deferred, failures, terminating, neededOperator } = result;
  const left = [...remaining, ...kept, ...deferred.map(({ identifier }) => identifier)];
  ledger.inventory = inventoryOf([...ledger.inventory.filter(isSpared), ...left]);
  const status = ledger.stored();
  if (failures.length > 0) {
    const { reason, message } = summarize(failures);
    if (keepAll) throw new Error(message);
    return failed(`${message}\n${KEEP_ADVICE}`, { reason, status });
  }
  if (terminating.length > 0) {
    const checkEvery = pollPeriodAfter(context.now() - Math.max(...terminating.map(({ since }) => since)));
    return waiting(summarize(terminating).message, { reason: 'Deleting', status, checkEvery });
  }
  if (neededOperator) {
    const { reason, message } = summarize([neededOperator]);
    return waiting(`${message}\n${KEEP_ADVICE}`, { reason, status, checkEvery: '10s' });
  }
  if (runner && lastHooks.length > 0 && remaining.every(mayHostHooks)) {
    const after = await runner.advance('postDelete');
    if (after.pending) return awaitHooks(after.statuses, ledger);
    await runner.finish();
    return waiting('Its last hooks have run.', { ...RESUME, status: ledger.stored() });
  }
  if (remaining.length > 0) return waiting(`${counted(remaining.length, 'object')} left.`, { ...RESUME, status });
  if (deferred.length === 0 || isLastChance) return ready();
  const checkEvery = pollPeriodAfter(msSinceDeletion(work, context));
  return waiting(summarize(deferred).message, { reason: 'Deleting', status, checkEvery });
}

/**
 * The manifests, and the hooks of a deletion. Content that is missing or invalid will not come right
 * for a Work that is being deleted, so the objects are then removed without it. Nothing can be created
 * in a namespace that is going, so hooks that need one are passed over too.
 */
async function readForDeletion(
  { spec }: WorkObject,
  applyContext: ApplyContext,
  context: Context,
): Promise<{ manifests: Manifest[]; hooks: HookObject[] }> {
  let manifests: Manifest[] = [];
  const withoutHooks = (why: string): { manifests: Manifest[]; hooks: [] } => {
    context.event({ type: 'Warning', reason: 'HooksSkipped', message: `No delete hook is run: ${why}` });
    return { manifests, hooks: [] };
  };
  try {
    ({ manifests } = await readContent(spec, context));
    const due = manifests.filter(
      (each) => !each.error && each.hook?.triggers.some(({ phase }) => phase.endsWith('Delete')),
    );
    const hooks = (await planObjects(applyContext, await withSecretValues(due, spec, context))).filter(isHookObject);
    for (const namespace of new Set(hooks.map(({ identifier }) => identifier.namespace).filter(Boolean))) {
      const state = await readNamespaceState(applyContext, namespace);
      if (state !== 'active') return withoutHooks(`the namespace "${namespace}" is ${state}.`);
    }
    return { manifests, hooks };
  } catch (error) {
    if (error instanceof PermanentError || error instanceof MissingContentError) return withoutHooks(error.message);
    throw error;
  }
}

function awaitHooks(statuses: readonly ObjectStatus[], ledger: WorkLedger): Outcome<WorkStatus> {
  const { failures, unready } = buildReport(statuses, false);
  const { reason, message } = summarize([...failures, ...unready]);
  const status = ledger.stored();
  if (failures.length > 0) return failed(`${message}\n${KEEP_ADVICE}`, { reason, status });
  const isOverdue = unready.some(({ state }) => state === 'overdue');
  return waiting(message, { reason: isOverdue ? reason : 'Deleting', status, checkEvery: isOverdue ? '5m' : '5s' });
}

function msSinceDeletion({ metadata }: WorkObject, context: Context): number {
  return context.now() - Date.parse(metadata.deletionTimestamp ?? '');
}
