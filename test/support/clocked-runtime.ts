// The real reconcile and relay functions on queues in memory, with a clock that jumps from timer to
// timer, so that an hour takes seconds.
import { outlineOf } from '../../lib/core/outline.ts';
import { settingsSchema } from '../../lib/core/settings.ts';
import { timerQueues, workQueues } from '../../lib/queue/names.ts';
import { Outbox } from '../../lib/queue/outbox.ts';
import { inBatches } from '../../lib/queue/sqs.ts';
import { deadlineIn } from '../../lib/runtime/deadline.ts';
import { reconcileBatch } from '../../lib/runtime/reconcile/batch.ts';
import { relayBatch } from '../../lib/runtime/relay.ts';
import { ClockedQueues } from '../../lib/testing/clocked-queues.ts';

/** Set `pauses` on the result to pause clusters. `reconciles` and `metrics` have the time of each. */
export function startClockedRuntime(reconciler, clusters) {
  const settings = settingsSchema.parse({
    version: 1,
    name: 'test',
    hub: 'hub',
    queueBaseUrl: 'http://127.0.0.1/0',
    clusters: clusters.map(({ name }) => ({ name })),
    reconcilers: [outlineOf(reconciler)],
  });
  const queues = new ClockedQueues(() => runtime.now);
  const logOf = (common) => {
    const write = (message, fields) => {
      if (message === 'Reconciled') runtime.reconciles.push({ ...common, ...fields, at: runtime.now });
    };
    return { debug: write, info: write, warn: write, error: write };
  };
  const measure = (name, _, dimensions) => runtime.metrics.push({ name, ...dimensions, at: runtime.now });
  const environment = {
    settings,
    clusters: new Map(clusters.map((cluster) => [cluster.name, cluster])),
    outbox: new Outbox(queues, settings.name),
    fleetPause: { readCached: async () => runtime.pauses },
    telemetry: { log: logOf, measure, count: measure },
    now: () => runtime.now,
  };
  const drain = async (queue, handle) => {
    for (const Records of inBatches(queues.take(queue))) {
      using deadline = deadlineIn(60_000);
      await handle({ Records }, deadline);
    }
  };
  const [timers, work] = [timerQueues(settings.name).queue, workQueues(settings.name, reconciler.name).queue];

  const runtime = {
    now: Date.now(),
    pauses: [],
    reconciles: [],
    metrics: [],
    queues,
    environment,
    outbox: environment.outbox,
    async advance(ms) {
      for (const end = runtime.now + ms; ; ) {
        await drain(work, (event, deadline) => reconcileBatch(environment, reconciler, event, deadline));
        // SQS delays by whole seconds, so whatever is due within one is handled together.
        const next = Math.ceil(queues.nextAt(timers) / 1000) * 1000;
        runtime.now = Math.max(runtime.now, Math.min(next, end));
        if (next > end) return;
        await drain(timers, (event, deadline) => relayBatch(environment, event, deadline));
      }
    },
  };
  return runtime;
}
