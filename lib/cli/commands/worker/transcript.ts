// Works out what to print when a followed Operation has changed. It is pure.
import { findCondition } from '../../../api/conditions.ts';
import { counted } from '../../../api/values/text.ts';
import { openSince } from '../../../reconcilers/operation/protocol.ts';
import type { OperationObject, StepStatus } from '../../../reconcilers/operation/resource.ts';

export interface TranscriptLine {
  /** A `log` line is the step's own, and `progress` is ours. */
  type: 'log' | 'progress';
  text: string;
}

/** The lines that tell what happened between two readings. Any number of states may have been missed. */
export function changesBetween(before: OperationObject | undefined, after: OperationObject): TranscriptLine[] {
  const lines: TranscriptLine[] = [];
  const hold = holdOf(after);
  if (hold && hold !== (before && holdOf(before))) lines.push({ type: 'progress', text: hold });
  for (const [index, step] of (after.status?.steps ?? []).entries()) {
    lines.push(...stepChanges(before?.status?.steps?.[index], step, after.spec.steps[index]?.kind));
  }
  return lines;
}

/** Why the Operation stands still, where its steps do not show that. */
function holdOf({ status }: OperationObject): string | undefined {
  const ready = findCondition(status?.conditions, 'Ready');
  const isHeld = ready && (ready.reason === 'Queued' || status?.retry);
  return findCondition(status?.conditions, 'Paused')?.message ?? (isHeld ? ready.message : undefined);
}

function stepChanges(before: StepStatus | undefined, step: StepStatus, kind: string | undefined): TranscriptLine[] {
  const { name, state, worker, attempt = 1, log = [] } = step;
  const lines: TranscriptLine[] = [];
  const say = (text: string): number => lines.push({ type: 'progress', text: `Step ${name}: ${text}` });

  const isNewAttempt = hasRun(step) && (step.attempt !== before?.attempt || !hasRun(before));
  if (isNewAttempt) say(`${attempt > 1 ? `attempt ${attempt} ` : ''}started${worker ? ` on ${worker}` : ''}.`);

  const fresh = countNewLines(isNewAttempt ? undefined : before, step);
  if (fresh > log.length) say(`${counted(fresh - log.length, 'line')} left out, which only its worker has.`);
  for (const line of log.slice(Math.max(log.length - fresh, 0))) lines.push({ type: 'log', text: `[${name}] ${line}` });

  const isNewState = isNewAttempt || state !== before?.state;
  if (isNewState && state === 'Succeeded') say('succeeded.');
  if (isNewState && state === 'Failed') say(`failed: ${step.message}`);
  if (state !== 'Pending') return lines;
  // The failure has been told already, if it was seen before the reconciler had scheduled the retry.
  if (isNewState && step.lastFailure && (isNewAttempt || before?.state !== 'Failed'))
    say(`failed: ${step.lastFailure}`);
  if (step.retryAt && step.retryAt !== before?.retryAt) say(`will be tried again at ${step.retryAt}.`);
  if (openSince(step) && openSince(step) !== (before && openSince(before))) {
    say(`waiting for a worker of kind ${kind}${step.offeredAt ? ', newer than version 0.1.0' : ''}.`);
  }
  return lines;
}

function hasRun(step: StepStatus | undefined): boolean {
  return Boolean(step?.worker || step?.attempt);
}

function countNewLines(before: StepStatus | undefined, { log = [], linesLogged }: StepStatus): number {
  if (linesLogged !== undefined) return linesLogged - (before?.linesLogged ?? 0);
  // A worker of version 0.1.0 does not count its lines. The new ones follow the longest overlap.
  const earlier = before?.log ?? [];
  const start = earlier.findIndex((_, from) => earlier.slice(from).every((line, at) => line === log[at]));
  return log.length - (start < 0 ? 0 : earlier.length - start);
}
