// The Jobs of a request: their names, their manifests, and how they are read.
import { type Draft, digest, Job, type Key, type Kube, type Live, marked, Pod } from '../../api/index.ts';
import type { Provider, RequestObject } from './resource.ts';

type JobBody = NonNullable<typeof Job.body>;
export type JobObject = Live<JobBody>;
export type PodObject = Live<NonNullable<typeof Pod.body>>;

/** What the cluster has under one Job's name. The pods may still be there after the Job has gone. */
export interface ObservedJob {
  job: JobObject | undefined;
  pods: PodObject[];
}

export const REQUEST_LABEL = 'outrigger.dev/request-uid';
export const PROVIDER_LABEL = 'outrigger.dev/provider';
export const CONTAINER = 'provider';
/**
 * The deadline of a release Job. One that hangs, for example on an image that cannot be pulled, has
 * to fail before it can be tried again.
 */
const RELEASE_SECONDS = 1800;

/**
 * The name of a provider's Job, or of one attempt at its release. Every reconcile of the request
 * gets the same name, so creating the Job twice gives a conflict and not a second Job.
 */
export function jobName({ metadata }: RequestObject, provider: string, releaseAttempt?: number): string {
  const hash = digest([metadata.uid, provider, releaseAttempt].join('/')).slice(0, 10);
  const stem = `${metadata.name.slice(0, 22)}-${provider.slice(0, 20)}`.replaceAll('.', '-');
  return `${stem}${releaseAttempt ? '-release' : ''}-${hash}`;
}

/**
 * The manifest of a provider's Job, or of one attempt at its release.
 *
 * It has no owner reference. With one, the garbage collector could delete the Job before its result
 * is saved, and would not do so as the request's service account. The ownership label and
 * annotation make a change to the Job reconcile the request.
 */
export function jobManifestOf(
  request: RequestObject,
  key: Key,
  provider: Provider,
  releaseAttempt?: number,
): Draft<JobBody> {
  const { namespace, name, uid } = request.metadata;
  const labels = { [REQUEST_LABEL]: uid, [PROVIDER_LABEL]: provider.name };
  const { command = provider.command, args } = (releaseAttempt && provider.release) || provider;
  const identity = { OUTRIGGER_REQUEST: name, OUTRIGGER_REQUEST_UID: uid, OUTRIGGER_PROVIDER: provider.name };
  const env = [...Object.entries(identity).map(([name, value]) => ({ name, value })), ...(provider.env ?? [])];
  return {
    metadata: marked({ namespace, name: jobName(request, provider.name, releaseAttempt), labels }, key),
    spec: {
      // A failed pod is not retried, because a second pod might reserve a second device.
      backoffLimit: 0,
      activeDeadlineSeconds: releaseAttempt ? RELEASE_SECONDS : undefined,
      template: {
        metadata: { labels },
        spec: {
          restartPolicy: 'Never',
          serviceAccountName: request.spec.serviceAccountName,
          containers: [{ name: CONTAINER, image: provider.image, command, args, env }],
        },
      },
    },
  };
}

/**
 * Reads all of the named Jobs and their pods, or throws. Returns a function that looks one up by
 * name.
 */
export async function readJobs(
  kube: Kube,
  { metadata: { namespace, uid } }: RequestObject,
  names: readonly string[],
): Promise<(name: string) => ObservedJob> {
  const jobs = await Promise.all(names.map((name) => kube.get(Job, { namespace, name })));
  // The pods are read after the Jobs, so that a finished Job is never paired with an older state of
  // its pods.
  const pods = await kube.list(Pod, { namespace, labelSelector: `${REQUEST_LABEL}=${uid}` });
  return (name) => ({
    job: jobs[names.indexOf(name)],
    pods: pods.filter(({ metadata }) => metadata.labels?.['job-name'] === name),
  });
}

/**
 * The condition that says that the Job has finished, if it has. Its counts of pods do not prove
 * that.
 */
export function endOf(job: JobObject): { type: string; reason?: string; message?: string } | undefined {
  return job.status?.conditions?.find(({ type, status }) => status === 'True' && ['Complete', 'Failed'].includes(type));
}

export function isRunning({ job, pods }: ObservedJob): boolean {
  if (job) return !endOf(job);
  return pods.some(({ status }) => status?.phase !== 'Succeeded' && status?.phase !== 'Failed');
}

/**
 * A running Job is deleted in the foreground. It then stays until its pods have ended, and its
 * disappearance triggers the reconcile that starts the release.
 */
export async function deleteJob(kube: Kube, job: JobObject | undefined): Promise<void> {
  if (!job || job.metadata.deletionTimestamp) return;
  const propagationPolicy = endOf(job) ? 'Background' : 'Foreground';
  await kube.delete(Job, job.metadata, { uid: job.metadata.uid, propagationPolicy });
}
