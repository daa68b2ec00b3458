// What objects cost while a pause or an outage holds them back, and how soon they return.
import { Cluster } from '../../../lib/kube/cluster.ts';
import { freePort } from '../../../lib/local/process/ports.ts';
import { until } from '../../../lib/local/until.ts';
import { FleetPause } from '../../../lib/queue/fleet-pause.ts';
import { requestFor } from '../../../lib/queue/message.ts';
import { Outbox } from '../../../lib/queue/outbox.ts';
import { startClockedRuntime } from '../../support/clocked-runtime.ts';
import counter from '../counter.ts';
import { timeMs } from '../numbers.ts';
import { PATIENTLY } from './tenant.ts';

const HOUR_MS = 3_600_000;

/** Needs a rig with no forwarder. Creates Counters up to `count`. */
export async function measureHeld(rig, count) {
  await rig.makeStale(count);
  const requests = rig.refs.map((ref) => requestFor({ ...ref, reconciler: counter.name, cluster: 'hub' }, 'change'));
  const rounds = { pause: await roundsInAnHour(requests, true), outage: await roundsInAnHour(requests, false) };
  return { rounds, ...(await measureReturn(rig, requests)) };
}

/** Each object's reconciles and probes in the first hour, on a simulated clock. The cluster refuses connections. */
async function roundsInAnHour(requests, isPause) {
  const server = new URL(`http://127.0.0.1:${await freePort()}`);
  const down = new Cluster('hub', async () => ({ server, options: {} }));
  const runtime = startClockedRuntime(counter, [down]);
  if (isPause) runtime.pauses = [{ cluster: undefined, since: '' }];
  await runtime.outbox.enqueue(requests);
  await runtime.advance(HOUR_MS);
  return runtime.metrics.filter(({ name }) => name === 'HeldReconciles').length / requests.length;
}

/** On the stack, in real time. It removes the pause's tag, and not by `outrigger resume`, which would help. */
async function measureReturn({ stack, seen, verify }, requests) {
  const { name } = stack.settings;
  const fleetPause = new FleetPause(stack.sqs, name);
  // For each outcome, how often each object has had it.
  const counts = { braked: new Map(), ready: new Map() };
  const haveAllBeen = (outcome, times) => () => {
    for (const line of seen.reconciles.splice(0)) {
      const { outcome, name } = JSON.parse(line);
      counts[outcome]?.set(name, (counts[outcome].get(name) ?? 0) + 1);
    }
    return [...counts[outcome].values()].filter((count) => count >= times).length === requests.length;
  };
  await fleetPause.pause(undefined, new Date().toISOString());
  const pausedAt = Date.now();
  await until('the pause to be in force', () => Date.now() - pausedAt > 2000);
  seen.reconciles.length = 0;
  await new Outbox(stack.sqs, name).enqueue(requests);
  await until('every object to be held twice', haveAllBeen('braked', 2), PATIENTLY);

  const queued = new Set();
  stack.sqsServer.onRequest = (action, { QueueUrl, Entries }) => {
    if (action !== 'SendMessageBatch' || !QueueUrl.endsWith('.fifo')) return;
    for (const { MessageBody } of Entries)
      if (!MessageBody.includes('"related"')) queued.add(JSON.parse(MessageBody).name);
  };
  await fleetPause.resume([undefined]);
  const queuedMs = await timeMs(() => until('all to be queued', () => queued.size === requests.length, PATIENTLY));
  stack.sqsServer.onRequest = undefined;
  const restMs = await timeMs(() => until('all to be ready', haveAllBeen('ready', 1), PATIENTLY));
  await verify();
  const reconciles = counts.ready.values().reduce((sum, count) => sum + count) / requests.length;
  return { queuedMs, doneMs: queuedMs + restMs, reconciles };
}
