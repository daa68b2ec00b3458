// What AWS would meter for each kind of event, with a real Work. Events come one at a time, so none shares a batch.
import { setTimeout as sleep } from 'node:timers/promises';
import { until } from '../../lib/local/until.ts';
import { requestFor, timerFor } from '../../lib/queue/message.ts';
import { Outbox } from '../../lib/queue/outbox.ts';
import { Work } from '../../lib/reconcilers/work/resource.ts';
import { conditionOf, configMap, deployment, grant, newNamespace } from '../support/objects.ts';

const WORKS = 10;
/** Longer than the forwarder's pacing, so that an event is over when nothing has been invoked for this long. */
const QUIET_MS = 1500;

const manifestsOf = (name, version) => [
  configMap(name, { greeting: 'hello' }),
  { apiVersion: 'v1', kind: 'Service', metadata: { name }, spec: { selector: { app: name }, ports: [{ port: 80 }] } },
  deployment(name, {
    replicas: 2,
    template: { metadata: { labels: { app: name } }, spec: { containers: [{ name: 'app', image: `app:${version}` }] } },
  }),
];

const nothing = () => ({ invocations: 0, brakeReads: 0, ms: 0, sends: 0, timers: 0, apiRequests: 0, logBytes: 0 });

/** Counts into `meter.usage` from now until it is disposed of. */
function meterOf({ stack, seen }) {
  const meter = { usage: nothing(), series: new Set(), lastActive: 0, running: 0 };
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
        // An instance keeps the brake's state for 2 s. A quiet one reads it each time.
        if (fn.spec.reconciler) meter.usage.brakeReads++;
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

/** The mean usage of each event, and how many custom metrics they gave apart from those of single clusters. */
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

  using meter = meterOf(rig);
  const mean = async (cause) => {
    await meter.quiet();
    meter.usage = nothing();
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
    // A first check comes anywhere within the period, and would be counted as part of another event.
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
  // The waits of those rollouts have left checks behind, each up to 30 s away.
  await sleep(31_000);

  // The send of a wake or a timer belongs to the event that makes it.
  const unsent = (usage, timers = 0) => ({ ...usage, sends: usage.sends - 1, timers: usage.timers - timers });
  const look = unsent(await mean((key) => outbox.enqueue([requestFor(key, 'check')])));
  const dueAt = Date.now();
  const merging = timerFor({ ...keys[0], name: 'gone' }, 'check', dueAt);
  meter.usage = nothing();
  await outbox.release([merging]);
  await until('the first of them, which the others merge with', () => meter.usage.invocations > 0);
  const timer = unsent(await mean(() => outbox.delay([merging], dueAt)), 1);
  const heartbeat = await mean(() =>
    outbox.heartbeat('work', { v: 1, type: 'heartbeat', cluster: 'hub', watching: [] }),
  );

  await stack.functions.get('sweep').invoke({ spread: '1s' });
  await stack.functions.get('redrive').invoke({});
  await meter.quiet();
  return { events: { change, look, timer, heartbeat }, metrics: meter.series.size };
}
