// Explains why a workload's pods do not start. The text goes into a Work's status, which is written
// whenever it changes. So it holds nothing that varies between reconciles: no pod's name, no count
// and no back-off time.
import { controllerOf, groupKindOf, groupOf, type Live } from '../api/object.ts';
import { compareText } from '../api/values/text.ts';
import { CANNOT_START } from './pod.ts';
import {
  conditionOf,
  countOf,
  fieldsOf,
  type Health,
  type HealthInputs,
  healthInputsOf,
  itemsOf,
  NOT_OBSERVED,
  type RawFields,
  textOf,
  withCause,
} from './rule.ts';

type PodObject = Live<unknown>;

const WORKLOADS = ['Deployment.apps', 'StatefulSet.apps', 'DaemonSet.apps', 'ReplicaSet.apps', 'Job.batch'];

/** The kubelet resets a container's back-off after this long without a crash. */
const BACK_OFF_RESET_MS = 10 * 60_000;

/**
 * Whether the object is a workload whose pods might explain this verdict, so that listing them is
 * worthwhile.
 */
export function mayHaveStuckPods(object: Live, { health, message }: Health): boolean {
  if (!WORKLOADS.includes(groupKindOf({ group: groupOf(object), kind: object.kind }))) return false;
  // Until the controller has seen the spec, every pod belongs to an earlier one. A failed Job has
  // no pod that waits.
  return health === 'Progressing' ? message !== NOT_OBSERVED.message : health === 'Failed' && object.kind !== 'Job';
}

/**
 * Describes the problem of one of this workload's own pods, as a clause. Pods of its newest
 * revision come first.
 */
export function stuckPodOf(workload: Live, pods: readonly PodObject[], now: number): string | undefined {
  const own = pods.filter((pod) => !pod.metadata.deletionTimestamp && isPodOf(workload, pod));
  const isNewest = newestRevisionTest(healthInputsOf(workload, now), own);
  const problemAmong = (some: PodObject[]): string | undefined =>
    some.flatMap((pod) => podProblemOf(healthInputsOf(pod, now)) ?? []).sort(compareText)[0];
  const newest = problemAmong(own.filter(isNewest));
  if (newest) return `a pod is stuck: ${newest}`;
  const earlier = problemAmong(own);
  return earlier && `a pod of an earlier revision is stuck: ${earlier}`;
}

/**
 * Selectors may overlap, so this goes by the pod's owner reference. A Deployment's pods are owned
 * by its ReplicaSets, which are recognised by name: the Deployment's, followed by the hash of the
 * pod template.
 */
function isPodOf({ kind, metadata }: Live, pod: PodObject): boolean {
  const owner = controllerOf(pod.metadata);
  if (kind !== 'Deployment') return owner?.uid === metadata.uid;
  const suffix = `-${pod.metadata.labels?.['pod-template-hash']}`;
  return owner?.kind === 'ReplicaSet' && owner.name === metadata.name.slice(0, 253 - suffix.length) + suffix;
}

function newestRevisionTest(workload: HealthInputs, pods: readonly PodObject[]): (pod: PodObject) => boolean {
  const labelled = (label: string, value: unknown) => (pod: PodObject) =>
    !value || pod.metadata.labels?.[label] === value;
  if (workload.kind === 'StatefulSet') return labelled('controller-revision-hash', workload.status.updateRevision);
  if (workload.kind === 'DaemonSet') {
    const generation = fieldsOf(workload.metadata.annotations)['deprecated.daemonset.template.generation'];
    return labelled('pod-template-generation', generation);
  }
  if (workload.kind !== 'Deployment') return () => true;
  // The message of `Progressing` names the newest ReplicaSet, which saves listing them. If it does
  // not, the youngest pod is taken to be of the newest revision.
  const named = /"[^"]+-([^"-]+)"/.exec(conditionOf(workload, 'Progressing')?.message ?? '')?.[1];
  const createdAt = (pod: PodObject): string => pod.metadata.creationTimestamp ?? '';
  const youngest = pods.toSorted((a, b) => compareText(createdAt(a), createdAt(b))).at(-1);
  return labelled('pod-template-hash', named ?? youngest?.metadata.labels?.['pod-template-hash']);
}

function podProblemOf(pod: HealthInputs): string | undefined {
  const { phase, initContainerStatuses, containerStatuses } = pod.status;
  if (phase === 'Succeeded' || phase === 'Failed') return undefined;
  const unscheduled = conditionOf(pod, 'PodScheduled', 'False');
  if (unscheduled?.reason === 'Unschedulable')
    return withCause('no node can take it', {
      ...unscheduled,
      message: withoutCounts(withoutName(unscheduled.message, pod)),
    });
  return [...itemsOf(initContainerStatuses), ...itemsOf(containerStatuses)]
    .map((container) => containerProblemOf(container, pod))
    .find(Boolean);
}

function containerProblemOf(container: RawFields, pod: HealthInputs): string | undefined {
  const subject = `container ${textOf(container.name)}`;
  const waiting = fieldsOf(fieldsOf(container.state).waiting);
  const reason = textOf(waiting.reason);
  // The kubelet alternates between these two reasons. Naming both keeps the text from changing.
  if (reason === 'ErrImagePull' || reason === 'ImagePullBackOff')
    return `${subject} cannot pull ${textOf(container.image) || 'its image'} (ErrImagePull, ImagePullBackOff)`;
  // Only this reason's message is passed on, since it names a missing Secret or key. Those from the
  // container runtime may quote a command line or the value of a variable.
  const message = reason === 'CreateContainerConfigError' ? withoutName(textOf(waiting.message), pod) : '';
  if (CANNOT_START.test(reason)) return withCause(`${subject} cannot start`, { reason, message });
  const exit = fieldsOf(fieldsOf(container.state).terminated ?? fieldsOf(container.lastState).terminated);
  if (reason !== 'CrashLoopBackOff' && !isBetweenBackOffs(container, exit, pod.now)) return undefined;
  return `${subject} keeps ${exit.reason === 'OOMKilled' ? 'running out of memory' : 'exiting'} (CrashLoopBackOff)`;
}

/** A crash loop also passes through running and terminated, where the kubelet gives no reason. */
function isBetweenBackOffs(container: RawFields, exit: RawFields, now: number): boolean {
  const hasStopped = fieldsOf(container.state).terminated !== undefined;
  const crashes = (countOf(container.restartCount) ?? 0) + (hasStopped ? 1 : 0);
  const isForgotten = now - Date.parse(textOf(exit.finishedAt)) > BACK_OFF_RESET_MS;
  return container.ready !== true && crashes >= 2 && Boolean(countOf(exit.exitCode)) && !isForgotten;
}

/** Removes the pod's name from a message, since it differs from one pod to the next. */
function withoutName(message: string, { metadata }: HealthInputs): string {
  return message.replace(/ ?\(pod: .*\)/, '').replaceAll(textOf(metadata.name) || '\0', '…');
}

/**
 * Reduces the scheduler's message to its causes, sorted. The counts in `0/9 nodes are available: 7
 * Insufficient cpu, 2 node(s) had a taint. preemption: …` change whenever a node comes or goes.
 */
function withoutCounts(message: string): string {
  const [causes = ''] = message.replace(/^0\/\d+ nodes are available: /, '').split(/\.? preemption: |\.$/);
  return causes
    .split(/, (?=\d+ )/)
    .map((cause) => cause.replace(/^\d+ /, ''))
    .sort(compareText)
    .join(', ');
}
