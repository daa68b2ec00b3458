// From what a pass found out about one object, to its entry in status.
import { type ConditionUpdate, mergeConditions, timestamp } from '../../api/conditions.ts';
import { messageOf } from '../../api/errors.ts';
import { reasonOf } from '../../api/outcome.ts';
import { parseDuration } from '../../api/values/duration.ts';
import { bounded } from '../../api/values/text.ts';
import type { Health } from '../../health/health.ts';
import type { ApplyPolicy } from '../context.ts';
import { type Identifier, isBuiltIn } from '../manifests/identity.ts';
import { UNKNOWN_MANAGER } from '../sync/conflict-backoff.ts';
import { describePaths } from './differences.ts';
import type { Corrections, Difference, ManifestCondition, Rollout } from './schema.ts';

export interface ObservedDifferences {
  differences: Difference[];
  /** Why it was compared directly. */
  direct?: string | undefined;
  /** It is left for now, because somebody keeps changing it back. */
  contested?: boolean;
  /** Some of it is left until the manifest changes. */
  tolerated?: boolean;
}

export interface ObjectResult {
  identifier: Identifier;
  error?: unknown;
  /** Why it is not applied, where that is no failure. */
  hold?: { reason: string; message: string };
  health?: Health;
  revision?: string;
  drift?: ObservedDifferences;
  diff?: ObservedDifferences;
  corrections?: Corrections | undefined;
  /** Whether this pass put drift right. */
  corrected?: boolean;
  warnings?: readonly string[];
}

const DIFFERENCE_LIMIT = 100;
const WARNING_LIMIT = 3;
const WARNING_LENGTH = 400;

/** The built-in kinds that can turn bad by themselves, and whose changes wake no Work. */
const UNWATCHED = ['Pod', 'ReplicaSet', 'ReplicationController', 'HorizontalPodAutoscaler', 'APIService'];
/** On the condition `Available` of an object that counts as ready only because no rule could judge it. */
export const NOT_JUDGED = 'NotJudged';

export function statusEntryOf(
  finding: ObjectResult,
  earlier: ManifestCondition | undefined,
  { applyStrategy, timeout }: ApplyPolicy,
  { generation, now }: { generation: number; now: number },
): ManifestCondition {
  const { identifier, error, health, corrections } = finding;
  const [drifts = [], diffs = []] = [finding.drift?.differences, finding.diff?.differences];
  const reporting = applyStrategy.type === 'ReportDiff';
  const rollout = rolloutOf(finding, earlier?.rollout, now);
  const updates = reporting
    ? [reported(finding)]
    : [applied(finding), available(finding, rollout, timeout, now), ...drifted(finding)];
  const before = earlier?.conditions.filter(({ type }) => updates.some((update) => update.type === type));
  // An object that could not be looked at may well still differ, and must not lose the time since when.
  const unseen = error !== undefined && !finding.drift && !finding.diff;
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
        : (unseen && driftBefore) || undefined,
    diffDetails:
      diffs.length > 0
        ? {
            firstDiffedObservedTime: diffBefore?.firstDiffedObservedTime ?? timestamp(now),
            observedDiffs: diffs.slice(0, DIFFERENCE_LIMIT),
            total: diffs.length,
          }
        : (unseen && diffBefore) || undefined,
    warnings: finding.warnings?.length
      ? finding.warnings.slice(0, WARNING_LIMIT).map((text) => bounded(text, WARNING_LENGTH))
      : undefined,
    serving: health?.serving,
    rollout,
    corrections,
  };
}

function rolloutOf(
  { identifier, revision, health, error }: ObjectResult,
  earlier: Rollout | undefined,
  now: number,
): Rollout | undefined {
  if (!revision || !health) return error === undefined ? undefined : earlier;
  const same = earlier?.revision === revision ? earlier : undefined;
  if (health.health === 'Ready') {
    const isUnwatched = !isBuiltIn(identifier) || UNWATCHED.includes(identifier.kind);
    const readyAt = same?.wasReady ? same.readyAt : isUnwatched ? timestamp(now) : undefined;
    return { revision, wasReady: true, readyAt };
  }
  const unreadySince = health.health === 'Suspended' ? undefined : (same?.unreadySince ?? timestamp(now));
  return { revision, wasReady: same?.wasReady, readyAt: same?.readyAt, unreadySince };
}

function failure(type: string, error: unknown): ConditionUpdate {
  return { type, status: false, reason: reasonOf(error), message: messageOf(error) };
}

function noteOn(seen: ObservedDifferences | undefined): string {
  return seen?.direct ? `It was compared directly, because the server ${seen.direct}.` : '';
}

function sentences(...parts: string[]): string {
  return parts.filter(Boolean).join(' ');
}

function reported({ error, diff }: ObjectResult): ConditionUpdate {
  const type = 'DiffReported';
  if (error !== undefined) return failure(type, error);
  const differences = diff?.differences ?? [];
  if (differences.length === 0) return { type, status: true, reason: 'NoDiff', message: noteOn(diff) };
  const what = differences[0]?.path === '/' ? 'it does not exist.' : `it differs at ${describePaths(differences)}.`;
  return { type, status: true, reason: 'DiffFound', message: sentences(what, noteOn(diff)) };
}

function applied({ error, hold, drift, diff }: ObjectResult): ConditionUpdate {
  const type = 'Applied';
  if (error !== undefined) return { ...failure(type, error), message: sentences(messageOf(error), noteOn(diff)) };
  if (hold) return { type, status: false, reason: hold.reason, message: sentences(hold.message, noteOn(diff)) };
  return { type, status: true, reason: 'Applied', message: noteOn(drift) };
}

function available(
  { health }: ObjectResult,
  rollout: Rollout | undefined,
  timeout: string,
  now: number,
): ConditionUpdate {
  const type = 'Available';
  if (!health) return { type, status: 'Unknown', reason: 'NotApplied' };
  if (health.unjudged) return { type, status: true, reason: NOT_JUDGED, message: health.message };
  if (health.health === 'Ready') return { type, status: true, reason: 'Available' };
  const late = now >= Date.parse(rollout?.unreadySince ?? '') + parseDuration(timeout);
  // The wait for a first status ends by itself, by the server's clock, and in Ready.
  if (late && health.health !== 'Failed' && health.answerDueAt === undefined)
    return { type, status: false, reason: 'TimedOut', message: `not ready after ${timeout}: ${health.message}` };
  const reason = health.health === 'Progressing' && rollout?.wasReady ? 'Degraded' : health.health;
  return { type, status: false, reason, message: health.message };
}

function drifted({ drift, corrections }: ObjectResult): ConditionUpdate[] {
  if (!drift?.differences.length) return [];
  const paths = describePaths(drift.differences);
  const message = drift.contested
    ? `${corrections?.manager ?? UNKNOWN_MANAGER} keeps changing ${paths} back, so it is put right less and less often. ` +
      'Stop that manager, or list the path under spec.ignore.'
    : `it has drifted at ${paths}.`;
  const tolerance = drift.tolerated
    ? 'An earlier release of Outrigger let some of this pass, so that part is corrected when the manifest next changes.'
    : '';
  const reason = drift.contested ? 'Contested' : 'DriftFound';
  return [{ type: 'Drifted', status: true, reason, message: sentences(message, tolerance, noteOn(drift)) }];
}
