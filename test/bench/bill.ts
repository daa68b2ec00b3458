// The monthly AWS bill, from measured usage and stated assumptions.
import { clusterAlarms, sharedAlarms } from '../../infra/alarms.ts';
import { deploymentsOf } from '../../lib/deploy/config/file.ts';
import { MEMORY_MB } from '../../lib/deploy/topology.ts';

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
];

/** Estimates a fleet's bill in dollars a month, by service, from what `measureUsage` found. */
export async function estimateBill({ clusters, worksEach }, { events, metrics }) {
  const { hours, slowdown, roundTripMs, platformLogBytes, checksPerHour, changesPerDay } = ASSUMED;
  const works = clusters * worksEach;
  const counts = {
    heartbeat: clusters * hours * 60,
    change: (works * changesPerDay * hours) / 24,
    // The periodic checks, and one for the hourly sweep.
    check: works * hours * (checksPerHour + 1),
  };
  const timersLeft = Object.entries(counts).reduce((sum, [event, count]) => sum + count * events[event].timers, 0);
  counts.timer = timersLeft + works * hours;
  const total = (of) => Object.entries(counts).reduce((sum, [event, count]) => sum + count * of(events[event]), 0);

  const names = Array.from({ length: clusters }, (_, index) => ({ name: `c${index}`, eks: {} }));
  const [deployment] = await deploymentsOf({
    stages: { prod: { account: '111111111111', region: 'us-east-1', hub: 'c0', clusters: names } },
  });
  const alarms = [...sharedAlarms(deployment), ...deployment.clusters.flatMap((one) => clusterAlarms(deployment, one))];
  const polled = deployment.functions.filter(({ trigger }) => trigger.type === 'queue').length;

  // Lambda makes one receive and one delete for each invocation.
  const requests = total((usage) => usage.sends + usage.pauseReads + 2 * usage.invocations);
  const ms = total((usage) => usage.ms * slowdown + (usage.apiRequests + usage.sends + usage.pauseReads) * roundTripMs);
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
