import type { SQSEvent } from 'aws-lambda';
import pMap from 'p-map';
import { microTimestamp } from '../api/conditions.ts';
import { messageOf } from '../api/errors.ts';
import type { Key } from '../api/key.ts';
import { Lease } from '../api/kinds.ts';
import { parseDuration } from '../api/values/duration.ts';
import type { ReconcilerOutline } from '../core/outline.ts';
import { COMMON_PERIOD_MS, nextSlot, offsetIn } from '../core/schedule.ts';
import { ADMISSION_PROBE, periodMs } from '../core/settings.ts';
import { isSlowOrStoppedByWebhook } from '../kube/client/refusals.ts';
import type { Cluster } from '../kube/cluster.ts';
import { listReconciledKeys } from '../kube/reconciled-keys.ts';
import { FORMAT_VERSION, timerFor } from '../queue/message.ts';
import { requireAccepted, SendError } from '../queue/outbox.ts';
import { parseSweepRemainder, type SweepRemainder } from '../queue/sweep-remainder.ts';
import type { Deadline } from './deadline.ts';
import type { Environment } from './environment.ts';

export interface SweepResult {
  objects: number;
  /** What could not be listed or sent. The rest was swept all the same. */
  failures: { cluster: string; reconciler: string; error: string }[];
  /** How many clusters were handed to another invocation, if any were. */
  continuedClusters?: number;
}

/** The longest that SQS delays a message, so that each timer passes through the relay only once. */
const MAX_SPREAD_MS = 15 * 60_000;
/** A sweep that is to be over this soon, as after a deploy, does not yield to other work. */
const URGENT_SPREAD_MS = 60_000;
const CLUSTERS_AT_ONCE = 20;
/** A whole fleet's failures would not fit in one log event. */
const MAX_FAILURES_LOGGED = 100;

/**
 * Requests a reconcile of every object, as a safety net for lost events. The requests are timers
 * spread over at most half the sweep's period, so that real changes do not queue behind them. An event like
 * `{ "spread": "30s" }` sets another spread, as after a deploy that has changed the fleet.
 *
 * What is unfinished when time runs out goes to another invocation, through the sweep's queue. Each
 * invocation finishes or gives up at least one kind in one cluster, so the chain always ends.
 */
export async function sweep(environment: Environment, deadline: Deadline, event: unknown = {}): Promise<SweepResult> {
  const { outbox, telemetry } = environment;
  const { Records, spread } = (event ?? {}) as Partial<SQSEvent> & { spread?: string };
  const plan = Records?.[0] ? parseSweepRemainder(Records[0].body) : wholeSweepOf(environment, spread);
  const { result, unfinished } = await sweepUntilDeadline(environment, plan, deadline);

  const isPartial = (): boolean => plan.partial || result.failures.length > 0;
  if (unfinished.length > 0) {
    const byCluster = Map.groupBy(unfinished, ({ cluster }) => cluster);
    const remaining = Object.fromEntries(
      [...byCluster].map(([cluster, kinds]) => [cluster, kinds.map(({ reconciler }) => reconciler)]),
    );
    const [error] = await outbox.continueSweep({ ...plan, remaining, partial: isPartial() }, deadline.send);
    if (error) result.failures.push(...unfinished.map((kind) => ({ ...kind, error })));
    else result.continuedClusters = byCluster.size;
  }

  // Only its last invocation counts a sweep, so that one that never ends raises the alarm.
  if (!result.continuedClusters) telemetry.measure('Sweeps', 1, { outcome: isPartial() ? 'partial' : 'complete' });
  telemetry.measure('SweptObjects', result.objects);
  const { failures } = result;
  const logged = { ...result, failures: failures.slice(0, MAX_FAILURES_LOGGED), failureCount: failures.length };
  telemetry.log()[failures.length > 0 ? 'warn' : 'info']('Swept', logged);
  return result;
}

function wholeSweepOf({ settings, clusters }: Environment, spread: string | undefined): SweepRemainder {
  const defaultSpreadMs = Math.ceil((periodMs(settings.sweepEvery) ?? Infinity) / 2);
  const spreadMs = Math.min(spread ? Math.max(parseDuration(spread), 1) : defaultSpreadMs, MAX_SPREAD_MS);
  const reconcilers = settings.reconcilers.map(({ name }) => name);
  const remaining = Object.fromEntries(clusters.keys().map((cluster) => [cluster, reconcilers]));
  return { v: FORMAT_VERSION, type: 'sweep', spreadMs, remaining, partial: false };
}

/** One reconciler's objects in one cluster. */
interface SweptKind {
  cluster: string;
  reconciler: string;
}

async function sweepUntilDeadline(
  environment: Environment,
  { remaining, spreadMs }: SweepRemainder,
  deadline: Deadline,
): Promise<{ result: SweepResult; unfinished: SweptKind[] }> {
  const { settings, clusters, telemetry } = environment;
  const result: SweepResult = { objects: 0, failures: [] };
  const cutShort: SweptKind[] = [];
  const unstarted: SweptKind[] = [];
  let ended = 0;

  const sweepKind = async (cluster: Cluster, outline: ReconcilerOutline): Promise<void> => {
    const kind = { cluster: cluster.name, reconciler: outline.name };
    if (deadline.work.aborted) return void unstarted.push(kind);
    try {
      for await (const count of scheduleReconciles(environment, cluster, outline, spreadMs, deadline.work)) {
        result.objects += count;
      }
    } catch (error) {
      if (deadline.work.aborted) return void cutShort.push(kind);
      const isReachable = error instanceof SendError || isSlowOrStoppedByWebhook(error);
      if (!isReachable) telemetry.measure('Unreachable', 1, { cluster: cluster.name });
      result.failures.push({ ...kind, error: messageOf(error) });
    }
    ended++;
  };
  const sweepCluster = async ([name, reconcilers]: [string, string[]]): Promise<void> => {
    // A deploy may have removed a cluster or a reconciler since the sweep began.
    const cluster = clusters.get(name);
    if (!cluster) return;
    const outlines = settings.reconcilers.filter((outline) => reconcilers.includes(outline.name));
    await Promise.all(outlines.map((outline) => sweepKind(cluster, outline)));
    if (!deadline.work.aborted) await touchAdmissionProbe(environment, cluster, deadline);
    // Lambda allows 1,024 open files, which a large fleet's idle connections would exceed.
    cluster.connection.closeIdle();
  };
  await pMap(Object.entries(remaining), sweepCluster, { concurrency: CLUSTERS_AT_ONCE });

  if (ended > 0) return { result, unfinished: [...cutShort, ...unstarted] };
  // These had a whole invocation, and would get no further in the next.
  const error = 'Its objects could not all be listed and queued within one invocation.';
  const givenUp = cutShort.length > 0 ? cutShort : unstarted.splice(0);
  result.failures.push(...givenUp.map((kind) => ({ ...kind, error })));
  return { result, unfinished: unstarted };
}

/**
 * The admission webhook fails open, so nothing shows when the API server stops calling it. This
 * write to a Lease comes back through the webhook as a heartbeat, as long as it is being called.
 */
async function touchAdmissionProbe(
  { settings, telemetry, now }: Environment,
  cluster: Cluster,
  deadline: Deadline,
): Promise<void> {
  if (!settings.clusters.some(({ name, events }) => name === cluster.name && events === 'admission')) return;
  try {
    await cluster
      .client({ signal: deadline.record })
      .patch(Lease, ADMISSION_PROBE, { spec: { renewTime: microTimestamp(now()) } });
  } catch (error) {
    telemetry
      .log({ cluster: cluster.name })
      .warn('The admission probe could not be sent', { detail: messageOf(error) });
  }
}

/** Sends a timer for each object of one kind, a page at a time, and yields how many each page had. */
async function* scheduleReconciles(
  { outbox, now }: Environment,
  cluster: Cluster,
  outline: ReconcilerOutline,
  spreadMs: number,
  signal: AbortSignal,
): AsyncGenerator<number> {
  // In the slot of an object's next check, the two are one reconcile. A controller's check is kept
  // apart, since it may carry the time since when its object has been waiting.
  const usesSlots = spreadMs >= COMMON_PERIOD_MS && !outline.controller;
  const dueAtOf = (key: Key): number =>
    usesSlots ? nextSlot(key, COMMON_PERIOD_MS, now()) : now() + offsetIn(key, spreadMs);
  for await (const keys of listReconciledKeys(cluster, outline, signal)) {
    const timers = keys.map((key) => ({
      ...timerFor(key, 'sweep', dueAtOf(key)),
      ...(spreadMs > URGENT_SPREAD_MS && { routine: true }),
    }));
    await requireAccepted(outbox.delay(timers, now(), signal));
    yield timers.length;
  }
}
