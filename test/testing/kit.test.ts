// With no `outrigger test` around it, the kit starts one control plane for this process.
import { describe, expect, it } from 'vitest';
import * as z from 'zod';
import site, { Site } from '../../examples/site/reconciler.ts';
import {
  ConfigMap,
  Deployment,
  defineReconciler,
  defineResource,
  Namespace,
  ready,
  Secret,
  waiting,
} from '../../lib/api/index.ts';
import { callOf, matches } from '../../lib/testing/faults.ts';
import { startTest } from '../../lib/testing/index.ts';
import { deployment } from '../support/objects.ts';

const Thing = defineResource({
  apiVersion: 'example.com/v1',
  kind: 'Thing',
  spec: z.object({ size: z.int().default(1) }),
  status: z.object({ note: z.string() }),
});
const thing = (reconcile, options = {}) => defineReconciler(Thing, { reconcile, ...options });
const historyOf = (kit) => kit.reconciles.map(({ causes, outcome }) => `${causes.join('+')} ${outcome}`);

describe('reconciling', () => {
  it('reconciles nothing until asked, and then one object once', async () => {
    await using kit = await startTest(site);
    await kit.apply('a', { html: 'a' });
    await kit.apply('b', { html: 'b' });
    expect(await kit.reconcile('a')).toMatchObject({ name: 'a', outcome: 'ready', reason: 'Reconciled' });
    expect([kit.reconciles.length, (await kit.get('a')).status.bytes, await kit.get(ConfigMap, 'b')]).toEqual([
      1,
      1,
      undefined,
    ]);
    await kit.settle();
    expect((await kit.get(ConfigMap, 'b')).data).toEqual({ 'index.html': 'b' });
    const count = kit.reconciles.length;
    await kit.settle();
    expect(kit.reconciles).toHaveLength(count);
  });

  it('keeps two tests apart, and clears the namespace of one that ends', async () => {
    await using other = await startTest(thing(() => ready()));
    const kit = await startTest(thing(() => ready(), { finalize() {} }));
    await kit.apply('a', {});
    await other.settle();
    expect(other.reconciles).toEqual([]);
    expect((await kit.ready('a')).metadata.finalizers).toHaveLength(1);
    await kit[Symbol.asyncDispose]();
    expect((await other.kube.get(Namespace, { name: kit.namespace })).metadata.deletionTimestamp).toBeTruthy();
    const left = await other.kube.get(Thing, { namespace: kit.namespace, name: 'a' });
    expect(left?.metadata.finalizers).toBeUndefined();
  });

  it("has only the reconciler's generated permissions, and names the one that is missing", async () => {
    const read = async ({ metadata }, { kube }) => ready({ note: String(await kube.get(Secret, metadata)) });
    await using denied = await startTest(thing(read));
    await using allowed = await startTest(
      thing(read, { rules: [{ apiGroups: [''], resources: ['secrets'], verbs: ['get'] }] }),
    );
    for (const kit of [denied, allowed]) await kit.apply('a', {});
    await expect(denied.ready('a')).rejects.toThrow(/cannot get resource "secrets".*the right to rules/s);
    expect((await allowed.ready('a')).status.note).toBe('undefined');
  });

  it('gives what the reconciler threw as the cause, and keeps its log', async () => {
    const error = new TypeError('no such thing');
    await using kit = await startTest(
      thing((_, { log }) => {
        log.info('Trying', { step: 1 });
        throw error;
      }),
    );
    await kit.apply('a', {});
    await expect(kit.ready('a')).rejects.toMatchObject({ message: expect.stringContaining('not ready'), cause: error });
    expect(kit.logs[0]).toMatchObject({ level: 'info', message: 'Trying', step: 1, name: 'a' });
    await expect(kit.ready('b')).rejects.toThrow('There is no Thing b');
  });

  it('reports a reconciler that keeps triggering itself', async () => {
    const alwaysWrites = async (_, { children }) => {
      await children.apply(ConfigMap, { name: 'a', data: { at: String(Math.random()) } });
      return ready();
    };
    await using kit = await startTest(thing(alwaysWrites, { owns: [ConfigMap] }));
    await kit.apply('a', {});
    await expect(kit.settle()).rejects.toThrow(/has not settled.*caused by: child/);
  });

  it('runs other reconcilers alongside, and waits for a rollout', async () => {
    const parent = async (_, { children }) => {
      const page = await children.apply(Site, { name: 'page', spec: { html: 'four' } });
      const web = await children.apply(Deployment, { name: 'web', spec: deployment('web').spec });
      return page.status?.bytes && web.status?.availableReplicas
        ? ready({ note: `${page.status.bytes}` })
        : waiting('');
    };
    await using kit = await startTest(thing(parent, { owns: [Site, Deployment] }), { alongside: [site] });
    await kit.apply('a', {});
    expect((await kit.ready('a', '90s')).status.note).toBe('4');
  });

  it('reconciles an object when one that it refers to changes, and records its metrics', async () => {
    const copy = async ({ metadata }, { kube, measure }) => {
      const source = await kube.get(ConfigMap, { ...metadata, name: 'source' });
      measure('Sources', source ? 1 : 0);
      return ready({ note: source?.data.note });
    };
    await using kit = await startTest(thing(copy, { watches: [{ kind: ConfigMap, reference: () => 'source' }] }));
    await kit.apply('a', {});
    await kit.settle();
    await kit.kube.create(ConfigMap, { metadata: { namespace: kit.namespace, name: 'source' }, data: { note: 'new' } });
    expect([(await kit.ready('a')).status.note, kit.metrics.at(-1)]).toEqual(['new', { name: 'Sources', value: 1 }]);
  });

  it('says what an object was waiting for when the time-out is reached', async () => {
    await using kit = await startTest(thing(() => waiting('No certificate yet.')));
    await kit.apply('a', {});
    await expect(kit.ready('a', '100ms')).rejects.toThrow(/Gave up after 100ms.*No certificate yet/);
  });

  it('rejects an argument that is not a reconciler, and invalid options', async () => {
    await expect(startTest(Thing)).rejects.toThrow('defineReconciler');
    await expect(startTest(site, { maxAttempts: 0 })).rejects.toThrow('maxAttempts');
  });
});

describe('the clock', () => {
  it('fires a timer days ahead at its time and not before', async () => {
    const expiring = ({ metadata }, { now }) => {
      const checkAt = new Date(Date.parse(metadata.creationTimestamp) + 48 * 3_600_000);
      return now() < checkAt.getTime() ? ready({ note: 'valid' }, { checkAt }) : ready({ note: 'expired' });
    };
    await using kit = await startTest(thing(expiring));
    await kit.apply('a', {});
    await kit.advance('47h59m');
    expect(historyOf(kit)).toEqual(['change ready']);
    await kit.advance('1m1s');
    expect([historyOf(kit), (await kit.get('a')).status.note]).toEqual([['change ready', 'check ready'], 'expired']);
    await expect(kit.advance()).rejects.toThrow('No timer is set');
  });

  it('merges the timers of many reconciles, and stops at each on the way', async () => {
    await using kit = await startTest(thing(() => ready({}, { checkEvery: '20m' })));
    for (const size of [1, 2, 3]) {
      await kit.apply('a', { size });
      await kit.settle();
    }
    await kit.advance();
    const start = kit.now();
    await kit.advance('1h10m');
    expect([historyOf(kit).slice(3), kit.now() - start]).toEqual([Array(4).fill('check ready'), 70 * 60_000]);
  });

  it('takes a failure through backoff to one dead letter, and back by redrive', async () => {
    await using kit = await startTest(site, { maxAttempts: 3 });
    const fault = kit.fail({ kind: ConfigMap, status: 503, message: 'etcd is away', times: Infinity });
    await kit.apply('a', { html: '' });
    await kit.advance('24h');
    expect(historyOf(kit)).toEqual(['change failed', 'retry failed', 'retry deadLettered']);
    await kit.redrive();
    expect(kit.deadLetters).toEqual([{ reconciler: 'site', name: 'a', attempts: 4, error: 'etcd is away' }]);
    fault.clear();
    await kit.redrive();
    expect([kit.deadLetters, fault.hits, (await kit.get('a')).status.retry]).toEqual([[], 4, undefined]);
  });
});

describe('faults', () => {
  it('can lose the response to a write that has taken effect', async () => {
    await using kit = await startTest(site);
    kit.fail({ verb: 'patch', kind: ConfigMap, status: 'unreachable', afterEffect: true });
    await kit.apply('a', { html: 'a' });
    expect(await kit.reconcile('a')).toMatchObject({ outcome: 'failed', reason: 'ClusterUnreachable' });
    expect(await kit.get(ConfigMap, 'a')).toBeDefined();
    await kit.ready('a');
  });

  it("can fail the runtime's own write of status, for one object", async () => {
    await using kit = await startTest(thing(() => ready()));
    kit.fail({ kind: Thing, subresource: 'status', name: 'a' });
    for (const name of ['a', 'b']) await kit.apply(name, {});
    expect([(await kit.reconcile('b')).outcome, (await kit.reconcile('a')).outcome]).toEqual(['ready', 'unrecorded']);
    await kit.advance();
    await kit.ready('a');
  });

  it('can make the cluster unreachable for a while, which uses no attempt', async () => {
    await using kit = await startTest(thing(() => ready()));
    const outage = kit.fail({ status: 'unreachable', times: Infinity });
    await kit.apply('a', {});
    await kit.advance('10m');
    expect(new Set(kit.reconciles.map(({ outcome }) => outcome))).toEqual(new Set(['unrecorded']));
    outage.clear();
    await kit.advance('2m');
    await kit.ready('a');
    for (const wrong of [{ verb: 'apply' }, { status: 200 }, { times: 0 }])
      expect(() => kit.fail(wrong)).toThrow('fail()');
  });

  it.each([
    [{ verb: 'get', kind: Namespace, name: 'a' }, 'GET /api/v1/namespaces/a', true],
    [{ verb: 'list', kind: ConfigMap }, 'GET /api/v1/namespaces/a/configmaps?limit=1', true],
    [{ verb: 'list', kind: Deployment }, 'GET /apis/apps/v1/deployments', true],
    [{ verb: 'get', kind: ConfigMap }, 'GET /api/v1/namespaces/a/configmaps', false],
    [{ kind: Deployment }, 'GET /apis/other.io/v1/namespaces/a/deployments/b', false],
    [{ kind: Thing }, 'PATCH /apis/example.com/v1/namespaces/a/things/b/status', false],
    [{ name: 'a:b', verb: 'delete' }, 'DELETE /apis/rbac.authorization.k8s.io/v1/clusterroles/a%3Ab', true],
    [{ kind: Deployment }, 'GET /apis/apps/v1', false],
    [{}, 'GET /apis', true],
  ])('matches a fault to the calls that it describes (%#)', (fault, request, expected) => {
    expect(matches(fault, callOf(...request.split(' ')))).toBe(expected);
  });
});
