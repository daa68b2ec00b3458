// Starts the providers' Jobs, and follows them until the request has a verdict.
import { type Context, isStatus, Job } from '../../api/index.ts';
import { awaitsAdmission, jobName, type ObservedJob, readJobs } from './jobs.ts';
import { jobManifestOf } from './manifest.ts';
import { findCycle } from './order.ts';
import type { RequestObject, RequestStatus } from './resource.ts';
import { providerResult } from './result.ts';
import {
  abortProviders,
  decideVerdict,
  hasVerdict,
  isDueToStart,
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

export interface ProvisioningProgress {
  status: ProvisioningStatus;
  /** Whether some Job's pod has been neither created nor refused yet. */
  awaitsPod?: boolean;
}

/**
 * Reads every provider's Job and, unless that fails the request, saves their results and creates the
 * Jobs whose turn has come.
 */
export async function provide(request: RequestObject, context: Context<RequestStatus>): Promise<ProvisioningProgress> {
  const now = context.now();
  const cycle = findCycle(request.spec.providers);
  if (cycle.length > 0) {
    const message = `Providers ${cycle.join(', ')} wait for each other. Create a request whose "after" has no cycle.`;
    return { status: abortProviders(recordedProviders(request), message, 'the order has a cycle') };
  }
  if (now >= timeAfter(request, 'timeout') && !mayHaveJobs(request)) {
    return { status: decideVerdict(observeProviders(request, () => NO_JOB, now)) };
  }
  const names = providerJobNames(request);
  const jobs = await readJobs(request, context, names);
  const providers = observeProviders(request, jobs.named, now);
  const status = decideVerdict(providers);
  if (status.phase === 'Failed') return { status };

  const due = providers.filter((each) => isDueToStart(request, providers, each));
  for (const entry of due) entry.job = jobName(request, entry.name);
  // `Done` is left to the outcome, which writes it together with `Ready`.
  const phase = hasVerdict(status) ? 'Running' : status.phase;
  const save = (): Promise<void> => context.saveStatus(structuredClone({ phase, providers }));
  await save();
  const kube = context.target(request.spec).asAccount;
  const withOutputs = { ...request, status: { ...request.status, providers } };
  for (const provider of request.spec.providers) {
    const entry = due.find(({ name }) => name === provider.name);
    if (!entry) continue;
    try {
      const { metadata } = await kube.create(Job, jobManifestOf(withOutputs, context.key, provider));
      entry.startedAt = metadata.creationTimestamp;
    } catch (error) {
      // Another reconcile has just created it.
      if (isStatus(error, 409)) continue;
      // An invalid Job fails its provider, because `spec.providers` cannot change. A denial by an
      // admission policy is retried, because the policy can.
      if (isStatus(error, 400, 422) && ['BadRequest', 'Invalid'].includes(error.reason ?? '')) {
        Object.assign(entry, providerResult('Failed', error.message));
        break;
      }
      // Save which Jobs have been started. Otherwise one that is deleted before the retry would be
      // created a second time.
      await save();
      throw error;
    }
  }
  const awaitsPod = due.length > 0 || names.some((name) => awaitsAdmission(jobs.named(name), now));
  return { status: decideVerdict(providers), awaitsPod };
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
    const jobs = await readJobs(request, context, providerJobNames(request));
    providers = observeProviders(request, jobs.named, context.now());
  }
  const provisioning = decideVerdict(providers);
  if (hasVerdict(provisioning)) return provisioning;
  return abortProviders(providers, 'The request was deleted before it was ready.', 'the request was deleted');
}

export function providerJobNames(request: RequestObject): string[] {
  return request.spec.providers.map(({ name }) => jobName(request, name));
}
