// What the reconciler and the workers agree on.
import { findCondition, parseDuration } from '../../api/index.ts';
import type { OperationObject, StepStatus } from './resource.ts';

/** On an Operation that has finished and given up its target, so that lists and watches can leave it out. */
export const SETTLED_LABEL = 'outrigger.dev/settled';
export const UNSETTLED = `!${SETTLED_LABEL}`;

/** Status wakes nobody, so a worker that has claimed or left a step says so here too. */
export const REPORT_ANNOTATION = 'outrigger.dev/worker-report';

export function reportText(claim: string, news: 'started' | 'ended'): string {
  return `${claim} ${news}`;
}

export function isFinished({ status }: OperationObject): boolean {
  return status?.phase === 'Succeeded' || status?.phase === 'Failed';
}

/** Whether nothing new should begin for it, whatever its status says so far. */
export function isHeldBack({ metadata, spec, status }: OperationObject): boolean {
  return Boolean(spec.cancel || metadata.deletionTimestamp || findCondition(status?.conditions, 'Paused'));
}

/** When the step's worker counts as lost. A worker that cannot report has ended its work by then. */
export function silenceEndsAt({ spec }: OperationObject, step: StepStatus): number {
  return Date.parse(step.heartbeatAt ?? step.startedAt ?? step.openedAt ?? '') + parseDuration(spec.heartbeatTimeout);
}
