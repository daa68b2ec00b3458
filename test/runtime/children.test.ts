// Children that an owner reference cannot reach, and those of cluster-scoped owners.
import { describe, expect, it } from 'vitest';
import * as z from 'zod';
import {
  ClusterRole,
  ConfigMap,
  defineController,
  defineReconciler,
  defineResource,
  Namespace,
  ResourceQuota,
  ready,
  Secret,
} from '../../lib/api/index.ts';
import { sharedCluster } from '../support/cluster/cluster.ts';
import { answer } from '../support/cluster/proxy.ts';
import { conditionOf, newNamespace, unique } from '../support/objects.ts';
import { startWithOwnRole } from '../support/own-role.ts';

const real = sharedCluster();
const { kube } = real;

/** A controller that copies a ConfigMap to each of `t.places`. */
async function setUp(options = {}) {
  const name = unique('copier');
  const places = [];
  const controller = defineController(ConfigMap, {
    name,
    select: { annotation: name },
    owns: [Secret, ClusterRole],
    reach: 'fleet',
    async reconcile(_, { children }) {
      await Promise.all(places.map(({ kind = Secret, ...place }) => children.apply(kind, { name, ...place })));
      await children.prune();
      return ready();
    },
    ...options,
  });
  const t = await startWithOwnRole(real, controller);
  const source = await kube.create(ConfigMap, {
    metadata: { namespace: t.namespace, name, annotations: { [name]: '' } },
  });
  const [a, b] = [await newNamespace(kube), await newNamespace(kube)];
  const labelSelector = `outrigger.dev/reconciler=${name}`;
  return {
    ...t,
    name,
    source,
    a,
    b,
    async place(...wanted) {
      places.splice(0, Infinity, ...wanted);
      await t.reconcile(source);
    },
    error: async () => (await t.failureOf(source))?.status.conditions[0].message,
    copies: async () => (await kube.list(Secret, { labelSelector })).map(({ metadata }) => metadata.namespace).sort(),
    finalizers: async () => (await kube.get(ConfigMap, source.metadata))?.metadata.finalizers?.sort() ?? [],
  };
}

describe('far children', () => {
  it('are written and pruned without impersonation, under a finalizer for each of their clusters', async () => {
    const t = await setUp();
    await t.place({}, { namespace: t.a }, { namespace: t.b, cluster: 'edge' }, { kind: ClusterRole });
    expect([await t.error(), await t.copies()]).toEqual([undefined, [t.namespace, t.a, t.b].sort()]);
    expect(await t.finalizers()).toEqual(['edge', 'hub'].map((each) => `${each}.children.outrigger.dev/${t.name}`));
    expect((await kube.get(Secret, { namespace: t.a, name: t.name })).metadata.ownerReferences).toBeUndefined();

    await t.place({}, { namespace: t.a });
    expect([await t.copies(), await t.finalizers()]).toEqual([
      [t.namespace, t.a].sort(),
      [expect.stringMatching(/^hub/)],
    ]);
    expect(await kube.get(ClusterRole, { name: t.name })).toBeUndefined();

    t.edge.requests.length = 0;
    await t.place({});
    expect([await t.copies(), await t.finalizers(), t.edge.requests]).toEqual([[t.namespace], [], []]);
  });

  it.each(['deleted', 'deselected'])('go when their owner is %s, in each cluster as it answers', async (how) => {
    const t = await setUp();
    await t.place({ namespace: t.a }, { namespace: t.b, cluster: 'edge' });
    if (how === 'deleted') await kube.delete(ConfigMap, t.source.metadata);
    else await kube.patch(ConfigMap, t.source.metadata, { metadata: { annotations: null } });
    t.edge.intercept = (_, response) => answer(response, 503, { message: 'edge is down' });
    await t.reconcile(t.source);
    expect([await t.copies(), await t.finalizers()]).toEqual([[t.b], [expect.stringMatching(/^edge/)]]);
    expect(await t.error()).toContain('edge is down');

    t.edge.intercept = undefined;
    await t.deliver(t.timers()[0]);
    expect([await t.copies(), await t.finalizers(), await t.error()]).toEqual([[], [], undefined]);
  });

  it('are not written before the finalizer is', async () => {
    const t = await setUp();
    t.hub.intercept = ({ method, url }, response) =>
      method === 'PATCH' && url.includes('configmaps') && answer(response, 500);
    await t.place({ namespace: t.b, cluster: 'edge' });
    expect([await t.copies(), t.timers().length]).toEqual([[], 1]);
  });

  it("never take the place of another's object, and a copy of one is no child", async () => {
    const t = await setUp();
    await t.place({ namespace: t.a });
    const { labels, annotations } = (await kube.get(Secret, { namespace: t.a, name: t.name })).metadata;
    const copy = await kube.create(Secret, { metadata: { namespace: t.b, name: t.name, labels, annotations } });
    await t.place({ namespace: t.b });
    expect(await t.error()).toContain(`Secret ${t.b}/${t.name} exists and does not belong to ConfigMap`);
    await t.place();
    expect([await t.copies(), await kube.get(Secret, copy.metadata)]).toEqual([[t.b], copy]);
  });

  it('are not touched in a paused cluster, and their owner waits without failing', async () => {
    const t = await setUp();
    await t.place({ namespace: t.b, cluster: 'edge' });
    t.environment.fleetPause = { readCached: async () => [{ cluster: 'edge' }] };
    await t.place();
    expect([await t.copies(), await t.error(), t.timers()]).toMatchObject([[t.b], undefined, [{ cause: 'check' }]]);
    expect(await t.finalizers()).toHaveLength(1);
  });

  it('do not hold their owner once their cluster is retired', async () => {
    const t = await setUp();
    await t.place({ namespace: t.b, cluster: 'edge' });
    t.environment.clusters.delete('edge');
    await kube.delete(ConfigMap, t.source.metadata);
    await t.reconcile(t.source);
    expect([await kube.get(ConfigMap, t.source.metadata), await t.copies()]).toEqual([undefined, [t.b]]);
  });

  it.each([
    [undefined, { namespace: 'default' }, "Set reach: 'cluster'"],
    ['cluster', { cluster: 'edge' }, "Set reach: 'fleet'"],
    ['fleet', { cluster: 'moon' }, 'no cluster "moon"'],
  ])('are refused with reach %s at %o', async (reach, place, text) => {
    const t = await setUp({ reach, owns: [Secret] });
    await t.place(place);
    expect([await t.error(), await t.copies()]).toEqual([expect.stringContaining(text), []]);
  });

  it('of an object outside the hub stay in its cluster', async () => {
    const t = await setUp();
    t.environment.settings = { ...t.environment.settings, hub: 'edge' };
    await t.place({ cluster: 'edge' });
    expect([await t.error(), await t.copies()]).toEqual([expect.stringContaining('Only objects in the hub'), []]);
  });
});

it.each([
  ['fleet', undefined],
  ['cluster', "needs reach: 'fleet'"],
])('with reach %s, reads another cluster as itself or says why not', async (reach, problem) => {
  const seen = [];
  const t = await setUp({
    reach,
    async reconcile({ metadata }, { target }) {
      seen.push((await target({ cluster: 'edge' }).asController.get(ConfigMap, metadata)).metadata.uid);
      return ready();
    },
  });
  await t.reconcile(t.source);
  expect([seen, t.edge.requests.length, (await t.failureOf(t.source))?.status.retry.lastError]).toEqual(
    problem ? [[], 0, expect.stringContaining(problem)] : [[t.source.metadata.uid], 1, undefined],
  );
});

describe('a cluster-scoped owner', () => {
  it('has children in any namespace by owner reference, and takes them back when it is deselected', async () => {
    const name = unique('teams');
    const controller = defineController(Namespace, {
      name,
      select: { labels: { [name]: 'yes' } },
      owns: [ResourceQuota],
      async reconcile({ metadata }, { children }) {
        await children.apply(ResourceQuota, { namespace: metadata.name, name, spec: { hard: { pods: '50' } } });
        return ready();
      },
    });
    const t = await startWithOwnRole(real, controller);
    const label = (value) => kube.patch(Namespace, { name: t.namespace }, { metadata: { labels: { [name]: value } } });
    const team = await label('yes');
    await t.reconcile(team);
    const quota = await kube.get(ResourceQuota, { namespace: t.namespace, name });
    expect(quota.metadata.ownerReferences).toMatchObject([{ uid: team.metadata.uid, controller: true }]);
    expect(await kube.get(Namespace, team.metadata)).toEqual(team);
    await t.reconcile(await label(null));
    expect(await kube.get(ResourceQuota, quota.metadata)).toBeUndefined();
  });

  it('may be a resource of our own, with status, pruning and a service account of its choice', async () => {
    const Team = defineResource({
      apiVersion: `${unique('g')}.example.com/v1`,
      kind: 'Team',
      scope: 'Cluster',
      spec: z.object({ namespaces: z.array(z.string()) }),
      status: z.object({ account: z.string() }),
    });
    const reconciler = defineReconciler(Team, {
      name: unique('team'),
      owns: [ConfigMap],
      impersonates: true,
      async reconcile({ spec }, { children, target }) {
        for (const namespace of spec.namespaces) await children.apply(ConfigMap, { namespace, name: 'team' });
        await children.prune();
        return ready({
          account: target({ namespace: spec.namespaces[0], serviceAccountName: 'bot' }).account.namespace,
        });
      },
    });
    const t = await startWithOwnRole(real, reconciler);
    const other = await newNamespace(kube);
    const team = await kube.create(Team, { metadata: { name: 'a' }, spec: { namespaces: [t.namespace, other] } });
    await t.reconcile(team);
    await t.reconcile(await kube.patch(Team, team.metadata, { spec: { namespaces: [other] } }));
    const left = await kube.list(ConfigMap, { labelSelector: `outrigger.dev/reconciler=${reconciler.name}` });
    expect(left.map(({ metadata }) => metadata.namespace)).toEqual([other]);
    const after = await kube.get(Team, team.metadata);
    expect([conditionOf(after, 'Ready').status, after.status.account]).toEqual(['True', other]);
  });
});
