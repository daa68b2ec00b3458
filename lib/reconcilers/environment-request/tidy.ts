// Tidies up after the providers that have succeeded, while the request is running or ready.
import { type Context, Job, messageOf } from '../../api/index.ts';
import { deleteJob } from './jobs.ts';
import { containerOf, jobNameOf, keepsRunning, listPods, stopKeeping } from './pods.ts';
import type { ProviderStatus, RequestObject, RequestStatus } from './resource.ts';

/** How long an injected sidecar may outlive its provider, to send its last logs or metrics. */
const SIDECAR_MS = 60_000;
const RETRY_MS = 30_000;

/**
 * Removes the finalizer from their pods, and stops those in which a sidecar would otherwise run, and
 * use up quota, until the request expires. The results in `providers` must have been saved.
 *
 * Resolves to when it should be called again, or Infinity. It never rejects, since an environment that
 * is ready must not turn unready over this.
 */
export async function tidyUp(
  request: RequestObject,
  providers: readonly ProviderStatus[],
  context: Context<RequestStatus>,
): Promise<number> {
  const jobs = providers.filter(({ conclusion }) => conclusion === 'Successful').map(({ job }) => job);
  if (jobs.length === 0) return Infinity;
  try {
    const pods = (await listPods(context.kube, request)).filter((pod) => jobs.includes(jobNameOf(pod)));
    await stopKeeping(context.kube, pods);
    let againAt = Infinity;
    for (const pod of pods.filter(keepsRunning)) {
      const stopAt = Date.parse(containerOf(pod)?.state?.terminated?.finishedAt ?? '') + SIDECAR_MS;
      if (context.now() < stopAt) {
        againAt = Math.min(againAt, stopAt);
        continue;
      }
      const kube = context.target(request.spec).asAccount;
      await deleteJob(kube, await kube.get(Job, { namespace: request.metadata.namespace, name: jobNameOf(pod) }));
    }
    return againAt;
  } catch (error) {
    context.log.warn("The providers' pods could not be tidied up", { detail: messageOf(error) });
    // The time is rounded, so that the timers of several reconciles merge into one.
    return Math.ceil(context.now() / RETRY_MS + 1) * RETRY_MS;
  }
}
