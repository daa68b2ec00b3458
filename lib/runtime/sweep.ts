import { microTimestamp } from '../api/conditions.ts';
import { messageOf } from '../api/errors.ts';
import { Lease } from '../api/kinds.ts';
import { parseDuration } from '../api/values/duration.ts';
import type { ReconcilerOutline } from '../core/outline.ts';
import { offsetIn } from '../core/schedule.ts';
import { ADMISSION_PROBE, periodMs } from '../core/settings.ts';
import { listMetadataPages } from '../kube/client/pages.ts';
import { isSlowOrStoppedByWebhook } from '../kube/client/refusals.ts';
import type { Cluster } from '../kube/cluster.ts';
import { timerFor } from '../queue/message.ts';
import { requireAccepted, SendError } from '../queue/outbox.ts';
import type { Deadline } from './deadline.ts';
import type { Environment } from './environment.ts';

export interface SweepResult {
  objects: number;
  /** What could not be listed or sent. The rest was swept all the same. */
  failures: { cluster: string; reconciler: string; error: string }[];
}

/** One hop of the timer queue. */
const MAX_SPREAD_MS = 15 * 60_000;
const CLUSTERS_AT_ONCE = 20;

/**
 * Wakes every object, as the net under lost events. The wakes are spread over time, so that real changes go first.
 * An event like `{ "spread": "30s" }` says over how long, as after a deploy that has changed the fleet.
 */
export async function sweep(environment: Environment, deadline: Deadline, event: unknown = {}): Promise<SweepResult> {
  const { settings, clusters, telemetry } = environment;
  const { spread } = (event ?? {}) as { spread?: string };
  const usual = Math.ceil((periodMs(settings.sweepEvery) ?? Infinity) / 2);
  const spreadMs = Math.min(spread ? Math.max(parseDuration(spread), 1) : usual, MAX_SPREAD_MS);
  const result: SweepResult = { objects: 0, failures: [] };
  const waiting = clusters.values();
  const worker = async (): Promise<void> => {
    for (const cluster of waiting) {
      await Promise.all(
        settings.reconcilers.map(async (outline) => {
          try {
            for await (const count of wakePages(environment, cluster, outline, spreadMs, deadline))
              result.objects += count;
          } catch (error) {
            if (await cluster.provesUnserved(error, outline.resource, deadline.record)) return;
            const isReachable = error instanceof SendError || isSlowOrStoppedByWebhook(error);
            if (!isReachable) telemetry.measure('Unreachable', 1, { cluster: cluster.name });
            result.failures.push({ cluster: cluster.name, reconciler: outline.name, error: messageOf(error) });
          }
        }),
      );
      await probeAdmission(environment, cluster, deadline);
    }
  };
  await Promise.all(Array.from({ length: CLUSTERS_AT_ONCE }, worker));

  telemetry.measure('Sweeps', 1, { outcome: result.failures.length > 0 ? 'partial' : 'complete' });
  telemetry.measure('SweptObjects', result.objects);
  telemetry.log()[result.failures.length > 0 ? 'warn' : 'info']('Swept', { ...result });
  return result;
}

/** Admission fails open, and so in silence. This change comes back as a heartbeat if the webhook is being called. */
async function probeAdmission(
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

/** Yields how many objects it has woken, a page at a time. */
async function* wakePages(
  { outbox, now }: Environment,
  cluster: Cluster,
  { name: reconciler, resource }: ReconcilerOutline,
  spreadMs: number,
  deadline: Deadline,
): AsyncGenerator<number> {
  for await (const { items } of listMetadataPages(cluster.connection, resource, {}, deadline.record)) {
    const timers = items.map(({ metadata: { namespace = '', name } }) => {
      const key = { reconciler, cluster: cluster.name, namespace, name };
      return timerFor(key, 'sweep', now() + offsetIn(key, spreadMs));
    });
    await requireAccepted(outbox.delay(timers, now(), deadline.send));
    yield timers.length;
  }
}
