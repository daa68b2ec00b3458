import { beforeAll, expect, it } from 'vitest';
import * as z from 'zod';
import { defineReconciler, defineResource, Namespace, ready, UnreachableError } from '../../lib/api/index.ts';
import { Breaker } from '../../lib/kube/client/breaker.ts';
import { Cluster } from '../../lib/kube/cluster.ts';
import { sweep } from '../../lib/runtime/sweep.ts';
import { installCrd, sharedCluster } from '../support/cluster/cluster.ts';
import { startProxy } from '../support/cluster/proxy.ts';
import { newNamespace } from '../support/objects.ts';
import { startRuntime } from '../support/runtime.ts';

// A kind of this file's own, since a sweep counts the objects of every namespace.
const Probe = defineResource({ apiVersion: 'silent.test.outrigger.dev/v1', kind: 'Probe', spec: z.object({}) });
const probe = defineReconciler(Probe, { reconcile: () => ready() });

let real;
beforeAll(async () => {
  real = sharedCluster();
  await installCrd(real.kube, Probe);
});

const TIMEOUT_MS = 2500;

it('does not let a silent cluster delay two others, stall the sweep or pile up messages', {
  tags: ['slow'],
}, async () => {
  using proxy = await startProxy(real.credentials);
  const server = new URL(`http://127.0.0.1:${proxy.server.address().port}`);
  let stoppedAt;
  const options = { breaker: true, timeoutMs: TIMEOUT_MS, now: () => stoppedAt ?? Date.now() };
  const t = await startRuntime(probe, [
    new Cluster('hub', real.credentials, options),
    new Cluster('edge', real.credentials, options),
    new Cluster('silent', async () => ({ server, options: {} }), options),
  ]);
  const namespace = await newNamespace(real.kube);
  const object = await real.kube.create(Probe, { metadata: { namespace, name: 'a' }, spec: {} });
  const batch = async () => {
    const requests = ['hub', 'edge', 'silent'].map((cluster) => ({ ...t.requestAbout(object), cluster }));
    expect(await t.deliver(...requests)).toEqual({ batchItemFailures: [] });
  };
  const warnings = [];
  t.environment.telemetry.logger.warn = (_, { cluster, detail }) => warnings.push({ cluster, detail });

  proxy.intercept = () => true;
  const first = batch();
  // Even in the batch that first meets the silent cluster, the others' status is written without
  // delay.
  await expect.poll(async () => (await real.kube.get(Probe, object.metadata)).status.observedGeneration).toBe(1);
  expect(t.timers()).toEqual([]);
  await first;
  expect(warnings).toEqual([
    { cluster: 'silent', detail: expect.stringContaining(`no answer in ${TIMEOUT_MS / 1000} s`) },
  ]);
  stoppedAt = Date.now();
  await batch();

  // From now on no request is even sent to the silent cluster, so nothing waits for it.
  const tried = proxy.requests.length;
  for (const _ of [1, 2, 3]) await batch();
  const swept = await t.invoke((deadline) => sweep(t.environment, deadline));
  expect(proxy.requests.length).toBe(tried);
  expect(swept).toMatchObject({
    objects: 2,
    failures: [{ cluster: 'silent', error: expect.stringContaining('no answer') }],
  });
  // Each batch set one timer. All are for the object's fixed 30 s slots, so the relay merges them.
  const timers = t.timers().filter(({ cluster }) => cluster === 'silent');
  expect(timers).toHaveLength(5);
  expect(new Set(timers.map(({ dueAt }) => Date.parse(dueAt) % 30_000)).size).toBe(1);

  proxy.intercept = undefined;
  const silent = t.environment.clusters.get('silent').client();
  stoppedAt += 5000;
  expect(await silent.get(Namespace, { name: namespace })).toBeDefined();
});

it('does not shut out a cluster for one request that hangs', async () => {
  using proxy = await startProxy(real.credentials, { breaker: true, timeoutMs: 1100 });
  proxy.intercept = ({ url }) => url.endsWith('/hangs');
  const kube = proxy.cluster.client();
  await expect(kube.get(Namespace, { name: 'hangs' })).rejects.toMatchObject({ status: 504, reason: 'Timeout' });
  await expect.poll(() => kube.get(Namespace, { name: 'default' }), { timeout: 4000 }).toBeDefined();
});

it('probes a silent cluster ever less often, but at least every 15 s', async () => {
  let now = 0;
  const probes = [];
  const fail = async () => {
    throw new UnreachableError('silent');
  };
  const breaker = new Breaker(
    () => fail(probes.push(now)),
    () => now,
  );
  const slowFailure = () => {
    now += 10_000;
    return fail();
  };
  for (; now < 140_000; now += 1000) await expect(breaker.guard(slowFailure)).rejects.toThrow('silent');
  expect(probes.map((at) => at / 1000)).toEqual([11, 16, 26, 41, 56, 71, 86, 101, 116, 131]);
});
