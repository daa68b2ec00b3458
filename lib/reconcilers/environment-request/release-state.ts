// Decides which providers are owed a release, and the next state of each release. It is pure.
import { isRunning, jobName, neverHadPod, type ObservedJob } from './jobs.ts';
import { failedInitOf, hasPodEnded, hasStarted, isKept, obstacleOf, PROVIDER_LABEL, REQUEST_LABEL } from './pods.ts';
import type { ReleaseStatus, RequestObject } from './resource.ts';
import { describeIfStuck, providerResultOf } from './result.ts';

/**
 * The least time between two attempts at a release. The runtime's backoff normally decides when the
 * next one starts. This only keeps the failed Job's own events from starting it at once.
 */
const retryDelayMs = (attempt: number): number => Math.min(1000 * 2 ** attempt, 60_000);

export function isReleaseOver({ state }: ReleaseStatus): boolean {
  return state === 'Succeeded' || state === 'Skipped';
}

/**
 * Whether the provider has certainly taken nothing: its Job never had a pod, or its container could
 * not start. Its release would be stuck in the same way, and the request could never be deleted.
 *
 * Stopping the Job destroys the proof, so the answer is saved in `status.neverStarted`. It is withdrawn
 * if the container starts after all, which its pod is kept long enough to show.
 */
export function hasNeverStarted({ status }: RequestObject, name: string, observed: ObservedJob): boolean {
  const { pods } = observed;
  if (pods.some(hasStarted)) return false;
  if (status?.neverStarted?.includes(name)) return true;
  const hasSucceeded = status?.providers?.some((each) => each.name === name && each.conclusion === 'Successful');
  if (hasSucceeded || status?.releases?.some((each) => each.name === name)) return false;
  if (pods.length === 0) return neverHadPod(observed);
  // A pod that was ended with its node may have started since its status was last written.
  return pods.every((pod) => failedInitOf(pod) || (isKept(pod) && !hasPodEnded(pod) && obstacleOf(pod)));
}

/**
 * An entry for each provider that has a release and was started. Entries in status are kept as they
 * are, since a release that is owed stays owed.
 */
export function owedReleases(
  request: RequestObject,
  neverStarted: readonly string[],
  hasJob: (provider: string) => boolean,
): ReleaseStatus[] {
  const { providers = [], releases = [] } = request.status ?? {};
  return request.spec.providers.flatMap(({ name, release }): ReleaseStatus[] => {
    const recorded = releases.find((each) => each.name === name);
    if (recorded) return [recorded];
    if (neverStarted.includes(name)) return [];
    const started = providers.some((each) => each.name === name && each.startedAt) || hasJob(name);
    return release && started ? [{ name, job: jobName(request, name, 1), attempt: 1, state: 'Pending' }] : [];
  });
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
  if (isReleaseOver(entry) || (entry.state === 'Pending' && !observed.job && observed.pods.length === 0)) return entry;
  if (entry.state === 'Failed') {
    if (now < Date.parse(entry.retryAt ?? '') || isRunning(observed)) return entry;
    const attempt = entry.attempt + 1;
    return { ...entry, attempt, job: jobName(request, entry.name, attempt), state: 'Pending', retryAt: undefined };
  }
  // The message points to the logs by label. Each attempt deletes the Job of the one before, so a
  // Job's name would be out of date by the time that somebody reads it.
  const pods = `${REQUEST_LABEL}=${request.metadata.uid},${PROVIDER_LABEL}=${entry.name}`;
  const ended = providerResultOf(entry.job, observed, `--prefix -l ${pods}`);
  if (!ended) {
    const lastFailure = entry.attempt > 1 ? entry.description : undefined;
    return { ...entry, state: 'Running', description: describeIfStuck(observed) ?? lastFailure };
  }
  const { conclusion, description } = ended;
  if (conclusion === 'Successful') return { ...entry, state: 'Succeeded', description };
  return { ...entry, state: 'Failed', description, retryAt: new Date(now + retryDelayMs(entry.attempt)).toISOString() };
}
