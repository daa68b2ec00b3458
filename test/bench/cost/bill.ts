// The monthly AWS bill, from measured usage and stated assumptions.
import { clusterAlarms, sharedAlarms } from '../../../infra/alarms.ts';
import { deploymentsOf } from '../../../lib/deploy/config/file.ts';
import { MEMORY_MB } from '../../../lib/deploy/topology.ts';
import { BATCHED_WORKS } from './batches.ts';

/** List prices in us-east-1, in dollars, with no free tier. Every SQS request is priced as FIFO. */
const PRICE = {
  sqsRequest: 0.5e-6,
  idleQueue: 0.3,
  invocation: 0.2e-6,
  gbSecond: 0.0000133,
  logGb: 0.5,
  metric: 0.3,
  alarmMetric: 0.1,
  dashboard: 3,
  /** The alarm topic's key. Each of its first two yearly rotations adds as much again. */
  kmsKey: 1,
};

const ASSUMED = {
  hours: 730,
  /** Lambda gives a whole core at 1,769 MB. */
  slowdown: 1769 / MEMORY_MB,
  /** The network time added for each request to a cluster or to SQS. */
  roundTripMs: 10,
  /** Lambda's own START, END and REPORT lines. */
  platformLogBytes: 300,
  checksPerHour: 6,
  changesPerDay: 1,
};

export const FLEETS = [
  { title: 'Idle: 20 clusters, no Works', clusters: 20, worksEach: 0 },
  { title: '1 cluster', clusters: 1, worksEach: 50 },
  { title: '20 clusters', clusters: 20, worksEach: 50 },
  { title: '200 clusters', clusters: 200, worksEach: 50 },
  { title: '200 clusters, if no batch filled', clusters: 200, worksEach: 50, isBatched: false },
  { title: '500 clusters of 100 Works', clusters: 500, worksEach: 100 },
];

/** How long an event occupies Lambda's functions. */
export function lambdaMsOf({ ms, apiRequests, sends, reads }) {
  return ms * ASSUMED.slowdown + (apiRequests + sends + reads) * ASSUMED.roundTripMs;
}

/** Estimates a fleet's bill in dollars a month, by service. A fleet smaller than the measured one fills no batch. */
export async function estimateBill(
  { clusters, worksEach, isBatched = clusters * worksEach >= BATCHED_WORKS },
  { events, metrics },
) {
  const { hours, platformLogBytes, checksPerHour, changesPerDay } = ASSUMED;
  const works = clusters * worksEach;
  const changes = (works * changesPerDay * hours) / 24;
  // The hourly sweep adds a timer, which SQS merges with that of a check.
  const [checks, sweeps] = [works * hours * checksPerHour, works * hours];
  const counts = {
    heartbeat: clusters * hours * 60,
    change: changes,
    // Each timer that a change leaves is taken to cause a check.
    check: changes * events.change.timers + (isBatched ? 0 : checks),
    timer: changes * events.change.timers * (1 + events.check.timers) + (isBatched ? 0 : checks + sweeps),
    'batched check': isBatched ? checks : 0,
  };
  const total = (of) => Object.entries(counts).reduce((sum, [event, count]) => sum + count * of(events[event]), 0);

  const names = Array.from({ length: clusters }, (_, index) => ({ name: `c${index}`, eks: {} }));
  const [deployment] = await deploymentsOf({
    stages: { prod: { account: '111111111111', region: 'us-east-1', hub: 'c0', clusters: names } },
  });
  const alarms = [...sharedAlarms(deployment), ...deployment.clusters.flatMap((one) => clusterAlarms(deployment, one))];
  const polled = deployment.functions.filter(({ trigger }) => trigger.type === 'queue').length;

  // Lambda makes one receive and one delete for each invocation.
  const requests = total((usage) => usage.sends + usage.reads + 2 * usage.invocations);
  const ms = total(lambdaMsOf);
  return {
    SQS: requests * PRICE.sqsRequest + polled * PRICE.idleQueue,
    Lambda: total((usage) => usage.invocations) * PRICE.invocation + (ms / 1000) * (MEMORY_MB / 1024) * PRICE.gbSecond,
    Logs: (total((usage) => usage.logBytes + usage.invocations * platformLogBytes) / 2 ** 30) * PRICE.logGb,
    // Each cluster adds one metric, for its heartbeats.
    'Metrics, alarms, dashboard':
      (metrics + clusters) * PRICE.metric +
      alarms.flatMap(({ series }) => series).length * PRICE.alarmMetric +
      PRICE.dashboard +
      PRICE.kmsKey,
  };
}
