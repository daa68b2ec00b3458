// How children are found, those that an owner reference cannot reach, and those of cluster-scoped owners.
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
import { installCrd, sharedCluster } from '../support/cluster/cluster.ts';
import { answer, recordListed } from '../support/cluster/proxy.ts';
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

describe('near children', () => {
  const [HASH, UID] = ['outrigger.dev/owner-hash', 'outrigger.dev/owner-uid'];
  const relabel = (kind, ref, labels) => kube.patch(kind, ref, { metadata: { labels } });

  /** Each reconcile runs `t.act`, lists the children and prunes. */
  async function setUpNear(kind = Secret) {
    const t = await setUp({
      owns: [kind],
      reach: undefined,
      async reconcile(_, { children }) {
        await t.act(children);
        t.found = (await children.list(kind)).map(({ metadata }) => metadata.name);
        await children.prune();
        return ready();
      },
    });
    return Object.assign(t, {
      ref: (name) => ({ namespace: t.namespace, name }),
      async pass(act, owner = t.source) {
        t.act = act;
        await t.reconcile(owner);
        expect(await t.failureOf(owner)).toBeUndefined();
      },
    });
  }

  it("are found without reading a neighbour's, whichever label is missing or wrong", async () => {
    const t = await setUpNear();
    const neighbour = await kube.create(ConfigMap, { metadata: { ...t.ref('other'), annotations: { [t.name]: '' } } });
    await t.pass((children) => children.apply(Secret, { name: 'theirs' }), neighbour);
    const theirs = await kube.get(Secret, t.ref('theirs'));
    const changes = {
      a: {},
      b: { [HASH]: null, [UID]: null },
      c: { [HASH]: 'wrong' },
      d: { [UID]: neighbour.metadata.uid },
      e: { [UID]: null },
      f: { 'outrigger.dev/reconciler': null },
    };
    const names = Object.keys(changes);
    const { labels } = theirs.metadata;
    await t.pass((children) => Promise.all(names.map((name) => children.apply(Secret, { name, labels }))));
    for (const name of names) await relabel(Secret, t.ref(name), changes[name]);

    const listed = recordListed(t.hub, real.cluster, 'secrets');
    await t.pass(() => {});
    expect([t.found, [...new Set(listed)].sort()]).toEqual([names, names]);
    expect(await kube.list(Secret, t.ref())).toEqual([theirs]);
  });

  it('are pruned by their metadata alone', async () => {
    const t = await setUp({ owns: [Secret] });
    await t.place({});
    const accepts = t.hub.accepts.filter((_, index) => /^GET .*secrets\?/.test(t.hub.requests[index]));
    expect([...new Set(accepts)]).toEqual([expect.stringContaining('PartialObjectMetadataList')]);
  });

  it("are not listed once they have gone, although the server's cache still has them", async () => {
    const t = await setUpNear();
    await t.pass((children) => children.apply(Secret, { name: 'a' }));
    const { metadata } = await kube.get(Secret, t.ref('a'));
    await kube.delete(Secret, metadata);
    t.hub.intercept = ({ url }, response) =>
      url.includes('resourceVersion=0') && answer(response, 200, { metadata: {}, items: [{ metadata }] });
    await t.pass(() => {});
    expect([t.found, t.hub.requests.some((each) => each.includes('resourceVersion=0'))]).toEqual([[], true]);
  });

  it('that are only fetched are given their labels, unless that is refused', async () => {
    const t = await setUpNear();
    await t.pass((children) => children.apply(Secret, { name: 'a' }));
    await relabel(Secret, t.ref('a'), { [HASH]: null, [UID]: null });
    t.hub.intercept = ({ method, url }, response) =>
      method === 'PATCH' && url.includes('/secrets/') && answer(response, 403);
    await t.pass((children) => children.get(Secret, 'a'));
    t.hub.intercept = undefined;
    await t.pass((children) => children.get(Secret, 'a'));
    expect((await kube.get(Secret, t.ref('a'))).metadata.labels[UID]).toBe(t.source.metadata.uid);
  });

  it('of a custom kind are labelled only when they are created, since an operator may restart pods for a label', async () => {
    const Database = defineResource({
      apiVersion: `${unique('g')}.example.com/v1`,
      kind: 'Database',
      spec: z.object({}),
    });
    await installCrd(kube, Database);
    const t = await setUpNear(Database);
    const apply = (children) => children.apply(Database, { name: 'a', spec: {} });
    await t.pass(apply);
    expect((await kube.get(Database, t.ref('a'))).metadata.labels[UID]).toBe(t.source.metadata.uid);
    const unlabelled = await relabel(Database, t.ref('a'), { [HASH]: null, [UID]: null });
    await t.pass(apply);
    expect([t.found, await kube.get(Database, t.ref('a'))]).toEqual([['a'], unlabelled]);
    await t.pass(() => {});
    expect(await kube.list(Database, t.ref())).toEqual([]);
  });

  it('are left to the garbage collector when far ones in their cluster are deleted', async () => {
    const t = await setUp();
    await t.place({}, { namespace: t.a });
    await kube.delete(ConfigMap, t.source.metadata, { propagationPolicy: 'Orphan' });
    await t.reconcile(t.source);
    const left = await kube.list(Secret, { labelSelector: `${UID}=${t.source.metadata.uid}` });
    expect([await t.copies(), left.length]).toEqual([[t.namespace], 1]);
  });
});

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
