// The sweep at a fleet's size. One loopback server stands in for all the clusters, since only lists are asked of them.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { expect, it, onTestFinished } from 'vitest';
import { Cluster } from '../../lib/kube/cluster.ts';
import { Outbox } from '../../lib/queue/outbox.ts';
import { SENDS_IN_FLIGHT } from '../../lib/queue/sqs.ts';
import { sweep } from '../../lib/runtime/sweep.ts';
import probe from '../fixtures/probe.ts';
import { refusal, startSqsStandIn } from '../support/aws/sqs-stand-in.ts';
import { recordOf, startRuntime } from '../support/runtime.ts';

/** `onList` may hold a cluster's answer back by returning true. */
async function startFleet(count, objectsEach, onList = (_) => false) {
  const items = Array.from({ length: objectsEach }, (_, n) => ({ metadata: { namespace: 'n', name: `o${n}` } }));
  const server = createServer((request, response) => {
    if (!onList(request.url.split('/')[1])) response.end(JSON.stringify({ metadata: {}, items }));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const clusters = Array.from({ length: count }, (_, n) => {
    const credentials = { server: new URL(`http://127.0.0.1:${server.address().port}/c${n}`), options: {} };
    return new Cluster(`c${n}`, async () => credentials);
  });
  const runtime = await startRuntime(probe, clusters);
  const measured = [];
  runtime.environment.telemetry.measure = (name, _, dimensions) => measured.push({ name, ...dimensions });
  return {
    ...runtime,
    api: server,
    counted: (metric) => measured.filter(({ name }) => name === metric),
    swept: () => new Set(runtime.timers().map(({ cluster, name }) => `${cluster}/${name}`)),
    /** One invocation, whose time is up when `timeUp` aborts. */
    run(event, timeUp = new AbortController().signal) {
      const never = new AbortController().signal;
      return sweep(runtime.environment, { work: timeUp, record: never, send: never }, event);
    },
    async remainder() {
      const [message] = await runtime.sqs.receive('test-sweep', { waitSeconds: 0 });
      return message && { Records: [recordOf(message.Body)] };
    },
  };
}

it('covers 500 clusters in several invocations, counts one sweep, and keeps no connection open', async () => {
  let [lists, timeUp] = [0, new AbortController()];
  const t = await startFleet(500, 2, () => ++lists % 200 === 0 && !timeUp.abort());
  const results = [];
  for (let event = { spread: '1m' }; event; event = await t.remainder()) {
    timeUp = new AbortController();
    results.push(await t.run(event, timeUp.signal));
  }
  expect(results.length).toBeGreaterThan(2);
  expect([t.swept().size, results.flatMap(({ failures }) => failures)]).toEqual([1000, []]);
  expect(Math.max(...t.timers().map(({ DelaySeconds }) => DelaySeconds))).toBeLessThanOrEqual(60);
  expect([t.counted('Sweeps'), t.counted('Unreachable')]).toEqual([[{ name: 'Sweeps', outcome: 'complete' }], []]);
  await expect.poll(() => new Promise((resolve) => t.api.getConnections((_, open) => resolve(open)))).toBe(0);
});

it('gives up on a cluster that takes a whole invocation, and reports that sweep as partial', async () => {
  const t = await startFleet(2, 1, (cluster) => cluster === 'c1');
  let timeUp = new AbortController();
  const first = t.run({}, timeUp.signal);
  // A cluster's connection is closed when it has been swept.
  await new Promise((resolve) => t.api.on('connection', (socket) => socket.on('close', resolve)));
  timeUp.abort();
  expect(await first).toMatchObject({ objects: 1, continuedClusters: 1 });

  timeUp = new AbortController();
  t.api.once('request', () => timeUp.abort());
  expect(await t.run(await t.remainder(), timeUp.signal)).toEqual({
    objects: 0,
    failures: [{ cluster: 'c1', reconciler: 'probe', error: expect.stringContaining('within one invocation') }],
  });
  expect([await t.remainder(), t.counted('Sweeps')]).toEqual([undefined, [{ name: 'Sweeps', outcome: 'partial' }]]);
});

it('has only a few sends in flight, however many objects it has listed', async () => {
  const t = await startFleet(4, 500);
  using standIn = await startSqsStandIn(t);
  t.environment.outbox = new Outbox(standIn.sqs, 'test');
  let [inFlight, most] = [0, 0];
  standIn.on.SendMessageBatch = async (input, pass) => {
    most = Math.max(most, ++inFlight);
    return pass(input).finally(() => inFlight--);
  };
  expect(await t.run({})).toEqual({ objects: 2000, failures: [] });
  expect(most).toBeLessThanOrEqual(SENDS_IN_FLIGHT);
});

it('reports what it had no time for, if it cannot hand that on', async () => {
  const timeUp = new AbortController();
  const t = await startFleet(30, 0, (cluster) => cluster === 'c25' && !timeUp.abort());
  using standIn = await startSqsStandIn(t);
  t.environment.outbox = new Outbox(standIn.sqs, 'test');
  standIn.on.SendMessageBatch = () => refusal('AccessDenied', 'no');
  const { failures } = await t.run({}, timeUp.signal);
  expect(failures).toContainEqual({
    cluster: 'c25',
    reconciler: 'probe',
    error: expect.stringContaining('test-sweep'),
  });
  expect(t.counted('Sweeps')).toEqual([{ name: 'Sweeps', outcome: 'partial' }]);
});
