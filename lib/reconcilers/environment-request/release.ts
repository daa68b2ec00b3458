// Stops what runs and gives back what was taken. Each state is saved before the step that relies on it.
import { type Context, isStatus, Job, type Kube } from '../../api/index.ts';
import {
  deleteJob,
  isRunning,
  type JobObject,
  jobName,
  jobOf,
  PROVIDER_LABEL,
  REQUEST_LABEL,
  readJobs,
  type Sighting,
} from './jobs.ts';
import { mayHaveJobs, providerJobs } from './provide.ts';
import type { Provider, ReleaseStatus, RequestObject, RequestStatus } from './resource.ts';
import { resultOf } from './result.ts';

export interface Release {
  releases: ReleaseStatus[];
  /** The providers whose Job or pod has not ended yet. */
  stopping: string[];
  /** Every Job that is left. */
  jobs: JobObject[];
}

/** The runtime's backoff sets the pace. This only keeps a failing Job's own events from starting the next. */
const pauseAfter = (attempt: number): number => Math.min(1000 * 2 ** attempt, 60_000);

export function isOver({ state }: ReleaseStatus): boolean {
  return state === 'Succeeded' || state === 'Skipped';
}

/** Takes every release as far as it can go now. Assumes that the verdict, with all results, has been saved. */
export async function release(request: RequestObject, context: Context<RequestStatus>): Promise<Release> {
  if (!mayHaveJobs(request)) return { releases: [], stopping: [], jobs: [] };
  const kube = context.target(request.spec).asAccount;
  const names = [...providerJobs(request), ...(request.status?.releases ?? []).map(({ job }) => job)];
  const look = await readJobs(kube, request, names);
  const providerJob = (name: string): Sighting => look(jobName(request, name));

  // A Job with no record of its start is one whose creation was answered late or never.
  const releases = owedReleases(request, (name) => Boolean(providerJob(name).job)).map((entry) =>
    advanceRelease(request, entry, look(entry.job), context.now()),
  );
  const save = (): Promise<void> => context.saveStatus({ releases: structuredClone(releases) });
  await save();

  const stopping = request.spec.providers.map(({ name }) => name).filter((name) => isRunning(providerJob(name)));
  const errors: unknown[] = [];
  for (const provider of request.spec.providers) {
    const entry = releases.find(({ name }) => name === provider.name);
    try {
      // A release that ran beside its provider might give back what is taken a moment later.
      if (stopping.includes(provider.name)) await deleteJob(kube, providerJob(provider.name).job);
      else if (entry?.state === 'Pending') await startRelease(kube, request, context, provider, entry);
    } catch (error) {
      // One provider's trouble must not keep the others' resources held.
      errors.push(error);
    }
  }
  await save();
  if (errors.length > 0) throw errors[0];
  return { releases, stopping, jobs: names.flatMap((name) => look(name).job ?? []) };
}

/** Nothing can be created in a terminating namespace, and whatever runs there is killed. */
export function skipReleases(request: RequestObject, context: Context<RequestStatus>): Release {
  // Nor can Jobs be read, so one that was named counts as started, unless we have looked since the verdict.
  const { providers = [], releases: recorded } = request.status ?? {};
  const named = (name: string): boolean => !recorded && providers.some((each) => each.name === name && each.job);
  const releases = owedReleases(request, named).map(
    (entry): ReleaseStatus =>
      isOver(entry)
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

/** A release as its Job shows it. One that has failed becomes a new attempt when its pause is over. */
export function advanceRelease(
  request: RequestObject,
  entry: ReleaseStatus,
  sighting: Sighting,
  now: number,
): ReleaseStatus {
  if (isOver(entry) || (entry.state === 'Pending' && !sighting.job)) return entry;
  if (entry.state === 'Failed') {
    if (now < Date.parse(entry.retryAt ?? '') || isRunning(sighting)) return entry;
    const attempt = entry.attempt + 1;
    return { ...entry, attempt, job: jobName(request, entry.name, attempt), state: 'Pending', retryAt: undefined };
  }
  // Each attempt deletes the Job of the one before, so a Job's name would be gone by the time that somebody reads this.
  const pods = `${REQUEST_LABEL}=${request.metadata.uid},${PROVIDER_LABEL}=${entry.name}`;
  const ended = resultOf(entry.job, sighting, `--prefix -l ${pods}`);
  if (!ended) return { ...entry, state: 'Running' };
  const { conclusion, description } = ended;
  if (conclusion === 'Successful') return { ...entry, state: 'Succeeded', description };
  return { ...entry, state: 'Failed', description, retryAt: new Date(now + pauseAfter(entry.attempt)).toISOString() };
}

function owedReleases(request: RequestObject, hasJob: (provider: string) => boolean): ReleaseStatus[] {
  const { providers = [], releases = [] } = request.status ?? {};
  return request.spec.providers.flatMap(({ name, release }): ReleaseStatus[] => {
    const recorded = releases.find((each) => each.name === name);
    if (recorded) return [recorded];
    const started = providers.some((each) => each.name === name && each.startedAt) || hasJob(name);
    return release && started ? [{ name, job: jobName(request, name, 1), attempt: 1, state: 'Pending' }] : [];
  });
}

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
  await kube.create(Job, jobOf(request, key, provider, entry.attempt)).catch((error: unknown) => {
    if (!isStatus(error, 409)) throw error;
  });
  entry.state = 'Running';
}
