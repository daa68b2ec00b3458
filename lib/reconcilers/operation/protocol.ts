// What the reconciler and the workers agree on.
import { findCondition, parseDuration } from '../../api/index.ts';
import { inputsFrom } from './outputs.ts';
import type { OperationObject, StepSpec, StepStatus } from './resource.ts';

/**
 * Set on an Operation that has finished and freed its target, so that lists and watches can leave
 * it out.
 */
export const SETTLED_LABEL = 'outrigger.dev/settled';
export const UNSETTLED = `!${SETTLED_LABEL}`;

/**
 * A change to status triggers no reconcile. So a worker also writes this annotation when it has
 * claimed a step, and when it has stopped working on it.
 */
export const REPORT_ANNOTATION = 'outrigger.dev/worker-report';

export function reportText(claim: string, event: 'started' | 'ended'): string {
  return `${claim} ${event}`;
}

export function isFinished({ status }: OperationObject): boolean {
  return status?.phase === 'Succeeded' || status?.phase === 'Failed';
}

/**
 * The reason of an attempt whose work went on after its timeout, although it was told to stop. Such a
 * step is not retried, since the next attempt could run beside it.
 */
export const NOT_STOPPED = 'NotStopped';

/** The longest that work may take to stop after its step's timeout. A command is killed well within it. */
export const MAX_STOPPING_MS = 30_000;

/**
 * Whether the Operation is paused, cancelled or being deleted. It must then neither take its target
 * nor have a step claimed, even if its status does not show that yet. A `step` with `always` is held
 * back only by a pause.
 */
export function isHeldBack({ metadata, spec, status }: OperationObject, step?: StepSpec): boolean {
  if (findCondition(status?.conditions, 'Paused')) return true;
  return !step?.always && Boolean(spec.cancel || metadata.deletionTimestamp);
}

/**
 * Whether a worker of version 0.1.0 would ignore something that the step relies on: an option, or the
 * outputs of the steps before it. Such a worker claims only a step that has `openedAt`, so this one
 * is opened with `offeredAt`.
 */
export function needsCurrentWorker(spec: Partial<StepSpec>, steps: readonly StepStatus[]): boolean {
  return Boolean(spec.timeout || spec.retries || spec.always) || Object.keys(inputsFrom(steps)).length > 0;
}

/** When the step's latest attempt was opened, if it has been. */
export function openSince({ openedAt, offeredAt }: StepStatus): string | undefined {
  return offeredAt ?? openedAt;
}

/**
 * When the step's worker counts as lost, unless it reports again. A worker that cannot reach the
 * cluster stops its own work before this time.
 */
export function heartbeatExpiresAt({ spec }: OperationObject, step: StepStatus): number {
  return Date.parse(step.heartbeatAt ?? step.startedAt ?? openSince(step) ?? '') + parseDuration(spec.heartbeatTimeout);
}
