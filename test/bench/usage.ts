// Measures what AWS would meter for each kind of event, with real Works. Events are caused one at a
// time, so that none shares a batch.
import { setTimeout as sleep } from 'node:timers/promises';
import { until } from '../../lib/local/until.ts';
import { requestFor, timerFor } from '../../lib/queue/message.ts';
import { Outbox } from '../../lib/queue/outbox.ts';
import { Work } from '../../lib/reconcilers/work/resource.ts';
import { conditionOf, configMap, deployment, grant, newNamespace } from '../support/objects.ts';

const WORKS = 10;
/**
 * An event is over when nothing has been invoked for this long. It must be longer than the second
 * for which the forwarder may hold a request back.
 */
const QUIET_MS = 1500;

const manifestsOf = (name, version) => [
  configMap(name, { greeting: 'hello' }),
  { apiVersion: 'v1', kind: 'Service', metadata: { name }, spec: { selector: { app: name }, ports: [{ port: 80 }] } },
  deployment(name, {
    replicas: 2,
    template: { metadata: { labels: { app: name } }, spec: { containers: [{ name: 'app', image: `app:${version}` }] } },
  }),
];

const zeroUsage = () => ({ invocations: 0, pauseReads: 0, ms: 0, sends: 0, timers: 0, apiRequests: 0, logBytes: 0 });

/** Counts into `meter.usage` from now until it is disposed of. */
function startMeter({ stack, seen }) {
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
        // An instance caches the fleet pause for 2 s, so one that is seldom invoked reads it each
        // time.
        if (fn.spec.reconciler) meter.usage.pauseReads++;
      }
    };
  }
  stack.sqsServer.onRequest = (action, { QueueUrl, Entries }) => {
    if (action !== 'SendMessageBatch') return;
    meter.usage.sends++;
    if (QueueUrl.endsWith('-timers')) meter.usage.timers += Entries.length;
  };
  seen.onLine = (line) => {
    meter.usage.logBytes += Buffer.byteLength(line);
    const entry = JSON.parse(line);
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

/**
 * Resolves to the mean usage of each kind of event, and the number of custom metrics that were
 * emitted, apart from those that are per cluster.
 */
export async function measureUsage(rig) {
  const { stack, kube } = rig;
  const outbox = new Outbox(stack.sqs, stack.settings.name);
  const namespace = await newNamespace(kube);
  await grant(kube, { namespace, name: 'default' }, namespace);
  const keys = Array.from({ length: WORKS }, (_, index) => ({
    reconciler: 'work',
    cluster: 'hub',
    namespace,
    name: `w${index}`,
  }));
  const ready = (key) =>
    until(`${key.name} to be ready`, async () => {
      const work = await kube.get(Work, key);
      return (
        work.status.observedGeneration === work.metadata.generation && conditionOf(work, 'Ready').status === 'True'
      );
    });

  using meter = startMeter(rig);
  const mean = async (cause) => {
    await meter.quiet();
    meter.usage = zeroUsage();
    for (const key of keys) {
      const { invocations } = meter.usage;
      await cause(key);
      await until('an invocation', () => meter.usage.invocations > invocations);
      await meter.quiet();
    }
    return Object.fromEntries(Object.entries(meter.usage).map(([name, total]) => [name, total / WORKS]));
  };

  const change = await (async () => {
    await using _ = await rig.forwarder();
    // The interval is huge because the first periodic check can fall anywhere within it, and would
    // be counted as part of another event.
    for (const { name } of keys) {
      await kube.create(Work, {
        metadata: { namespace, name },
        spec: { manifests: manifestsOf(name, 1), checkInterval: '10000h' },
      });
    }
    await Promise.all(keys.map(ready));
    return await mean(async (key) => {
      await kube.patch(Work, key, { spec: { manifests: manifestsOf(key.name, 2) } });
      await ready(key);
    });
  })();
  // While those rollouts were waiting, they set timers up to 30 s ahead. Let them all fire.
  await sleep(31_000);

  // The benchmark itself sends the request or timer that starts these events. In a deployment that
  // send is part of an earlier event, so it is not counted here.
  const withoutOwnSend = (usage, timers = 0) => ({ ...usage, sends: usage.sends - 1, timers: usage.timers - timers });
  const check = withoutOwnSend(await mean((key) => outbox.enqueue([requestFor(key, 'check')])));
  const dueAt = Date.now();
  const merging = timerFor({ ...keys[0], name: 'gone' }, 'check', dueAt);
  meter.usage = zeroUsage();
  await outbox.release([merging]);
  await until('the first timer, with which SQS merges the later ones', () => meter.usage.invocations > 0);
  const timer = withoutOwnSend(await mean(() => outbox.delay([merging], dueAt)), 1);
  const heartbeat = await mean(() =>
    outbox.heartbeat('work', { v: 1, type: 'heartbeat', cluster: 'hub', watching: [] }),
  );

  await stack.functions.get('sweep').invoke({ spread: '1s' });
  await stack.functions.get('redrive').invoke({});
  await meter.quiet();
  return { events: { change, check, timer, heartbeat }, metrics: meter.series.size };
}
