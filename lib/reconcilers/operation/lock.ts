// Lets one Operation at a time have a target, in order of creation. The lock is a Lease, which is
// created to take the target and deleted by its uid to free it. A Lease never passes from one
// holder to another, so a reconcile that acts on a stale read can neither take nor free another's
// lock.
import {
  compareText,
  digest,
  isStatus,
  type Kube,
  Lease,
  type Live,
  microTimestamp,
  parseDuration,
  type Ref,
  type Selector,
} from '../../api/index.ts';
import { listByField } from '../select.ts';
import { isFinished, isHeldBack, UNSETTLED } from './protocol.ts';
import { Operation, type OperationObject } from './resource.ts';
import { occupiesUntil } from './state.ts';

type LeaseObject = Live<NonNullable<typeof Lease.body>>;

export type LockAttempt =
  | { type: 'taken' }
  | { type: 'busy'; behind: string }
  /**
   * Another Operation's reconcile is in the middle of joining the queue or taking the lock. Try
   * again shortly.
   */
  | { type: 'undecided' };

const FINALIZER = 'outrigger.dev/operation';
/** Written to the next Operation in the queue, only so that the change triggers its reconcile. */
const FREED_ANNOTATION = 'outrigger.dev/target-freed-by';

/** Takes the target if it is free and this Operation is first in the queue. It is safe to repeat. */
export async function lockTarget(kube: Kube, operation: OperationObject, now: number): Promise<LockAttempt> {
  const lease = await kube.get(Lease, leaseRefOf(operation));
  if (lease?.spec?.holderIdentity === holderIdentityOf(operation)) return { type: 'taken' };
  if (lease && !(await clearIfStale(kube, lease, now))) return { type: 'busy', behind: parseHolder(lease).name };

  const competitors = await listCompetitors(kube, operation);
  // With no Lease, no Operation should be active on the target. But someone may have deleted the
  // Lease by hand.
  const occupant = competitors.find((other) => occupiesUntil(other) > now);
  if (occupant) return { type: 'busy', behind: occupant.metadata.name };
  const queue = waitingInOrder([...competitors, { ...operation, status: { ticket: operation.status?.ticket } }]);
  const [first] = queue;
  if (first && first.metadata.uid !== operation.metadata.uid) {
    return ticketOf(first) ? { type: 'busy', behind: first.metadata.name } : { type: 'undecided' };
  }
  try {
    const leaseDurationSeconds = Math.min(
      Math.ceil(parseDuration(operation.spec.heartbeatTimeout) / 1000),
      2 ** 31 - 1,
    );
    await kube.create(Lease, {
      metadata: leaseRefOf(operation),
      spec: { holderIdentity: holderIdentityOf(operation), leaseDurationSeconds },
    });
    return { type: 'taken' };
  } catch (error) {
    if (isStatus(error, 409)) return { type: 'undecided' };
    throw error;
  }
}

/**
 * Frees the target, or leaves the queue for it, and triggers a reconcile of the next Operation. It
 * is safe to repeat.
 */
export async function unlockTarget(kube: Kube, operation: OperationObject, now: number): Promise<void> {
  const lease = await kube.get(Lease, leaseRefOf(operation));
  if (lease?.spec?.holderIdentity === holderIdentityOf(operation)) await deleteLease(kube, lease);
  // The list comes after the Lease's deletion, so an Operation that is too new to be in it finds
  // the target free by itself.
  const competitors = await listCompetitors(kube, operation);
  const [next] = waitingInOrder(competitors);
  // An Operation with no ticket has not tried the lock yet, and needs no trigger. A write would
  // also raise its resourceVersion, which is about to become its ticket, and so move it back in the
  // queue.
  if (!next?.status?.ticket || competitors.some((other) => occupiesUntil(other) > now)) return;
  const annotations = { [FREED_ANNOTATION]: operation.metadata.uid };
  await kube.patch(Operation, next.metadata, { metadata: { annotations } }).catch((error: unknown) => {
    if (!isStatus(error, 404)) throw error;
  });
}

/** Deletes a Lease whose holder no longer needs it. Resolves to whether the Lease is gone. */
async function clearIfStale(kube: Kube, lease: LeaseObject, now: number): Promise<boolean> {
  const { name, uid } = parseHolder(lease);
  const holder = (await kube.get(Operation, { ...lease.metadata, name })) as OperationObject | undefined;
  if (holder && holder.metadata.uid === uid) {
    if (!isFinished(holder) || occupiesUntil(holder) > now) return false;
  } else {
    // The holder is gone and has left its Lease, so its finalizer was removed by force. Its worker
    // may still be running, and is given a whole heartbeat timeout to stop. `renewTime` records
    // when that began.
    const { renewTime, leaseDurationSeconds = 0 } = lease.spec ?? {};
    if (!renewTime) {
      const spec = { renewTime: microTimestamp(now) };
      await kube.patch(Lease, lease.metadata, { metadata: { uid: lease.metadata.uid }, spec });
    }
    if (!renewTime || now < Date.parse(renewTime) + leaseDurationSeconds * 1000) return false;
  }
  await deleteLease(kube, lease);
  return true;
}

async function deleteLease(kube: Kube, { metadata }: LeaseObject): Promise<void> {
  await kube.delete(Lease, metadata, { uid: metadata.uid }).catch((error: unknown) => {
    // A conflict means that this Lease is gone, and the next holder has created one of the same
    // name.
    if (!isStatus(error, 409)) throw error;
  });
}

/** The other unsettled Operations on the same target. */
async function listCompetitors(kube: Kube, { metadata, spec }: OperationObject): Promise<OperationObject[]> {
  const unsettled = { namespace: metadata.namespace, labelSelector: UNSETTLED };
  const list = (selector: Selector) => kube.list(Operation, selector) as Promise<OperationObject[]>;
  const all = await listByField(list, unsettled, 'spec.target', [spec.target]);
  return all.filter((other) => other.spec.target === spec.target && other.metadata.uid !== metadata.uid);
}

function leaseRefOf({ metadata, spec }: OperationObject): Ref {
  return { namespace: metadata.namespace, name: `outrigger-target-${digest(spec.target).slice(0, 32)}` };
}

function holderIdentityOf({ metadata }: OperationObject): string {
  return `${metadata.name}/${metadata.uid}`;
}

function parseHolder({ spec }: LeaseObject): { name: string; uid: string | undefined } {
  const [name, uid] = (spec?.holderIdentity ?? '').split('/');
  return { name: name || 'unknown', uid };
}

/**
 * The Operations that wait for a target, in order of creation. A creation time has only whole
 * seconds, and one `kubectl apply` creates many Operations in a second, so ties are broken by their
 * tickets.
 */
function waitingInOrder(operations: readonly OperationObject[]): OperationObject[] {
  return operations
    .filter((operation) => (operation.status?.phase ?? 'Pending') === 'Pending' && !isHeldBack(operation))
    .sort(
      (a, b) =>
        compareText(a.metadata.creationTimestamp ?? '', b.metadata.creationTimestamp ?? '') ||
        // A resourceVersion can be too large for a number, so the two are padded and compared as
        // text.
        compareText((ticketOf(a) ?? '').padStart(32), (ticketOf(b) ?? '').padStart(32)),
    );
}

/**
 * An Operation's ticket is the resourceVersion that it had when it was first reconciled. It is
 * saved in `status.ticket`, because every write changes the resourceVersion.
 *
 * The ticket is unknown between the runtime's adding the finalizer and the saving of the ticket.
 * The Operation then sorts first within its second, so that no later one overtakes it.
 */
function ticketOf({ metadata, status }: OperationObject): string | undefined {
  return status?.ticket ?? (metadata.finalizers?.includes(FINALIZER) ? undefined : metadata.resourceVersion);
}
