// How an Operation moves on. Nothing here does I/O.
import { bounded, parseDuration } from '../../api/index.ts';
import { isFinished, REPORT_ANNOTATION, reportText, silenceEndsAt } from './protocol.ts';
import { type OperationObject, type OperationStatus, STEP_MESSAGE_LENGTH, type StepStatus } from './resource.ts';

export type Progress = Partial<OperationStatus> & Pick<OperationStatus, 'phase' | 'steps'>;

/** The reasons for which a step fails while its worker is alive and may not know yet. */
const INTERRUPTIONS = ['Cancelled', 'Deleted'];

const iso = (time: number): string => new Date(time).toISOString();

/** The status that follows from the spec, the workers' reports and the time. A finished Operation stays as it is. */
export function advance(operation: OperationObject, now: number): Progress {
  const { metadata, spec } = operation;
  const progress = progressOf(operation);
  if (isFinished(operation)) return progress;
  const step = currentStep(progress);
  if (!step) return finish(progress, 'Succeeded', now);
  if (step.state === 'Failed') return finish(progress, 'Failed', now);
  if (metadata.deletionTimestamp) return fail(progress, 'Deleted', 'the Operation was deleted.', now);
  if (spec.cancel) return fail(progress, 'Cancelled', 'the Operation was cancelled.', now);
  if (progress.phase === 'Pending') return progress;
  if (!step.openedAt) return withStep(progress, { ...step, openedAt: iso(now) });
  if (now < deadlineOf(operation, step)) return progress;
  if (step.state === 'Active') {
    return fail(progress, 'HeartbeatTimeout', `worker ${step.worker} was silent for ${spec.heartbeatTimeout}.`, now);
  }
  const message = `no worker of kind ${kindOf(operation, step)} claimed it within ${spec.startTimeout}.`;
  return fail(progress, 'StartTimeout', message, now);
}

/** The Operation has got its target. */
export function start(operation: OperationObject, now: number): Progress {
  const status = { ...operation.status, phase: 'Active' as const, ticket: undefined, startedAt: iso(now) };
  return advance({ ...operation, status }, now);
}

/** Fails the current step, which keeps its worker and its log, and with it the whole. */
export function fail(progress: Progress, reason: string, message: string, now: number): Progress {
  const step = currentStep(progress);
  const verdict = { reason, message: bounded(message, STEP_MESSAGE_LENGTH), finishedAt: iso(now) };
  return finish(step ? withStep(progress, { ...step, ...verdict, state: 'Failed' }) : progress, 'Failed', now);
}

/** The first step that has not succeeded. */
export function currentStep({ steps }: Progress): StepStatus | undefined {
  return steps.find(({ state }) => state !== 'Succeeded');
}

export function kindOf({ spec }: OperationObject, step: StepStatus): string | undefined {
  return spec.steps.find(({ name }) => name === step.name)?.kind;
}

/** When an open step fails unless a worker reports. */
export function deadlineOf(operation: OperationObject, step: StepStatus): number {
  if (step.state === 'Active') return silenceEndsAt(operation, step);
  return Date.parse(step.openedAt ?? '') + parseDuration(operation.spec.startTimeout);
}

/**
 * Until when work may be going on at the Operation's target; 0 if there is none. A verdict alone does not free a
 * target: an interrupted worker must first say that it has stopped, or be silent for so long that it has stopped itself.
 */
export function occupiesUntil(operation: OperationObject): number {
  const { metadata, status } = operation;
  if (!isFinished(operation)) return status?.phase === 'Active' ? Infinity : 0;
  const step = status?.steps?.find(({ reason = '' }) => INTERRUPTIONS.includes(reason));
  if (!step?.worker || metadata.annotations?.[REPORT_ANNOTATION] === reportText(step.claim ?? '', 'ended')) return 0;
  return silenceEndsAt(operation, step);
}

function progressOf(operation: OperationObject): Progress {
  const { phase = 'Pending', ticket, startedAt, finishedAt, steps = [] } = operation.status ?? {};
  const all = operation.spec.steps.map(
    ({ name }): StepStatus => steps.find((step) => step.name === name) ?? { name, state: 'Pending' },
  );
  return { phase, ticket, startedAt, finishedAt, steps: isFinished(operation) ? steps : all };
}

function withStep(progress: Progress, changed: StepStatus): Progress {
  return { ...progress, steps: progress.steps.map((step) => (step.name === changed.name ? changed : step)) };
}

function finish(progress: Progress, phase: 'Succeeded' | 'Failed', now: number): Progress {
  return { ...progress, phase, ticket: undefined, finishedAt: iso(now) };
}
