// Counts what AWS would meter.
import { until } from '../../../lib/local/until.ts';
import { QUIET_MS } from '../works/tenant.ts';

export const zeroUsage = () => ({
  invocations: 0,
  reads: 0,
  ms: 0,
  sends: 0,
  timers: 0,
  reconciles: 0,
  batches: 0,
  apiRequests: 0,
  logBytes: 0,
});

/** Counts into `meter.usage` from now until it is disposed of. `isBusy` is for a deployment's real rate of events. */
export function startMeter({ stack, seen }, { isBusy = false } = {}) {
  const meter = { usage: zeroUsage(), series: new Set(), lastActive: 0, running: 0 };
  for (const fn of stack.functions.values()) {
    const invoke = fn.invoke.bind(fn);
    fn.invoke = async (event) => {
      const startedAt = performance.now();
      meter.running++;
      try {
        return await invoke(event);
      } finally {
        meter.running--;
        meter.lastActive = performance.now();
        meter.usage.ms += meter.lastActive - startedAt;
        meter.usage.invocations++;
        // An instance caches the fleet pause for 2 s, so one that is seldom invoked reads it each time.
        if (fn.spec.reconciler && event.Records.some(({ body }) => body.includes('"wake"'))) {
          meter.usage.batches++;
          if (!isBusy) meter.usage.reads++;
        }
      }
    };
  }
  stack.sqsServer.onRequest = (action, { QueueUrl, Entries }) => {
    if (action === 'GetQueueAttributes' || (isBusy && action === 'ListQueueTags')) meter.usage.reads++;
    if (action !== 'SendMessageBatch') return;
    meter.usage.sends++;
    if (QueueUrl.endsWith('-timers')) meter.usage.timers += Entries.length;
  };
  seen.onLine = (line) => {
    meter.usage.logBytes += Buffer.byteLength(line);
    const entry = JSON.parse(line);
    if (entry.message === 'Reconciled') meter.usage.reconciles++;
    meter.usage.apiRequests += entry.requests ?? (entry.Heartbeats ? 1 : 0);
    for (const { Dimensions, Metrics } of entry._aws?.CloudWatchMetrics ?? []) {
      if (Dimensions[0].includes('cluster')) continue;
      for (const { Name } of Metrics) meter.series.add([Name, ...Dimensions[0].map((name) => entry[name])].join());
    }
  };
  return Object.assign(meter, {
    quiet: () => until('quiet', () => meter.running === 0 && performance.now() - meter.lastActive > QUIET_MS),
    [Symbol.dispose]() {
      for (const fn of stack.functions.values()) delete fn.invoke;
      stack.sqsServer.onRequest = seen.onLine = undefined;
    },
  });
}
