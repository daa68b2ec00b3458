// From the Jobs of all providers to one verdict. Nothing here does I/O.
import { bounded, counted, parseDuration } from '../../api/index.ts';
import { jobName, type Sighting } from './jobs.ts';
import { MESSAGE_LENGTH, type ProviderStatus, type RequestObject, type RequestStatus } from './resource.ts';
import { delayOf, type Result, result, resultOf } from './result.ts';

export type Standing = Pick<RequestStatus, 'phase' | 'providers'> & Partial<Pick<RequestStatus, 'message'>>;

export function hasVerdict({ phase }: Partial<RequestStatus> = {}): boolean {
  return phase === 'Done' || phase === 'Failed';
}

export function timeAfter({ metadata, spec }: RequestObject, field: 'timeout' | 'ttl'): number {
  return Date.parse(metadata.creationTimestamp ?? '') + parseDuration(spec[field]);
}

/** What status says of each provider of the spec. */
export function recordedProviders({ spec, status }: RequestObject): ProviderStatus[] {
  return spec.providers.map(({ name }) => status?.providers?.find((each) => each.name === name) ?? { name });
}

/** Each provider as its Job shows it. A saved result stays, whatever becomes of the Job. */
export function observe(request: RequestObject, look: (job: string) => Sighting, now: number): ProviderStatus[] {
  const deadline = timeAfter(request, 'timeout');
  const late = (detail: string): Result =>
    result('TimedOut', `It did not finish within ${request.spec.timeout}. ${detail}`.trim());
  return recordedProviders(request).map((recorded) => {
    if (recorded.conclusion) return recorded;
    const job = jobName(request, recorded.name);
    const sighting = look(job);
    const startedAt = recorded.startedAt ?? sighting.job?.metadata.creationTimestamp;
    if (!startedAt) {
      const why = `Its Job was never created. ${request.status?.retry?.lastError ?? ''}`;
      return { ...recorded, ...(now >= deadline && late(why)) };
    }
    const started = { ...recorded, job, startedAt };
    const ended = resultOf(job, sighting);
    if (!ended) return { ...started, ...(now >= deadline && late(delayOf(sighting))) };
    // By the Job's own clock, so that the verdict does not depend on when we looked.
    const tooLate = Date.parse(sighting.job?.status?.completionTime ?? '') > deadline;
    return { ...started, ...(tooLate && ended.conclusion === 'Successful' ? late(ended.description) : ended) };
  });
}

/** One failed provider fails the request; it is done only when every expected provider has succeeded. */
export function verdictOf(providers: readonly ProviderStatus[]): Standing {
  const failures = providers.filter(({ conclusion }) => conclusion && conclusion !== 'Successful');
  if (failures.length > 0) return abort(providers, joined(failures, MESSAGE_LENGTH), 'another provider failed');
  if (providers.length > 0 && providers.every(({ conclusion }) => conclusion)) {
    return { phase: 'Done', message: `${counted(providers.length, 'provider')} succeeded.`, providers: [...providers] };
  }
  return { phase: providers.some(({ startedAt }) => startedAt) ? 'Running' : 'Pending', providers: [...providers] };
}

/** Fails the request, and gives a result to each provider that has none. */
export function abort(providers: readonly ProviderStatus[], message: string, cause: string): Standing {
  const aborted = ({ startedAt }: ProviderStatus): Result =>
    result('Aborted', `It was ${startedAt ? 'stopped' : 'not started'}, because ${cause}.`);
  return {
    phase: 'Failed',
    message: bounded(message, MESSAGE_LENGTH),
    providers: providers.map((provider) => (provider.conclusion ? provider : { ...provider, ...aborted(provider) })),
  };
}

/** A line for each, within `limit`. What the short ones leave goes to the long ones, so none is crowded out. */
export function joined(entries: readonly { name: string; description?: string | undefined }[], limit: number): string {
  const lines = entries.map(({ name, description = '' }) => `${name}: ${description}`.replace(/\s+/g, ' ').trim());
  let room = limit - (lines.length - 1);
  let share = limit;
  for (const [index, length] of lines
    .map((line) => line.length)
    .sort((a, b) => a - b)
    .entries()) {
    share = Math.floor(room / (lines.length - index));
    if (length > share) break;
    room -= length;
  }
  return lines.map((line) => bounded(line, share)).join('\n');
}
