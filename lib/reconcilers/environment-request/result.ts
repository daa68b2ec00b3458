// Reads the result of one Job from its conditions and its pod's termination message. It is pure.
import { bounded, compareText } from '../../api/index.ts';
import { CONTAINER, endOf, type JobObject, type ObservedJob, type PodObject } from './jobs.ts';
import { CONCLUSIONS, DESCRIPTION_LENGTH } from './resource.ts';

type Conclusion = (typeof CONCLUSIONS)[number];
type ContainerStatus = NonNullable<NonNullable<PodObject['status']>['containerStatuses']>[number];

/** How a provider's Job ended. A release Job reports in the same way. */
export interface ProviderResult {
  conclusion: Conclusion;
  description: string;
}

export function providerResult(conclusion: Conclusion, description: string): ProviderResult {
  return { conclusion, description: bounded(description, DESCRIPTION_LENGTH) };
}

/**
 * The result of a Job that is known to have been created, or undefined while it runs. `logs` has
 * the arguments for `kubectl logs` that the description of a failure suggests.
 */
export function providerResultOf(
  name: string,
  { job, pods }: ObservedJob,
  logs: string = `job/${name}`,
): ProviderResult | undefined {
  const end = job && endOf(job);
  if (!job || (!end && job.metadata.deletionTimestamp)) {
    return providerResult('Inconclusive', `Job ${name} was deleted before its result was read.`);
  }
  if (!end) return undefined;

  const pod = newest(pods);
  const reported = parseMessage(containerOf(pod)?.state?.terminated?.message ?? '');
  if (end.type === 'Complete') {
    const conclusion = reported.conclusion ?? 'Successful';
    return providerResult(
      conclusion,
      reported.description || `Job ${name} concluded ${conclusion}, and gave no description.`,
    );
  }
  const why = explainFailure(job, pod, logs);
  if (reported.conclusion === 'Successful')
    return providerResult('Failed', `${why} It had reported success. ${reported.description}`.trim());
  return providerResult(
    reported.conclusion ?? (end.reason === 'DeadlineExceeded' ? 'TimedOut' : 'Failed'),
    reported.description || why,
  );
}

/** Why a Job has not ended yet, as far as its pod tells. */
export function explainDelay({ pods }: ObservedJob): string {
  const pod = newest(pods);
  if (!pod) return 'It has no pod: see the Events of the Job, and check that the service account exists.';
  const stuck =
    containerOf(pod)?.state?.waiting ??
    pod.status?.conditions?.find(({ type, status }) => type === 'PodScheduled' && status === 'False');
  return stuck ? `Its pod is waiting: ${[stuck.reason, stuck.message].filter(Boolean).join(': ')}` : '';
}

/**
 * Parses a termination message, which is either JSON with a conclusion or a description, or plain
 * text.
 */
export function parseMessage(message: string): { conclusion?: Conclusion; description: string } {
  const text = message.trim();
  let fields: Map<string, unknown>;
  try {
    // Keys are read in any letter case, because Go capitalises the fields of a struct that has no
    // JSON tags.
    fields = new Map(Object.entries(JSON.parse(text) ?? {}).map(([key, value]) => [key.toLowerCase(), value]));
  } catch {
    // JSON is easily broken: the kubelet cuts a message at 4 KiB, a shell removes its quotes, and
    // Python's str() writes single quotes. Broken JSON that names a conclusion may have reported a
    // failure, so it must not be read as plain text, which would count as success.
    if (!/"conclusion"\s*:|^\{.*\bconclusion\b/is.test(text)) return { description: text };
    return { conclusion: 'Inconclusive', description: `Its message is not valid JSON, or is over 4 KiB: ${text}` };
  }
  const conclusion = fields.get('conclusion');
  const description = fields.get('description') ?? (conclusion === undefined ? text : '');
  const described = typeof description === 'string' ? description : JSON.stringify(description);
  if (conclusion === undefined) return { description: described };
  const known = CONCLUSIONS.find((each) => each === conclusion);
  if (known) return { conclusion: known, description: described };
  const problem = `Its conclusion ${JSON.stringify(conclusion)} is none of ${CONCLUSIONS.join(', ')}.`;
  return { conclusion: 'Inconclusive', description: `${problem} ${described}`.trim() };
}

function explainFailure(job: JobObject, pod: PodObject | undefined, logs: string): string {
  const { namespace, name } = job.metadata;
  const exit = containerOf(pod)?.state?.terminated;
  // A pod has a reason of its own when its node ended it, as in an eviction. Failing that, the exit
  // code explains the failure, and without one the Job's condition does.
  const jobCause = exit?.exitCode ? undefined : endOf(job);
  const cause = pod?.status?.reason ? pod.status : jobCause;
  if (cause) return `Job ${name} failed (${[cause.reason, cause.message].filter(Boolean).join(': ') || 'no reason'}).`;
  const how = exit?.reason && exit.reason !== 'Error' ? ` (${exit.reason})` : '';
  return `It exited with code ${exit?.exitCode}${how}. See: kubectl logs -n ${namespace} ${logs}`;
}

function newest(pods: readonly PodObject[]): PodObject | undefined {
  const age = (pod: PodObject): string =>
    [pod.metadata.creationTimestamp, containerOf(pod)?.state?.terminated?.finishedAt, pod.metadata.name].join();
  return pods.toSorted((a, b) => compareText(age(a), age(b))).at(-1);
}

/** The provider's container. It is found by name, since a webhook may have added others. */
function containerOf(pod: PodObject | undefined): ContainerStatus | undefined {
  return pod?.status?.containerStatuses?.find(({ name }) => name === CONTAINER);
}
