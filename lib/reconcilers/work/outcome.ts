// What a finished pass comes to, and when to look again. Pure.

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
import {
  type ApplyReport,
  backoffEndOf,
  describeIdentifier,
  GIVEN_UP,
  type Identifier,
  isPermanent,
  type ManifestCondition,
  summarize,
} from '../../apply/index.ts';
import type { PruneResult } from './prune.ts';
import type { WorkSpec } from './resource.ts';

export interface PassResult {
  spec: WorkSpec;
  entries: readonly ManifestCondition[];
  report: ApplyReport;
  /** Of what is no longer in the manifests. */
  pruning: PruneResult;
  now: number;
}

export const RESUME = { reason: 'Resuming', checkEvery: '1s' };

/** An object whose changes wake nobody is checked this often, for so long after it has become ready. */
const SETTLING: readonly [withinMs: number, period: string][] = [
  [60_000, '5s'],
  [120_000, '10s'],
  [300_000, '30s'],
];

export function decideWorkOutcome({ spec, entries, report, pruning, now }: PassResult): Outcome<never> {
  const { failures, held, unready } = report;
  const timeoutMs = parseDuration(spec.timeout);
  const timesOf = (field: 'unreadySince' | 'readyAt', among = entries): number[] =>
    among.flatMap(({ rollout }) => (rollout?.[field] ? Date.parse(rollout[field]) : []));
  const pauses = entries.flatMap(({ corrections, driftDetails }) =>
    corrections && driftDetails ? backoffEndOf(corrections) : [],
  );
  const [next] = [...pauses, ...timesOf('unreadySince').map((since) => since + timeoutMs)]
    .filter((time) => time > now)
    .sort((a, b) => a - b);
  const settling = SETTLING.find(([withinMs]) => now - Math.max(...timesOf('readyAt')) < withinMs)?.[1];
  const sooner = (period: string = spec.checkInterval): Check => ({
    checkEvery: [period, settling ?? period, spec.checkInterval].sort((a, b) => parseDuration(a) - parseDuration(b))[0],
    checkAt: next === undefined ? undefined : new Date(next),
  });
  const unpruned = pruning.heldBy === 'replacement' ? `\n${heldBack(pruning.remaining, report)}` : '';

  if (failures.length > 0) {
    const { reason, message } = summarize(failures);
    return isPermanent(failures)
      ? failedForGood(message + unpruned, { reason, ...sooner() })
      : failed(message + unpruned, { reason });
  }
  if (pruning.failures.length > 0)
    return failed(summarize(pruning.failures).message, { reason: summarize(pruning.failures).reason });
  if (pruning.heldBy === 'emptiness' || (entries.length === 0 && !spec.allowEmpty)) {
    const message =
      'spec.manifests is empty, so nothing is pruned. Put the manifests back. ' +
      'If all their objects are meant to be deleted, set spec.allowEmpty to true.';
    return failedForGood(message, { reason: 'NoManifests' });
  }

  const pending = [...unready, ...held];
  const since = Math.min(...pruning.lingering.map((each) => each.since));
  if (pruning.lingering.length > 0 && !pending.some(({ reason }) => GIVEN_UP.includes(reason))) {
    const { reason, message } = summarize(pruning.lingering);
    return waiting(message, { reason, overdue: now - since >= timeoutMs, ...sooner(pollPeriodAfter(now - since)) });
  }
  if (pruning.needed)
    return waiting(summarize([pruning.needed]).message, { reason: pruning.needed.reason, ...sooner('30s') });
  const isUnderWay = pruning.remaining.length > 0 && pruning.lingering.length === 0 && !pruning.heldBy;
  if (spec.applyStrategy.type === 'Apply' && isUnderWay) {
    const message = `${counted(pruning.remaining.length, 'object')} left to prune.`;
    if (!spec.suspend) return waiting(message, RESUME);
    if (pending.length === 0) return waiting(message, { reason: 'Suspended', overdue: false, ...sooner() });
  }
  if (pending.length > 0) {
    const { reason, message } = summarize(pending);
    // A workload's progress wakes us, though a pod that gets stuck does not. Another kind is often done within seconds.
    const unwatched = entries.filter(({ identifier }) => !['apps', 'batch'].includes(identifier.group));
    const ages = [unwatched, entries].map((among) => now - Math.max(...timesOf('unreadySince', among)));
    const [unwatchedMs = 0, anyMs = 0] = ages;
    const overdue = GIVEN_UP.includes(reason);
    const period = overdue && unwatchedMs === Infinity ? '5m' : pollPeriodAfter(Math.min(unwatchedMs, anyMs + 10_000));
    return waiting(message + unpruned, { reason, overdue, ...sooner(reason === 'Suspended' ? undefined : period) });
  }
  const summary = findCondition(report.conditions, 'DiffReported') ?? findCondition(report.conditions, 'Applied');
  const message = [summary?.message, summarize(pruning.deferred).message].filter(Boolean).join('\n');
  return ready(undefined, { message, ...sooner() });
}

/** An old object may be what keeps a new one of its kind from being created or ready, as under a quota. */
function heldBack(remaining: readonly Identifier[], { failures, unready }: ApplyReport): string {
  const kinds = new Set([...failures, ...unready].map(({ identifier }) => identifier.kind));
  const { rivals = [], others = [] } = Object.groupBy(remaining, ({ kind }) => (kinds.has(kind) ? 'rivals' : 'others'));
  const names = [...rivals, ...others].slice(0, 5).map(describeIdentifier).join(', ');
  const more = remaining.length > 5 ? ` and ${remaining.length - 5} more` : '';
  const advice = rivals[0]
    ? ` Only if ${describeIdentifier(rivals[0])} is itself in the way, and can be spared until then, delete it with kubectl.`
    : '';
  return `To be pruned once the rest is applied and available: ${names}${more}.${advice}`;
}

/** How often to ask about something that has been awaited for this long. */
export function pollPeriodAfter(waitedMs: number): string {
  return waitedMs < 10_000 ? '2s' : waitedMs < 60_000 ? '10s' : '30s';
}
