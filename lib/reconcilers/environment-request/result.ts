// Reads the result of one Job. The provider's own container decides it, since a Job never ends while an
// injected sidecar runs, and fails if that sidecar does. It is pure.
import { bounded, compareText, fromJson, messageOf, toJson } from '../../api/index.ts';
import { type Outputs, toOutputs } from '../operation/outputs.ts';
import { endOf, type JobObject, type ObservedJob } from './jobs.ts';
import { containerOf, failedInitOf, isAllButGone, obstacleOf, type PodObject } from './pods.ts';
import { isLasting } from './refusal.ts';
import { CONCLUSIONS, DESCRIPTION_LENGTH } from './resource.ts';

type Conclusion = (typeof CONCLUSIONS)[number];

/** How a provider's Job ended. A release Job reports in the same way. */
export interface ProviderResult {
  conclusion: Conclusion;
  description: string;
  outputs?: Outputs | undefined;
}

/** What a termination message says. */
type ReportedResult = Partial<ProviderResult> & { description: string };

/** Every pod waits for these reasons for a moment. */
const NORMAL_DELAYS = ['ContainerCreating', 'PodInitializing'];

export function providerResult(conclusion: Conclusion, description: string): ProviderResult {
  return { conclusion, description: bounded(description, DESCRIPTION_LENGTH) };
}

/**
 * The result of a Job that is known to have been created, or undefined while it runs. `logs` has
 * the arguments for `kubectl logs` that the description of a failure suggests.
 */
export function providerResultOf(
  name: string,
  observed: ObservedJob,
  logs: string = `job/${name}`,
): ProviderResult | undefined {
  const { job, pods } = observed;
  const pod = newest(pods);
  const exit = containerOf(pod)?.state?.terminated;
  if (!pod || !exit) return resultWithoutExit(name, observed);

  const { conclusion, description, outputs } = parseMessage(exit.message ?? '');
  const result = (final: Conclusion, text: string): ProviderResult => ({ ...providerResult(final, text), outputs });
  const isPastDeadline = failureOf(job)?.reason === 'DeadlineExceeded';
  if (exit.exitCode !== 0) {
    const why = explainFailure(name, job, pod, logs);
    if (conclusion === 'Successful') return result('Failed', `${why} It had reported success. ${description}`.trim());
    return result(conclusion ?? (isPastDeadline ? 'TimedOut' : 'Failed'), description || why);
  }
  // Many programs exit with 0 on SIGTERM, with their work half done.
  if (!conclusion && wasToldToStop(job, pod, exit.finishedAt)) {
    const why = `Its pod was stopped, and it exited with code 0 but no conclusion. ${description}`.trim();
    return result(isPastDeadline ? 'TimedOut' : 'Inconclusive', why);
  }
  const final = conclusion ?? 'Successful';
  return result(final, description || `Job ${name} concluded ${final}, and gave no description.`);
}

/** The result of a Job whose container has not been seen to exit. It is never a success. */
function resultWithoutExit(name: string, observed: ObservedJob): ProviderResult | undefined {
  const { job, pods, refusal } = observed;
  const end = job && endOf(job);
  if (!job || (!end && job.metadata.deletionTimestamp)) {
    return providerResult('Inconclusive', `Job ${name} was deleted before its result was read.`);
  }
  if (refusal && isLasting(refusal)) return providerResult('Failed', explainDelay(observed));
  const pod = newest(pods);
  if (!end && !(pod && (pod.status?.phase === 'Failed' || isAllButGone(pod)))) return undefined;

  const why = explainFailure(name, job, pod, '');
  if (failureOf(job)?.reason === 'DeadlineExceeded') return providerResult('TimedOut', why);
  if (end?.type !== 'Complete' && pod && !pod.metadata.deletionTimestamp) return providerResult('Failed', why);
  const lost = `The pod of Job ${name} was deleted before its result was read.`;
  return providerResult('Inconclusive', end?.type === 'Failed' ? `${lost} ${why}` : lost);
}

/** Why a Job has not ended yet, as far as its Events or its pod tell. */
export function explainDelay({ pods, refusal }: ObservedJob): string {
  if (refusal) return `Its pod was refused: ${refusal}`;
  const pod = newest(pods);
  if (!pod) return 'It has no pod: see the Events of the Job.';
  const obstacle = obstacleOf(pod);
  return obstacle ? `Its pod is waiting: ${[obstacle.reason, obstacle.message].filter(Boolean).join(': ')}` : '';
}

/** The description of a Job that has not ended: why it is stuck, if it is. */
export function describeIfStuck(observed: ObservedJob): string | undefined {
  const obstacles = observed.pods.flatMap((pod) => obstacleOf(pod) ?? []);
  const isStuck = observed.refusal || obstacles.some(({ reason = '' }) => !NORMAL_DELAYS.includes(reason));
  return isStuck ? bounded(explainDelay(observed), DESCRIPTION_LENGTH) : undefined;
}

/** When the provider's container exited, in milliseconds since the epoch, or NaN if that is not known. */
export function exitTimeOf({ pods }: ObservedJob): number {
  return Date.parse(containerOf(newest(pods))?.state?.terminated?.finishedAt ?? '');
}

/**
 * Parses a termination message, which is either JSON with a conclusion, a description or outputs, or
 * plain text.
 */
export function parseMessage(message: string): ReportedResult {
  const text = message.trim();
  let fields: Map<string, unknown>;
  try {
    // Keys are read in any letter case, because Go capitalises the fields of a struct that has no
    // JSON tags.
    fields = new Map(Object.entries(fromJson(text) ?? {}).map(([key, value]) => [key.toLowerCase(), value]));
  } catch {
    // JSON is easily broken: the kubelet cuts a message at 4 KiB, a shell removes its quotes, and
    // Python's str() writes single quotes. Broken JSON may have reported a failure or outputs, so it
    // must not be read as plain text, which would count as success.
    if (!/"(conclusion|outputs)"\s*:|^\{.*\b(conclusion|outputs)\b/is.test(text)) return { description: text };
    return { conclusion: 'Inconclusive', description: `Its message is not valid JSON, or is over 4 KiB: ${text}` };
  }
  const [stated, values] = [fields.get('conclusion'), fields.get('outputs') ?? undefined];
  const given = fields.get('description') ?? (stated === undefined && values === undefined ? text : '');
  const description = typeof given === 'string' ? given : toJson(given);
  const conclusion = CONCLUSIONS.find((each) => each === stated);
  const inconclusive = (problem: string): ReportedResult => ({
    conclusion: 'Inconclusive',
    description: `${problem} ${description}`.trim(),
  });
  let outputs: Outputs | undefined;
  try {
    outputs = values === undefined ? undefined : toOutputs(values);
  } catch (error) {
    if (!conclusion || conclusion === 'Successful') return inconclusive(messageOf(error).replace(/^its/, 'Its'));
  }
  if (conclusion || stated === undefined) return { conclusion, description, outputs };
  return { ...inconclusive(`Its conclusion ${toJson(stated)} is none of ${CONCLUSIONS.join(', ')}.`), outputs };
}

/** Whether the pod was evicted or deleted before its container exited. */
function wasToldToStop(job: JobObject | undefined, { metadata, status }: PodObject, exitedAt = ''): boolean {
  if (status?.reason) return true;
  const deletedAt = Date.parse(metadata.deletionTimestamp ?? '') - (metadata.deletionGracePeriodSeconds ?? 0) * 1000;
  // These times have whole seconds. Within one, the Job shows which came first: it counts a pod that
  // was deleted while it ran as failed.
  return Date.parse(exitedAt) > deletedAt || (Date.parse(exitedAt) === deletedAt && Boolean(!job || failureOf(job)));
}

/** Why the Job has failed, or is about to once its pods have ended. */
function failureOf(job: JobObject | undefined): { reason?: string; message?: string } | undefined {
  const conditions = job?.status?.conditions ?? [];
  return conditions.find(({ type, status }) => status === 'True' && ['Failed', 'FailureTarget'].includes(type));
}

function explainFailure(name: string, job: JobObject | undefined, pod: PodObject | undefined, logs: string): string {
  const exit = containerOf(pod)?.state?.terminated;
  const init = failedInitOf(pod);
  if (init) return `Its init container ${init.name} exited with code ${init.state?.terminated?.exitCode}.`;
  // A pod has a reason of its own when its node ended it, as in an eviction. Failing that, the exit
  // code explains the failure, and without one the Job's condition does.
  if (pod?.status?.reason || !exit) {
    const { reason, message } = (pod?.status?.reason ? pod.status : failureOf(job)) ?? {};
    return `Job ${name} failed (${[reason, message].filter(Boolean).join(': ') || 'its container did not run'}).`;
  }
  const how = exit.reason && exit.reason !== 'Error' ? ` (${exit.reason})` : '';
  return `It exited with code ${exit.exitCode}${how}. See: kubectl logs -n ${(job ?? pod)?.metadata.namespace} ${logs}`;
}

function newest(pods: readonly PodObject[]): PodObject | undefined {
  const age = (pod: PodObject): string =>
    [pod.metadata.creationTimestamp, containerOf(pod)?.state?.terminated?.finishedAt, pod.metadata.name].join();
  return pods.toSorted((a, b) => compareText(age(a), age(b))).at(-1);
}
