// Stops the providers that still run, and runs the release Jobs that give back what they took. Each
// state is saved in status before the action that relies on it, so a crash at any point loses
// nothing.
import { type Context, isStatus, Job, type Kube } from '../../api/index.ts';
import {
  awaitsAdmission,
  deleteJob,
  isRunning,
  type JobObject,
  jobName,
  type ObservedJob,
  readJobs,
  stopJob,
} from './jobs.ts';
import { jobManifestOf } from './manifest.ts';
import { followersOf } from './order.ts';
import { hasPodEnded, isAllButGone, jobNameOf, listPods, type PodObject, stopKeeping } from './pods.ts';
import { mayHaveJobs, providerJobNames } from './provide.ts';
import { advanceRelease, hasNeverStarted, isReleaseOver, owedReleases } from './release-state.ts';
import type { Provider, ReleaseStatus, RequestObject, RequestStatus } from './resource.ts';

export interface ReleaseProgress {
  releases: ReleaseStatus[];
  /** The providers whose Job or pod has not ended yet. */
  stopping: string[];
  /** Every Job of the request that still exists. */
  jobs: JobObject[];
  /** Whether some Job's pod has been neither created nor refused yet. */
  awaitsPod?: boolean;
}

/**
 * Takes every release as far as it can go now. The verdict must have been saved, with every
 * provider's result, because this deletes Jobs.
 */
export async function release(request: RequestObject, context: Context<RequestStatus>): Promise<ReleaseProgress> {
  if (!mayHaveJobs(request)) return { releases: [], stopping: [], jobs: [] };
  const { providers } = request.spec;
  const kube = context.target(request.spec).asAccount;
  const now = context.now();
  const names = [...providerJobNames(request), ...(request.status?.releases ?? []).map(({ job }) => job)];
  const jobs = await readJobs(request, context, names);
  const providerJob = (name: string): ObservedJob => jobs.named(jobName(request, name));

  const neverStarted = providers
    .filter(({ name, release }) => release && hasNeverStarted(request, name, providerJob(name)))
    .map(({ name }) => name);
  // A provider whose Job or pod exists is owed a release even if status has no record of its start.
  // The response to creating that Job came late or was lost.
  const hasJob = (name: string): boolean => Boolean(providerJob(name).job ?? providerJob(name).pods[0]);
  const releases = owedReleases(request, neverStarted, hasJob).map((entry) =>
    advanceRelease(request, entry, jobs.named(entry.job), now),
  );
  const fields = { releases, neverStarted: neverStarted.length > 0 ? neverStarted : undefined };
  const save = (): Promise<void> => context.saveStatus(structuredClone(fields));
  await save();

  // An error with one provider must not keep the others from being released.
  const errors: unknown[] = [];
  const carryOn = (work: Promise<void>): Promise<unknown> => work.catch((error: unknown) => errors.push(error));
  const finishedWith = jobs.pods.filter((pod) => !hasMoreToTell(request, pod, releases, neverStarted));
  await carryOn(stopKeeping(context.kube, finishedWith));

  const stopping = providers.map(({ name }) => name).filter((name) => isRunning(providerJob(name)));
  const isReleased = (name: string): boolean =>
    !stopping.includes(name) && releases.every((entry) => entry.name !== name || isReleaseOver(entry));
  let awaitsPod = names.some((name) => awaitsAdmission(jobs.named(name), now));
  for (const provider of providers) {
    const entry = releases.find(({ name }) => name === provider.name);
    if (stopping.includes(provider.name)) {
      // A release starts only after its provider has stopped, which might otherwise take something
      // just after the release had finished.
      await carryOn(stopJob(kube, providerJob(provider.name), now));
    } else if (entry?.state === 'Failed' || entry?.state === 'Succeeded') {
      // A sidecar that runs on would hold up the next attempt, or use quota that another release needs.
      await carryOn(stopJob(kube, jobs.named(entry.job), now));
    } else if (entry?.state === 'Pending' && followersOf(providers, provider.name).every(isReleased)) {
      // Its followers are released first, since they use what this release gives back.
      await carryOn(startRelease(kube, request, context, provider, entry));
      awaitsPod = true;
    }
  }
  await save();
  if (errors.length > 0) throw errors[0];
  return { releases, stopping, awaitsPod, jobs: names.flatMap((name) => jobs.named(name).job ?? []) };
}

/** Whether the pod has yet to give a release's result, or to show whether its provider starts after all. */
function hasMoreToTell(
  request: RequestObject,
  pod: PodObject,
  releases: readonly ReleaseStatus[],
  neverStarted: readonly string[],
): boolean {
  const job = jobNameOf(pod);
  if (releases.some((entry) => entry.job === job && entry.state === 'Running')) return true;
  return neverStarted.some((name) => jobName(request, name) === job) && !hasPodEnded(pod) && !isAllButGone(pod);
}

/**
 * Marks the unfinished releases as skipped, and raises an alert. This is for a terminating
 * namespace, where no Job can be created and those that run are killed.
 */
export async function skipReleases(request: RequestObject, context: Context<RequestStatus>): Promise<ReleaseProgress> {
  // A pod's finalizer would keep the namespace from being deleted.
  await stopKeeping(context.kube, await listPods(context.kube, request));
  // Jobs cannot be read there either. So a provider whose Job is named in status counts as started,
  // unless `status.releases` exists: that was written from a read of the Jobs after the verdict.
  const { providers = [], releases: recorded, neverStarted = [] } = request.status ?? {};
  const named = (name: string): boolean => !recorded && providers.some((each) => each.name === name && each.job);
  const releases = owedReleases(request, neverStarted, named).map(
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
