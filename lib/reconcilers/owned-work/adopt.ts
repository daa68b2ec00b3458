// An owner that is created again takes back the Works of its predecessor, in place. A Work shows whose it was by the
// ownership annotation, which holds the owner's kind, cluster, namespace and name, and no uid.
import { type Context, type Instance, isOwnedBy, type Kind, type Metadata, titleOf } from '../../api/index.ts';
import { REPLACED, Work } from '../work/resource.ts';
import type { LiveWork } from './status.ts';

type OwnerReference = NonNullable<Metadata['ownerReferences']>[number];

const SAVE_OBJECTS = [
  { op: 'add', path: '/spec/deletionPolicy', value: 'Keep' },
  { op: 'add', path: `/metadata/annotations/${REPLACED.replace('/', '~1')}`, value: 'true' },
];

export function isControlledBy({ metadata }: LiveWork, owner: Instance): boolean {
  return controllerOf(metadata)?.uid === owner.metadata.uid;
}

/**
 * Whether an earlier owner of this name made the Work, and nobody has it now. That owner was deleted with
 * `--cascade=orphan`, or the hub was restored from a backup and the Work's reference has a uid that no longer exists.
 */
export function isOrphanOf(work: LiveWork, owner: Instance, key: Context['key']): boolean {
  if (!isOwnedBy(work.metadata, key) || isControlledBy(work, owner)) return false;
  const controller = controllerOf(work.metadata);
  return !controller || names(controller, owner);
}

/** Makes the owner the controller of Works for which `isOrphanOf` holds, and returns them as they then stand. */
export async function adoptWorks(
  { kube }: Pick<Context, 'kube'>,
  resource: Kind<unknown>,
  owner: Instance,
  orphans: readonly LiveWork[],
): Promise<LiveWork[]> {
  if (orphans.length === 0) return [];
  const { apiVersion, kind, metadata } = owner;
  // These may be the owner's own Works, orphaned by a deletion that began after this reconcile had read it. If it took
  // them back, its finalizer would delete the very Works that were meant to stay.
  const fresh = (await kube.get(resource, metadata))?.metadata;
  if (fresh?.uid !== metadata.uid || fresh.deletionTimestamp) {
    throw new Error(`${titleOf(kind, metadata)} is being deleted, and takes no Work back.`);
  }
  const reference = { apiVersion, kind, name: metadata.name, uid: metadata.uid, controller: true };
  const adopted: LiveWork[] = [];
  for (const orphan of orphans) {
    const { uid, ownerReferences, deletionTimestamp } = orphan.metadata;
    const others = (ownerReferences ?? []).filter((each) => !names(each, owner));
    // The garbage collector deletes a Work whose owner's uid has gone. That cannot be undone, but its objects can stay
    // for the Work that replaces it.
    const collected = deletionTimestamp && controllerOf(orphan.metadata);
    adopted.push(
      await kube.patch(Work, orphan.metadata, [
        { op: 'test', path: '/metadata/uid', value: uid },
        { op: 'test', path: '/metadata/ownerReferences', value: ownerReferences ?? null },
        { op: 'test', path: '/metadata/deletionTimestamp', value: deletionTimestamp ?? null },
        { op: 'add', path: '/metadata/ownerReferences', value: [...others, reference] },
        ...(collected ? SAVE_OBJECTS : []),
      ]),
    );
  }
  return adopted;
}

/** Why an owner cannot have a Work of this name, with a way out that deletes no workload. */
export function describeCollision({ metadata }: LiveWork, owner: Instance): string {
  const title = titleOf(Work.kind, metadata);
  const controller = controllerOf(metadata);
  if (controller && !names(controller, owner)) {
    return (
      `${title} belongs to ${controller.kind} ${controller.name}, and is left alone. ` +
      `Serve this cluster from a ${owner.kind} of another name.`
    );
  }
  const work = `-n ${metadata.namespace} works.outrigger.dev/${metadata.name}`;
  return (
    `${title} is not this ${owner.kind}'s, and is left alone. To free its name and keep its objects running, run:\n` +
    `kubectl patch ${work} --type merge -p '{"spec":{"deletionPolicy":"Keep"}}' && kubectl delete ${work}`
  );
}

function controllerOf({ ownerReferences }: Metadata): OwnerReference | undefined {
  return ownerReferences?.find(({ controller }) => controller);
}

/** Whether the reference is to an object of the owner's group, kind and name, whatever its uid. */
function names(reference: OwnerReference, { apiVersion, kind, metadata }: Instance): boolean {
  const sameGroup = reference.apiVersion.split('/')[0] === apiVersion.split('/')[0];
  return sameGroup && reference.kind === kind && reference.name === metadata.name;
}
