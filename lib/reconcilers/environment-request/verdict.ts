// Combines the results of all providers into the request's verdict. It is pure.
import { bounded, counted, parseDuration } from '../../api/index.ts';
import { jobName, type ObservedJob } from './jobs.ts';
import { MESSAGE_LENGTH, type ProviderStatus, type RequestObject, type RequestStatus } from './resource.ts';
import {
  describeIfStuck,
  exitTimeOf,
  explainDelay,
  type ProviderResult,
  providerResult,
  providerResultOf,
} from './result.ts';

/** The part of status that is final once `phase` is `Done` or `Failed`. */
export type ProvisioningStatus = Pick<RequestStatus, 'phase' | 'providers'> & Partial<Pick<RequestStatus, 'message'>>;

export function hasVerdict({ phase }: Partial<RequestStatus> = {}): boolean {
  return phase === 'Done' || phase === 'Failed';
}

/** When the request's `timeout` or `ttl` ends, in milliseconds since the epoch. */
export function timeAfter({ metadata, spec }: RequestObject, field: 'timeout' | 'ttl'): number {
  return Date.parse(metadata.creationTimestamp ?? '') + parseDuration(spec[field]);
}

/** What status says of each provider of the spec. */
export function recordedProviders({ spec, status }: RequestObject): ProviderStatus[] {
  return spec.providers.map(({ name }) => status?.providers?.find((each) => each.name === name) ?? { name });
}

/**
 * The status of each provider, given its Job. A result that is saved stays, whatever happens to the
 * Job later.
 */
export function observeProviders(
  request: RequestObject,
  jobNamed: (job: string) => ObservedJob,
  now: number,
): ProviderStatus[] {
  const deadline = timeAfter(request, 'timeout');
  const timedOut = (detail: string): ProviderResult =>
    providerResult('TimedOut', `It did not finish within ${request.spec.timeout}. ${detail}`.trim());
  const providers = recordedProviders(request).map((recorded): ProviderStatus => {
    if (recorded.conclusion) return recorded;
    const job = jobName(request, recorded.name);
    const observed = jobNamed(job);
    const startedAt = recorded.startedAt ?? (observed.job ?? observed.pods[0])?.metadata.creationTimestamp;
    if (!startedAt) return recorded;
    const started = { ...recorded, job, startedAt, description: describeIfStuck(observed) };
    const ended = providerResultOf(job, observed);
    if (!ended) return { ...started, ...(now >= deadline && timedOut(explainDelay(observed))) };
    // This goes by when the container exited, so that the verdict does not depend on when the
    // reconcile ran.
    const tooLate = ended.conclusion === 'Successful' && exitTimeOf(observed) > deadline;
    return { ...started, ...ended, ...(tooLate && timedOut(ended.description)) };
  });
  if (now < deadline) return providers;
  // A provider that still waits for another is not to blame. It is aborted along with the request.
  const neverCreated = timedOut(`Its Job was never created. ${request.status?.retry?.lastError ?? ''}`);
  return providers.map((each) => (isDueToStart(request, providers, each) ? { ...each, ...neverCreated } : each));
}

/** Whether the provider has not been started, although all that it follows have succeeded. */
export function isDueToStart(
  { spec }: RequestObject,
  providers: readonly ProviderStatus[],
  { name, startedAt, conclusion }: ProviderStatus,
): boolean {
  const { after = [] } = spec.providers.find((each) => each.name === name) ?? {};
  const hasSucceeded = (other: string): boolean =>
    providers.some((each) => each.name === other && each.conclusion === 'Successful');
  return !startedAt && !conclusion && after.every(hasSucceeded);
}

/**
 * One failed provider fails the request; it is done only when every expected provider has
 * succeeded.
 */
export function decideVerdict(providers: readonly ProviderStatus[]): ProvisioningStatus {
  const failures = providers.filter(({ conclusion }) => conclusion && conclusion !== 'Successful');
  if (failures.length > 0)
    return abortProviders(providers, describeEach(failures, MESSAGE_LENGTH), 'another provider failed');
  if (providers.length > 0 && providers.every(({ conclusion }) => conclusion)) {
    return { phase: 'Done', message: `${counted(providers.length, 'provider')} succeeded.`, providers: [...providers] };
  }
  return { phase: providers.some(({ startedAt }) => startedAt) ? 'Running' : 'Pending', providers: [...providers] };
}

/** Fails the request, and gives a result to each provider that has none. */
export function abortProviders(
  providers: readonly ProviderStatus[],
  message: string,
  cause: string,
): ProvisioningStatus {
  const aborted = ({ startedAt, description = '' }: ProviderStatus): ProviderResult =>
    providerResult(
      'Aborted',
      `It was ${startedAt ? 'stopped' : 'not started'}, because ${cause}. ${description}`.trim(),
    );
  return {
    phase: 'Failed',
    message: bounded(message, MESSAGE_LENGTH),
    providers: providers.map((provider) => (provider.conclusion ? provider : { ...provider, ...aborted(provider) })),
  };
}

/**
 * A line for each entry, within `limit` characters in all. The room that short lines do not use
 * goes to the long ones, so that no entry is left out.
 */
export function describeEach(
  entries: readonly { name: string; description?: string | undefined }[],
  limit: number,
): string {
  const lines = entries.map(({ name, description = '' }) => `${name}: ${description}`.replace(/\s+/g, ' ').trim());
  let room = limit - (lines.length - 1);
  let share = limit;
  const lengths = lines.map((line) => line.length).sort((a, b) => a - b);
  for (const [index, length] of lengths.entries()) {
    share = Math.floor(room / (lines.length - index));
    if (length > share) break;
    room -= length;
  }
  return lines.map((line) => bounded(line, share)).join('\n');
}
