// Stops the providers that still run, and runs the release Jobs that give back what they took. Each
// state is saved in status before the action that relies on it, so a crash at any point loses
// nothing.
import { type Context, isStatus, Job, type Kube } from '../../api/index.ts';
import {
  deleteJob,
  isRunning,
  type JobObject,
  jobManifestOf,
  jobName,
  type ObservedJob,
  PROVIDER_LABEL,
  REQUEST_LABEL,
  readJobs,
} from './jobs.ts';
import { mayHaveJobs, providerJobNames } from './provide.ts';
import type { Provider, ReleaseStatus, RequestObject, RequestStatus } from './resource.ts';
import { providerResultOf } from './result.ts';

export interface ReleaseProgress {
  releases: ReleaseStatus[];
  /** The providers whose Job or pod has not ended yet. */
  stopping: string[];
  /** Every Job of the request that still exists. */
  jobs: JobObject[];
}

/**
 * The least time between two attempts at a release. The runtime's backoff normally decides when the
 * next one starts. This only keeps the failed Job's own events from starting it at once.
 */
const retryDelayMs = (attempt: number): number => Math.min(1000 * 2 ** attempt, 60_000);

export function isReleaseOver({ state }: ReleaseStatus): boolean {
  return state === 'Succeeded' || state === 'Skipped';
}

/**
 * Takes every release as far as it can go now. The verdict must have been saved, with every
 * provider's result, because this deletes Jobs.
 */
export async function release(request: RequestObject, context: Context<RequestStatus>): Promise<ReleaseProgress> {
  if (!mayHaveJobs(request)) return { releases: [], stopping: [], jobs: [] };
  const kube = context.target(request.spec).asAccount;
  const names = [...providerJobNames(request), ...(request.status?.releases ?? []).map(({ job }) => job)];
  const jobNamed = await readJobs(kube, request, names);
  const providerJob = (name: string): ObservedJob => jobNamed(jobName(request, name));

  // A provider whose Job exists is owed a release even if status has no record of its start. The
  // response to creating that Job came late or was lost.
  const releases = owedReleases(request, (name) => Boolean(providerJob(name).job)).map((entry) =>
    advanceRelease(request, entry, jobNamed(entry.job), context.now()),
  );
  const save = (): Promise<void> => context.saveStatus({ releases: structuredClone(releases) });
  await save();

  const stopping = request.spec.providers.map(({ name }) => name).filter((name) => isRunning(providerJob(name)));
  const errors: unknown[] = [];
  for (const provider of request.spec.providers) {
    const entry = releases.find(({ name }) => name === provider.name);
    try {
      // A release starts only after its provider has stopped. Otherwise the provider might take
      // something just after the release had finished.
      if (stopping.includes(provider.name)) await deleteJob(kube, providerJob(provider.name).job);
      else if (entry?.state === 'Pending') await startRelease(kube, request, context, provider, entry);
    } catch (error) {
      // An error with one provider must not keep the others from being released.
      errors.push(error);
    }
  }
  await save();
  if (errors.length > 0) throw errors[0];
  return { releases, stopping, jobs: names.flatMap((name) => jobNamed(name).job ?? []) };
}

/**
 * Marks the unfinished releases as skipped, and raises an alert. This is for a terminating
 * namespace, where no Job can be created and those that run are killed.
 */
export function skipReleases(request: RequestObject, context: Context<RequestStatus>): ReleaseProgress {
  // Jobs cannot be read there either. So a provider whose Job is named in status counts as started,
  // unless `status.releases` exists: that was written from a read of the Jobs after the verdict.
  const { providers = [], releases: recorded } = request.status ?? {};
  const named = (name: string): boolean => !recorded && providers.some((each) => each.name === name && each.job);
  const releases = owedReleases(request, named).map(
    (entry): ReleaseStatus =>
      isReleaseOver(entry)
        ? entry
        : { ...entry, state: 'Skipped', retryAt: undefined, description: 'The namespace is terminating.' },
  );
  const skipped = releases.filter(({ state }) => state === 'Skipped').map(({ name }) => name);
  if (skipped.length > 0) {
    const { namespace, uid } = request.metadata;
    context.alert(
      'ReleaseSkipped',
      `Namespace ${namespace} is terminating, so the release of ${skipped.join(', ')} cannot run. ` +
        `Give back by hand what was taken for the request with uid ${uid}.`,
    );
  }
  return { releases, stopping: [], jobs: [] };
}

/**
 * The next status of a release, given its Job. A failed release becomes a new attempt once
 * `retryAt` has passed.
 */
export function advanceRelease(
  request: RequestObject,
  entry: ReleaseStatus,
  observed: ObservedJob,
  now: number,
): ReleaseStatus {
  if (isReleaseOver(entry) || (entry.state === 'Pending' && !observed.job)) return entry;
  if (entry.state === 'Failed') {
    if (now < Date.parse(entry.retryAt ?? '') || isRunning(observed)) return entry;
    const attempt = entry.attempt + 1;
    return { ...entry, attempt, job: jobName(request, entry.name, attempt), state: 'Pending', retryAt: undefined };
  }
  // The message points to the logs by label. Each attempt deletes the Job of the one before, so a
  // Job's name would be out of date by the time that somebody reads it.
  const pods = `${REQUEST_LABEL}=${request.metadata.uid},${PROVIDER_LABEL}=${entry.name}`;
  const ended = providerResultOf(entry.job, observed, `--prefix -l ${pods}`);
  if (!ended) return { ...entry, state: 'Running' };
  const { conclusion, description } = ended;
  if (conclusion === 'Successful') return { ...entry, state: 'Succeeded', description };
  return { ...entry, state: 'Failed', description, retryAt: new Date(now + retryDelayMs(entry.attempt)).toISOString() };
}

/**
 * An entry for each provider that has a release and was started. Entries in status are kept as they
 * are.
 */
function owedReleases(request: RequestObject, hasJob: (provider: string) => boolean): ReleaseStatus[] {
  const { providers = [], releases = [] } = request.status ?? {};
  return request.spec.providers.flatMap(({ name, release }): ReleaseStatus[] => {
    const recorded = releases.find((each) => each.name === name);
    if (recorded) return [recorded];
    const started = providers.some((each) => each.name === name && each.startedAt) || hasJob(name);
    return release && started ? [{ name, job: jobName(request, name, 1), attempt: 1, state: 'Pending' }] : [];
  });
}

/** Creates the Job of this attempt in place of the last one's, and sets `entry` to `Running`. */
async function startRelease(
  kube: Kube,
  request: RequestObject,
  { key }: Context<RequestStatus>,
  provider: Provider,
  entry: ReleaseStatus,
): Promise<void> {
  if (entry.attempt > 1) {
    const name = jobName(request, provider.name, entry.attempt - 1);
    await deleteJob(kube, await kube.get(Job, { namespace: request.metadata.namespace, name }));
  }
  await kube.create(Job, jobManifestOf(request, key, provider, entry.attempt)).catch((error: unknown) => {
    if (!isStatus(error, 409)) throw error;
  });
  entry.state = 'Running';
}
