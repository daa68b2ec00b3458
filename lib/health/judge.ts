// Health as a Work judges it. With access to the cluster, it can add two things to the verdict of
// `healthOf`: whether an object with no status is likely to get one, and why a workload's pods do
// not start.
import type { Target } from '../api/context.ts';
import { ApiError } from '../api/errors.ts';
import type { HealthRule } from '../api/health-rule.ts';
import type { Live } from '../api/object.ts';
import { oneLine } from '../api/values/text.ts';
import { userRules } from './cel/rules.ts';
import { HEALTH_MESSAGE_LIMIT, type Health, healthOf, unjudged } from './health.ts';
import { createPodLister } from './pod-lister.ts';
import { mayHaveStuckPods, stuckPodOf } from './stuck-pods.ts';

export interface JudgeOptions {
  /** The cluster that has the objects. The pods of a workload that is not ready are listed there. */
  target: Target;
  /** The Work's rules, then the config's. The first for a group and kind wins. */
  rules: readonly HealthRule[];
  /** How long the Work waits for an object to become ready. */
  timeoutMs: number;
  now(): number;
  /**
   * Whether the schema of the object's kind has `status.conditions`, or undefined if that is not
   * known yet.
   */
  declaresConditions(object: Live): Promise<boolean | undefined>;
}

/** It throws only when the reconcile's signal aborts, or the cluster is unreachable. */
export type HealthJudge = (object: Live) => Promise<Health>;

/**
 * How long to wait for a first status. It is enough for an operator that the same Work installs to
 * start, win its leader election and reconcile the object.
 */
const FIRST_STATUS_MS = 2 * 60_000;

/** Create a judge for each reconcile of a Work, because it caches the pods that it lists. */
export function createJudge(options: JudgeOptions): HealthJudge {
  const ruleFor = userRules(options.rules);
  const listPods = createPodLister(options.target);
  return async (object) => {
    const verdict = healthOf(object, options.now(), await ruleFor(object));
    if (verdict.unanswered) return awaitFirstStatus(object, verdict, options);
    if (!mayHaveStuckPods(object, verdict)) return verdict;
    const cause = stuckPodOf(object, await listPods(object), options.now());
    return cause ? { ...verdict, message: oneLine(`${verdict.message}; ${cause}`, HEALTH_MESSAGE_LIMIT) } : verdict;
  };
}

/**
 * Some kinds never get a status, even with `status.conditions` in their schema, so the wait has to
 * end.
 */
async function awaitFirstStatus(object: Live, verdict: Health, options: JudgeOptions): Promise<Health> {
  const createdAt = Date.parse(object.metadata.creationTimestamp ?? '') || 0;
  const answerDueAt = createdAt + Math.min(FIRST_STATUS_MS, options.timeoutMs);
  const isWorthWaiting = options.now() < answerDueAt && (await mayDeclareConditions(object, options));
  return isWorthWaiting ? { ...verdict, answerDueAt } : unjudged('it has no status');
}

/** A schema that cannot be read may declare conditions, so the object is waited for. */
async function mayDeclareConditions(object: Live, options: JudgeOptions): Promise<boolean> {
  try {
    return (await options.declaresConditions(object)) !== false;
  } catch (error) {
    if (error instanceof ApiError) return true;
    throw error;
  }
}
