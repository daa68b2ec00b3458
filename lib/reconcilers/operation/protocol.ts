// What the reconciler and the workers agree on.
import { findCondition, parseDuration } from '../../api/index.ts';
import type { OperationObject, StepStatus } from './resource.ts';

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
 * Whether the Operation is cancelled, being deleted or paused. It must then neither take its target
 * nor have a step claimed, even if its status does not show that yet.
 */
export function isHeldBack({ metadata, spec, status }: OperationObject): boolean {
  return Boolean(spec.cancel || metadata.deletionTimestamp || findCondition(status?.conditions, 'Paused'));
}

/**
 * When the step's worker counts as lost, unless it reports again. A worker that cannot reach the
 * cluster stops its own work before this time.
 */
export function heartbeatExpiresAt({ spec }: OperationObject, step: StepStatus): number {
  return Date.parse(step.heartbeatAt ?? step.startedAt ?? step.openedAt ?? '') + parseDuration(spec.heartbeatTimeout);
}
