// Decides what status the stand-in kubelet reports for a pod. Nothing runs, so the pod's own
// images, annotations and arguments say how it should appear to behave.

import { timestamp } from '../../../api/conditions.ts';
import type { Pod } from '../../../api/kinds.ts';
import type { Live } from '../../../api/object.ts';
import { DURATION, parseDuration } from '../../../api/values/duration.ts';

type PodObject = Live<NonNullable<typeof Pod.body>>;
type PodStatus = NonNullable<PodObject['status']>;
type Container = NonNullable<PodObject['spec']>['containers'][number];
type ContainerStatus = NonNullable<PodStatus['containerStatuses']>[number];

const NOTICE = 'Reported by a stand-in kubelet. No container runs.';
/**
 * The restart count of a crashing container. It is a Job's default `backoffLimit`, so that a Job
 * whose pod restarts in place fails.
 */
const RESTARTS = 6;

interface SimulatedContainer {
  status: ContainerStatus;
  /** When a running container will exit. It is `Infinity` if the status will not change. */
  endsAt: number;
}

export interface PodReport {
  status: PodStatus;
  /** The time at which the status will next change, if ever. */
  changesAt: number | undefined;
}

/**
 * By default, the containers of a pod whose `restartPolicy` is `Always` run for ever, and all
 * others exit with 0 at once. An image with the tag `missing` cannot be pulled, and one with the
 * tag `crash` exits with 1.
 *
 * Three cues give finer control: `exit` (the exit code), `message` (the termination message) and
 * `after` (how long the container runs). Each is given as a pod annotation
 * `stand-in.outrigger.dev/CUE`, or as a word `stand-in:CUE=VALUE` in the container's command or
 * arguments.
 */
export function podReportOf(pod: PodObject, now: number): PodReport {
  const startTime = pod.status?.startTime ?? timestamp(now);
  const initContainerStatuses = initStatusesOf(pod, Date.parse(startTime), now);
  const initialized = initContainerStatuses.every((container) => container.ready);
  const simulated = (pod.spec?.containers ?? []).map((container) =>
    initialized
      ? simulateContainer(pod, container, Date.parse(startTime), now)
      : { status: waitingForInit(container), endsAt: Infinity },
  );
  const containerStatuses = simulated.map(({ status }) => status);
  const initFailed = initContainerStatuses.some(({ state }) => state?.terminated?.exitCode);
  const phase = initFailed ? 'Failed' : phaseOf(containerStatuses);
  const ready = containerStatuses.every((container) => container.ready);
  const conditions = Object.entries({
    PodScheduled: true,
    Initialized: initialized,
    ContainersReady: ready,
    Ready: ready,
  }).map(([type, holds]) => {
    const status = holds ? 'True' : 'False';
    const before = pod.status?.conditions?.find((each) => each.type === type && each.status === status);
    return { type, status, lastTransitionTime: before?.lastTransitionTime ?? timestamp(now) };
  });
  const soonest = Math.min(...simulated.map(({ endsAt }) => endsAt));
  return {
    status: { phase, startTime, message: NOTICE, conditions, initContainerStatuses, containerStatuses },
    changesAt: Number.isFinite(soonest) ? soonest : undefined,
  };
}

/**
 * Init containers run one after another. Only their image tags decide how they end, and cues do not
 * apply.
 */
function initStatusesOf(pod: PodObject, startedAt: number, now: number): ContainerStatus[] {
  const statuses: ContainerStatus[] = [];
  for (const container of pod.spec?.initContainers ?? []) {
    const { name, image } = container;
    // A sidecar has its own `restartPolicy`, and keeps running. Other init containers restart only
    // after a failure.
    const restartPolicy = container.restartPolicy ?? (pod.spec?.restartPolicy === 'Never' ? 'Never' : 'OnFailure');
    const podWithoutCues = {
      ...pod,
      metadata: { ...pod.metadata, annotations: {} },
      spec: { containers: [], restartPolicy },
    };
    const { status } = simulateContainer(podWithoutCues, { name, image }, startedAt, now);
    const ready = status.ready || status.state?.terminated?.exitCode === 0;
    statuses.push(statuses.every((earlier) => earlier.ready) ? { ...status, ready } : waitingForInit(container));
  }
  return statuses;
}

function waitingForInit({ name, image = '' }: Container): ContainerStatus {
  const state = { waiting: { reason: 'PodInitializing' } };
  return { name, image, imageID: '', ready: false, started: false, restartCount: 0, state };
}

function phaseOf(containers: readonly ContainerStatus[]): string {
  if (containers.some(({ state, restartCount }) => state?.waiting && restartCount === 0)) return 'Pending';
  if (containers.some(({ state }) => !state?.terminated)) return 'Running';
  return containers.every(({ state }) => state?.terminated?.exitCode === 0) ? 'Succeeded' : 'Failed';
}

function simulateContainer(pod: PodObject, container: Container, startedAt: number, now: number): SimulatedContainer {
  const { name, image = '' } = container;
  const result = (fields: Partial<ContainerStatus>, endsAt = Infinity): SimulatedContainer => ({
    status: { name, image, imageID: '', ready: false, started: false, restartCount: 0, ...fields },
    endsAt,
  });
  const waitingFor = (reason: string, message: string, fields: Partial<ContainerStatus> = {}): SimulatedContainer =>
    result({ ...fields, state: { waiting: { reason, message: `${message} ${NOTICE}` } } });

  const tag = /:([^:/@]+)(@.*)?$/.exec(image)?.[1];
  if (tag === 'missing') return waitingFor('ImagePullBackOff', `Back-off pulling image "${image}".`);
  const restartPolicy = pod.spec?.restartPolicy ?? 'Always';
  const exit = cueOf(pod, container, 'exit') ?? (tag === 'crash' ? '1' : undefined);
  const after = cueOf(pod, container, 'after') ?? (exit === undefined && restartPolicy === 'Always' ? 'never' : '0s');
  if (!/^\d{1,3}$/.test(exit ?? '0'))
    return waitingFor('CreateContainerConfigError', `The cue exit is "${exit}". Give an exit code, like 1.`);
  if (after !== 'never' && !DURATION.test(after))
    return waitingFor('CreateContainerConfigError', `The cue after is "${after}". Give a duration like 5s, or never.`);

  // A container that has exited for good stays as it is, however long the pod's others run.
  const earlier = pod.status?.containerStatuses?.find((each) => each.name === name)?.state;
  if (earlier?.terminated) return result({ state: earlier });

  const endsAt = after === 'never' ? Infinity : startedAt + parseDuration(after);
  if (now < endsAt)
    return result({ ready: true, started: true, state: { running: { startedAt: timestamp(startedAt) } } }, endsAt);
  const exitCode = Number(exit ?? 0);
  const terminated = {
    exitCode,
    reason: exitCode === 0 ? 'Completed' : 'Error',
    message: cueOf(pod, container, 'message') ?? NOTICE,
    startedAt: timestamp(startedAt),
    finishedAt: timestamp(now),
  };
  const restarts = restartPolicy === 'Always' || (restartPolicy === 'OnFailure' && exitCode !== 0);
  if (!restarts) return result({ state: { terminated } });
  const history = { restartCount: RESTARTS, lastState: { terminated } };
  return waitingFor('CrashLoopBackOff', `Back-off restarting failed container ${name}.`, history);
}

function cueOf({ metadata }: PodObject, { command = [], args = [] }: Container, cue: string): string | undefined {
  const prefix = `stand-in:${cue}=`;
  return (
    metadata.annotations?.[`stand-in.outrigger.dev/${cue}`] ??
    [...command, ...args].find((word) => word.startsWith(prefix))?.slice(prefix.length)
  );
}
