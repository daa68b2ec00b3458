// What objects cost over an hour in which nothing changes, or in which a pause or an outage holds them.
import { beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import * as z from 'zod';
import { ClusterRole, ClusterRoleBinding, defineReconciler, defineResource, ready } from '../../lib/api/index.ts';
import { rbacOf, rulesOf } from '../../lib/core/rbac.ts';
import { Cluster } from '../../lib/kube/cluster.ts';
import { until } from '../../lib/local/until.ts';
import { requestFor } from '../../lib/queue/message.ts';
import { sweep } from '../../lib/runtime/sweep.ts';
import { startClockedRuntime } from '../support/clocked-runtime.ts';
import { installCrd, sharedCluster } from '../support/cluster/cluster.ts';
import { answer, startProxy } from '../support/cluster/proxy.ts';
import { newNamespace, unique } from '../support/objects.ts';
import { startRuntime } from '../support/runtime.ts';

const [SECOND, MINUTE, HOUR] = [1000, 60_000, 3_600_000];
let real;
beforeAll(() => {
  real = sharedCluster();
});

/** Credentials with the rights that the reconciler's function is deployed with. */
async function withOwnRights(reconciler, namespace) {
  const account = { namespace, name: 'default' };
  const [role, binding] = rbacOf(unique('role'), rulesOf(reconciler), { kind: 'ServiceAccount', ...account });
  await real.kube.create(ClusterRole, role);
  await real.kube.create(ClusterRoleBinding, binding);
  await until('the rights', () =>
    real.cluster
      .client({ as: account })
      .get(reconciler.resource, account)
      .then(() => true),
  );
  const { server, options } = await real.credentials();
  const headers = { ...options.headers, 'impersonate-user': `system:serviceaccount:${namespace}:default` };
  return async () => ({ server, options: { ...options, headers } });
}

/** Objects of a kind of this test's own, since the end of a hold lists the whole kind. */
async function setUp(names, options = {}) {
  const kind = defineResource({ apiVersion: `${unique('g')}.test/v1`, kind: 'Thing', spec: z.object({}) });
  await installCrd(real.kube, kind);
  const reconciler = defineReconciler(kind, { reconcile: () => ready(), ...options });
  const namespace = await newNamespace(real.kube);
  await Promise.all(names.map((name) => real.kube.create(kind, { metadata: { namespace, name } })));
  const proxy = await startProxy(await withOwnRights(reconciler, namespace));
  onTestFinished(() => proxy[Symbol.dispose]());
  const requestOf = (name) => requestFor({ reconciler: reconciler.name, cluster: 'hub', namespace, name }, 'change');
  const t = startClockedRuntime(reconciler, [proxy.cluster, new Cluster('edge', real.credentials)]);
  return Object.assign(t, {
    reconciler,
    proxy,
    requestOf,
    wake: (...some) => t.outbox.enqueue(some.map(requestOf)),
    readyNames: () => t.reconciles.flatMap(({ outcome, name }) => (outcome === 'ready' ? name : [])).sort(),
  });
}

const pause = (t, isOn) => {
  t.pauses = isOn ? [{ cluster: undefined, since: '' }] : [];
};
const outage = (t, isOn, status = 503) => {
  t.proxy.intercept = isOn ? (_, response) => answer(response, status) : undefined;
};

describe.each([
  ['a pause', pause, { name: 'Reconciles', outcome: 'braked' }],
  ['an outage', outage, { name: 'Unreachable', cluster: 'hub' }],
  ['a loss of rights', (t, isOn) => outage(t, isOn, 403), { name: 'Unreachable', cluster: 'hub' }],
])('%s', (_, hold, alarmMetric) => {
  it('costs each object at most 12 rounds an hour, keeps its alarm fed, and all are back within 15 s', async () => {
    const t = await setUp(['a', 'b', 'c']);
    hold(t, true);
    await t.wake('a', 'b', 'c');
    await t.advance(HOUR);
    expect(t.reconciles.length).toBeLessThanOrEqual(3 * 12);
    const lastMinute = t.metrics.filter(({ at }) => at > t.now - MINUTE);
    expect(lastMinute).toContainEqual(expect.objectContaining(alarmMetric));

    hold(t, false);
    await t.advance(15 * SECOND);
    expect([...new Set(t.readyNames())]).toEqual(['a', 'b', 'c']);
    await t.advance(10 * MINUTE);
    expect(t.queues.peek('test-timers')).toEqual([]);
  });

  it('has no other object reconciled if it is brief', async () => {
    const t = await setUp(['a', 'untouched']);
    hold(t, true);
    await t.wake('a');
    await t.advance(0);
    hold(t, false);
    await t.advance(HOUR);
    expect(t.readyNames()).toEqual(['a']);
  });

  it('loses no object with its probe', async () => {
    const t = await setUp(['a']);
    hold(t, true);
    await t.wake('a');
    await t.advance(MINUTE);
    hold(t, false);
    t.now += 15 * SECOND;
    expect(t.queues.take('test-timers', ({ body }) => body.includes('"related"'))).not.toEqual([]);
    await t.advance(10 * MINUTE);
    expect(t.readyNames()).toEqual(['a']);
  });
});

it('goes on probing through the other errors of a cluster that is recovering', async () => {
  const t = await setUp(['a']);
  outage(t, true);
  await t.wake('a');
  await t.advance(MINUTE);
  t.proxy.intercept = (_, response) => answer(response, 500);
  await t.advance(15 * SECOND);
  outage(t, false);
  await t.advance(15 * SECOND);
  expect(t.readyNames()).toContain('a');
});

it('takes a cluster that fails only some requests for no outage, and reconciles no other object', async () => {
  const t = await setUp(['a', 'untouched']);
  t.proxy.intercept = ({ url }, response) => url.endsWith('/a') && answer(response, 502);
  await t.wake('a');
  await t.advance(5 * MINUTE);
  outage(t, false);
  await t.advance(35 * SECOND);
  expect(t.readyNames()).toEqual(['a']);
});

it("brings back only the objects that act on a cluster when that cluster's pause ends", async () => {
  const clusterOf = ({ metadata }) => (metadata.name === 'remote' ? 'edge' : undefined);
  const reconcile = (object, context) => context.target({ cluster: clusterOf(object) ?? 'hub' }) && ready();
  const t = await setUp(['remote', 'local'], { reach: 'fleet', clusterOf, reconcile });
  t.pauses = [{ cluster: 'edge', since: '' }];
  await t.wake('remote');
  await t.advance(MINUTE);
  t.pauses = [];
  await t.advance(15 * SECOND);
  expect([...new Set(t.readyNames())]).toEqual(['remote']);
});

describe('periodic checks', () => {
  const reconcile = () => ready(undefined, { checkEvery: '10m' });

  it('send their next timers in one request, and are all left to SQS if it fails', async () => {
    const { reconciler, requestOf } = await setUp(['a', 'b', 'c'], { reconcile });
    const t = await startRuntime(reconciler, [real.cluster]);
    const checks = ['a', 'gone', 'b', 'c'].map((name) => ({ ...requestOf(name), routine: true }));
    await t.deliver(...checks);
    const sends = [];
    t.environment.outbox.delay = async (timers) => sends.push(timers.length) && timers.map(() => 'refused');
    const { batchItemFailures } = await t.deliver(...checks);
    expect([batchItemFailures.length, t.timers().map(({ routine }) => routine)]).toEqual([3, [true, true, true]]);
    expect(sends).toEqual([3]);
  });

  it('are not repeated by the sweep', async () => {
    const t = await setUp(['a', 'b'], { reconcile });
    await t.wake('a', 'b');
    await t.advance(0);
    const never = new AbortController().signal;
    expect(await sweep(t.environment, { work: never, record: never, send: never })).toMatchObject({ objects: 4 });
    t.reconciles.length = 0;
    await t.advance(30 * MINUTE);
    const times = t.reconciles.filter(({ cluster, name }) => cluster === 'hub' && name === 'a').map(({ at }) => at);
    const gaps = times.slice(1).map((at, index) => Math.round((at - times[index]) / MINUTE));
    expect([...new Set(gaps)]).toEqual([10]);
  });
});
