// An owner that is deleted and created again adopts its predecessor's Works, without recreating
// them. It recognises them by the ownership annotation, which names the owner's reconciler,
// cluster, namespace and name but no uid, and so still matches.
import { type Context, type Instance, isOwnedBy, type Kind, type Metadata, titleOf } from '../../api/index.ts';
import { REPLACED, Work } from '../work/resource.ts';
import type { LiveWork } from './status.ts';

type OwnerReference = NonNullable<Metadata['ownerReferences']>[number];

/** Makes a Work that is being deleted leave its objects for the Work that replaces it. */
const KEEP_OBJECTS_PATCH = [
  { op: 'add', path: '/spec/deletionPolicy', value: 'Keep' },
  { op: 'add', path: `/metadata/annotations/${REPLACED.replace('/', '~1')}`, value: 'true' },
];

export function isControlledBy({ metadata }: LiveWork, owner: Instance): boolean {
  return controllerOf(metadata)?.uid === owner.metadata.uid;
}

/**
 * Whether an earlier owner of the same name created the Work, and no live object controls it now.
 * Either that owner was deleted with `--cascade=orphan`, or the hub was restored from a backup and
 * the Work's owner reference has a uid that no longer exists.
 */
export function isOrphanOf(work: LiveWork, owner: Instance, key: Context['key']): boolean {
  if (!isOwnedBy(work.metadata, key) || isControlledBy(work, owner)) return false;
  const controller = controllerOf(work.metadata);
  return !controller || refersTo(controller, owner);
}

/**
 * Makes the owner the controller of Works for which `isOrphanOf` holds, and returns them as they
 * then stand. `slim` may drop from each what the caller does not need.
 */
export async function adoptWorks(
  { kube }: Pick<Context, 'kube'>,
  resource: Kind<unknown>,
  owner: Instance,
  orphans: readonly LiveWork[],
  slim: (work: LiveWork) => LiveWork = (work) => work,
): Promise<LiveWork[]> {
  if (orphans.length === 0) return [];
  const { apiVersion, kind, metadata } = owner;
  // The owner is read again, because a deletion with `--cascade=orphan` may have begun since this
  // reconcile read it. The orphans would then be its own Works. If it adopted them, its finalizer
  // would delete the very Works that the user asked to keep.
  const fresh = (await kube.get(resource, metadata))?.metadata;
  if (fresh?.uid !== metadata.uid || fresh.deletionTimestamp) {
    throw new Error(`${titleOf(kind, metadata)} is being deleted, so it does not adopt any Work.`);
  }
  const reference = { apiVersion, kind, name: metadata.name, uid: metadata.uid, controller: true };
  const adopted: LiveWork[] = [];
  for (const orphan of orphans) {
    const { uid, ownerReferences, deletionTimestamp } = orphan.metadata;
    const others = (ownerReferences ?? []).filter((each) => !refersTo(each, owner));
    // The garbage collector deletes a Work whose owner's uid no longer exists, and may have got
    // there first. The deletion cannot be undone, but the Work's objects can be kept for its
    // replacement.
    const isBeingCollected = deletionTimestamp && controllerOf(orphan.metadata);
    const patched = await kube.patch(Work, orphan.metadata, [
      { op: 'test', path: '/metadata/uid', value: uid },
      { op: 'test', path: '/metadata/ownerReferences', value: ownerReferences ?? null },
      { op: 'test', path: '/metadata/deletionTimestamp', value: deletionTimestamp ?? null },
      { op: 'add', path: '/metadata/ownerReferences', value: [...others, reference] },
      ...(isBeingCollected ? KEEP_OBJECTS_PATCH : []),
    ]);
    adopted.push(slim(patched));
  }
  return adopted;
}

/** The error for a Work that has the name which the owner needs. Its advice deletes no workload. */
export function describeCollision({ metadata }: LiveWork, owner: Instance): string {
  const title = titleOf(Work.kind, metadata);
  const controller = controllerOf(metadata);
  if (controller && !refersTo(controller, owner)) {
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

/** As in `lib/api/object.ts`, which the public API, and so a built-in reconciler, does not have. */
function controllerOf({ ownerReferences }: Metadata): OwnerReference | undefined {
  return ownerReferences?.find(({ controller }) => controller);
}

/** Whether the reference is to an object of the owner's group, kind and name, whatever its uid. */
function refersTo(reference: OwnerReference, { apiVersion, kind, metadata }: Instance): boolean {
  const sameGroup = reference.apiVersion.split('/')[0] === apiVersion.split('/')[0];
  return sameGroup && reference.kind === kind && reference.name === metadata.name;
}
