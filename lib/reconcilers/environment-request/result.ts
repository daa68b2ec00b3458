// What one Job came to.
import { bounded, compareText } from '../../api/index.ts';
import { CONTAINER, endOf, type JobObject, type PodObject, type Sighting } from './jobs.ts';
import { CONCLUSIONS, DESCRIPTION_LENGTH } from './resource.ts';

type Conclusion = (typeof CONCLUSIONS)[number];
type ContainerStatus = NonNullable<NonNullable<PodObject['status']>['containerStatuses']>[number];

export interface Result {
  conclusion: Conclusion;
  description: string;
}

export function result(conclusion: Conclusion, description: string): Result {
  return { conclusion, description: bounded(description, DESCRIPTION_LENGTH) };
}

/**
 * The result of a Job that is known to have been created. Undefined while it runs. `logs` is what to give
 * `kubectl logs` for it.
 */
export function resultOf(name: string, { job, pods }: Sighting, logs: string = `job/${name}`): Result | undefined {
  const end = job && endOf(job);
  if (!job || (!end && job.metadata.deletionTimestamp)) {
    return result('Inconclusive', `Job ${name} was deleted before its result was read.`);
  }
  if (!end) return undefined;

  const pod = newest(pods);
  const said = parseMessage(containerOf(pod)?.state?.terminated?.message ?? '');
  if (end.type === 'Complete') {
    const conclusion = said.conclusion ?? 'Successful';
    return result(conclusion, said.description || `Job ${name} concluded ${conclusion}, and gave no description.`);
  }
  const why = explainFailure(job, pod, logs);
  if (said.conclusion === 'Successful')
    return result('Failed', `${why} It had reported success. ${said.description}`.trim());
  return result(
    said.conclusion ?? (end.reason === 'DeadlineExceeded' ? 'TimedOut' : 'Failed'),
    said.description || why,
  );
}

/** Why a Job has not ended yet, as far as its pod tells. */
export function delayOf({ pods }: Sighting): string {
  const pod = newest(pods);
  if (!pod) return 'It has no pod: see the Events of the Job, and check that the service account exists.';
  const stuck =
    containerOf(pod)?.state?.waiting ??
    pod.status?.conditions?.find(({ type, status }) => type === 'PodScheduled' && status === 'False');
  return stuck ? `Its pod is waiting: ${[stuck.reason, stuck.message].filter(Boolean).join(': ')}` : '';
}

/** A termination message: JSON with a conclusion or a description, or else plain text. */
export function parseMessage(message: string): { conclusion?: Conclusion; description: string } {
  const text = message.trim();
  let fields: Map<string, unknown>;
  try {
    // Go writes the fields of a struct without tags in capitals.
    fields = new Map(Object.entries(JSON.parse(text) ?? {}).map(([key, value]) => [key.toLowerCase(), value]));
  } catch {
    // The kubelet cuts a message at 4 KiB, a shell eats its quotes, and Python's str() writes single ones. What is
    // left of a failure must not be taken for a success.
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
  // A pod has a reason of its own when its node, and not its program, ended it.
  const cause = pod?.status?.reason ? pod.status : exit?.exitCode ? undefined : endOf(job);
  if (cause) return `Job ${name} failed (${[cause.reason, cause.message].filter(Boolean).join(': ') || 'no reason'}).`;
  const how = exit?.reason && exit.reason !== 'Error' ? ` (${exit.reason})` : '';
  return `It exited with code ${exit?.exitCode}${how}. See: kubectl logs -n ${namespace} ${logs}`;
}

function newest(pods: readonly PodObject[]): PodObject | undefined {
  const age = (pod: PodObject): string =>
    [pod.metadata.creationTimestamp, containerOf(pod)?.state?.terminated?.finishedAt, pod.metadata.name].join();
  return pods.toSorted((a, b) => compareText(age(a), age(b))).at(-1);
}

/** By name, since a webhook may have added containers. */
function containerOf(pod: PodObject | undefined): ContainerStatus | undefined {
  return pod?.status?.containerStatuses?.find(({ name }) => name === CONTAINER);
}
