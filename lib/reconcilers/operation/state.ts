// Works out an Operation's next status. It is pure.
import { bounded, parseDuration } from '../../api/index.ts';
import { heartbeatExpiresAt, isFinished, REPORT_ANNOTATION, reportText } from './protocol.ts';
import { type OperationObject, type OperationStatus, STEP_MESSAGE_LENGTH, type StepStatus } from './resource.ts';

/** An Operation's status, with a phase and a list of steps even if none is stored yet. */
export type OperationState = Partial<OperationStatus> & Pick<OperationStatus, 'phase' | 'steps'>;

/** Why the reconciler fails a step. A worker gives reasons of its own, such as `StepFailed`. */
type FailureReason = 'Cancelled' | 'Deleted' | 'HeartbeatTimeout' | 'StartTimeout' | 'TargetBusy';

/**
 * Whether the stored status says that the step was failed while its worker was alive. That worker
 * may still be running, since it may not have seen the verdict yet.
 */
function wasInterrupted({ reason }: StepStatus): boolean {
  const interruptions: FailureReason[] = ['Cancelled', 'Deleted'];
  return interruptions.some((each) => each === reason);
}

const iso = (time: number): string => new Date(time).toISOString();

/**
 * The status that follows from the spec, the workers' reports and the time. A finished Operation's
 * does not change.
 */
export function nextState(operation: OperationObject, now: number): OperationState {
  const { metadata, spec } = operation;
  const current = stateOf(operation);
  if (isFinished(operation)) return current;
  const step = currentStep(current);
  if (!step) return finish(current, 'Succeeded', now);
  if (step.state === 'Failed') return finish(current, 'Failed', now);
  if (metadata.deletionTimestamp) return failOperation(current, 'Deleted', 'the Operation was deleted.', now);
  if (spec.cancel) return failOperation(current, 'Cancelled', 'the Operation was cancelled.', now);
  if (current.phase === 'Pending') return current;
  if (!step.openedAt) return withStep(current, { ...step, openedAt: iso(now) });
  if (now < deadlineOf(operation, step)) return current;
  if (step.state === 'Active') {
    return failOperation(
      current,
      'HeartbeatTimeout',
      `worker ${step.worker} was silent for ${spec.heartbeatTimeout}.`,
      now,
    );
  }
  const message = `no worker of kind ${kindOf(operation, step)} claimed it within ${spec.startTimeout}.`;
  return failOperation(current, 'StartTimeout', message, now);
}

/** The status of an Operation that has just locked its target. */
export function startOperation(operation: OperationObject, now: number): OperationState {
  const status = { ...operation.status, phase: 'Active' as const, ticket: undefined, startedAt: iso(now) };
  return nextState({ ...operation, status }, now);
}

/**
 * Fails the current step, and with it the Operation. The step keeps its worker's name and its log.
 */
export function failOperation(
  current: OperationState,
  reason: FailureReason,
  message: string,
  now: number,
): OperationState {
  const step = currentStep(current);
  const verdict = { reason, message: bounded(message, STEP_MESSAGE_LENGTH), finishedAt: iso(now) };
  return finish(step ? withStep(current, { ...step, ...verdict, state: 'Failed' }) : current, 'Failed', now);
}

/** The first step that has not succeeded. */
export function currentStep({ steps }: OperationState): StepStatus | undefined {
  return steps.find(({ state }) => state !== 'Succeeded');
}

export function kindOf({ spec }: OperationObject, step: StepStatus): string | undefined {
  return spec.steps.find(({ name }) => name === step.name)?.kind;
}

/** When an open step fails unless a worker reports. */
export function deadlineOf(operation: OperationObject, step: StepStatus): number {
  if (step.state === 'Active') return heartbeatExpiresAt(operation, step);
  return Date.parse(step.openedAt ?? '') + parseDuration(operation.spec.startTimeout);
}

/**
 * Until when a worker may be acting on the Operation's target, or 0 if none is. A verdict alone
 * does not free the target. An interrupted worker must first say that it has stopped, or miss its
 * heartbeats for so long that it has stopped itself.
 */
export function occupiesUntil(operation: OperationObject): number {
  const { metadata, status } = operation;
  if (!isFinished(operation)) return status?.phase === 'Active' ? Infinity : 0;
  const step = status?.steps?.find(wasInterrupted);
  if (!step?.worker || metadata.annotations?.[REPORT_ANNOTATION] === reportText(step.claim ?? '', 'ended')) return 0;
  return heartbeatExpiresAt(operation, step);
}

function stateOf(operation: OperationObject): OperationState {
  const { phase = 'Pending', ticket, startedAt, finishedAt, steps = [] } = operation.status ?? {};
  const all = operation.spec.steps.map(
    ({ name }): StepStatus => steps.find((step) => step.name === name) ?? { name, state: 'Pending' },
  );
  return { phase, ticket, startedAt, finishedAt, steps: isFinished(operation) ? steps : all };
}

function withStep(current: OperationState, changed: StepStatus): OperationState {
  return { ...current, steps: current.steps.map((step) => (step.name === changed.name ? changed : step)) };
}

function finish(current: OperationState, phase: 'Succeeded' | 'Failed', now: number): OperationState {
  return { ...current, phase, ticket: undefined, finishedAt: iso(now) };
}
