// Pruning deletes nothing that is in use: by a pod, by another Work, or by a finalizer.
import { beforeAll, describe, expect, it } from 'vitest';
import {
  ClusterRole,
  ClusterRoleBinding,
  ConfigMap,
  CustomResourceDefinition,
  Deployment,
  Ingress,
  Namespace,
  Pod,
  Secret,
  Service,
  StatefulSet,
} from '../../../lib/api/index.ts';
import { until } from '../../../lib/local/until.ts';
import { ResourceBinding } from '../../../lib/reconcilers/resource-binding/resource.ts';
import { Work } from '../../../lib/reconcilers/work/resource.ts';
import { installCrd, sharedCluster } from '../../support/cluster/cluster.ts';
import { app, configMap, customKind, newNamespace, service, unique } from '../../support/objects.ts';
import { expectApplied, messageOf, startWork, stateOf } from '../../support/reconcilers/work-rig.ts';

const HELD = { finalizers: ['test.dev/hold'] };
const RELEASE = { metadata: { finalizers: null } };
const DELETE = { 'outrigger.dev/deletion-policy': 'Delete' };
const READY = 'True/Reconciled';

let c, kube;
beforeAll(async () => {
  c = sharedCluster();
  kube = c.kube;
  await Promise.all([installCrd(kube, Work), installCrd(kube, ResourceBinding)]);
});

const reaches = (w, state) => until(state, async () => stateOf(await w.pass()) === state);
const gone = (w) => until('the Work to go', async () => !(await w.pass()));
const names = async (w, kind = ConfigMap) =>
  (await kube.list(kind, w.ref())).map(({ metadata }) => metadata.name).filter((name) => name !== 'kube-root-ca.crt');
const startSibling = ({ namespace }, manifests, spec = {}) =>
  startWork(c, manifests, spec, { namespace, name: 'next', rights: false });

/** Reconciles until the Work is ready, with each pod marked ready as a kubelet would. */
const runPods = (w) =>
  until('the Work', async () => {
    for (const { metadata } of await kube.list(Pod, w.ref())) {
      const status = { phase: 'Running', conditions: [{ type: 'Ready', status: 'True' }] };
      await kube.patch(Pod, metadata, { status }, 'status');
    }
    return stateOf(await w.pass()) === READY;
  });

describe('an object that is dropped', () => {
  const using = (name, spec = {}) => app({ envFrom: [{ configMapRef: { name } }] }, {}, { replicas: 1, ...spec });

  it('stays, and is named, until its replacement is available', async () => {
    const w = await startWork(c, [configMap('old'), using('old')]);
    await runPods(w);
    await w.edit({ manifests: [configMap('new'), using('new')] });
    expect([messageOf(await w.pass()), await names(w)]).toEqual([
      expect.stringContaining(`available: ConfigMap ${w.namespace}/old.`),
      ['new', 'old'],
    ]);
    await runPods(w);
    expect(await names(w)).toEqual(['new']);
  });

  it('stays while a pod of an earlier template uses it, and the Work is ready meanwhile', async () => {
    const set = (name) => ({ ...using(name, { updateStrategy: { type: 'OnDelete' } }), kind: 'StatefulSet' });
    const w = await startWork(c, [configMap('old'), configMap('unused'), set('old')]);
    await runPods(w);
    await w.edit({ manifests: [configMap('new'), set('new')] });
    await reaches(w, READY);
    expect([messageOf(await w.fresh()), await names(w)]).toEqual([
      expect.stringContaining(`old: it is pruned once no pod of StatefulSet ${w.namespace}/web uses it.`),
      ['new', 'old'],
    ]);
    await kube.delete(Pod, w.ref('web-0'));
    await until('the pruning', async () => (await w.pass()) && (await names(w)).length === 1);
  });

  it('stays while the pods of a workload that moves to another Work use it', async () => {
    const w = await startWork(c, [configMap('stay'), configMap('old'), using('old')]);
    await runPods(w);
    await startSibling(w, [configMap('new'), using('new')]);
    await w.edit({ manifests: [configMap('stay')] });
    expect(await names(w)).toEqual(['old', 'stay']);
    await w.remove();
    w.clock.aheadMs += 60_000;
    expect([await w.pass(), (await w.get(ConfigMap, 'old')).metadata.annotations]).toEqual([undefined, undefined]);
  });

  it('does not wait for a paused workload of another kind', async () => {
    const paused = app({}, {}, { paused: true });
    const w = await startWork(c, [configMap('old'), paused, { ...paused, metadata: { name: 'former' } }]);
    await w.pass();
    await w.edit({ manifests: [paused] });
    expect([await names(w), await names(w, Deployment)]).toEqual([[], ['former', 'web']]);
  });

  const exposed = (name, ...ports) =>
    service(name, { type: 'NodePort', ports: ports.map((port) => ({ name: `p${port}`, port, nodePort: port })) });

  it('is pruned early only if its port is all that its replacement lacks', async () => {
    const w = await startWork(c, [exposed('old', 30101), exposed('other', 30103)]);
    await kube.create(Service, { ...exposed('theirs', 30102), metadata: w.ref('theirs') });
    await w.pass();
    for (const ports of [[30102], [30101, 30102]]) {
      const work = await w.edit({ manifests: [exposed('new', ...ports)] });
      expect([stateOf(work), await names(w, Service)]).toEqual(['False/AlreadyAllocated', ['old', 'other', 'theirs']]);
    }
    await w.edit({ manifests: [exposed('new', 30101)] });
    expect(await names(w, Service)).toEqual(['other', 'theirs']);
    expect([stateOf(await w.pass()), await names(w, Service)]).toEqual([READY, ['new', 'theirs']]);
  });

  it.each([
    [{ annotations: { 'argocd.argoproj.io/sync-options': 'ServerSideApply=true, Prune=false' } }, true],
    [{ annotations: { 'argocd.argoproj.io/sync-options': 'Delete=false' } }, true],
    [{ annotations: { 'kustomize.toolkit.fluxcd.io/prune': 'disabled' } }, true],
    [{ labels: { 'kustomize.toolkit.fluxcd.io/prune': 'disabled' } }, true],
    [{ annotations: { 'argocd.argoproj.io/sync-options': 'PruneLast=true' } }, false],
    [{ annotations: { 'kustomize.toolkit.fluxcd.io/prune': 'disabled', ...DELETE } }, false],
  ])('with %j is kept: %s', async (metadata, isKept) => {
    const w = await startWork(c, [configMap('a'), configMap('marked', {}, metadata)]);
    await w.pass();
    expect([stateOf(await w.edit({ manifests: [configMap('a')] })), (await names(w)).includes('marked')]).toEqual([
      READY,
      isKept,
    ]);
  });
});

it.each([[[]], [[{ apiVersion: 'v1', kind: 'List', items: [] }]]])(
  'prunes nothing for the empty list %j, until allowEmpty says so',
  async (manifests) => {
    const w = await startWork(c, [configMap('a')]);
    await w.pass();
    const work = await w.edit({ manifests });
    expect([stateOf(work), messageOf(work), await names(w)]).toEqual([
      'False/NoManifests',
      expect.stringContaining('allowEmpty'),
      ['a'],
    ]);
    expect([stateOf(await w.edit({ allowEmpty: true })), await names(w)]).toEqual([READY, []]);
  },
);

it('prunes no Secret for an empty list beside copied Secrets', async () => {
  const secret = { apiVersion: 'v1', kind: 'Secret', metadata: { name: 'db' } };
  const w = await startWork(c, [secret], { secretsFrom: [{ name: 'source', targetName: 'copy' }] });
  await kube.create(Secret, { metadata: w.ref('source') });
  await w.pass();
  expect([stateOf(await w.edit({ manifests: [] })), await names(w, Secret)]).toEqual([
    'False/NoManifests',
    ['copy', 'db', 'source'],
  ]);
});

describe('an object that another Work lists', () => {
  const moved = (data = { k: '1' }) => configMap('moved', data);
  async function owned() {
    const from = await startWork(c, [configMap('stay'), moved({ k: '1', old: '1' })]);
    await from.pass();
    const { uid } = (await from.get(ConfigMap, 'moved')).metadata;
    const expectMovedTo = async (name) => {
      const { metadata, data } = await from.get(ConfigMap, 'moved');
      const { 'outrigger.dev/owner': owner, 'outrigger.dev/released': released } = metadata.annotations;
      expect([metadata.uid, data, owner, released]).toEqual([
        uid,
        { k: '1' },
        `work/hub/${from.namespace}/${name}`,
        undefined,
      ]);
    };
    return { from, expectMovedTo };
  }

  it('moves in place once its owner drops it, and the new owner is asked to reconcile', async () => {
    const { from, expectMovedTo } = await owned();
    const to = await startSibling(from, [moved()], { applyStrategy: { whenToTakeOver: 'Never' } });
    expect(messageOf(await to.pass())).toContain('drop it from that one: it stays in place');
    expect(stateOf(await from.edit({ manifests: [configMap('stay')] }))).toBe(READY);
    expect((await to.fresh()).metadata.annotations).toHaveProperty(['outrigger.dev/offered-at']);
    expect(stateOf(await to.pass())).toBe(READY);
    await expectMovedTo('next');
    expect((await from.pass()).status.inventory.map(({ name }) => name)).toEqual(['stay']);
  });

  it('moves when its owner is deleted, even before the other has had a pass', async () => {
    const { from, expectMovedTo } = await owned();
    const to = await startSibling(from, [moved()]);
    expect(messageOf(await from.remove())).toContain('left in place for the Work next');
    await to.pass();
    expect([await from.pass(), await names(from)]).toEqual([undefined, ['moved']]);
    await expectMovedTo('next');
  });

  it('changes places with another, though both Works fail until then', async () => {
    const one = await startWork(c, [configMap('a')]);
    const two = await startSibling(one, [configMap('b')]);
    await Promise.all([one.pass(), two.pass()]);
    const uids = async () => (await kube.list(ConfigMap, one.ref())).map(({ metadata }) => metadata.uid);
    const before = await uids();
    await kube.patch(Work, two.ref('next'), { spec: { manifests: [configMap('a')] } });
    await one.edit({ manifests: [configMap('b')] });
    expect([stateOf(await two.pass()), stateOf(await one.pass()), await uids()]).toEqual([READY, READY, before]);
  });

  it('waits for a binding whose rollout has yet to come, and is pruned if it never does', async () => {
    const { from } = await owned();
    const spec = { clusters: ['hub'], template: { manifests: [moved()] } };
    await kube.create(ResourceBinding, { metadata: from.ref('later'), spec });
    const work = await from.edit({ manifests: [configMap('stay')] });
    expect([stateOf(work), messageOf(work), await names(from)]).toEqual([
      READY,
      expect.stringContaining('the Work later.hub'),
      ['moved', 'stay'],
    ]);
    await kube.delete(ResourceBinding, from.ref('later'));
    await from.pass();
    expect(await names(from)).toEqual(['stay']);
  });

  it('is neither taken over nor kept from pruning by another tenant, or by a Work that only compares', async () => {
    const { from } = await owned();
    const theirs = configMap('moved', { k: '1' }, { namespace: from.namespace });
    const otherTenant = await startWork(c, [theirs], { applyStrategy: { whenToTakeOver: 'Always' } });
    await startSibling(from, [moved()], { applyStrategy: { type: 'ReportDiff' } });
    await from.tamper(ConfigMap, 'moved', { metadata: { annotations: { 'outrigger.dev/released': 'true' } } });
    expect(stateOf(await otherTenant.pass())).toBe('False/NotOwned');
    await from.edit({ manifests: [configMap('stay')] });
    expect(await names(from)).toEqual(['stay']);
  });
});

describe('a Namespace that several Works list', () => {
  const namespaceOf = (name, labels = {}, annotations = {}) => ({
    apiVersion: 'v1',
    kind: 'Namespace',
    metadata: { name, labels, annotations },
  });
  const labelsOf = async (name) => (await kube.get(Namespace, { name })).metadata.labels;

  it('has the labels of each, and outlives the Work that made it', async () => {
    const name = unique('shared');
    const first = await startWork(c, [namespaceOf(name, { a: '1' }, DELETE)]);
    const second = await startSibling(first, [namespaceOf(name, { a: '1', b: '2', c: '3' })]);
    expect([stateOf(await first.pass()), stateOf(await second.pass()), stateOf(await first.pass(), 'Drifted')]).toEqual(
      [READY, READY, 'False/NoDrift'],
    );
    await second.edit({ manifests: [namespaceOf(name, { b: '4' })] });
    expect(await labelsOf(name)).toEqual(expect.objectContaining({ a: '1', b: '4' }));
    expect(await labelsOf(name)).not.toHaveProperty('c');
    expect(stateOf(await second.edit({ manifests: [namespaceOf(name, { a: 'other' })] }))).toBe('False/NotOwned');

    await second.edit({ manifests: [namespaceOf(name)] });
    expect([await first.remove(), stateOf(await second.pass()), (await labelsOf(name)).a]).toEqual([
      undefined,
      READY,
      '1',
    ]);
    expect([await second.remove(), (await kube.get(Namespace, { name })).status.phase]).toEqual([undefined, 'Active']);
  });

  it('keeps a label that its owner drops and another Work lists', async () => {
    const name = unique('shared');
    const first = await startWork(c, [namespaceOf(name, { a: '1' })]);
    await first.pass();
    await (await startSibling(first, [namespaceOf(name, { a: '1' })])).pass();
    await first.edit({ manifests: [namespaceOf(name)] });
    expect((await labelsOf(name)).a).toBe('1');
  });

  it('is kept for an object that a sibling Work has yet to prune', async () => {
    const name = unique('shared');
    const first = await startWork(c, [namespaceOf(name, {}, DELETE)]);
    await first.pass();
    const second = await startSibling(first, [configMap('inside', {}, { namespace: name })]);
    await second.pass();
    await second.edit({ manifests: [configMap('broken', { n: 1 })] });
    expect([await first.remove(), (await kube.get(Namespace, { name })).status.phase]).toEqual([undefined, 'Active']);
  });

  it('is shared with another tenant only if that changes nothing in it', async () => {
    const name = unique('shared');
    await (await startWork(c, [namespaceOf(name)])).pass();
    const otherTenant = await startWork(c, [namespaceOf(name)]);
    expect([stateOf(await otherTenant.pass()), (await otherTenant.fresh()).status.inventory]).toEqual([READY, []]);
    expect(stateOf(await otherTenant.edit({ manifests: [namespaceOf(name, { b: '2' })] }))).toBe('False/NotOwned');
    expect(await labelsOf(name)).not.toHaveProperty('b');
  });
});

describe('an operator', () => {
  const hasOperator = async (w) => Boolean(await w.get(Deployment, 'web'));

  it('outlives a built-in object that has its finalizer, and keeps its own configuration until then', async () => {
    const spec = { defaultBackend: { service: { name: 'web', port: { number: 80 } } } };
    const door = { apiVersion: Ingress.apiVersion, kind: 'Ingress', metadata: { name: 'door' }, spec };
    const w = await startWork(c, [app(), configMap('settings'), door]);
    await w.pass();
    await w.tamper(Ingress, 'door', { metadata: HELD }, 'the-operator');
    expect([stateOf(await w.remove()), await hasOperator(w), await names(w)]).toEqual([
      'False/Deleting',
      true,
      ['settings'],
    ]);
    await w.tamper(Ingress, 'door', RELEASE);
    expect([await w.pass(), await hasOperator(w)]).toEqual([undefined, false]);
  });

  it('outlives a workload that has its finalizer, but not an object that waits for pods to go', async () => {
    const database = { ...app(), kind: 'StatefulSet', metadata: { name: 'db', ...HELD } };
    const claim = configMap('claim', {}, { finalizers: ['resource.kubernetes.io/delete-protection'] });
    const w = await startWork(c, [app(), database, claim]);
    await w.pass();
    expect([stateOf(await w.remove()), await hasOperator(w)]).toEqual(['False/Deleting', true]);
    await w.tamper(StatefulSet, 'db', RELEASE);
    expect([stateOf(await w.pass()), await hasOperator(w)]).toEqual(['False/Deleting', false]);
  });

  async function withForeignObject(annotations = {}, options = {}) {
    const { crd, version, kind, thing } = customKind();
    const definition = crd(version({}));
    Object.assign(definition.metadata, { annotations });
    const w = await startWork(c, [app(), definition], {}, options);
    await reaches(w, READY);
    await until('the kind', () => kube.create(kind(), { metadata: { ...w.ref('t'), ...HELD } }));
    return { w, definition, thing, release: () => w.tamper(kind(), 't', RELEASE) };
  }

  it("outlives somebody else's object of its CRD, when it is dropped and when its Work is deleted", async () => {
    const { w, release } = await withForeignObject();
    const waits = [
      'False/InUse',
      expect.stringContaining(`Thing ${w.namespace}/t has the finalizer test.dev/hold`),
      true,
    ];
    for (const work of [await w.edit({ manifests: [configMap('a')] }), await w.remove()])
      expect([stateOf(work), messageOf(work), await hasOperator(w)]).toEqual(waits);
    await release();
    expect([await w.pass(), await hasOperator(w)]).toEqual([undefined, false]);
  });

  it('outlives the objects that go with its CRD', { tags: ['slow'] }, async () => {
    const { w, release, definition } = await withForeignObject(DELETE);
    expect([stateOf(await w.remove()), await hasOperator(w)]).toEqual(['False/Deleting', true]);
    await release();
    await gone(w);
    expect([await hasOperator(w), await kube.get(CustomResourceDefinition, definition.metadata)]).toEqual([
      false,
      undefined,
    ]);
  });

  it('may be renamed meanwhile', async () => {
    const { w, definition } = await withForeignObject();
    expectApplied(await w.edit({ manifests: [{ ...app(), metadata: { name: 'renamed' } }, definition] }));
    await reaches(w, READY);
    expect(await names(w, Deployment)).toEqual(['renamed']);
  });

  it("is known to be needed by another Work's object, though the account may not list the kind", async () => {
    const namespace = await newNamespace(kube);
    const rules = [{ apiGroups: ['*'], resources: ['*'], verbs: ['get', 'create', 'patch', 'delete'] }];
    const metadata = { name: namespace };
    await kube.create(ClusterRole, { metadata, rules });
    await kube.create(ClusterRoleBinding, {
      metadata,
      roleRef: { kind: 'ClusterRole', name: namespace },
      subjects: [{ kind: 'ServiceAccount', namespace, name: 'default' }],
    });
    const { w, thing } = await withForeignObject({}, { namespace, rights: false });
    await startSibling(w, [thing({})]);
    expect([stateOf(await w.remove()), await hasOperator(w)]).toEqual(['False/InUse', true]);
  });
});
