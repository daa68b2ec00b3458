// The part of status that the runtime owns, in the kstatus convention.

import { type ConditionUpdate, findCondition, mergeConditions } from '../api/conditions.ts';
import type { Outcome } from '../api/outcome.ts';
import { type Retry, type RuntimeStatus, runtimeStatusSchema } from '../api/runtime-status.ts';
import type { RetryDecision } from './retry.ts';

const RUNTIME_CONDITIONS = ['Ready', 'Reconciling', 'Stalled', 'Paused'];

/** While this is `"true"` on an object, its reconciler leaves it alone, and does not finalize it either. */
export const PAUSED_ANNOTATION = 'outrigger.dev/paused';

/** What was last observed stays. The retry goes, since its timer or letter is about to be used up. */
export function statusWhilePaused(earlier: RuntimeStatus | undefined, generation: number, now: number): RuntimeStatus {
  const message = `Nothing is done until the annotation ${PAUSED_ANNOTATION} is removed.`;
  const paused = { type: 'Paused', status: true, reason: 'Annotated', message };
  return { ...earlier, conditions: mergeConditions(earlier?.conditions, [paused], generation, now), retry: undefined };
}

/** A new generation starts with a fresh budget, so an earlier one's `retry` is as good as none. */
export function retryAt(status: RuntimeStatus | undefined, generation: number): Retry | undefined {
  return status?.observedGeneration === generation ? status.retry : undefined;
}

/** Status with the reconciler's fields laid over it. The runtime's own cannot be set this way. */
export function withFields(status: RuntimeStatus | undefined, fields: unknown): RuntimeStatus {
  const own = Object.entries(fields ?? {}).filter(([name]) => !(name in runtimeStatusSchema.shape));
  return { ...status, ...Object.fromEntries(own) };
}

/** `Reconciling` and `Stalled` are present only while true, never together, and never beside `Ready=True`. */
export function statusAfter(
  earlier: RuntimeStatus | undefined,
  generation: number,
  outcome: Outcome,
  decision: RetryDecision,
  now: number,
): RuntimeStatus {
  const { reason, message } = outcome;
  const state = stateOf(earlier, outcome, decision);
  const updates: ConditionUpdate[] = [
    ...(outcome.conditions ?? []).filter(({ type }) => !RUNTIME_CONDITIONS.includes(type)),
    { type: 'Ready', status: outcome.type === 'ready', reason, message },
    ...(state ? [{ ...state, status: true, message }] : []),
  ];
  const kept = earlier?.conditions?.filter(
    ({ type }) => type === 'Ready' || type === state?.type || !RUNTIME_CONDITIONS.includes(type),
  );
  return {
    ...withFields(earlier, outcome.status),
    observedGeneration: generation,
    conditions: mergeConditions(kept, updates, generation, now),
    retry: decision.retry,
  };
}

function stateOf(
  earlier: RuntimeStatus | undefined,
  { type, reason }: Outcome,
  { send }: RetryDecision,
): { type: 'Reconciling' | 'Stalled'; reason: string } | undefined {
  if (type === 'ready') return undefined;
  if (type === 'waiting') return { type: 'Reconciling', reason };
  if (type === 'failedForGood') return { type: 'Stalled', reason };
  const deadLettered = send === 'deadLetter' || (send === 'nothing' && findCondition(earlier?.conditions, 'Stalled'));
  return deadLettered ? { type: 'Stalled', reason: 'DeadLettered' } : { type: 'Reconciling', reason: 'Retrying' };
}
