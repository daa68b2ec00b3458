// Deletes the objects of a Work that is being deleted, or leaves them in the cluster without an
// owner.

import {
  type Context,
  CustomResourceDefinition,
  counted,
  failed,
  messageOf,
  type Outcome,
  ready,
  waiting,
} from '../../api/index.ts';
import { inventoryOf, readManifests, summarize, tearDown } from '../../apply/index.ts';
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
  const { inventory = [] } = work.status ?? {};
  const { applyStrategy, deletionPolicy, propagationPolicy, suspend } = work.spec;
  if (inventory.length === 0 || applyStrategy.type === 'ReportDiff') return ready();
  if (deletionPolicy === 'Keep' && work.metadata.annotations?.[REPLACED] === 'true') return ready();
  // Deleting the CRD deletes every Work. Removing Outrigger must leave the workloads running.
  const crd = await context.kube.get(CustomResourceDefinition, { name: CRD_NAME });
  const keepAll = deletionPolicy === 'Keep' || Boolean(crd?.metadata.deletionTimestamp);
  if (suspend && !keepAll)
    return waiting(`Nothing is deleted while spec.suspend is true. ${KEEP_ADVICE}`, { reason: 'Suspended' });

  try {
    const applyContext = createApplyContext(work, context);
    await verifyClusterUid(work, applyContext);
    const manifests = readManifests(work.spec.manifests);
    const waitedMs = context.now() - Date.parse(work.metadata.deletionTimestamp ?? '');
    const isLastChance = waitedMs >= HANDOVER_MS;
    const options = { keepAll, isLastChance, propagationPolicy, manifests, siblings: siblingWorksOf(work, context) };
    const result = await tearDown(applyContext, inventory, options);
    const { remaining, kept, deferred, failures, terminating, neededOperator } = result;
    const status = { inventory: inventoryOf([...remaining, ...kept, ...deferred.map(({ identifier }) => identifier)]) };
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
    if (remaining.length > 0) return waiting(`${counted(remaining.length, 'object')} left.`, { ...RESUME, status });
    if (deferred.length === 0 || isLastChance) return ready();
    return waiting(summarize(deferred).message, { reason: 'Deleting', status, checkEvery: pollPeriodAfter(waitedMs) });
  } catch (error) {
    if (!keepAll) return { ...failed(error), message: `${messageOf(error)}\n${KEEP_ADVICE}` };
    // `Keep` is also how to delete a Work whose cluster is gone for good, so a failure must not
    // hold the Work back.
    context.log.warn('Kept objects still carry the mark of their Work', { detail: messageOf(error) });
    return ready();
  }
}
