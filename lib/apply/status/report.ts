// What a Work says about its objects. `entry.ts` makes one entry of `status.manifestConditions`
// from each object's result, and this file sums the entries up into the Work's own conditions and
// totals. `schema.ts` has the stored format, `differences.ts` words the differences,
// `size-limit.ts` keeps it all within what etcd stores, and `read-back.ts` interprets what an
// earlier invocation stored. Everything in this folder is pure.
import { type Condition, type ConditionUpdate, findCondition } from '../../api/conditions.ts';
import { counted, firstOf } from '../../api/values/text.ts';
import type { ObjectRetry } from '../errors.ts';
import { describeIdentifier, type Identifier } from '../manifests/identity.ts';
import { NOT_JUDGED, type ObjectStatus } from './entry.ts';
import { type WaitState, waitStateOf } from './read-back.ts';
import type { ManifestCondition, Totals } from './schema.ts';

/** A reason and a message about one object. */
export interface ObjectMessage extends Pick<Condition, 'reason' | 'message'> {
  identifier: Identifier;
}

export interface ObjectFailure extends ObjectMessage {
  retry: ObjectRetry;
}

export interface AwaitedObject extends ObjectMessage {
  state: WaitState;
}

export interface ApplyReport {
  /** In the order of applying, since the first failure is the likeliest cause of the rest. */
  failures: ObjectFailure[];
  /** The objects that were not applied, for a reason that is not a failure. */
  skipped: AwaitedObject[];
  /** The objects that are not available, the worst first. */
  unready: AwaitedObject[];
  conditions: ConditionUpdate[];
  totals: Totals;
}

/** The reasons of a false `Available` condition, the worst first. */
const BY_SEVERITY = ['Failed', 'TimedOut', 'Terminating', 'Progressing', 'Degraded', 'Suspended'];

/** `onlyCompared` is true under the strategy `ReportDiff`. */
export function buildReport(objects: readonly ObjectStatus[], onlyCompared: boolean): ApplyReport {
  const entries = objects.map(({ entry }) => entry);
  const failures: ObjectFailure[] = [];
  const skipped: AwaitedObject[] = [];
  for (const { entry, retry } of objects) {
    const [notDone] = messagesWhere([entry], onlyCompared ? 'DiffReported' : 'Applied', 'False');
    if (!notDone) continue;
    if (retry) failures.push({ ...notDone, retry });
    else skipped.push(asAwaited(notDone));
  }
  const unready = messagesWhere(entries, 'Available', 'False')
    .map(asAwaited)
    .sort((a, b) => BY_SEVERITY.indexOf(a.reason) - BY_SEVERITY.indexOf(b.reason));

  const failed = [...failures, ...unready.filter(({ state }) => state === 'overdue')];
  const totals = {
    objects: entries.length,
    failed: new Set(failed.map(({ identifier }) => identifier)).size,
    drifted: entries.filter(({ driftDetails }) => driftDetails).length,
    diffed: entries.filter(({ diffDetails }) => diffDetails).length,
  };
  const conditions = onlyCompared
    ? [...unknownConditions(['Applied', 'Available', 'Drifted'], 'ReportDiff'), diffReportedCondition(failures, totals)]
    : [
        appliedCondition(entries, [...failures, ...skipped]),
        availableCondition(entries, unready),
        driftedCondition(entries, totals),
      ];
  return { failures, skipped, unready, totals, conditions };
}

/**
 * One reason and message for many objects: the reason of the first, and the messages of the first
 * few.
 */
export function summarize(messages: readonly ObjectMessage[]): { reason: string; message: string } {
  const sentences = messages.map(({ identifier, message }) =>
    identifier.kind && identifier.name ? `${describeIdentifier(identifier)}: ${message}` : message,
  );
  return { reason: messages[0]?.reason ?? '', message: firstOf(sentences) };
}

export function unknownConditions(types: readonly string[], reason: string): ConditionUpdate[] {
  return types.map((type) => ({ type, status: 'Unknown', reason }));
}

function diffReportedCondition(failures: readonly ObjectMessage[], { diffed, objects }: Totals): ConditionUpdate {
  const type = 'DiffReported';
  if (failures.length > 0) return { type, status: false, ...summarize(failures) };
  const message = `${diffed} of ${counted(objects, 'object')} ${diffed === 1 ? 'differs' : 'differ'}.`;
  return { type, status: true, reason: diffed > 0 ? 'DiffFound' : 'NoDiff', message };
}

function appliedCondition(
  entries: readonly ManifestCondition[],
  notApplied: readonly ObjectMessage[],
): ConditionUpdate {
  const type = 'Applied';
  if (notApplied.length > 0) return { type, status: false, ...summarize(notApplied) };
  const warnings = entries.flatMap(({ identifier, warnings = [] }) =>
    warnings.map((warning) => `Warning for ${describeIdentifier(identifier)}: ${warning}`),
  );
  const message = firstOf([`${counted(entries.length, 'object')} applied.`, ...warnings], 4);
  return { type, status: true, reason: 'Applied', message };
}

function availableCondition(entries: readonly ManifestCondition[], unready: readonly ObjectMessage[]): ConditionUpdate {
  const type = 'Available';
  if (unready.length > 0) return { type, status: false, ...summarize(unready) };
  if (entries.length === 0 || messagesWhere(entries, type, 'Unknown').length > 0)
    return { type, status: 'Unknown', reason: 'NotApplied' };
  const unjudged = messagesWhere(entries, type, 'True').filter(({ reason }) => reason === NOT_JUDGED);
  return { type, status: true, reason: 'Available', message: summarize(unjudged).message };
}

function driftedCondition(entries: readonly ManifestCondition[], totals: Totals): ConditionUpdate {
  const type = 'Drifted';
  const contestedFirst = messagesWhere(entries, type, 'True').sort(
    (a, b) => Number(b.reason === 'Contested') - Number(a.reason === 'Contested'),
  );
  if (contestedFirst.length > 0) return { type, status: true, ...summarize(contestedFirst) };
  // An object that could not be compared in this pass keeps its earlier drift details, and may or
  // may not still differ.
  if (totals.drifted > 0) return { type, status: 'Unknown', reason: 'NotApplied' };
  return { type, status: false, reason: 'NoDrift' };
}

/** What each object says whose condition of that type has that status. */
function messagesWhere(
  entries: readonly ManifestCondition[],
  type: string,
  status: Condition['status'],
): ObjectMessage[] {
  return entries.flatMap(({ identifier, conditions }) => {
    const condition = findCondition(conditions, type);
    return condition?.status === status ? { identifier, reason: condition.reason, message: condition.message } : [];
  });
}

function asAwaited(message: ObjectMessage): AwaitedObject {
  return { ...message, state: waitStateOf(message.reason) };
}
