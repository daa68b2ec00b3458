import { beforeAll, describe, expect, it, onTestFinished, vi } from 'vitest';
import * as z from 'zod';
import {
  ConfigMap,
  CustomResourceDefinition,
  Deployment,
  defineResource,
  Namespace,
  Secret,
} from '../../lib/api/index.ts';
import { Cluster } from '../../lib/kube/cluster.ts';
import { installCrd, sharedCluster } from '../support/cluster/cluster.ts';
import { answer, startProxy } from '../support/cluster/proxy.ts';
import { grant, newNamespace } from '../support/objects.ts';

let real, kube, namespace;
const DEFAULT = { name: 'default' };

beforeAll(async () => {
  real = sharedCluster();
  kube = real.kube;
  namespace = await newNamespace(kube);
});

describe('a connection', () => {
  it('is kept alive, and shared by every client of the cluster', async () => {
    using proxy = await startProxy(real.credentials);
    for (let index = 0; index < 10; index++) {
      await proxy.cluster.client().get(Namespace, { name: index % 2 ? 'default' : 'missing' });
      await proxy.cluster
        .client({ as: { namespace, name: 'nobody' } })
        .get(Namespace, DEFAULT)
        .catch(() => {});
    }
    expect([proxy.requests.length, proxy.connections]).toEqual([20, 1]);
  });

  it('is reopened without an error when the server has dropped it', async () => {
    using proxy = await startProxy(real.credentials);
    await proxy.cluster.client().get(Namespace, DEFAULT);
    proxy.intercept = (request) => proxy.connections === 1 && request.socket.destroy();
    expect(await proxy.cluster.client().get(Namespace, DEFAULT)).toMatchObject({ metadata: DEFAULT });
  });

  it('is not used again after it has been idle for as long as a load balancer may forget it', async () => {
    using proxy = await startProxy(real.credentials);
    const get = () => proxy.cluster.client().get(Namespace, DEFAULT);
    onTestFinished(() => vi.useRealTimers());
    await Promise.all([get(), get()]);
    // Only the clock moves, as for a frozen function. One of the two connections stays in use.
    for (let step = 0; step < 2; step++) {
      vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + 40_000 });
      await get();
    }
    expect(proxy.connections).toBe(2);
    await Promise.all([get(), get()]);
    expect(proxy.connections).toBe(3);
  });

  it('does not count a slow login against the time-out of a request', async () => {
    using proxy = await startProxy(real.credentials);
    const server = new URL(`http://127.0.0.1:${proxy.server.address().port}`);
    const login = Promise.withResolvers();
    onTestFinished(() => vi.useRealTimers());
    vi.useFakeTimers({ toFake: ['setTimeout'] });
    const answered = new Cluster('hub', () => login.promise).client().get(Namespace, DEFAULT);
    await vi.advanceTimersByTimeAsync(120_000);
    vi.useRealTimers();
    login.resolve({ server, options: {} });
    expect(await answered).toBeDefined();
  });

  it('follows a redirect, with the body of a write', async () => {
    using front = await startProxy(real.credentials);
    using back = await startProxy(real.credentials);
    front.intercept = ({ url, method }, response) =>
      answer(response, method === 'GET' ? 302 : 307, '', {
        location: `http://127.0.0.1:${back.server.address().port}${url}`,
      });
    const metadata = { namespace, name: 'redirected' };
    await front.cluster.client().create(ConfigMap, { metadata, data: { a: 'b' } });
    expect((await front.cluster.client().get(ConfigMap, metadata)).data).toEqual({ a: 'b' });
  });

  it.each([
    ['would drop a write', 302, () => '/elsewhere', /turn a write into a read/],
    ['never ends', 307, () => '/elsewhere', /has done so 10 times/],
    ['would give another host the token', 307, (port) => `http://localhost:${port}/`, /no certificate-authority/],
    ['changes the protocol', 308, (port) => `https://127.0.0.1:${port}/`, /by another protocol/],
  ])('refuses a redirect that %s', async (_, status, locationOf, message) => {
    using proxy = await startProxy(real.credentials);
    proxy.intercept = (_, response) =>
      answer(response, status, '', { location: locationOf(proxy.server.address().port) });
    await expect(proxy.cluster.client().patch(Namespace, DEFAULT, {})).rejects.toThrow(message);
  });

  it('gets a large list compressed', async () => {
    const own = await newNamespace(kube);
    const data = { text: 'é'.repeat(100_000) };
    await kube.create(ConfigMap, { metadata: { namespace: own, name: 'large' }, data });
    using proxy = await startProxy(real.credentials);
    const sockets = [];
    proxy.server.on('connection', (socket) => sockets.push(socket));
    expect(await proxy.cluster.client().list(ConfigMap, { namespace: own })).toMatchObject([{ data }]);
    expect(sockets[0].bytesWritten).toBeLessThan(10_000);
  });

  it('waits out Retry-After, and leaves a long one to the caller', async () => {
    const waits = [];
    const sleep = async (ms) => void waits.push({ ms, requestsBefore: proxy.requests.length });
    using proxy = await startProxy(real.credentials, { sleep });
    proxy.intercept = (_, response) => proxy.requests.length === 1 && answer(response, 429, {}, { 'retry-after': '1' });
    expect(await proxy.cluster.client().get(Namespace, DEFAULT)).toBeDefined();
    expect(waits).toEqual([{ ms: 1000, requestsBefore: 1 }]);
    proxy.intercept = (_, response) => answer(response, 429, {}, { 'retry-after': '120' });
    await expect(proxy.cluster.client().get(Namespace, DEFAULT)).rejects.toMatchObject({
      status: 429,
      retryAfterMs: 120_000,
    });
  });

  it.each([
    ['never answers', () => true],
    ['stops in the middle of its answer', (_, response) => response.writeHead(200).write('{') || true],
  ])('times out on a server that %s', async (_, intercept) => {
    using proxy = await startProxy(real.credentials, { timeoutMs: 200 });
    proxy.intercept = intercept;
    await expect(proxy.cluster.client().get(Namespace, DEFAULT)).rejects.toThrow(
      'Cluster hub cannot be reached: no answer in 0.2 s',
    );
  });

  it('aborts a request when its signal aborts', async () => {
    using proxy = await startProxy(real.credentials);
    const controller = new AbortController();
    proxy.intercept = () => controller.abort(new Error('enough')) ?? true;
    await expect(proxy.cluster.client({ signal: controller.signal }).get(Namespace, DEFAULT)).rejects.toThrow(
      /^enough$/,
    );
  });

  it('loads its credentials again after a 401, once', async () => {
    const good = await real.credentials();
    const expired = { ...good, options: { ...good.options, headers: { Authorization: 'Bearer expired' } } };
    const rotating = [expired, good];
    expect(await new Cluster('hub', async () => rotating.shift()).client().get(Namespace, DEFAULT)).toBeDefined();
    await expect(new Cluster('hub', async () => expired).client().get(Namespace, DEFAULT)).rejects.toThrow(
      'does not accept our credentials',
    );
  });
});

describe("an object's absence", () => {
  it('is proved by a 404 for the object, or by discovery without its kind', async () => {
    expect(await kube.get(ConfigMap, { namespace, name: 'none' })).toBeUndefined();
    const Absent = { apiVersion: 'absent.example.com/v1', kind: 'Absent', plural: 'absents', namespaced: true };
    expect(await kube.get(Absent, { namespace, name: 'none' })).toBeUndefined();
    expect(await kube.discover(Absent.apiVersion, 'Absent')).toBeUndefined();
  });

  it.each([403, 404, 500, 503])('is not proved by a bare %i', async (status) => {
    using proxy = await startProxy(real.credentials);
    proxy.intercept = (_, response) => answer(response, status, 'from a load balancer');
    await expect(proxy.cluster.client().get(Namespace, DEFAULT)).rejects.toMatchObject({ status });
    await expect(proxy.cluster.client().discover('apps/v1', 'Deployment')).rejects.toMatchObject({ status });
  });

  it('is not proved by a version that is not served, or by a group that does not answer', async () => {
    await expect(kube.get({ ...Deployment, apiVersion: 'apps/v1beta1' }, { namespace, name: 'x' })).rejects.toThrow(
      'serves Deployment at apps/v1',
    );
    using proxy = await startProxy(real.credentials);
    proxy.intercept = ({ url }, response) => url === '/apis/apps/v1' && answer(response, 503);
    await expect(proxy.cluster.client().discoverAnyVersion('apps', 'Deployment')).rejects.toMatchObject({
      status: 503,
    });
    expect(await proxy.cluster.client().discoverAnyVersion('batch', 'Job')).toMatchObject({ plural: 'jobs' });
  });
});

describe('a client', () => {
  it('discovers the resource that has the verbs, where two share a kind', async () => {
    using proxy = await startProxy(real.credentials);
    const resource = (name, verbs) => ({ name, kind: 'Template', namespaced: true, verbs });
    const resources = [resource('processedtemplates', ['create']), resource('templates', ['create', 'get', 'patch'])];
    proxy.intercept = (_, response) => answer(response, 200, { resources });
    expect(await proxy.cluster.client().discover('template.openshift.io/v1', 'Template')).toMatchObject({
      plural: 'templates',
    });
  });

  it('impersonates an account, and says what that account lacks', async () => {
    const account = { namespace, name: 'deployer' };
    const client = real.cluster.client({ as: account });
    await expect(client.get(Deployment, { namespace, name: 'x' })).rejects.toThrow(
      `service account "deployer" may not get deployments.apps in "${namespace}" on hub.`,
    );
    await grant(kube, account, namespace);
    await expect.poll(() => client.list(Deployment, { namespace })).toEqual([]);
    await expect(client.create(Namespace, { metadata: { name: 'x' } })).rejects.toThrow(
      'kubectl create clusterrolebinding',
    );
  });

  it('honours createOnly, and a uid as a precondition', async () => {
    const draft = { metadata: { namespace, name: 'once' } };
    const { metadata } = await kube.apply(ConfigMap, draft, { createOnly: true });
    await expect(kube.apply(ConfigMap, draft, { createOnly: true })).rejects.toMatchObject({ status: 409 });
    await expect(kube.delete(ConfigMap, metadata, { uid: 'another' })).rejects.toMatchObject({ status: 409 });
    await kube.delete(ConfigMap, metadata, { uid: metadata.uid });
    await expect(kube.apply(ConfigMap, { metadata: { ...draft.metadata, uid: metadata.uid } })).rejects.toMatchObject({
      status: 409,
    });
  });

  it.each(['', '..', 'a/b', undefined])('refuses the name %j, which would address something else', async (name) => {
    await expect(kube.delete(ConfigMap, { namespace, name })).rejects.toThrow('cannot be the name');
  });

  it.each([
    { stringData: { pin: 271828 } },
    { data: { pin: 'not base64 271828' } },
    { stringData: { pin: { deep: '271828' } } },
  ])("keeps a Secret's values out of errors: %j", async (body) => {
    const error = await kube.apply(Secret, { metadata: { namespace, name: 's' }, ...body }).catch((refusal) => refusal);
    expect(error.message).toContain('refused the Secret');
    expect(JSON.stringify([error.message, error])).not.toContain('271828');
  });
});

it('makes a CRD whose defaults, checks and descriptions the API server accepts', async () => {
  const Rich = defineResource({
    apiVersion: 'test.outrigger.dev/v1',
    kind: 'Rich',
    spec: z.object({
      size: z.int().positive().default(3).describe('How many.'),
      mode: z.union([z.literal('a'), z.literal('b')]).optional(),
      port: z.union([z.string(), z.int()]).optional(),
      owner: z.email().nullable().optional(),
      at: z.iso.datetime().optional(),
      colour: z
        .string()
        .regex(/^#[a-f]+$/i)
        .optional(),
      host: z.hostname().optional(),
      labels: z.record(z.string(), z.string()).optional(),
      extra: z.looseObject({ known: z.boolean().optional() }).optional(),
      anything: z.unknown().optional(),
      nested: z.strictObject({ deep: z.string().default('x') }).prefault({}),
    }),
  });
  await installCrd(kube, Rich);
  const create = (name, spec?) => kube.create(Rich, { metadata: { namespace, name }, spec });
  expect(await create('bare')).toMatchObject({
    spec: { size: 3, nested: { deep: 'x' } },
    status: { observedGeneration: -1 },
  });
  const spec = {
    colour: '#FA',
    port: 'http',
    owner: null,
    labels: { a: 'b' },
    extra: { other: [1] },
    anything: [{ a: 1 }],
  };
  expect((await create('full', spec)).spec).toMatchObject(spec);
  for (const bad of [{ size: 0 }, { mode: 'c' }, { labels: { a: 1 } }, { at: 'noon' }]) {
    await expect(create('bad', bad)).rejects.toMatchObject({ status: 422 });
  }
  expect(JSON.stringify(await kube.get(CustomResourceDefinition, { name: 'riches.test.outrigger.dev' }))).toContain(
    'How many.',
  );
});
