// Bindings and Components against a real API server. The tests write the Works' status, as the Work
// reconciler would. They also stand in for the garbage collector, since the real one would race
// with them.
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { digest } from '../../../lib/api/index.ts';
import component from '../../../lib/reconcilers/component/reconciler.ts';
import { LAST_READY } from '../../../lib/reconcilers/resource-binding/last-ready.ts';
import binding from '../../../lib/reconcilers/resource-binding/reconciler.ts';
import { Work } from '../../../lib/reconcilers/work/resource.ts';
import { installCrd, startCluster } from '../../support/cluster/cluster.ts';
import { conditionOf, configMap, newNamespace } from '../../support/objects.ts';
import { statusAt } from '../../support/reconcilers/works.ts';
import { startRuntime } from '../../support/runtime.ts';

let c, kube;
beforeAll(async () => {
  c = await startCluster({ collectsGarbage: false });
  kube = c.cluster.client({ exactIntegers: true });
  await Promise.all([binding.resource, component.resource, Work].map((kind) => installCrd(kube, kind)));
});
afterAll(() => c?.stop());

const manifestsOf = (version) => [configMap('app', { version })];

async function setUp(reconciler) {
  const { resource } = reconciler;
  const clusters = ['hub', 'a', 'b', 'c'].map((name) => ({ name }));
  const runtime = await startRuntime(reconciler, [c.cluster], { clusters });
  const metadata = { namespace: await newNamespace(kube), name: 'app' };
  const works = () => kube.list(Work, { namespace: metadata.namespace });
  const pass = async () => {
    await runtime.deliver(runtime.requestAbout({ metadata }));
    return kube.get(resource, metadata);
  };
  const report = async (state, cluster?) => {
    for (const work of (await works()).filter(({ spec }) => !cluster || spec.cluster === cluster)) {
      const value = statusAt(work.metadata.generation, state);
      await kube.patch(Work, work.metadata, [{ op: 'add', path: '/status', value }], 'status');
    }
    return pass();
  };
  return {
    metadata,
    works,
    pass,
    report,
    create: (spec) => kube.create(resource, { metadata, spec }).then(pass),
    edit: (spec) => kube.patch(resource, metadata, { spec }).then(pass),
    versions: async () => (await works()).map(({ spec }) => spec.manifests[0]?.data.version).join(' '),
    patchWorks: async (patch) => Promise.all((await works()).map((work) => kube.patch(Work, work.metadata, patch))),
    async settle() {
      for (let step = 0; step < 3; step++) await report('ready');
      return report('ready');
    },
    /** Deletes the owner without running its finalizer, so that its Works stay as they are. */
    async forceDelete() {
      await kube.patch(resource, metadata, { metadata: { finalizers: null } });
      await kube.delete(resource, metadata);
    },
  };
}

describe('a rollout', () => {
  const bound = async (template = {}) => {
    const t = await setUp(binding);
    await t.create({ clusters: ['a', 'b', 'c'], template: { manifests: manifestsOf('1'), ...template } });
    await t.settle();
    return { ...t, roll: (version, fields?) => t.edit({ template: { manifests: manifestsOf(version), ...fields } }) };
  };

  it('reverts a cluster that was ready, degraded, and then broke, while the canary is not ready yet', async () => {
    const t = await bound();
    await t.report('limping', 'b');
    await t.roll('2');
    expect(await t.versions()).toBe('2 1 1');
    await t.report('ready', 'a');
    await t.report('down', 'b');
    // The record is on the Work by now, so the binding's status is not needed.
    await kube.patch(binding.resource, t.metadata, { status: { clusters: null } }, 'status');
    await t.roll('3');
    expect(await t.versions()).toBe('3 2 1');
    await t.roll('1', { timeout: '1m' });
    expect((await t.works()).map(({ spec }) => spec.timeout)).toEqual(['1m', '1m', '10m']);
    expect(await t.versions()).toBe('1 1 1');
  });

  it('does not count a suspended Work as having been ready at its content', async () => {
    const t = await bound();
    await t.roll('2', { suspend: true });
    await t.report('ready');
    await t.roll('3', { suspend: false });
    await t.report('ready', 'a');
    await t.report('down', 'b');
    await t.roll('2');
    expect(await t.versions()).toBe('2 3 2');
    expect((await t.works()).map(({ spec }) => spec.suspend)).toEqual([false, false, true]);
  });

  it('leaves a Work from version 0.1.0 unwritten until the template changes, and then records where it was ready', async () => {
    const t = await bound();
    await t.patchWorks({ metadata: { annotations: { [LAST_READY]: null } } });
    await kube.patch(binding.resource, t.metadata, { status: { clusters: null } }, 'status');
    const before = await t.works();
    expect(conditionOf(await t.pass(), 'Ready').status).toBe('True');
    expect(await t.works()).toEqual(before);
    await t.roll('2');
    await t.report('ready', 'a');
    await t.roll('1');
    expect(await t.versions()).toBe('1 1 1');
  });

  it('changes and removes nothing for an empty template, until allowEmpty is set', async () => {
    const t = await bound();
    const before = await t.works();
    const live = await t.edit({ clusters: ['a', 'b'], template: { manifests: [] } });
    expect(conditionOf(live, 'Ready')).toMatchObject({ status: 'False', reason: 'NoManifests' });
    expect(await t.works()).toEqual(before);
    await t.edit({ template: { allowEmpty: true } });
    expect((await t.works()).map(({ spec }) => spec.manifests.length)).toEqual([0, 1, 1]);
  });

  it('adopts orphans, updates them in order, and removes last the one whose cluster is no longer chosen', async () => {
    const t = await bound();
    await t.patchWorks({ metadata: { ownerReferences: null } });
    await t.forceDelete();
    const { metadata } = await t.create({ clusters: ['b', 'a'], template: { manifests: manifestsOf('2') } });
    expect(await t.versions()).toBe('1 2 1');
    expect((await t.works()).map((work) => work.metadata.ownerReferences[0].uid)).toEqual(Array(3).fill(metadata.uid));
    await t.settle();
    expect(await t.versions()).toBe('2 2');
  });

  it('does not adopt an orphan in a cluster that it does not choose, after its first reconcile', async () => {
    const t = await bound();
    await kube.patch(Work, { ...t.metadata, name: 'app.c' }, { metadata: { ownerReferences: null } });
    await t.edit({ clusters: ['a', 'b'] });
    await t.settle();
    expect((await t.works()).map(({ metadata }) => Boolean(metadata.ownerReferences))).toEqual([true, true, false]);
  });

  it('leaves alone a copy of one of its Works under another name', async () => {
    const t = await bound();
    const [{ metadata, spec }] = await t.works();
    const { namespace, labels, annotations } = metadata;
    const copy = await kube.create(Work, { metadata: { namespace, name: 'copy', labels, annotations }, spec });
    await t.roll('2');
    expect(await kube.get(Work, copy.metadata)).toEqual(copy);
  });
});

describe.each([
  ['binding', binding, 'app.a', (fields) => ({ clusters: ['a'], template: fields })],
  ['Component', component, 'app-component', (fields) => ({ cluster: 'a', ...fields })],
])('a %s', (_, reconciler, workName, specOf) => {
  const spec = specOf({ manifests: manifestsOf('1') });
  const withId = (id) => specOf({ manifests: [{ ...configMap('app'), id }] });
  const idsOf = async (t) => (await t.works()).map((work) => [work.spec.manifests[0].id, work.metadata.generation]);

  it.each([
    ['was orphaned', { metadata: { ownerReferences: null } }],
    ['names it by an old uid', {}],
  ])('adopts, without recreating it, a Work that %s', async (_, patch) => {
    const t = await setUp(reconciler);
    await t.create(spec);
    await t.report('ready');
    const [before] = await t.patchWorks(patch);
    await t.forceDelete();
    const live = await t.create(spec);
    expect(conditionOf(live, 'Ready').status).toBe('True');
    const ownerReferences = [{ uid: live.metadata.uid, controller: true }];
    expect(await t.works()).toMatchObject([{ metadata: { uid: before.metadata.uid, generation: 1, ownerReferences } }]);
  });

  it('keeps the objects of a Work that the garbage collector is deleting because its owner uid is old', async () => {
    const t = await setUp(reconciler);
    await t.create(spec);
    const [work] = await t.patchWorks({ metadata: { finalizers: ['example.com/slow'] } });
    await t.forceDelete();
    await kube.delete(Work, work.metadata);
    await t.create(spec);
    expect(await t.works()).toMatchObject([{ spec: { deletionPolicy: 'Keep' } }]);
  });

  it("leaves a Work alone that has become another controller's", async () => {
    const t = await setUp(reconciler);
    await t.create(spec);
    const other = await kube.create(Work, { metadata: { ...t.metadata, name: 'other' }, spec: {} });
    const reference = { apiVersion: Work.apiVersion, kind: 'Work', name: 'other', uid: other.metadata.uid };
    const ref = { ...t.metadata, name: workName };
    const before = await kube.patch(Work, ref, { metadata: { ownerReferences: [{ ...reference, controller: true }] } });
    expect(conditionOf(await t.pass(), 'Ready').message).toMatch(/belongs to Work other, and is left alone/);
    expect(await kube.get(Work, ref)).toEqual(before);
  });

  it('leaves a hand-written Work of that name alone, and advises to keep its objects', async () => {
    const t = await setUp(reconciler);
    const before = await kube.create(Work, { metadata: { ...t.metadata, name: workName }, spec: { cluster: 'a' } });
    const { reason, message } = conditionOf(await t.create(spec), 'Ready');
    expect([reason, message]).toEqual(['WorkNotWritten', expect.stringMatching(/"Keep".* && kubectl delete/)]);
    expect(await t.works()).toEqual([before]);
  });

  it('passes on allowEmpty and health, and drops them again', async () => {
    const t = await setUp(reconciler);
    const fields = { allowEmpty: true, health: [{ kind: 'ConfigMap', ready: 'true' }] };
    await t.create(specOf({ manifests: manifestsOf('1'), ...fields }));
    expect((await t.works())[0].spec).toMatchObject(fields);
    await t.edit(specOf({ allowEmpty: null, health: null }));
    expect((await t.works())[0].spec).toEqual(Work.spec.parse({ cluster: 'a', manifests: manifestsOf('1') }));
  });

  it('passes on every digit of a large integer, even one that rounds to what the Work has', async () => {
    const t = await setUp(reconciler);
    await t.create(withId(1234567890123456800n));
    await t.edit(withId(1234567890123456789n));
    await t.report('ready');
    expect(await idsOf(t)).toEqual([[1234567890123456789n, 2]]);
  });

  it.each([1234567890123456789n, 9223372036854775807n])(
    'leaves %s as version 0.1.0 rounded it, until its spec changes',
    async (id) => {
      const t = await setUp(reconciler);
      // Read without `exactIntegers`, the integer is rounded as it was then.
      const first = await startRuntime({ ...reconciler, exactIntegers: false }, [c.cluster], {
        clusters: [{ name: 'hub' }, { name: 'a' }],
      });
      await first.deliver(
        first.requestAbout(await kube.create(reconciler.resource, { metadata: t.metadata, spec: withId(id) })),
      );
      const rounded = await idsOf(t);
      expect(String(rounded[0][0])).toBe(String(Number(id)));

      await t.pass();
      const live = await t.report('ready');
      expect([conditionOf(live, 'Ready').status, await idsOf(t)]).toEqual(['True', rounded]);
      if (reconciler === component) {
        const { manifests } = (await c.kube.get(component.resource, t.metadata)).spec;
        expect(live.status.rolledOut).toBe(digest(JSON.stringify(manifests)).slice(0, 16));
      }
      await t.edit(withId(id - 1n));
      expect(await idsOf(t)).toEqual([[id - 1n, 2]]);
    },
  );
});

it("does not adopt a Component's Work that is in another cluster", async () => {
  const t = await setUp(component);
  await t.create({ cluster: 'a', manifests: manifestsOf('1') });
  const before = await t.patchWorks({ metadata: { ownerReferences: null } });
  await t.forceDelete();
  expect(conditionOf(await t.create({ cluster: 'b', manifests: manifestsOf('1') }), 'Ready').reason).toBe(
    'WorkNotWritten',
  );
  expect(await t.works()).toEqual(before);
});

it("adopts a Component's Work that names its cluster, where the Component relies on the default", async () => {
  const t = await setUp(component);
  await t.create({ cluster: 'hub', manifests: manifestsOf('1') });
  await t.patchWorks({ metadata: { ownerReferences: null } });
  await t.forceDelete();
  await t.create({ manifests: manifestsOf('2') });
  expect(await t.versions()).toBe('2');
});
