// What the stand-in kubelet reports of a pod. Nothing runs, so the pod itself says how it should be seen to fare.
import { timestamp } from '../../../api/conditions.ts';
import type { Pod } from '../../../api/kinds.ts';
import type { Live } from '../../../api/object.ts';
import { DURATION, parseDuration } from '../../../api/values/duration.ts';

type PodObject = Live<NonNullable<typeof Pod.body>>;
type PodStatus = NonNullable<PodObject['status']>;
type Container = NonNullable<PodObject['spec']>['containers'][number];
type ContainerStatus = NonNullable<PodStatus['containerStatuses']>[number];

const NOTICE = 'Reported by a stand-in kubelet. No container runs.';
/** A Job's default `backoffLimit`, so that one whose pod restarts in place does fail. */
const RESTARTS = 6;

export interface PodReport {
  status: PodStatus;
  /** When the report will be another, if ever. */
  changesAt: number | undefined;
}

/**
 * A container of a pod that restarts `Always` runs for ever, and any other exits with 0 at once. The image tag
 * `missing` cannot be pulled, and `crash` exits with 1. The cues `exit`, `message` and `after` say more: each is a pod
 * annotation `stand-in.outrigger.dev/CUE`, or a word `stand-in:CUE=VALUE` in the container's command or arguments.
 */
export function podReportOf(pod: PodObject, now: number): PodReport {
  const startTime = pod.status?.startTime ?? timestamp(now);
  const initContainerStatuses = initStatusesOf(pod, Date.parse(startTime), now);
  const initialized = initContainerStatuses.every((container) => container.ready);
  const fates = (pod.spec?.containers ?? []).map((container) =>
    initialized ? fateOf(pod, container, Date.parse(startTime), now) : { status: held(container), endsAt: Infinity },
  );
  const containerStatuses = fates.map(({ status }) => status);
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
  const soonest = Math.min(...fates.map(({ endsAt }) => endsAt));
  return {
    status: { phase, startTime, message: NOTICE, conditions, initContainerStatuses, containerStatuses },
    changesAt: Number.isFinite(soonest) ? soonest : undefined,
  };
}

/** Init containers run in turn, and only their images say how they fare: the pod's cues are for the others. */
function initStatusesOf(pod: PodObject, startedAt: number, now: number): ContainerStatus[] {
  const statuses: ContainerStatus[] = [];
  for (const container of pod.spec?.initContainers ?? []) {
    const { name, image } = container;
    // A sidecar has a policy of its own, and runs on. Any other is restarted only after a failure.
    const restartPolicy = container.restartPolicy ?? (pod.spec?.restartPolicy === 'Never' ? 'Never' : 'OnFailure');
    const alone = { ...pod, metadata: { ...pod.metadata, annotations: {} }, spec: { containers: [], restartPolicy } };
    const { status } = fateOf(alone, { name, image }, startedAt, now);
    const ready = status.ready || status.state?.terminated?.exitCode === 0;
    statuses.push(statuses.every((earlier) => earlier.ready) ? { ...status, ready } : held(container));
  }
  return statuses;
}

function held({ name, image = '' }: Container): ContainerStatus {
  const state = { waiting: { reason: 'PodInitializing' } };
  return { name, image, imageID: '', ready: false, started: false, restartCount: 0, state };
}

function phaseOf(containers: readonly ContainerStatus[]): string {
  if (containers.some(({ state, restartCount }) => state?.waiting && restartCount === 0)) return 'Pending';
  if (containers.some(({ state }) => !state?.terminated)) return 'Running';
  return containers.every(({ state }) => state?.terminated?.exitCode === 0) ? 'Succeeded' : 'Failed';
}

function fateOf(
  pod: PodObject,
  container: Container,
  startedAt: number,
  now: number,
): { status: ContainerStatus; endsAt: number } {
  const { name, image = '' } = container;
  const fate = (fields: Partial<ContainerStatus>, endsAt = Infinity): ReturnType<typeof fateOf> => ({
    status: { name, image, imageID: '', ready: false, started: false, restartCount: 0, ...fields },
    endsAt,
  });
  const stuck = (reason: string, message: string, fields: Partial<ContainerStatus> = {}): ReturnType<typeof fateOf> =>
    fate({ ...fields, state: { waiting: { reason, message: `${message} ${NOTICE}` } } });

  const tag = /:([^:/@]+)(@.*)?$/.exec(image)?.[1];
  if (tag === 'missing') return stuck('ImagePullBackOff', `Back-off pulling image "${image}".`);
  const restartPolicy = pod.spec?.restartPolicy ?? 'Always';
  const exit = cueOf(pod, container, 'exit') ?? (tag === 'crash' ? '1' : undefined);
  const after = cueOf(pod, container, 'after') ?? (exit === undefined && restartPolicy === 'Always' ? 'never' : '0s');
  if (!/^\d{1,3}$/.test(exit ?? '0'))
    return stuck('CreateContainerConfigError', `The cue exit is "${exit}". Give an exit code, like 1.`);
  if (after !== 'never' && !DURATION.test(after))
    return stuck('CreateContainerConfigError', `The cue after is "${after}". Give a duration like 5s, or never.`);

  const endsAt = after === 'never' ? Infinity : startedAt + parseDuration(after);
  if (now < endsAt)
    return fate({ ready: true, started: true, state: { running: { startedAt: timestamp(startedAt) } } }, endsAt);
  const exitCode = Number(exit ?? 0);
  const terminated = {
    exitCode,
    reason: exitCode === 0 ? 'Completed' : 'Error',
    message: cueOf(pod, container, 'message') ?? NOTICE,
    startedAt: timestamp(startedAt),
    finishedAt: timestamp(now),
  };
  const restarts = restartPolicy === 'Always' || (restartPolicy === 'OnFailure' && exitCode !== 0);
  if (!restarts) return fate({ state: { terminated } });
  const history = { restartCount: RESTARTS, lastState: { terminated } };
  return stuck('CrashLoopBackOff', `Back-off restarting failed container ${name}.`, history);
}

function cueOf({ metadata }: PodObject, { command = [], args = [] }: Container, cue: string): string | undefined {
  const prefix = `stand-in:${cue}=`;
  return (
    metadata.annotations?.[`stand-in.outrigger.dev/${cue}`] ??
    [...command, ...args].find((word) => word.startsWith(prefix))?.slice(prefix.length)
  );
}
