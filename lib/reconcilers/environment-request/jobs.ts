// The Jobs of a request: their names, their manifests, and how they are read.
import { type Draft, digest, Job, type Key, type Kube, type Live, marked, Pod } from '../../api/index.ts';
import type { Provider, RequestObject } from './resource.ts';

type JobBody = NonNullable<typeof Job.body>;
export type JobObject = Live<JobBody>;
export type PodObject = Live<NonNullable<typeof Pod.body>>;

/** What there is under one Job's name. Pods can outlast their Job. */
export interface Sighting {
  job: JobObject | undefined;
  pods: PodObject[];
}

export const REQUEST_LABEL = 'outrigger.dev/request-uid';
export const PROVIDER_LABEL = 'outrigger.dev/provider';
export const CONTAINER = 'provider';
/** A release that hangs, as on an image that cannot be pulled, has to fail before it can be tried again. */
const RELEASE_SECONDS = 1800;

/** The same for every reconcile of one request, so that a repeated create can only conflict. */
export function jobName({ metadata }: RequestObject, provider: string, releaseAttempt?: number): string {
  const hash = digest([metadata.uid, provider, releaseAttempt].join('/')).slice(0, 10);
  const stem = `${metadata.name.slice(0, 22)}-${provider.slice(0, 20)}`.replaceAll('.', '-');
  return `${stem}${releaseAttempt ? '-release' : ''}-${hash}`;
}

/**
 * The Job has no owner reference: the garbage collector would delete it before its result is saved, and not as the
 * request's account.
 */
export function jobOf(request: RequestObject, key: Key, provider: Provider, releaseAttempt?: number): Draft<JobBody> {
  const { namespace, name, uid } = request.metadata;
  const labels = { [REQUEST_LABEL]: uid, [PROVIDER_LABEL]: provider.name };
  const { command = provider.command, args } = (releaseAttempt && provider.release) || provider;
  const identity = { OUTRIGGER_REQUEST: name, OUTRIGGER_REQUEST_UID: uid, OUTRIGGER_PROVIDER: provider.name };
  const env = [...Object.entries(identity).map(([name, value]) => ({ name, value })), ...(provider.env ?? [])];
  return {
    metadata: marked({ namespace, name: jobName(request, provider.name, releaseAttempt), labels }, key),
    spec: {
      // A second pod might take a second device.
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

/** Reads all of the named Jobs, or throws. What it returns is asked for one name at a time. */
export async function readJobs(
  kube: Kube,
  { metadata: { namespace, uid } }: RequestObject,
  names: readonly string[],
): Promise<(name: string) => Sighting> {
  const jobs = await Promise.all(names.map((name) => kube.get(Job, { namespace, name })));
  // Second, so that a Job that has ended is never paired with pods from before its end.
  const pods = await kube.list(Pod, { namespace, labelSelector: `${REQUEST_LABEL}=${uid}` });
  return (name) => ({
    job: jobs[names.indexOf(name)],
    pods: pods.filter(({ metadata }) => metadata.labels?.['job-name'] === name),
  });
}

/** Only `Complete` and `Failed` end a Job. Its counts of pods do not. */
export function endOf(job: JobObject): { type: string; reason?: string; message?: string } | undefined {
  return job.status?.conditions?.find(({ type, status }) => status === 'True' && ['Complete', 'Failed'].includes(type));
}

export function isRunning({ job, pods }: Sighting): boolean {
  if (job) return !endOf(job);
  return pods.some(({ status }) => status?.phase !== 'Succeeded' && status?.phase !== 'Failed');
}

/** In the foreground, a running Job stays until its pods have ended, and its going wakes the request. */
export async function deleteJob(kube: Kube, job: JobObject | undefined): Promise<void> {
  if (!job || job.metadata.deletionTimestamp) return;
  const propagationPolicy = endOf(job) ? 'Background' : 'Foreground';
  await kube.delete(Job, job.metadata, { uid: job.metadata.uid, propagationPolicy });
}
