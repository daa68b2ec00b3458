// Why a workload's pods do not come up. The words go into a Work's status, which is written whenever they change, so
// they hold nothing that differs from one pass to the next: no pod's name, no count and no back-off time.
import { controllerOf, groupKindOf, groupOf, type Live } from '../api/object.ts';
import { compareText } from '../api/values/text.ts';
import { CANNOT_START } from './pod.ts';
import {
  because,
  conditionOf,
  countOf,
  type Fields,
  factsOf,
  fieldsOf,
  type Health,
  type HealthInputs,
  itemsOf,
  textOf,
  UNSEEN,
} from './rule.ts';

type PodObject = Live<unknown>;

const WORKLOADS = ['Deployment.apps', 'StatefulSet.apps', 'DaemonSet.apps', 'ReplicaSet.apps', 'Job.batch'];

/** After this long without a crash, the kubelet too forgets a container's back-off. */
const CRASH_MEMORY_MS = 10 * 60_000;

export function hasPodsToBlame(object: Live, { health, message }: Health): boolean {
  if (!WORKLOADS.includes(groupKindOf({ group: groupOf(object), kind: object.kind }))) return false;
  // Until the controller has seen the spec, every pod belongs to an earlier one. A failed Job has no pod that waits.
  return health === 'Progressing' ? message !== UNSEEN.message : health === 'Failed' && object.kind !== 'Job';
}

/** The trouble of one of this workload's own pods, as a clause. Pods of its newest revision come first. */
export function stuckPodOf(workload: Live, pods: readonly PodObject[], now: number): string | undefined {
  const own = pods.filter((pod) => !pod.metadata.deletionTimestamp && isOwnedBy(workload, pod));
  const isNewest = newestRevisionTest(factsOf(workload, now), own);
  const troubleAmong = (some: PodObject[]): string | undefined =>
    some.flatMap((pod) => troubleOf(factsOf(pod, now)) ?? []).sort(compareText)[0];
  const newest = troubleAmong(own.filter(isNewest));
  if (newest) return `a pod is stuck: ${newest}`;
  const earlier = troubleAmong(own);
  return earlier && `a pod of an earlier revision is stuck: ${earlier}`;
}

/** Selectors may overlap, so labels alone prove nothing. A Deployment's ReplicaSets are named after it and a hash. */
function isOwnedBy({ kind, metadata }: Live, pod: PodObject): boolean {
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
  // The condition names the newest ReplicaSet, which saves listing them. Failing that, the youngest pod stands for it.
  const named = /"[^"]+-([^"-]+)"/.exec(conditionOf(workload, 'Progressing')?.message ?? '')?.[1];
  const createdAt = (pod: PodObject): string => pod.metadata.creationTimestamp ?? '';
  const youngest = pods.toSorted((a, b) => compareText(createdAt(a), createdAt(b))).at(-1);
  return labelled('pod-template-hash', named ?? youngest?.metadata.labels?.['pod-template-hash']);
}

function troubleOf(pod: HealthInputs): string | undefined {
  const { phase, initContainerStatuses, containerStatuses } = pod.status;
  if (phase === 'Succeeded' || phase === 'Failed') return undefined;
  const unplaced = conditionOf(pod, 'PodScheduled', 'False');
  if (unplaced?.reason === 'Unschedulable')
    return because('no node can take it', { ...unplaced, message: withoutCounts(withoutName(unplaced.message, pod)) });
  return [...itemsOf(initContainerStatuses), ...itemsOf(containerStatuses)]
    .map((container) => containerTroubleOf(container, pod))
    .find(Boolean);
}

function containerTroubleOf(container: Fields, pod: HealthInputs): string | undefined {
  const subject = `container ${textOf(container.name)}`;
  const waiting = fieldsOf(fieldsOf(container.state).waiting);
  const reason = textOf(waiting.reason);
  // The kubelet alternates between these two reasons, so both are always named.
  if (reason === 'ErrImagePull' || reason === 'ImagePullBackOff')
    return `${subject} cannot pull ${textOf(container.image) || 'its image'} (ErrImagePull, ImagePullBackOff)`;
  // This message names a missing Secret or key. The runtime's own may quote a command line or a variable's value.
  const message = reason === 'CreateContainerConfigError' ? withoutName(textOf(waiting.message), pod) : '';
  if (CANNOT_START.test(reason)) return because(`${subject} cannot start`, { reason, message });
  const exit = fieldsOf(fieldsOf(container.state).terminated ?? fieldsOf(container.lastState).terminated);
  if (reason !== 'CrashLoopBackOff' && !isBetweenBackOffs(container, exit, pod.now)) return undefined;
  return `${subject} keeps ${exit.reason === 'OOMKilled' ? 'running out of memory' : 'exiting'} (CrashLoopBackOff)`;
}

/** A crash loop also passes through running and terminated, where the kubelet gives no reason. */
function isBetweenBackOffs(container: Fields, exit: Fields, now: number): boolean {
  const hasStopped = fieldsOf(container.state).terminated !== undefined;
  const crashes = (countOf(container.restartCount) ?? 0) + (hasStopped ? 1 : 0);
  const isForgotten = now - Date.parse(textOf(exit.finishedAt)) > CRASH_MEMORY_MS;
  return container.ready !== true && crashes >= 2 && Boolean(countOf(exit.exitCode)) && !isForgotten;
}

function withoutName(message: string, { metadata }: HealthInputs): string {
  return message.replace(/ ?\(pod: .*\)/, '').replaceAll(textOf(metadata.name) || '\0', '…');
}

/** `0/9 nodes are available: 7 Insufficient cpu, 2 node(s) had a taint. preemption: …` changes with every node. */
function withoutCounts(message: string): string {
  const [causes = ''] = message.replace(/^0\/\d+ nodes are available: /, '').split(/\.? preemption: |\.$/);
  return causes
    .split(/, (?=\d+ )/)
    .map((cause) => cause.replace(/^\d+ /, ''))
    .sort(compareText)
    .join(', ');
}
