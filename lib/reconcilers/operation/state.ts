// Works out an Operation's next status. It is pure.
//
// One step at a time has the turn. It is opened, claimed by a worker, and ends. A failed attempt with
// retries left goes back to `Pending`, and opens again after its backoff. After a step has failed for
// good, only the steps with `always` get a turn, and the verdict waits for them.
import { bounded, parseDuration } from '../../api/index.ts';
import {
  heartbeatExpiresAt,
  isFinished,
  MAX_STOPPING_MS,
  NOT_STOPPED,
  needsCurrentWorker,
  openSince,
  REPORT_ANNOTATION,
  reportText,
} from './protocol.ts';
import {
  DEFAULT_BACKOFF,
  type OperationObject,
  type OperationStatus,
  STEP_MESSAGE_LENGTH,
  type StepSpec,
  type StepStatus,
} from './resource.ts';

/** An Operation's status, with a phase and a list of steps even if none is stored yet. */
export type OperationState = Partial<OperationStatus> & Pick<OperationStatus, 'phase' | 'steps'>;

/** Why the reconciler fails a step. A worker gives reasons of its own, such as `StepFailed`. */
interface StepFailure {
  reason: 'Cancelled' | 'Deleted' | 'HeartbeatTimeout' | 'StartTimeout' | 'TargetBusy' | typeof NOT_STOPPED;
  message: string;
}

/** A step that fails for these reasons may have a live worker, which has not seen the failure yet. */
const INTERRUPTIONS = ['Cancelled', 'Deleted'];
const NEVER_RETRIED = [...INTERRUPTIONS, 'StartTimeout', NOT_STOPPED];
const MAX_BACKOFF_MS = 5 * 60_000;

const iso = (time: number): string => new Date(time).toISOString();

/**
 * The status that follows from the spec, the workers' reports and the time. A finished Operation's
 * does not change.
 */
export function nextState(operation: OperationObject, now: number): OperationState {
  const current = stateOf(operation);
  if (isFinished(operation)) return current;
  if (current.phase === 'Pending') {
    const interruption = interruptionOf(operation);
    return interruption ? failWithoutTarget(current, interruption, now) : current;
  }
  const steps = [...current.steps];
  for (const [index, step] of current.steps.entries()) {
    if (!isDue(operation, steps, index) || isPassed(steps, index)) continue;
    const next = advanceStep(operation, steps, step, now);
    steps[index] = next;
    if (!hasEnded(next)) return { ...current, steps };
  }
  return finish({ ...current, steps }, now);
}

/** The status of an Operation that has just locked its target. */
export function startOperation(operation: OperationObject, now: number): OperationState {
  const status = { ...operation.status, phase: 'Active' as const, ticket: undefined, startedAt: iso(now) };
  return nextState({ ...operation, status }, now);
}

/** Fails an Operation that never had its target. Not even a step with `always` may then touch it. */
export function failWithoutTarget(current: OperationState, failure: StepFailure, now: number): OperationState {
  const steps = current.steps.map((step, index) => (index === 0 ? failStep(step, failure, now) : step));
  return finish({ ...current, steps }, now);
}

/** The step that has the turn in an active Operation. */
export function currentStep(operation: OperationObject, { steps }: OperationState): StepStatus | undefined {
  return steps.find((step, index) => !hasEnded(step) && isDue(operation, steps, index));
}

export function specOf({ spec }: OperationObject, { name }: StepStatus): Partial<StepSpec> {
  return spec.steps.find((each) => each.name === name) ?? {};
}

/** When the step that has the turn opens or fails, unless a worker reports. */
export function deadlineOf(operation: OperationObject, steps: readonly StepStatus[], step: StepStatus): number {
  if (step.state === 'Active') return Math.min(heartbeatExpiresAt(operation, step), overrunsAt(operation, step));
  const since = openSince(step);
  if (since) return Date.parse(since) + parseDuration(operation.spec.startTimeout);
  return step.retryAt ? Date.parse(step.retryAt) : interruptedWorkerStopsBy(operation, steps);
}

/**
 * Until when a worker may be acting on the Operation's target, or 0 if none is. A verdict alone
 * does not free the target.
 */
export function occupiesUntil(operation: OperationObject): number {
  const { phase, steps = [] } = operation.status ?? {};
  if (isFinished(operation)) return interruptedWorkerStopsBy(operation, steps);
  return phase === 'Active' ? Infinity : 0;
}

/** The next status of the step that has the turn. */
function advanceStep(
  operation: OperationObject,
  steps: readonly StepStatus[],
  step: StepStatus,
  now: number,
): StepStatus {
  const { always, kind, retries = 0, backoff = DEFAULT_BACKOFF } = specOf(operation, step);
  const interruption = always ? undefined : interruptionOf(operation);
  if (step.state === 'Succeeded') return step;
  if (step.state === 'Failed') {
    const isRetried = !interruption && (step.attempt ?? 1) <= retries && !NEVER_RETRIED.includes(step.reason ?? '');
    return isRetried ? backOff(step, parseDuration(backoff), now) : step;
  }
  if (interruption) return failStep(step, interruption, now);
  if (now < deadlineOf(operation, steps, step)) return step;

  const { heartbeatTimeout, startTimeout } = operation.spec;
  if (step.state === 'Active' && overrunsAt(operation, step) < heartbeatExpiresAt(operation, step)) {
    const message = `worker ${step.worker} went on long after its timeout, and may still be running it.`;
    return failStep(step, { reason: NOT_STOPPED, message }, now);
  }
  if (step.state === 'Active') {
    const message = `worker ${step.worker} was silent for ${heartbeatTimeout}.`;
    return advanceStep(operation, steps, failStep(step, { reason: 'HeartbeatTimeout', message }, now), now);
  }
  if (openSince(step)) {
    const versions = step.offeredAt ? ' Workers of version 0.1.0 cannot run it.' : '';
    const message = `no worker of kind ${kind} claimed it within ${startTimeout}.${versions}`;
    return failStep(step, { reason: 'StartTimeout', message }, now);
  }
  const field = needsCurrentWorker(specOf(operation, step), steps) ? 'offeredAt' : 'openedAt';
  return { ...step, retryAt: undefined, [field]: iso(now) };
}

/**
 * Makes a failed step wait for its next attempt. Without its claim, the last attempt's worker can
 * write nothing more. Its outputs stay for the next attempt to resume from.
 */
function backOff(step: StepStatus, firstDelayMs: number, now: number): StepStatus {
  const { name, attempt = 1, outputs, log, linesLogged, message = 'its worker gave no reason.' } = step;
  const delayMs = Math.min(firstDelayMs * 2 ** (attempt - 1), Math.max(firstDelayMs, MAX_BACKOFF_MS));
  const retryAt = iso(now + delayMs);
  return { name, state: 'Pending', attempt, outputs, log, linesLogged, lastFailure: message, retryAt };
}

/** The step keeps its worker's name and its log. */
function failStep(step: StepStatus, { reason, message }: StepFailure, now: number): StepStatus {
  const verdict = { reason, message: bounded(message, STEP_MESSAGE_LENGTH), finishedAt: iso(now) };
  return { ...step, ...verdict, state: 'Failed', retryAt: undefined };
}

function interruptionOf({ metadata, spec }: OperationObject): StepFailure | undefined {
  if (metadata.deletionTimestamp) return { reason: 'Deleted', message: 'the Operation was deleted.' };
  return spec.cancel ? { reason: 'Cancelled', message: 'the Operation was cancelled.' } : undefined;
}

/**
 * By when the worker of an interrupted step has stopped, or 0 if there is none or it is known to have.
 * It must say that it has stopped, or miss its heartbeats for so long that it has stopped itself.
 */
function interruptedWorkerStopsBy(operation: OperationObject, steps: readonly StepStatus[]): number {
  const step = steps.find(({ reason = '' }, index) => INTERRUPTIONS.includes(reason) && !isPassed(steps, index));
  const report = operation.metadata.annotations?.[REPORT_ANNOTATION];
  if (!step?.worker || report === reportText(step.claim ?? '', 'ended')) return 0;
  return heartbeatExpiresAt(operation, step);
}

/**
 * When a claimed step fails even though heartbeats keep coming. Its worker enforces the timeout, and
 * has reported or fallen silent by then, unless it is faulty or its clock was set back.
 */
function overrunsAt(operation: OperationObject, step: StepStatus): number {
  const { timeout } = specOf(operation, step);
  if (!timeout || !step.startedAt) return Infinity;
  const allowedMs = parseDuration(timeout) + MAX_STOPPING_MS + parseDuration(operation.spec.heartbeatTimeout);
  return Date.parse(step.startedAt) + allowedMs;
}

function hasEnded({ state }: StepStatus): boolean {
  return state === 'Succeeded' || state === 'Failed';
}

/** Whether the step is to run at all, given how those before it have ended. */
function isDue({ spec }: OperationObject, steps: readonly StepStatus[], index: number): boolean {
  return Boolean(spec.steps[index]?.always) || steps.slice(0, index).every(({ state }) => state !== 'Failed');
}

/**
 * Whether a later step has been opened. The turn never goes back, even if `spec.cancel` is withdrawn
 * or a later worker overwrites the report annotation.
 */
function isPassed(steps: readonly StepStatus[], index: number): boolean {
  return steps.slice(index + 1).some((later) => openSince(later) || later.attempt);
}

function stateOf(operation: OperationObject): OperationState {
  const { phase = 'Pending', ticket, startedAt, finishedAt, steps = [] } = operation.status ?? {};
  const all = operation.spec.steps.map(
    ({ name }): StepStatus => steps.find((step) => step.name === name) ?? { name, state: 'Pending' },
  );
  return { phase, ticket, startedAt, finishedAt, steps: isFinished(operation) ? steps : all };
}

function finish(current: OperationState, now: number): OperationState {
  const phase = current.steps.every(({ state }) => state === 'Succeeded') ? 'Succeeded' : 'Failed';
  return { ...current, phase, ticket: undefined, finishedAt: iso(now) };
}
