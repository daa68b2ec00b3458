// One Operation at a time on a target. The lock is a Lease that is created to take it and deleted, by uid, to free it.
// It never changes hands, so a reconcile that acts on an old reading can neither take nor free another's.
import {
  digest,
  isStatus,
  type Kube,
  Lease,
  type Live,
  microTimestamp,
  parseDuration,
  type Ref,
} from '../../api/index.ts';
import { lineOf, ticketOf } from './line.ts';
import { isFinished, UNSETTLED } from './protocol.ts';
import { Operation, type OperationObject } from './resource.ts';
import { occupiesUntil } from './state.ts';

type LeaseObject = Live<NonNullable<typeof Lease.body>>;

export type Turn =
  | { type: 'taken' }
  | { type: 'busy'; behind: string }
  /** Another reconcile is half-way through, and a moment will tell. */
  | { type: 'undecided' };

/** Changing it wakes the next in line. */
const FREED_ANNOTATION = 'outrigger.dev/target-freed-by';

export async function takeTarget(kube: Kube, operation: OperationObject, now: number): Promise<Turn> {
  const lease = await kube.get(Lease, leaseOf(operation));
  if (lease?.spec?.holderIdentity === holderOf(operation)) return { type: 'taken' };
  if (lease && !(await clearIfStale(kube, lease, now))) return { type: 'busy', behind: holderIn(lease).name };

  const rivals = await rivalsOf(kube, operation);
  // With no Lease there should be no occupant, but somebody may have deleted it.
  const occupant = rivals.find((rival) => occupiesUntil(rival) > now);
  if (occupant) return { type: 'busy', behind: occupant.metadata.name };
  const line = lineOf([...rivals, { ...operation, status: { ticket: operation.status?.ticket } }]);
  const [first] = line;
  if (first && first.metadata.uid !== operation.metadata.uid) {
    return ticketOf(first) ? { type: 'busy', behind: first.metadata.name } : { type: 'undecided' };
  }
  try {
    const leaseDurationSeconds = Math.min(
      Math.ceil(parseDuration(operation.spec.heartbeatTimeout) / 1000),
      2 ** 31 - 1,
    );
    await kube.create(Lease, {
      metadata: leaseOf(operation),
      spec: { holderIdentity: holderOf(operation), leaseDurationSeconds },
    });
    return { type: 'taken' };
  } catch (error) {
    if (isStatus(error, 409)) return { type: 'undecided' };
    throw error;
  }
}

/** Gives up the target or the place in line, and wakes whoever is next. Safe to repeat. */
export async function leaveTarget(kube: Kube, operation: OperationObject, now: number): Promise<void> {
  const lease = await kube.get(Lease, leaseOf(operation));
  if (lease?.spec?.holderIdentity === holderOf(operation)) await remove(kube, lease);
  // Listed after the deletion: an Operation that is too new for this list finds the target free by itself.
  const rivals = await rivalsOf(kube, operation);
  const [next] = lineOf(rivals);
  // One with no ticket has yet to look, and a write to it now would cost it its place.
  if (!next?.status?.ticket || rivals.some((rival) => occupiesUntil(rival) > now)) return;
  const annotations = { [FREED_ANNOTATION]: operation.metadata.uid };
  await kube.patch(Operation, next.metadata, { metadata: { annotations } }).catch((error: unknown) => {
    if (!isStatus(error, 404)) throw error;
  });
}

/** Resolves to whether the Lease is gone. */
async function clearIfStale(kube: Kube, lease: LeaseObject, now: number): Promise<boolean> {
  const { name, uid } = holderIn(lease);
  const holder = (await kube.get(Operation, { ...lease.metadata, name })) as OperationObject | undefined;
  if (holder && holder.metadata.uid === uid) {
    if (!isFinished(holder) || occupiesUntil(holder) > now) return false;
  } else {
    // Its finalizer was removed by force. Its worker may be running, and gets a whole time-out from now to stop.
    const { renewTime, leaseDurationSeconds = 0 } = lease.spec ?? {};
    if (!renewTime) {
      const spec = { renewTime: microTimestamp(now) };
      await kube.patch(Lease, lease.metadata, { metadata: { uid: lease.metadata.uid }, spec });
    }
    if (!renewTime || now < Date.parse(renewTime) + leaseDurationSeconds * 1000) return false;
  }
  await remove(kube, lease);
  return true;
}

async function remove(kube: Kube, { metadata }: LeaseObject): Promise<void> {
  await kube.delete(Lease, metadata, { uid: metadata.uid }).catch((error: unknown) => {
    // That Lease is gone, and the name is the next holder's.
    if (!isStatus(error, 409)) throw error;
  });
}

async function rivalsOf(kube: Kube, { metadata, spec }: OperationObject): Promise<OperationObject[]> {
  const all = (await kube.list(Operation, {
    namespace: metadata.namespace,
    labelSelector: UNSETTLED,
  })) as OperationObject[];
  return all.filter((other) => other.spec.target === spec.target && other.metadata.uid !== metadata.uid);
}

function leaseOf({ metadata, spec }: OperationObject): Ref {
  return { namespace: metadata.namespace, name: `outrigger-target-${digest(spec.target).slice(0, 32)}` };
}

function holderOf({ metadata }: OperationObject): string {
  return `${metadata.name}/${metadata.uid}`;
}

function holderIn({ spec }: LeaseObject): { name: string; uid: string | undefined } {
  const [name, uid] = (spec?.holderIdentity ?? '').split('/');
  return { name: name || 'unknown', uid };
}
