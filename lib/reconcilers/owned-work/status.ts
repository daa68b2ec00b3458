// How a Work's status is read by those who own the Work, and by the commands that show it.

import { type Condition, findCondition, type Live } from '../../api/index.ts';
import type { ManifestCondition } from '../../apply/index.ts';
import type { Work } from '../work/resource.ts';

export type LiveWork = Live<NonNullable<typeof Work.body>>;

export interface WorkState {
  /** `unobserved`: its status speaks of an earlier spec. `failed`: waiting is not likely to mend it. */
  state: 'unobserved' | 'progressing' | 'failed' | 'ready';
  reason: string;
  message: string;
}

export const UNREACHABLE = 'ClusterUnreachable';

/** Reasons of `Ready` and `Available` for an object that is applied, and is not expected to become ready. */
const GIVEN_UP = ['Failed', 'TimedOut'];

/** A conflict or a dropped connection fails an attempt or two, and must not call anybody out. */
const LASTING_ATTEMPTS = 3;

/** A Work's status, if it speaks of the Work's present spec. */
export function currentStatusOf({ metadata, status }: LiveWork): LiveWork['status'] {
  return status?.observedGeneration === metadata.generation ? status : undefined;
}

/** A condition that a pass left untouched may be older than the status around it. */
export function currentConditionOf(work: LiveWork, type: string): Condition | undefined {
  const condition = findCondition(currentStatusOf(work)?.conditions, type);
  return condition?.observedGeneration === work.metadata.generation ? condition : undefined;
}

/** What the Work has found out about each object at its present spec. */
export function objectsOf(work: LiveWork): ManifestCondition[] {
  return (currentStatusOf(work)?.manifestConditions ?? []).filter(({ conditions }) =>
    conditions.some(({ observedGeneration }) => observedGeneration === work.metadata.generation),
  );
}

export function workStateOf(work: LiveWork): WorkState {
  const ready = currentConditionOf(work, 'Ready');
  if (!ready) return { state: 'unobserved', reason: 'Pending', message: 'Its Work has not reported on this spec yet.' };
  const { status, reason, message } = ready;
  if (status === 'True') return { state: 'ready', reason, message };
  const retry = work.status?.retry;
  const lasting = retry ? retry.attempts >= LASTING_ATTEMPTS : GIVEN_UP.includes(reason);
  return { state: lasting || currentConditionOf(work, 'Stalled') ? 'failed' : 'progressing', reason, message };
}

/** The condition that says why an object has failed. One that is only on its way has none. */
export function failureOf({ conditions }: ManifestCondition): Condition | undefined {
  return conditions.find(
    ({ type, status, reason }) =>
      status === 'False' &&
      (type === 'Available' ? GIVEN_UP.includes(reason) : !['Suspended', 'Terminating'].includes(reason)),
  );
}

/** Whether some object is not ready, and has no pod to serve with meanwhile. */
export function isDown(work: LiveWork): boolean {
  return objectsOf(work).some(
    ({ conditions, serving }) => !serving && findCondition(conditions, 'Available')?.status === 'False',
  );
}
