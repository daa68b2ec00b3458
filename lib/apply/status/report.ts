// From the objects' entries to what a Work says of them all.
import { type Condition, type ConditionUpdate, findCondition } from '../../api/conditions.ts';
import { counted, firstOf } from '../../api/values/text.ts';
import { describeIdentifier, type Identifier } from '../manifests/identity.ts';
import { PENDING_CHANGE } from '../sync/pending.ts';
import { NOT_JUDGED } from './entry.ts';
import type { ManifestCondition, Totals } from './schema.ts';

/** A condition, and the object that it speaks of. */
export interface ObjectMessage extends Pick<Condition, 'reason' | 'message'> {
  identifier: Identifier;
}

export interface ApplyReport {
  /** In the order of applying: the first is the likeliest cause of the rest. */
  failures: ObjectMessage[];
  /** Not applied, and no failure. */
  held: ObjectMessage[];
  /** The worst first. */
  unready: ObjectMessage[];
  conditions: ConditionUpdate[];
  totals: Totals;
}

const HOLDS = ['Suspended', 'Terminating'];
/** No retry can help until the manifest changes. */
const PERMANENT = [
  'InvalidManifest',
  'DuplicateManifest',
  'HelmHook',
  'ArgoHook',
  PENDING_CHANGE,
  'ImmutableField',
  'DriftNotCorrected',
];
export const GIVEN_UP: readonly string[] = ['Failed', 'TimedOut'];
const BY_SEVERITY = [...GIVEN_UP, 'Terminating', 'Progressing', 'Degraded', 'Suspended'];

export function isPermanent(failures: readonly ObjectMessage[]): boolean {
  return failures.every(({ reason }) => PERMANENT.includes(reason));
}

/** The first one's reason, and the first few messages. */
export function summarize(remarks: readonly ObjectMessage[]): { reason: string; message: string } {
  const sentences = remarks.map(({ identifier, message }) =>
    identifier.kind && identifier.name ? `${describeIdentifier(identifier)}: ${message}` : message,
  );
  return { reason: remarks[0]?.reason ?? '', message: firstOf(sentences) };
}

export function buildReport(entries: readonly ManifestCondition[], onlyCompared: boolean): ApplyReport {
  const where = (type: string, status: Condition['status']): ObjectMessage[] =>
    entries.flatMap(({ identifier, conditions }) => {
      const condition = findCondition(conditions, type);
      return condition?.status === status ? { identifier, reason: condition.reason, message: condition.message } : [];
    });
  const undone = where(onlyCompared ? 'DiffReported' : 'Applied', 'False');
  const failures = undone.filter(({ reason }) => !HOLDS.includes(reason));
  const held = undone.filter(({ reason }) => HOLDS.includes(reason));
  const unready = where('Available', 'False').sort(
    (a, b) => BY_SEVERITY.indexOf(a.reason) - BY_SEVERITY.indexOf(b.reason),
  );
  const drifted = where('Drifted', 'True').sort(
    (a, b) => Number(b.reason === 'Contested') - Number(a.reason === 'Contested'),
  );
  const failed = [...failures, ...unready.filter(({ reason }) => GIVEN_UP.includes(reason))];
  const totals = {
    objects: entries.length,
    failed: new Set(failed.map(({ identifier }) => identifier)).size,
    drifted: entries.filter(({ driftDetails }) => driftDetails).length,
    diffed: entries.filter(({ diffDetails }) => diffDetails).length,
  };
  const unless = (
    remarks: ObjectMessage[],
    type: string,
    status: boolean,
    otherwise: Omit<ConditionUpdate, 'type'>,
  ): ConditionUpdate => (remarks.length > 0 ? { type, status, ...summarize(remarks) } : { type, ...otherwise });

  if (onlyCompared) {
    const message = `${totals.diffed} of ${counted(totals.objects, 'object')} ${totals.diffed === 1 ? 'differs' : 'differ'}.`;
    const conditions = [
      ...unknownConditions(['Applied', 'Available', 'Drifted'], 'ReportDiff'),
      unless(failures, 'DiffReported', false, {
        status: true,
        reason: totals.diffed > 0 ? 'DiffFound' : 'NoDiff',
        message,
      }),
    ];
    return { failures, held, unready, totals, conditions };
  }
  const unseen = { status: 'Unknown', reason: 'NotApplied' } as const;
  const allSeen = entries.length > 0 && where('Available', 'Unknown').length === 0;
  const warnings = entries.flatMap(({ identifier, warnings = [] }) =>
    warnings.map((warning) => `Warning for ${describeIdentifier(identifier)}: ${warning}`),
  );
  const unjudged = where('Available', 'True').filter(({ reason }) => reason === NOT_JUDGED);
  const available = { status: true, reason: 'Available', message: summarize(unjudged).message };
  const conditions = [
    unless([...failures, ...held], 'Applied', false, {
      status: true,
      reason: 'Applied',
      message: firstOf([`${counted(entries.length, 'object')} applied.`, ...warnings], 4),
    }),
    unless(unready, 'Available', false, allSeen ? available : unseen),
    unless(drifted, 'Drifted', true, totals.drifted > 0 ? unseen : { status: false, reason: 'NoDrift' }),
  ];
  return { failures, held, unready, totals, conditions };
}

export function unknownConditions(types: readonly string[], reason: string): ConditionUpdate[] {
  return types.map((type) => ({ type, status: 'Unknown', reason }));
}
