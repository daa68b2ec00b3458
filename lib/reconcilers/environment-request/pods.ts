// The pods of a request. A pod's status is the only record of its result, and Kubernetes may collect a
// finished pod at any time. So each is created with a finalizer, which is removed once status has all
// that is needed from it.
import { isStatus, type Kube, type Live, Pod } from '../../api/index.ts';
import type { RequestObject } from './resource.ts';

export type PodObject = Live<NonNullable<typeof Pod.body>> & { metadata: { deletionGracePeriodSeconds?: number } };
type ContainerStatus = NonNullable<NonNullable<PodObject['status']>['containerStatuses']>[number];

export const REQUEST_LABEL = 'outrigger.dev/request-uid';
export const PROVIDER_LABEL = 'outrigger.dev/provider';
export const RESULT_FINALIZER = 'outrigger.dev/result';
export const CONTAINER = 'provider';

/** The Job controller removes its own finalizer at about the same time, so a conflict is normal. */
const CONFLICT_RETRIES = 5;

export function listPods(kube: Kube, { metadata: { namespace, uid } }: RequestObject): Promise<PodObject[]> {
  return kube.list(Pod, { namespace, labelSelector: `${REQUEST_LABEL}=${uid}` });
}

export function jobNameOf({ metadata }: PodObject): string {
  return metadata.labels?.['job-name'] ?? '';
}

/** The provider's container. It is found by name, since a webhook may have added others. */
export function containerOf(pod: PodObject | undefined): ContainerStatus | undefined {
  return pod?.status?.containerStatuses?.find(({ name }) => name === CONTAINER);
}

export function hasPodEnded({ status }: PodObject): boolean {
  return status?.phase === 'Succeeded' || status?.phase === 'Failed';
}

/** Whether only finalizers keep the pod from being gone. Its status will then not change again. */
export function isAllButGone({ metadata }: PodObject): boolean {
  return metadata.deletionGracePeriodSeconds === 0;
}

/** Whether the pod goes on unless it is stopped. One whose containers have all exited is about to end. */
export function keepsRunning(pod: PodObject): boolean {
  if (hasPodEnded(pod) || pod.metadata.deletionTimestamp) return false;
  const containers = pod.status?.containerStatuses ?? [];
  return containers.length === 0 || containers.some(({ state }) => !state?.terminated);
}

/**
 * Whether the provider's container is known to have started. The kubelet also reports one that never
 * did as terminated, but with neither an id nor a start time.
 */
export function hasStarted(pod: PodObject): boolean {
  const { containerID, state } = containerOf(pod) ?? {};
  return Boolean(containerID || state?.running || state?.terminated?.startedAt);
}

/** Why the provider's container cannot start yet, if the pod says. */
export function obstacleOf(pod: PodObject): { reason?: string; message?: string } | undefined {
  return (
    containerOf(pod)?.state?.waiting ??
    pod.status?.conditions?.find(({ type, status }) => type === 'PodScheduled' && status === 'False')
  );
}

/** The injected init container whose failure has ended the pod before the provider could start. */
export function failedInitOf(pod: PodObject | undefined): ContainerStatus | undefined {
  if (pod?.status?.phase !== 'Failed' || !containerOf(pod)?.state?.waiting) return undefined;
  return pod.status.initContainerStatuses?.find(({ state }) => state?.terminated?.exitCode);
}

/** A pod that version 0.1.0 made has no finalizer. */
export function isKept({ metadata }: PodObject): boolean {
  return Boolean(metadata.finalizers?.includes(RESULT_FINALIZER));
}

/**
 * Removes our finalizer from these pods. Pass the reconciler's own client: the request's account needs
 * no right to patch pods, and loses all its rights in a terminating namespace.
 */
export async function stopKeeping(kube: Kube, pods: readonly PodObject[]): Promise<void> {
  await Promise.all(pods.map((pod) => removeFinalizer(kube, pod, CONFLICT_RETRIES)));
}

async function removeFinalizer(kube: Kube, pod: PodObject | undefined, retries: number): Promise<void> {
  if (!pod || !isKept(pod)) return;
  const { metadata } = pod;
  const finalizers = metadata.finalizers?.filter((each) => each !== RESULT_FINALIZER);
  try {
    await kube.patch(Pod, metadata, { metadata: { resourceVersion: metadata.resourceVersion, finalizers } });
  } catch (error) {
    if (!isStatus(error, 404, 409) || retries === 0) throw error;
    await removeFinalizer(kube, await kube.get(Pod, metadata), retries - 1);
  }
}
