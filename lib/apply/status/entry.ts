// Turns the result for one object into its entry in `status.manifestConditions`.
import { type ConditionUpdate, mergeConditions, timestamp } from '../../api/conditions.ts';
import { messageOf } from '../../api/errors.ts';
import { reasonOf } from '../../api/outcome.ts';
import { parseDuration } from '../../api/values/duration.ts';
import { bounded } from '../../api/values/text.ts';
import type { Health } from '../../health/health.ts';
import type { ApplyPolicy } from '../context.ts';
import type { ObjectRetry } from '../errors.ts';
import { type Identifier, isBuiltIn } from '../manifests/identity.ts';
import { describePaths } from './differences.ts';
import type { Corrections, Difference, ManifestCondition, Rollout } from './schema.ts';

export interface ObservedDifferences {
  differences: Difference[];
  /** Why it was compared directly with its manifest, if it was. */
  noDryRunBecause?: string | undefined;
  /** The drift is left for now, because another manager keeps undoing our corrections. */
  contested?: boolean;
  /** Some of the drift is left until the manifest changes. */
  tolerated?: boolean;
}

/** The reason of `Applied` for a change that waits for a wave, a hook or a dependency. */
export const HELD = 'Held';
export const SKIP_REASONS = ['Suspended', 'Terminating', HELD] as const;

/** Why an object is not applied, where that is not a failure. */
export interface Skip {
  reason: (typeof SKIP_REASONS)[number];
  message: string;
}

/** What a pass found out about one object, and did to it. */
export interface ObjectResult {
  identifier: Identifier;
  error?: unknown;
  skipped?: Skip;
  health?: Health;
  /** The manifest and the object that `health` is about. See `revisionOf`. */
  revision?: string;
  /** How an object that we have applied differs from its manifest. */
  drift?: ObservedDifferences;
  /** How any other object differs from its manifest, and any object at all under `ReportDiff`. */
  diff?: ObservedDifferences;
  corrections?: Corrections | undefined;
  /** Whether this pass corrected drift. */
  corrected?: boolean;
  warnings?: readonly string[] | undefined;
}

/** An object's entry in status, with what is not stored in it. */
export interface ObjectStatus {
  entry: ManifestCondition;
  /** Set if the object could not be applied or compared. */
  retry: ObjectRetry | undefined;
}

/**
 * Stands in for whoever removed a field or an object, since a removal leaves no record in
 * `managedFields`.
 */
export const UNKNOWN_MANAGER = 'an unknown manager';

const DIFFERENCE_LIMIT = 100;
const WARNING_LIMIT = 3;
const WARNING_LENGTH = 400;

/**
 * The built-in kinds that can become unhealthy by themselves, and that Work's reconciler does not
 * watch.
 */
const UNWATCHED = ['Pod', 'ReplicaSet', 'ReplicationController', 'HorizontalPodAutoscaler', 'APIService'];
/**
 * The reason of `Available` for an object that counts as ready only because no rule could judge it.
 */
export const NOT_JUDGED = 'NotJudged';

/**
 * `earlier` is the object's stored entry, whose timestamps are kept for whatever has not changed.
 */
export function statusEntryOf(
  result: ObjectResult,
  earlier: ManifestCondition | undefined,
  { applyStrategy, timeout }: ApplyPolicy,
  { generation, now }: { generation: number; now: number },
): ManifestCondition {
  const { identifier, error, health, corrections } = result;
  const drifts = result.drift?.differences ?? [];
  const diffs = result.diff?.differences ?? [];
  const reporting = applyStrategy.type === 'ReportDiff';
  const rollout = rolloutOf(result, earlier?.rollout, now);
  const updates = reporting
    ? [diffReportedCondition(result)]
    : [appliedCondition(result), availableCondition(result, rollout, timeout, now), ...driftedConditions(result)];
  const before = earlier?.conditions.filter(({ type }) => updates.some((update) => update.type === type));
  // An object that could not be compared may well still differ, so it keeps its earlier details and
  // the time when they were first seen.
  const wasNotCompared = error !== undefined && !result.drift && !result.diff;
  const [driftBefore, diffBefore] = [earlier?.driftDetails, earlier?.diffDetails];
  return {
    identifier,
    conditions: mergeConditions(before, updates, generation, now),
    driftDetails:
      drifts.length > 0
        ? {
            firstDriftedObservedTime: driftBefore?.firstDriftedObservedTime ?? timestamp(now),
            observedDrifts: drifts.slice(0, DIFFERENCE_LIMIT),
            total: drifts.length,
          }
        : (wasNotCompared && driftBefore) || undefined,
    diffDetails:
      diffs.length > 0
        ? {
            firstDiffedObservedTime: diffBefore?.firstDiffedObservedTime ?? timestamp(now),
            observedDiffs: diffs.slice(0, DIFFERENCE_LIMIT),
            total: diffs.length,
          }
        : (wasNotCompared && diffBefore) || undefined,
    warnings: result.warnings?.length
      ? result.warnings.slice(0, WARNING_LIMIT).map((text) => bounded(text, WARNING_LENGTH))
      : undefined,
    serving: health?.serving,
    rollout,
    corrections,
  };
}

/**
 * Tracks whether the object has been ready at its current revision, and since when it has not been.
 * A new revision starts afresh, and a paused object's timeout does not run.
 */
function rolloutOf(
  { identifier, revision, health, error }: ObjectResult,
  earlier: Rollout | undefined,
  now: number,
): Rollout | undefined {
  if (!revision || !health) return error === undefined ? undefined : earlier;
  const same = earlier?.revision === revision ? earlier : undefined;
  if (health.health === 'Ready') {
    const isUnwatched = !isBuiltIn(identifier) || UNWATCHED.includes(identifier.kind);
    if (same?.wasReady) return { revision, wasReady: true, readyAt: same.readyAt };
    return { revision, wasReady: true, readyAt: isUnwatched ? timestamp(now) : undefined };
  }
  const unreadySince = health.health === 'Suspended' ? undefined : (same?.unreadySince ?? timestamp(now));
  return { revision, wasReady: same?.wasReady, readyAt: same?.readyAt, unreadySince };
}

function failedCondition(type: string, error: unknown): ConditionUpdate {
  return { type, status: false, reason: reasonOf(error), message: messageOf(error) };
}

function dryRunNote(seen: ObservedDifferences | undefined): string {
  return seen?.noDryRunBecause ? `It was compared directly, because the server ${seen.noDryRunBecause}.` : '';
}

function sentences(...parts: string[]): string {
  return parts.filter(Boolean).join(' ');
}

function diffReportedCondition({ error, diff }: ObjectResult): ConditionUpdate {
  const type = 'DiffReported';
  if (error !== undefined) return failedCondition(type, error);
  const differences = diff?.differences ?? [];
  if (differences.length === 0) return { type, status: true, reason: 'NoDiff', message: dryRunNote(diff) };
  const what = differences[0]?.path === '/' ? 'it does not exist.' : `it differs at ${describePaths(differences)}.`;
  return { type, status: true, reason: 'DiffFound', message: sentences(what, dryRunNote(diff)) };
}

function appliedCondition({ error, skipped, drift, diff }: ObjectResult): ConditionUpdate {
  const type = 'Applied';
  if (error !== undefined)
    return { ...failedCondition(type, error), message: sentences(messageOf(error), dryRunNote(diff)) };
  if (skipped)
    return { type, status: false, reason: skipped.reason, message: sentences(skipped.message, dryRunNote(diff)) };
  return { type, status: true, reason: 'Applied', message: dryRunNote(drift) };
}

function availableCondition(
  { health }: ObjectResult,
  rollout: Rollout | undefined,
  timeout: string,
  now: number,
): ConditionUpdate {
  const type = 'Available';
  if (!health) return { type, status: 'Unknown', reason: 'NotApplied' };
  if (health.unjudged) return { type, status: true, reason: NOT_JUDGED, message: health.message };
  if (health.health === 'Ready') return { type, status: true, reason: 'Available' };
  const isPastTimeout = now >= Date.parse(rollout?.unreadySince ?? '') + parseDuration(timeout);
  // The wait for a custom resource's first status never times out. It ends by itself, at a time
  // reckoned from the object's creation, and the object then counts as ready.
  if (isPastTimeout && health.health !== 'Failed' && health.answerDueAt === undefined)
    return { type, status: false, reason: 'TimedOut', message: `not ready after ${timeout}: ${health.message}` };
  const reason = health.health === 'Progressing' && rollout?.wasReady ? 'Degraded' : health.health;
  return { type, status: false, reason, message: health.message };
}

function driftedConditions({ drift, corrections }: ObjectResult): ConditionUpdate[] {
  if (!drift?.differences.length) return [];
  const paths = describePaths(drift.differences);
  const message = drift.contested
    ? `${corrections?.manager ?? UNKNOWN_MANAGER} keeps changing ${paths} back, so it is corrected less and less often. ` +
      'Stop that manager, or list the path under spec.ignore.'
    : `it has drifted at ${paths}.`;
  const tolerance = drift.tolerated
    ? 'An earlier release of Outrigger let some of this pass, so that part is corrected when the manifest next changes.'
    : '';
  const reason = drift.contested ? 'Contested' : 'DriftFound';
  return [{ type: 'Drifted', status: true, reason, message: sentences(message, tolerance, dryRunNote(drift)) }];
}
