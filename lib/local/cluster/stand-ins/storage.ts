// Stands in for the volume binder and for a provisioner, with volumes that hold nothing. The real
// binder must not run here: it reclaims a `hostPath` volume by deleting the folder, which would be
// on the user's machine.

import { PersistentVolumeClaim, Pod } from '../../../api/kinds.ts';
import type { Kube } from '../../../api/kube.ts';
import type { Kind } from '../../../api/object.ts';
import { type BodyOf, patchStatus, RETRY_MS, type StandIn } from './stand-in.ts';
import {
  bytesOf,
  canProvision,
  chooseVolume,
  isReservedFor,
  type StorageClassBody,
  type Volume,
  type VolumeBody,
  type VolumeClaim,
} from './volume-choice.ts';

const DRIVER = 'stand-in.outrigger.dev';

export const PersistentVolume: Kind<VolumeBody> = {
  apiVersion: 'v1',
  kind: 'PersistentVolume',
  plural: 'persistentvolumes',
  namespaced: false,
};
export const StorageClass: Kind<StorageClassBody> = {
  apiVersion: 'storage.k8s.io/v1',
  kind: 'StorageClass',
  plural: 'storageclasses',
  namespaced: false,
};

export function claimStandIn(kube: Kube): StandIn<BodyOf<typeof PersistentVolumeClaim>> {
  return {
    kind: PersistentVolumeClaim,
    async sync(claim): Promise<number | undefined> {
      if (claim.metadata.deletionTimestamp) return undefined;
      if (claim.status?.phase === 'Bound') {
        await expand(kube, claim);
        return undefined;
      }
      const volume = await findOrProvisionVolume(kube, claim);
      if (!volume) return RETRY_MS;
      await bind(kube, claim, volume);
      return undefined;
    },
    async forget({ namespace, name }): Promise<void> {
      for (const volume of await kube.list(PersistentVolume)) {
        const { claimRef } = volume.spec;
        if (claimRef?.namespace === namespace && claimRef?.name === name) await syncVolume(kube, volume);
      }
    },
  };
}

export function volumeStandIn(kube: Kube): StandIn<VolumeBody> {
  return { kind: PersistentVolume, sync: (volume) => syncVolume(kube, volume) };
}

/**
 * Resolves to undefined while the claim has to wait, for its first pod or for a volume that cannot
 * be provisioned.
 */
async function findOrProvisionVolume(kube: Kube, claim: VolumeClaim): Promise<Volume | undefined> {
  const { storageClassName, accessModes, volumeMode, resources, volumeName } = claim.spec ?? {};
  const storageClass = storageClassName ? await kube.get(StorageClass, { name: storageClassName }) : undefined;
  const existing = chooseVolume(claim, await kube.list(PersistentVolume));
  if (existing && (volumeName || isReservedFor(existing, claim))) return existing;
  if (storageClass?.volumeBindingMode === 'WaitForFirstConsumer' && !(await hasConsumer(kube, claim))) return undefined;
  if (existing || !canProvision(claim, storageClass)) return existing;
  const name = `pvc-${claim.metadata.uid}`;
  const spec = {
    storageClassName,
    accessModes,
    volumeMode,
    capacity: { storage: resources?.requests?.storage ?? '0' },
    persistentVolumeReclaimPolicy: storageClass?.reclaimPolicy ?? 'Delete',
    claimRef: referenceTo(claim),
    csi: { driver: DRIVER, volumeHandle: name },
  };
  return kube.create(PersistentVolume, { metadata: { name }, spec });
}

async function hasConsumer(kube: Kube, { metadata: { namespace, name } }: VolumeClaim): Promise<boolean> {
  const pods = await kube.list(Pod, { namespace });
  return pods.some(({ spec }) => spec?.volumes?.some((volume) => volume.persistentVolumeClaim?.claimName === name));
}

/** The volume is reserved first, so that an interrupted bind resumes with the same volume. */
async function bind(kube: Kube, claim: VolumeClaim, { metadata, spec }: Volume): Promise<void> {
  await kube.patch(PersistentVolume, metadata, {
    metadata: { resourceVersion: spec.claimRef ? undefined : metadata.resourceVersion },
    spec: { claimRef: referenceTo(claim) },
  });
  const bound = await kube.patch(PersistentVolumeClaim, claim.metadata, {
    metadata: {
      resourceVersion: claim.metadata.resourceVersion,
      annotations: { 'pv.kubernetes.io/bind-completed': 'yes' },
    },
    spec: { volumeName: metadata.name },
  });
  const { accessModes, capacity } = spec;
  await patchStatus(kube, PersistentVolumeClaim, bound, { phase: 'Bound', accessModes, capacity });
}

/**
 * Grows a bound claim and its volume to the requested size. Admission has checked that the class
 * allows it.
 */
async function expand(kube: Kube, claim: VolumeClaim): Promise<void> {
  const { volumeName: name, resources } = claim.spec ?? {};
  const capacity = { storage: resources?.requests?.storage };
  if (!name || bytesOf(capacity.storage) <= bytesOf(claim.status?.capacity?.storage)) return;
  if (!(await kube.get(PersistentVolume, { name }))) return;
  await kube.patch(PersistentVolume, { name }, { spec: { capacity } });
  await patchStatus(kube, PersistentVolumeClaim, claim, { capacity });
}

async function syncVolume(kube: Kube, volume: Volume): Promise<undefined> {
  const { claimRef: { namespace, name = '', uid } = {}, csi, persistentVolumeReclaimPolicy } = volume.spec;
  const claim = uid ? await kube.get(PersistentVolumeClaim, { namespace, name }) : undefined;
  const phase = !uid ? 'Available' : claim?.metadata.uid === uid ? 'Bound' : 'Released';
  // The phase is updated first, because a volume whose phase is still `Bound` is protected from
  // deletion.
  if (volume.status?.phase !== phase) await patchStatus(kube, PersistentVolume, volume, { phase });
  if (phase === 'Released' && persistentVolumeReclaimPolicy === 'Delete' && csi?.driver === DRIVER)
    await kube.delete(PersistentVolume, volume.metadata, { uid: volume.metadata.uid });
}

function referenceTo({
  apiVersion,
  kind,
  metadata: { namespace, name, uid },
}: VolumeClaim): VolumeBody['spec']['claimRef'] {
  return { apiVersion, kind, namespace, name, uid };
}
