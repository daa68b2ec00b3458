import { afterAll, beforeAll, expect, it, onTestFinished } from 'vitest';
import * as z from 'zod';
import { ConfigMap, defineReconciler, defineResource, marked, ready, Service } from '../../lib/api/index.ts';
import { fieldManagerOf } from '../../lib/api/reconciler.ts';
import { outlineOf } from '../../lib/core/outline.ts';
import { Forwarder } from '../../lib/events/forwarder/forwarder.ts';
import { serveHealth } from '../../lib/events/forwarder/health-server.ts';
import { Outbox } from '../../lib/queue/outbox.ts';
import { Telemetry } from '../../lib/runtime/telemetry.ts';
import { startQueues } from '../support/aws/queues.ts';
import { installCrd, startCompactableCluster } from '../support/cluster/cluster.ts';
import { answer, startProxy } from '../support/cluster/proxy.ts';
import { newNamespace, unique } from '../support/objects.ts';

let real, kube;
beforeAll(async () => {
  real = await startCompactableCluster();
  kube = real.kube;
});
afterAll(() => real?.stop());

/** A forwarder behind a proxy, for a kind of this test's own. */
async function setUp({ install = true, before = async (_) => {}, ...options } = {}) {
  const Thing = defineResource({
    apiVersion: `${unique('g')}.test/v1`,
    kind: 'Thing',
    spec: z.object({ n: z.int().optional() }),
  });
  const reconciler = defineReconciler(Thing, {
    name: unique('thing'),
    tracks: [ConfigMap, Service],
    reconcile: () => ready(),
  });
  if (install) await installCrd(kube, Thing);
  const namespace = await newNamespace(kube);
  const create = (name, metadata = {}) => kube.create(Thing, { metadata: { namespace, name, ...metadata } });
  const queues = await startQueues([reconciler]);
  const proxy = await startProxy(real.credentials);
  await before({ create, proxy, Thing, reconciler });
  const forwarder = new Forwarder({
    cluster: proxy.cluster,
    hub: 'hub',
    reconcilers: [outlineOf(reconciler)],
    outbox: new Outbox(queues.sqs, 'test'),
    log: new Telemetry('test').log(),
    paceMs: 50,
    ...options,
  });
  const controller = new AbortController();
  const running = forwarder.run(controller.signal);
  const stop = () => controller.abort() ?? running;
  onTestFinished(async () => {
    queues.server.down = false;
    await stop();
    proxy[Symbol.dispose]();
    await queues[Symbol.asyncDispose]();
  });
  await expect.poll(() => forwarder.health().ready).toBe(true);

  const requestedNames = () => queues.sent.filter(({ type }) => type === 'wake').map(({ name }) => name);
  const requestCount = (name) => requestedNames().filter((each) => each === name).length;
  /** Resolves once every earlier change to a Thing has been seen and sent. */
  const caughtUp = async () => {
    const { metadata } = await create(unique('fence'));
    await expect.poll(() => requestCount(metadata.name) > 0 && forwarder.health().pending === 0).toBe(true);
  };
  const edit = (name, patch, subresource?) => kube.patch(Thing, { namespace, name }, patch, subresource);
  const ownedBy = (owner, cluster = 'hub') =>
    marked({}, { reconciler: reconciler.name, cluster, namespace, name: owner });
  return {
    Thing,
    namespace,
    queues,
    proxy,
    forwarder,
    stop,
    create,
    edit,
    ownedBy,
    requestedNames,
    requestCount,
    caughtUp,
  };
}

it('sends a request for a change of uid, generation, labels, annotations or deletion, but not of status or finalizers', async () => {
  const { Thing, namespace, create, edit, requestCount, caughtUp } = await setUp();
  const steps = [
    [1, () => create('a')],
    [1, () => edit('a', { status: { observedGeneration: 1 } }, 'status')],
    [1, () => edit('a', { metadata: { finalizers: ['test.dev/hold'] } })],
    [2, () => edit('a', { spec: { n: 1 } })],
    [3, () => edit('a', { metadata: { labels: { a: 'b' } } })],
    [4, () => edit('a', { metadata: { annotations: { a: 'b' } } })],
    [5, () => kube.delete(Thing, { namespace, name: 'a' })],
    [6, () => edit('a', { metadata: { finalizers: null } })],
  ];
  for (const [expected, change] of steps) {
    await change();
    await caughtUp();
    expect(requestCount('a'), String(change)).toBe(expected);
  }
});

it("requests the owner's reconcile for any change to a child, and both owners' when it gets a new one", async () => {
  const { namespace, ownedBy, requestCount, requestedNames } = await setUp();
  const ref = { namespace, name: 'child' };
  await kube.create(Service, {
    metadata: { namespace, name: 'stray', ...ownedBy('stranger', 'elsewhere') },
    spec: { ports: [{ port: 1 }] },
  });
  const steps = [
    () =>
      kube.create(Service, {
        metadata: { ...ref, ...ownedBy('owner') },
        spec: { type: 'LoadBalancer', ports: [{ port: 80 }] },
      }),
    () => kube.patch(Service, ref, { status: { loadBalancer: { ingress: [{ hostname: 'lb.test' }] } } }, 'status'),
    () => kube.patch(Service, ref, { metadata: { labels: { only: 'a-label' } } }),
    () => kube.patch(Service, ref, { metadata: ownedBy('heir') }),
  ];
  for (const [index, change] of steps.entries()) {
    await change();
    await expect.poll(() => requestCount('owner')).toBe(index + 1);
  }
  await expect.poll(() => requestCount('heir')).toBe(1);
  await kube.patch(Service, ref, { metadata: { labels: null, annotations: null } });
  await expect.poll(() => requestCount('heir')).toBe(2);
  expect(requestedNames()).not.toContain('stranger');
});

it('requests a reconcile of every object at its start, reading metadata alone and in pages', async () => {
  const before = async ({ create }) => {
    for (let index = 0; index < 520; index += 20)
      await Promise.all(Array.from({ length: 20 }, (_, n) => create(`t${index + n}`)));
  };
  const { proxy, requestedNames, caughtUp } = await setUp({ before });
  await caughtUp();
  expect(requestedNames().filter((name) => name.startsWith('t'))).toHaveLength(520);
  expect(proxy.requests.some((request) => request.includes('continue='))).toBe(true);
  expect(proxy.accepts.filter((accept) => !accept.includes('as=PartialObjectMetadata'))).toEqual([]);
});

it('recovers from a real 410, with requests only for what was edited, replaced or deleted meanwhile', async () => {
  const { Thing, namespace, proxy, create, edit, requestCount, caughtUp } = await setUp({ renewSeconds: 3 });
  const names = ['same', 'edited', 'replaced', 'deleted'];
  for (const name of names) await create(name);
  await caughtUp();

  const gate = Promise.withResolvers();
  let held;
  proxy.intercept = async ({ url }) => {
    if (!url.includes('/things') || !url.includes('watch=true') || held) return false;
    held = new URL(url, 'http://proxy').searchParams.get('resourceVersion');
    await gate.promise;
    return false;
  };
  await expect.poll(() => held).toBeDefined();
  await edit('edited', { spec: { n: 1 } });
  for (const name of ['replaced', 'deleted']) await kube.delete(Thing, { namespace, name });
  await create('replaced');
  await real.compact();
  const query = { resourceVersion: String(BigInt(held) + 1n), resourceVersionMatch: 'Exact' };
  const listing = real.cluster.connection.json({ path: '/api/v1/namespaces', query });
  await expect(listing).rejects.toMatchObject({ status: 410 });
  gate.resolve();

  await caughtUp();
  expect(names.map(requestCount)).toEqual([1, 2, 2, 2]);
});

it('resumes from where a closed watch ended, without listing again', async () => {
  const { proxy, caughtUp } = await setUp();
  const lists = () => proxy.requests.filter((request) => request.includes('/things?limit')).length;
  await caughtUp();
  for (const { answer: upstream, response } of proxy.watches) upstream.unpipe(response) && response.end();
  await caughtUp();
  expect(lists()).toBe(1);
});

it('resumes a watch that a load balancer cuts in mid-event, without listing again or reporting a failure', async () => {
  const warnings = [];
  const log = { info() {}, warn: (message) => warnings.push(message) };
  const { proxy, caughtUp } = await setUp({ log });
  for (let cuts = 0; cuts < 4; cuts++) {
    await caughtUp();
    for (const { answer: upstream, response } of proxy.watches) {
      // An idle watch that is cut this often and this soon would rightly count as failing.
      if (!response.req.url.includes('/things')) continue;
      upstream.unpipe(response);
      response.write('{"type":"ADD', () => response.destroy());
    }
  }
  await caughtUp();
  expect([proxy.requests.filter((request) => request.includes('/things?limit')).length, warnings]).toEqual([1, []]);
});

it('reports a proxy that cuts every watch at once', async () => {
  const details = [];
  const { proxy } = await setUp({ log: { info() {}, warn: (_, { detail }) => details.push(detail) } });
  proxy.intercept = ({ url }, response) =>
    url.includes('watch=true') && Boolean(response.writeHead(200).write('\n', () => response.destroy()) || true);
  proxy.server.closeAllConnections();
  await expect.poll(() => details).toContainEqual(expect.stringContaining('is cut at once'));
});

it('logs that its heartbeat is refused, though it has no change to send', async () => {
  const warnings = [];
  const log = { info() {}, warn: (message, { detail }) => warnings.push(`${message}: ${detail}`) };
  const { queues } = await setUp({ log, heartbeatEveryMs: 20 });
  queues.server.down = true;
  await expect.poll(() => warnings).toEqual([expect.stringMatching(/^A heartbeat was refused: Could not send/)]);
});

it('notices a watch that has silently stalled', async () => {
  const { proxy, create, requestCount } = await setUp({ renewSeconds: 3 });
  proxy.stallWatches();
  await create('unseen');
  await expect.poll(() => requestCount('unseen')).toBe(1);
  expect(proxy.requests.filter((request) => request.includes('/things?limit'))).toHaveLength(2);
});

it('is healthy without a CRD, and picks it up when it comes', async () => {
  const { Thing, forwarder, caughtUp } = await setUp({ install: false });
  expect(forwarder.health().watches[0].phase).toBe('absent');
  await installCrd(kube, Thing);
  await caughtUp();
  await expect.poll(() => forwarder.health().watches[0].phase).toBe('watching');
});

it('sends heartbeats and reports ready only while its watches are healthy', async () => {
  const { proxy, queues, forwarder } = await setUp({ heartbeatEveryMs: 20 });
  await using server = await serveHealth(() => forwarder.health(), '127.0.0.1', 0);
  const probe = (path) => fetch(`http://127.0.0.1:${server.address().port}${path}`);
  const heartbeats = () => queues.sent.filter(({ type }) => type === 'heartbeat');
  await expect
    .poll(() => heartbeats().at(-1))
    .toMatchObject({ cluster: 'hub', watching: expect.arrayContaining(['services']) });
  expect((await probe('/readyz')).status).toBe(200);

  let refusals = 0;
  proxy.intercept = ({ url }, response) =>
    url.includes('/services') && ++refusals && answer(response, 403, { message: 'no longer' });
  proxy.server.closeAllConnections();
  await expect.poll(() => refusals).toBeGreaterThanOrEqual(2);
  const count = heartbeats().length;
  await expect.poll(() => refusals).toBeGreaterThanOrEqual(4);
  expect(heartbeats()).toHaveLength(count);
  const unready = await probe('/readyz');
  expect([unready.status, await unready.text(), (await probe('/healthz')).status]).toEqual([
    503,
    expect.stringContaining('no longer'),
    200,
  ]);

  proxy.intercept = undefined;
  await expect.poll(() => heartbeats().length).toBeGreaterThan(count);
});

it('holds a key while SQS is down, and sends it before it stops', async () => {
  const { queues, forwarder, create, requestCount, stop } = await setUp();
  queues.server.down = true;
  await create('held');
  await expect
    .poll(() => forwarder.health())
    .toMatchObject({ ready: false, pending: 1, sendError: expect.stringContaining('Could not send') });
  const stopping = stop();
  queues.server.down = false;
  expect([await stopping, requestCount('held')]).toEqual([0, 1]);
});

it('names the child that has changed', async () => {
  const { namespace, queues, ownedBy } = await setUp();
  await kube.create(ConfigMap, { metadata: { namespace, name: 'c', ...ownedBy('a') } });
  await expect
    .poll(() => queues.sent.find(({ name }) => name === 'a')?.changed)
    .toEqual([{ resource: 'configmaps', namespace, name: 'c' }]);
});

it('starts with the objects that have changed since their status was written, and holds the others back', async () => {
  const { requestedNames, forwarder } = await setUp({
    readLoad: async () => ({ waiting: 100, inFlight: 40, capacity: 40 }),
    async before({ create, Thing, reconciler }) {
      const fieldManager = fieldManagerOf(reconciler);
      let last;
      for (let n = 0; n < 15; n++) {
        const { metadata } = await create(n < 14 ? `settled-${n}` : 'with-edit');
        last = await kube.patch(Thing, metadata, { status: { observedGeneration: 1 } }, 'status', { fieldManager });
      }
      // `managedFields` counts in seconds.
      const second = Math.floor(Date.now() / 1000);
      await expect.poll(() => Math.floor(Date.now() / 1000)).toBeGreaterThan(second);
      await kube.patch(Thing, last.metadata, { spec: { n: 1 } });
      await create('unseen');
    },
  });
  await expect.poll(() => forwarder.health().pending).toBe(4);
  expect(requestedNames()).toHaveLength(12);
  expect(requestedNames()).toEqual(expect.arrayContaining(['unseen', 'with-edit']));
});
