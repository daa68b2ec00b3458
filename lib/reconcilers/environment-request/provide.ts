import { type Context, isStatus, Job } from '../../api/index.ts';
import { jobName, jobOf, readJobs, type Sighting } from './jobs.ts';
import type { RequestObject, RequestStatus } from './resource.ts';
import { result } from './result.ts';
import { abort, hasVerdict, observe, recordedProviders, type Standing, timeAfter, verdictOf } from './verdict.ts';

const NOTHING: Sighting = { job: undefined, pods: [] };

/** A Job's name is saved before the Job is created, so without one there is nothing to read, stop or release. */
export function mayHaveJobs({ status }: RequestObject): boolean {
  return Boolean(status?.providers?.some(({ job }) => job));
}

/** Reads every provider's Job, and creates those that are still to come unless the request has failed. */
export async function provide(request: RequestObject, context: Context<RequestStatus>): Promise<Standing> {
  const now = context.now();
  if (now >= timeAfter(request, 'timeout') && !mayHaveJobs(request)) {
    return verdictOf(observe(request, () => NOTHING, now));
  }
  const kube = context.target(request.spec).asAccount;
  const standing = verdictOf(observe(request, await readJobs(kube, request, providerJobs(request)), now));
  if (hasVerdict(standing)) return standing;

  const providers = standing.providers.map((each) => ({ ...each, job: jobName(request, each.name) }));
  const save = (): Promise<void> => context.saveStatus(structuredClone({ ...standing, providers }));
  await save();
  for (const [index, provider] of request.spec.providers.entries()) {
    const entry = providers[index];
    if (!entry || entry.startedAt) continue;
    try {
      entry.startedAt = (await kube.create(Job, jobOf(request, context.key, provider))).metadata.creationTimestamp;
    } catch (error) {
      // Another reconcile has just made it.
      if (isStatus(error, 409)) continue;
      // A policy that denies it may change, where the providers cannot.
      if (isStatus(error, 422) && error.reason === 'Invalid') {
        Object.assign(entry, result('Failed', error.message));
        break;
      }
      // Unrecorded, a Job that vanished before the next attempt would be created a second time.
      await save();
      throw error;
    }
  }
  return verdictOf(providers);
}

/** The verdict of a request that is deleted before it has one. */
export async function giveUp(
  request: RequestObject,
  context: Context<RequestStatus>,
  readable: boolean,
): Promise<Standing> {
  let providers = recordedProviders(request);
  if (readable && mayHaveJobs(request)) {
    const look = await readJobs(context.target(request.spec).asAccount, request, providerJobs(request));
    providers = observe(request, look, context.now());
  }
  const standing = verdictOf(providers);
  if (hasVerdict(standing)) return standing;
  return abort(providers, 'The request was deleted before it was ready.', 'the request was deleted');
}

export function providerJobs(request: RequestObject): string[] {
  return request.spec.providers.map(({ name }) => jobName(request, name));
}
