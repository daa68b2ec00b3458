// Takes a deleted Work's objects down, or lets go of them.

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
import { inShort, inventoryOf, readManifests, tearDown } from '../../apply/index.ts';
import { periodAfter, RESUME } from './outcome.ts';
import { REPLACED, type WorkObject, type WorkStatus } from './resource.ts';
import { neighboursOf } from './siblings.ts';
import { clusterUidOf, siteOf } from './target.ts';

export const CRD_NAME = 'works.outrigger.dev';
const WAY_OUT = 'To leave the objects in place instead, set spec.deletionPolicy to Keep.';
/**
 * How long to wait for another Work to take what was left for it, in case that Work is deleted too. No longer, since
 * its binding's rollout may be waiting for this deletion. The object can still be taken afterwards.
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
    return waiting(`Nothing is deleted while spec.suspend is true. ${WAY_OUT}`, { reason: 'Suspended' });

  try {
    const site = siteOf(work, context);
    await clusterUidOf(work, site);
    const manifests = readManifests(work.spec.manifests);
    const waitedMs = context.now() - Date.parse(work.metadata.deletionTimestamp ?? '');
    const isLastChance = waitedMs >= HANDOVER_MS;
    const options = { keepAll, isLastChance, propagationPolicy, manifests, neighbours: neighboursOf(work, context) };
    const { remaining, kept, deferred, failures, lingering, needed } = await tearDown(site, inventory, options);
    const status = { inventory: inventoryOf([...remaining, ...kept, ...deferred.map(({ identifier }) => identifier)]) };
    if (keepAll && failures.length > 0) throw new Error(inShort(failures).message);
    if (failures.length > 0)
      return failed(`${inShort(failures).message}\n${WAY_OUT}`, { reason: inShort(failures).reason, status });
    if (lingering.length > 0) {
      const checkEvery = periodAfter(context.now() - Math.max(...lingering.map(({ since }) => since)));
      return waiting(inShort(lingering).message, { reason: 'Deleting', status, checkEvery });
    }
    if (needed)
      return waiting(`${inShort([needed]).message}\n${WAY_OUT}`, { reason: needed.reason, status, checkEvery: '10s' });
    if (remaining.length > 0) return waiting(`${counted(remaining.length, 'object')} left.`, { ...RESUME, status });
    return deferred.length > 0 && !isLastChance
      ? waiting(inShort(deferred).message, { reason: 'Deleting', status, checkEvery: periodAfter(waitedMs) })
      : ready();
  } catch (error) {
    if (!keepAll) return { ...failed(error), message: `${messageOf(error)}\n${WAY_OUT}` };
    // Keep is also the way out when the cluster is gone for good.
    context.log.warn('Kept objects still carry the mark of their Work', { detail: messageOf(error) });
    return ready();
  }
}
