// Decides the outcome of a finished pass: whether the Work is ready, waiting or failed, and when to
// check it again. Pure.

import {
  type Check,
  counted,
  failed,
  failedForGood,
  findCondition,
  type Outcome,
  parseDuration,
  ready,
  waiting,
} from '../../api/index.ts';
import { listFirstFew } from '../../api/values/text.ts';
import {
  type ApplyReport,
  backoffEndOf,
  describeIdentifier,
  HELD,
  type Identifier,
  type ManifestCondition,
  summarize,
} from '../../apply/index.ts';
import type { PruneResult } from './prune.ts';
import type { WorkSpec } from './resource.ts';

export interface PassResult {
  spec: WorkSpec;
  /** Whether the Work has no manifest that it would ever apply. */
  isEmpty: boolean;
  entries: readonly ManifestCondition[];
  report: ApplyReport;
  /** What became of the objects that are no longer in the manifests. */
  pruning: PruneResult;
  now: number;
}

/** How to wait when an invocation has run out of time, and the next one is to go on at once. */
export const RESUME = { reason: 'Resuming', checkEvery: '1s' };

/**
 * An object of a kind that is not watched may fail soon after it has become ready, and nothing
 * would tell us. So for a while after that moment, its Work is checked at these periods.
 */
const CHECKS_AFTER_READY: readonly [withinMs: number, period: string][] = [
  [60_000, '5s'],
  [120_000, '10s'],
  [300_000, '30s'],
];

/**
 * Failures come first, then whatever is being waited for. The Work is ready only if there is
 * neither.
 */
export function decideWorkOutcome(pass: PassResult): Outcome<never> {
  const { spec, isEmpty, entries, report, pruning, now } = pass;
  const { failures, skipped, unready } = report;
  const pruningNote = pruning.heldBy === 'replacement' ? `\n${describeHeldBack(pruning.remaining, report)}` : '';

  if (failures.length > 0) {
    const { reason, message } = summarize(failures);
    return failures.every(({ retry }) => retry === 'never')
      ? failedForGood(message + pruningNote, { reason, ...nextCheck(pass) })
      : failed(message + pruningNote, { reason });
  }
  if (pruning.failures.length > 0) {
    const { reason, message } = summarize(pruning.failures);
    return failed(message, { reason });
  }
  if (pruning.heldBy === 'emptyManifests' || (isEmpty && entries.length === 0 && !spec.allowEmpty)) {
    const message =
      'spec.manifests is empty, so nothing is pruned. Put the manifests back. ' +
      'If all their objects are meant to be deleted, set spec.allowEmpty to true.';
    return failedForGood(message, { reason: 'NoManifests' });
  }

  const awaited = [...unready, ...skipped];
  if (pruning.terminating.length > 0 && !awaited.some(({ state }) => state === 'overdue')) {
    const { reason, message } = summarize(pruning.terminating);
    const waitedMs = now - Math.min(...pruning.terminating.map(({ since }) => since));
    const overdue = waitedMs >= parseDuration(spec.timeout);
    return waiting(message, { reason, overdue, ...nextCheck(pass, pollPeriodAfter(waitedMs)) });
  }
  if (pruning.neededOperator) {
    const { reason, message } = summarize([pruning.neededOperator]);
    return waiting(message, { reason, ...nextCheck(pass, '30s') });
  }
  const hasMoreToPrune = pruning.remaining.length > 0 && pruning.terminating.length === 0 && !pruning.heldBy;
  if (spec.applyStrategy.type === 'Apply' && hasMoreToPrune) {
    const message = `${counted(pruning.remaining.length, 'object')} left to prune.`;
    if (!spec.suspend) return waiting(message, RESUME);
    if (awaited.length === 0) return waiting(message, { reason: 'Suspended', overdue: false, ...nextCheck(pass) });
  }
  const [worst] = awaited;
  if (worst) {
    // The objects that are held would only repeat the name of what they wait for.
    const causes = awaited.filter(({ reason }) => reason !== HELD);
    const { reason, message } = summarize(causes.length > 0 ? causes : awaited);
    const overdue = worst.state === 'overdue';
    const period = worst.state === 'suspended' ? undefined : healthPollPeriod(pass, overdue);
    return waiting(message + pruningNote, { reason, overdue, ...nextCheck(pass, period) });
  }

  const summary = findCondition(report.conditions, 'DiffReported') ?? findCondition(report.conditions, 'Applied');
  const message = [summary?.message, summarize(pruning.deferred).message].filter(Boolean).join('\n');
  return ready(undefined, { message, ...nextCheck(pass) });
}

/** How often to poll for something that has been awaited for this long. */
export function pollPeriodAfter(waitedMs: number): string {
  if (waitedMs < 10_000) return '2s';
  return waitedMs < 60_000 ? '10s' : '30s';
}

/**
 * Checks at the shortest period that applies, and also at the moment when an object's timeout or a
 * backoff from corrections ends.
 */
function nextCheck({ spec, entries, now }: PassResult, period: string = spec.checkInterval): Check {
  const backoffEnds = entries.flatMap(({ corrections, driftDetails }) =>
    corrections && driftDetails ? backoffEndOf(corrections) : [],
  );
  const timeouts = rolloutTimes(entries, 'unreadySince').map((since) => since + parseDuration(spec.timeout));
  const [next] = [...backoffEnds, ...timeouts].filter((time) => time > now).sort((a, b) => a - b);

  const readyForMs = msSinceLatest(entries, 'readyAt', now);
  const afterReady = CHECKS_AFTER_READY.find(([withinMs]) => readyForMs < withinMs)?.[1];
  const periods = [period, afterReady ?? period, spec.checkInterval];
  const [checkEvery] = periods.sort((a, b) => parseDuration(a) - parseDuration(b));
  return { checkEvery, checkAt: next === undefined ? undefined : new Date(next) };
}

/**
 * How often to check objects that are not ready. Workloads are watched, so their progress causes a
 * reconcile by itself. They are polled only to notice a stuck pod, and skip the first 10 s of fast
 * polling. Any other kind is often ready within seconds, and may not be watched.
 */
function healthPollPeriod({ entries, now }: PassResult, overdue: boolean): string {
  const nonWorkloads = entries.filter(({ identifier }) => !['apps', 'batch'].includes(identifier.group));
  const nonWorkloadMs = msSinceLatest(nonWorkloads, 'unreadySince', now);
  const awaitsOnlyWorkloads = nonWorkloadMs === Infinity;
  if (overdue && awaitsOnlyWorkloads) return '5m';
  return pollPeriodAfter(Math.min(nonWorkloadMs, msSinceLatest(entries, 'unreadySince', now) + 10_000));
}

function rolloutTimes(entries: readonly ManifestCondition[], field: 'unreadySince' | 'readyAt'): number[] {
  return entries.flatMap(({ rollout }) => (rollout?.[field] ? Date.parse(rollout[field]) : []));
}

/** Infinity if no entry has that time. */
function msSinceLatest(entries: readonly ManifestCondition[], field: 'unreadySince' | 'readyAt', now: number): number {
  return now - Math.max(...rolloutTimes(entries, field));
}

/**
 * Names the dropped objects that wait for their replacements. One of them may be what keeps a new
 * object of its kind from being created or becoming ready, as under a quota, so those are named
 * first.
 */
function describeHeldBack(remaining: readonly Identifier[], { failures, unready }: ApplyReport): string {
  const stuckKinds = new Set([...failures, ...unready].map(({ identifier }) => identifier.kind));
  const { suspects = [], others = [] } = Object.groupBy(remaining, ({ kind }) =>
    stuckKinds.has(kind) ? 'suspects' : 'others',
  );
  const names = listFirstFew([...suspects, ...others].map(describeIdentifier), 5);
  const advice = suspects[0]
    ? ` Only if ${describeIdentifier(suspects[0])} is itself in the way, and can be spared until then, delete it with kubectl.`
    : '';
  return `To be pruned once the rest is applied and available: ${names}.${advice}`;
}
