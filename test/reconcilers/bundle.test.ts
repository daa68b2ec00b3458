// Bundles as Works read them, and as their own reconciler collects them.
// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these are a binding's placeholders
import { createHash } from 'node:crypto';
import { gzipSync } from 'node:zlib';
import { beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { ConfigMap, Secret } from '../../lib/api/index.ts';
import { BYTE_LIMIT, checkPackedRoom, readStates, sizeOf, storeStates } from '../../lib/apply/index.ts';
import { bundleNameOf } from '../../lib/reconcilers/bundle/format.ts';
import reconciler from '../../lib/reconcilers/bundle/reconciler.ts';
import { Bundle } from '../../lib/reconcilers/bundle/resource.ts';
import { Work } from '../../lib/reconcilers/work/resource.ts';
import { installCrd, sharedCluster } from '../support/cluster/cluster.ts';
import { answer, recordListed, startProxy } from '../support/cluster/proxy.ts';
import { configMap, newNamespace } from '../support/objects.ts';
import { bundled, secret } from '../support/reconcilers/bundles.ts';
import { messageOf, startWork, stateOf } from '../support/reconcilers/work-rig.ts';
import { entry, refused } from '../support/reconcilers/works.ts';
import { startRuntime } from '../support/runtime.ts';

let c, kube;
beforeAll(async () => {
  c = sharedCluster();
  kube = c.kube;
  await Promise.all([Work, Bundle].map((kind) => installCrd(kube, kind)));
});

const HOUR = 3_600_000;

async function deliver(manifests, spec = {}) {
  const namespace = await newNamespace(kube);
  const content = bundled(kube, namespace, manifests);
  return { content, ...(await startWork(c, [], { bundles: content.names, ...spec }, { namespace })) };
}

function handMade(namespace, text, declared = {}) {
  const compressed = gzipSync(text);
  const spec = { objects: 1, size: text.length, data: compressed.toString('base64'), ...declared };
  return { metadata: { namespace, name: bundleNameOf(compressed) }, spec };
}

describe('a Work', () => {
  it("waits for its Bundles, and cannot use another namespace's", async () => {
    const manifests = [configMap('app', { k: '1' })];
    const other = await deliver(manifests);
    await other.content.store();
    await other.pass();
    const w = await deliver(manifests);
    const work = await w.pass();
    expect([stateOf(work), work.status.retry]).toEqual(['False/WaitingForBundles', undefined]);
    await w.content.store();
    expect([stateOf(await w.pass()), (await w.get(ConfigMap, 'app')).data]).toEqual(['True/Reconciled', { k: '1' }]);
    await expect(kube.patch(Bundle, w.ref(w.content.names[0]), { spec: { size: 9 } })).rejects.toThrow('cannot change');
  });

  it("reads nothing of its neighbours' Bundles", async () => {
    using proxy = await startProxy(c.credentials);
    const namespace = await newNamespace(kube);
    await bundled(kube, namespace, [configMap('theirs')]).store();
    const bundles = await bundled(kube, namespace, [configMap('app')]).store();
    const w = await startWork(c, [], { bundles }, { namespace, clusters: [proxy.cluster] });
    const listed = recordListed(proxy, c.cluster, 'bundles');
    expect([stateOf(await w.pass()), [...new Set(listed)]]).toEqual(['True/Reconciled', bundles]);
  });

  it('refuses a Bundle that is not what it declares, or content past the limits, and prunes nothing', async () => {
    const w = await startWork(c, [configMap('app')]);
    await w.pass();
    const textOf = (...manifests) => JSON.stringify(manifests);
    const half = (name) => handMade(w.namespace, textOf(configMap(name, { k: 'x'.repeat(26e6) })));
    const list = { apiVersion: 'v1', kind: 'List', items: Array.from({ length: 5001 }, (_, n) => configMap(`c${n}`)) };
    const cases = [
      [[handMade(w.namespace, textOf(configMap('a')), { data: gzipSync('[{}]').toString('base64') })], 'digest'],
      [[handMade(w.namespace, `[${' '.repeat(1e7)}{}]`, { size: 100 })], 'more than the 100 bytes'],
      [[handMade(w.namespace, 'not JSON')], 'not compressed JSON'],
      [[handMade(w.namespace, textOf(list))], '5001 objects'],
      [[half('a'), half('b')], 'more than 50 MB'],
    ];
    for (const [bundles, message] of cases) {
      for (const bundle of bundles) await kube.create(Bundle, bundle);
      const work = await w.edit({ manifests: [], bundles: bundles.map(({ metadata }) => metadata.name) });
      expect([stateOf(work, 'Stalled'), messageOf(work)]).toEqual([
        expect.stringMatching(/^True/),
        expect.stringContaining(message),
      ]);
    }
    expect((await kube.list(ConfigMap, w.ref())).map(({ metadata }) => metadata.name)).toEqual(['app']);
  });

  it('fills in and patches its Bundles, and writes nothing if a patch fails', async () => {
    const patches = (name) => [
      { target: { kind: 'ConfigMap', name }, patch: [{ op: 'add', path: '/data/more', value: '2' }] },
    ];
    const w = await deliver([configMap('app', { at: '${cluster.vars.zone}' })], {
      variables: { zone: 'west' },
      patches: patches('typo'),
    });
    await w.content.store();
    expect([stateOf(await w.pass(), 'Stalled'), await w.get(ConfigMap, 'app')]).toEqual([
      'True/PatchMatchesNothing',
      undefined,
    ]);
    await w.edit({ patches: patches('app') });
    expect((await w.get(ConfigMap, 'app')).data).toEqual({ at: 'west', more: '2' });
  });

  it('moves objects from inline manifests to Bundles without a write, and on to a sibling in place', async () => {
    const manifests = [configMap('app', { b: '1', a: '1' }), configMap('moved')];
    const w = await startWork(c, manifests);
    await w.pass();
    const before = await kube.list(ConfigMap, w.ref());
    await w.edit({ manifests: [], bundles: await bundled(kube, w.namespace, manifests).store() });
    expect(await kube.list(ConfigMap, w.ref())).toEqual(before);

    const bundles = await bundled(kube, w.namespace, [manifests[1]]).store();
    const sibling = await startWork(c, [], { bundles }, { namespace: w.namespace, name: 'sibling' });
    await w.edit({ manifests: [manifests[0]], bundles: null });
    expect([stateOf(await sibling.pass()), (await w.get(ConfigMap, 'moved')).metadata.uid]).toEqual([
      'True/Reconciled',
      before[1].metadata.uid,
    ]);
  });

  it("takes a Secret's values from beside its Bundle, and waits for them", async () => {
    const w = await deliver([secret('db', { password: 'hunter2' }), configMap('app')]);
    await w.content.store();
    await kube.delete(Secret, w.content.secrets[0].metadata);
    expect([stateOf(await w.pass()), await w.get(ConfigMap, 'app')]).toEqual(['False/WaitingForBundles', undefined]);
    await w.content.store();
    await w.pass();
    expect(await w.get(Secret, 'db')).toMatchObject({ type: 'Opaque', data: { password: btoa('hunter2') } });
    expect(JSON.stringify(await w.fresh())).not.toMatch(new RegExp(`hunter2|${btoa('hunter2')}`));
  });
});

describe('the status of 5,000 objects', () => {
  const nameOf = (n, length) =>
    createHash('shake256', { outputLength: length / 2 })
      .update(String(n))
      .digest('hex');
  const entriesOf = (make, length) => Array.from({ length: 5000 }, (_, n) => make(nameOf(n, length), n));

  it('fits when every one has failed, loses none, and shows the first', () => {
    const entries = entriesOf((name, n) => (n < 50 ? entry(name) : refused(name, nameOf(`why${n}`, 2000))), 60);
    const inventory = entries.map(({ identifier }) => identifier);
    const stored = storeStates({ inventory, entries }, BYTE_LIMIT - 20_000, true);
    expect(sizeOf(stored)).toBeLessThan(BYTE_LIMIT - 19_000);
    expect(stored.manifestConditions.map(({ conditions }) => conditions[0].reason)).toEqual(
      Array(100).fill('Forbidden'),
    );
    expect(readStates(stored)).toMatchObject({ inventory: { length: 5000 }, entries: { length: 5000 } });
  });

  it('is refused ahead of any write if the names alone cannot fit', () => {
    const identifiers = (length) =>
      entriesOf((name) => ({ ...entry(name).identifier, namespace: name.slice(0, 2) + nameOf(name, 60) }), length);
    expect(() => checkPackedRoom(20_000, identifiers(100))).not.toThrow();
    expect(() => checkPackedRoom(20_000, identifiers(252))).toThrow('no room for the names');
  });
});

describe('collecting', () => {
  async function collect(manifests) {
    const w = await deliver(manifests);
    const [name] = await w.content.store();
    const proxy = await startProxy(c.credentials);
    onTestFinished(() => proxy[Symbol.dispose]());
    const runtime = await startRuntime(reconciler, [proxy.cluster]);
    const after = async (ms) => {
      runtime.clock.aheadMs += ms;
      await runtime.deliver(runtime.requestAbout({ metadata: w.ref(name) }));
      return w.get(Bundle, name);
    };
    return { ...w, name, proxy, after };
  }

  it('deletes a Bundle and its Secrets after a whole hour without a reference, and only with proof', async () => {
    const w = await collect([secret('db', { password: 'hunter2' })]);
    const secrets = async () => (await kube.list(Secret, w.ref())).length;
    expect(stateOf(await w.after(2 * HOUR))).toBe('True/InUse');
    for (const bundles of [null, [w.name], null]) {
      await kube.patch(Work, w.ref('app'), { spec: { bundles } });
      await w.after(0);
      expect(stateOf(await w.after(0.9 * HOUR))).toBe(bundles ? 'True/InUse' : 'True/Unused');
    }
    w.proxy.intercept = ({ url }, response) => url.includes('/works?') && answer(response, 403, { message: 'No.' });
    expect([(await w.after(HOUR)).metadata.deletionTimestamp, await secrets()]).toEqual([undefined, 1]);
    w.proxy.intercept = ({ url }, response) => url.includes('/secrets/') && answer(response, 403, { message: 'No.' });
    expect(stateOf(await w.after(0))).toBe('False/SecretsRemain');
    w.proxy.intercept = undefined;
    await w.after(0);
    expect([await w.after(0), await secrets()]).toEqual([undefined, 0]);
  });

  it('reads only the last known user of a Bundle, and looks for another once that has let go', async () => {
    const w = await collect([configMap('app')]);
    await w.after(0);
    await kube.create(Work, { metadata: w.ref('another'), spec: { bundles: [w.name] } });
    const listed = recordListed(w.proxy, c.cluster, 'works');
    expect([stateOf(await w.after(0)), listed]).toEqual(['True/InUse', ['app']]);
    await kube.patch(Work, w.ref('app'), { spec: { bundles: null } });
    expect((await w.after(0)).status.usedBy).toEqual({ kind: 'Work', name: 'another' });
    await kube.delete(Work, w.ref('another'));
    const unused = await w.after(0);
    expect([stateOf(unused), unused.status.usedBy]).toEqual(['True/Unused', undefined]);
  });

  it('keeps a deleted Bundle until its last Work has gone, and deletes no Secret that was not made for it', async () => {
    const metadata = { name: 'db', annotations: { 'outrigger.dev/values-from': 'theirs' } };
    const w = await collect([{ apiVersion: 'v1', kind: 'Secret', metadata }]);
    await kube.create(Secret, { metadata: w.ref('theirs'), type: 'outrigger.dev/values' });
    await w.after(0);
    await kube.delete(Bundle, w.ref(w.name));
    expect(stateOf(await w.after(0))).toBe('False/InUse');
    await w.remove();
    expect([await w.after(0), await w.get(Secret, 'theirs')]).toEqual([undefined, expect.anything()]);
  });
});
