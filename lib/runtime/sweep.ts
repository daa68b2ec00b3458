import pMap from 'p-map';
import { microTimestamp } from '../api/conditions.ts';
import { messageOf } from '../api/errors.ts';
import { Lease } from '../api/kinds.ts';
import { parseDuration } from '../api/values/duration.ts';
import type { ReconcilerOutline } from '../core/outline.ts';
import { offsetIn } from '../core/schedule.ts';
import { ADMISSION_PROBE, periodMs } from '../core/settings.ts';
import { isSlowOrStoppedByWebhook } from '../kube/client/refusals.ts';
import type { Cluster } from '../kube/cluster.ts';
import { listReconciledKeys } from '../kube/reconciled-keys.ts';
import { timerFor } from '../queue/message.ts';
import { requireAccepted, SendError } from '../queue/outbox.ts';
import type { Deadline } from './deadline.ts';
import type { Environment } from './environment.ts';

export interface SweepResult {
  objects: number;
  /** What could not be listed or sent. The rest was swept all the same. */
  failures: { cluster: string; reconciler: string; error: string }[];
}

/** The longest that SQS delays a message, so that each timer passes through the relay only once. */
const MAX_SPREAD_MS = 15 * 60_000;
const CLUSTERS_AT_ONCE = 20;

/**
 * Requests a reconcile of every object, as a safety net for lost events. The requests are timers
 * spread over half the sweep's period, so that real changes do not queue behind them. An event like
 * `{ "spread": "30s" }` sets another spread, as after a deploy that has changed the fleet.
 */
export async function sweep(environment: Environment, deadline: Deadline, event: unknown = {}): Promise<SweepResult> {
  const { settings, clusters, telemetry } = environment;
  const { spread } = (event ?? {}) as { spread?: string };
  const defaultSpreadMs = Math.ceil((periodMs(settings.sweepEvery) ?? Infinity) / 2);
  const spreadMs = Math.min(spread ? Math.max(parseDuration(spread), 1) : defaultSpreadMs, MAX_SPREAD_MS);
  const result: SweepResult = { objects: 0, failures: [] };

  const sweepKind = async (cluster: Cluster, outline: ReconcilerOutline): Promise<void> => {
    try {
      for await (const count of scheduleReconciles(environment, cluster, outline, spreadMs, deadline)) {
        result.objects += count;
      }
    } catch (error) {
      const isReachable = error instanceof SendError || isSlowOrStoppedByWebhook(error);
      if (!isReachable) telemetry.measure('Unreachable', 1, { cluster: cluster.name });
      result.failures.push({ cluster: cluster.name, reconciler: outline.name, error: messageOf(error) });
    }
  };
  const sweepCluster = async (cluster: Cluster): Promise<void> => {
    await Promise.all(settings.reconcilers.map((outline) => sweepKind(cluster, outline)));
    await touchAdmissionProbe(environment, cluster, deadline);
  };
  await pMap(clusters.values(), sweepCluster, { concurrency: CLUSTERS_AT_ONCE });

  telemetry.measure('Sweeps', 1, { outcome: result.failures.length > 0 ? 'partial' : 'complete' });
  telemetry.measure('SweptObjects', result.objects);
  telemetry.log()[result.failures.length > 0 ? 'warn' : 'info']('Swept', { ...result });
  return result;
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
  deadline: Deadline,
): AsyncGenerator<number> {
  for await (const keys of listReconciledKeys(cluster, outline, deadline.record)) {
    const timers = keys.map((key) => timerFor(key, 'sweep', now() + offsetIn(key, spreadMs)));
    await requireAccepted(outbox.delay(timers, now(), deadline.send));
    yield timers.length;
  }
}
