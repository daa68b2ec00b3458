// Pure functions that decide which volume a claim gets.

import type * as k8s from '@kubernetes/client-node';
import type { PersistentVolumeClaim } from '../../../api/kinds.ts';
import type { Live } from '../../../api/object.ts';
import { type LabelSelector, matchesLabels } from '../../../api/values/labels.ts';
import { amountOf } from '../../../api/values/quantity.ts';
import type { BodyOf } from './stand-in.ts';

export type VolumeClaim = Live<BodyOf<typeof PersistentVolumeClaim>>;
export type VolumeBody = { spec: k8s.V1PersistentVolumeSpec; status?: { phase?: string } };
export type Volume = Live<VolumeBody>;
export type StorageClassBody = Pick<k8s.V1StorageClass, 'provisioner' | 'reclaimPolicy' | 'volumeBindingMode'>;

/** The volume that is reserved for the claim, else the one that it names, else the smallest free one that fits. */
export function chooseVolume(claim: VolumeClaim, volumes: readonly Volume[]): Volume | undefined {
  const named = claim.spec?.volumeName;
  const candidates = volumes.filter(
    ({ metadata }) => !metadata.deletionTimestamp && (!named || metadata.name === named),
  );
  const free = candidates.filter((volume) => !volume.spec.claimRef && fits(volume, claim));
  return (
    candidates.find((volume) => isReservedFor(volume, claim)) ??
    free.sort((a, b) => bytesOf(a.spec.capacity?.storage) - bytesOf(b.spec.capacity?.storage))[0]
  );
}

/**
 * Whether to create a volume for the claim. A storage class that does not exist is assumed to
 * provision, because manifests name the classes of a real cluster, such as `gp3`, which an embedded
 * cluster lacks.
 */
export function canProvision({ spec }: VolumeClaim, storageClass: StorageClassBody | undefined): boolean {
  if (spec?.volumeName || spec?.selector || spec?.storageClassName === '') return false;
  return storageClass?.provisioner !== 'kubernetes.io/no-provisioner';
}

export function isReservedFor({ spec: { claimRef } }: Volume, { metadata }: VolumeClaim): boolean {
  const { namespace, name, uid = metadata.uid } = claimRef ?? {};
  return namespace === metadata.namespace && name === metadata.name && uid === metadata.uid;
}

function fits({ metadata: { labels = {} }, spec: offered }: Volume, { spec: wanted = {} }: VolumeClaim): boolean {
  return (
    (offered.storageClassName ?? '') === (wanted.storageClassName ?? '') &&
    offered.volumeMode === wanted.volumeMode &&
    (wanted.accessModes ?? []).every((mode) => offered.accessModes?.includes(mode)) &&
    bytesOf(offered.capacity?.storage) >= bytesOf(wanted.resources?.requests?.storage) &&
    matchesLabels((wanted.selector ?? {}) as LabelSelector, labels)
  );
}

/** The number of bytes in a quantity as the API server writes it, such as `10Gi`, `500M` or `1e9`. */
export function bytesOf(quantity: string = '0'): number {
  return amountOf(quantity);
}
