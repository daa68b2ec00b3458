// Starts the providers' Jobs, and follows them until the request has a verdict.
import { type Context, isStatus, Job } from '../../api/index.ts';
import { jobManifestOf, jobName, type ObservedJob, readJobs } from './jobs.ts';
import type { RequestObject, RequestStatus } from './resource.ts';
import { providerResult } from './result.ts';
import {
  abortProviders,
  decideVerdict,
  hasVerdict,
  observeProviders,
  type ProvisioningStatus,
  recordedProviders,
  timeAfter,
} from './verdict.ts';

const NO_JOB: ObservedJob = { job: undefined, pods: [] };

/**
 * A Job's name is saved in status before the Job is created. So if status names none, there is
 * nothing to read, stop or release.
 */
export function mayHaveJobs({ status }: RequestObject): boolean {
  return Boolean(status?.providers?.some(({ job }) => job));
}

/**
 * Reads every provider's Job and, unless that gives a verdict, creates the Jobs that have not been
 * started.
 */
export async function provide(request: RequestObject, context: Context<RequestStatus>): Promise<ProvisioningStatus> {
  const now = context.now();
  if (now >= timeAfter(request, 'timeout') && !mayHaveJobs(request)) {
    return decideVerdict(observeProviders(request, () => NO_JOB, now));
  }
  const kube = context.target(request.spec).asAccount;
  const provisioning = decideVerdict(
    observeProviders(request, await readJobs(kube, request, providerJobNames(request)), now),
  );
  if (hasVerdict(provisioning)) return provisioning;

  const providers = provisioning.providers.map((each) => ({ ...each, job: jobName(request, each.name) }));
  const save = (): Promise<void> => context.saveStatus(structuredClone({ ...provisioning, providers }));
  await save();
  for (const [index, provider] of request.spec.providers.entries()) {
    const entry = providers[index];
    if (!entry || entry.startedAt) continue;
    try {
      entry.startedAt = (
        await kube.create(Job, jobManifestOf(request, context.key, provider))
      ).metadata.creationTimestamp;
    } catch (error) {
      // Another reconcile has just created it.
      if (isStatus(error, 409)) continue;
      // An invalid Job fails its provider, because `spec.providers` cannot change. A denial by an
      // admission policy is retried, because the policy can.
      if (isStatus(error, 422) && error.reason === 'Invalid') {
        Object.assign(entry, providerResult('Failed', error.message));
        break;
      }
      // Save which Jobs have been started. Otherwise one that is deleted before the retry would be
      // created a second time.
      await save();
      throw error;
    }
  }
  return decideVerdict(providers);
}

/**
 * The verdict of a request that is deleted before it has one. `readable` is false in a terminating
 * namespace, where the service account may no longer be allowed to read Jobs.
 */
export async function decideOnDeletion(
  request: RequestObject,
  context: Context<RequestStatus>,
  readable: boolean,
): Promise<ProvisioningStatus> {
  let providers = recordedProviders(request);
  if (readable && mayHaveJobs(request)) {
    const jobNamed = await readJobs(context.target(request.spec).asAccount, request, providerJobNames(request));
    providers = observeProviders(request, jobNamed, context.now());
  }
  const provisioning = decideVerdict(providers);
  if (hasVerdict(provisioning)) return provisioning;
  return abortProviders(providers, 'The request was deleted before it was ready.', 'the request was deleted');
}

export function providerJobNames(request: RequestObject): string[] {
  return request.spec.providers.map(({ name }) => jobName(request, name));
}
