// What becomes of a Work's objects when the Work is deleted.
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import * as z from 'zod';
import {
  ConfigMap,
  CustomResourceDefinition,
  crdOf,
  Deployment,
  defineResource,
  Job,
  Namespace,
  PersistentVolumeClaim,
  Pod,
} from '../../../lib/api/index.ts';
import { Cluster } from '../../../lib/kube/cluster.ts';
import { until } from '../../../lib/local/until.ts';
import { Work } from '../../../lib/reconcilers/work/resource.ts';
import { installCrd, sharedCluster, startCluster } from '../../support/cluster/cluster.ts';
import { answer, startProxy } from '../../support/cluster/proxy.ts';
import { configMap, deployment, grant, newNamespace, unique } from '../../support/objects.ts';
import { expectApplied, messageOf, startWork, stateOf } from '../../support/reconcilers/work-rig.ts';

const HELD = { finalizers: ['test.dev/hold'] };
const RELEASE = { metadata: { finalizers: null } };
const policy = (name, value) => ({ annotations: { [`outrigger.dev/${name}-policy`]: value } });

let c, kube;
beforeAll(async () => {
  c = sharedCluster();
  kube = c.kube;
  await installCrd(kube, Work);
});

const gone = (w) => until('the Work to go', async () => !(await w.pass()));
const job = (name, metadata = {}) => ({
  apiVersion: 'batch/v1',
  kind: 'Job',
  metadata: { name, ...metadata },
  spec: { template: { spec: { restartPolicy: 'Never', containers: [{ name: 'a', image: 'a' }] } } },
});

async function newKind() {
  const resource = defineResource({ apiVersion: `${unique('g')}.example.com/v1`, kind: 'Thing', spec: z.object({}) });
  await installCrd(kube, resource);
  const crd = crdOf(resource);
  return {
    resource,
    crd,
    thing: (metadata = {}) => ({
      apiVersion: resource.apiVersion,
      kind: 'Thing',
      metadata: { name: 't', ...metadata },
    }),
    async drop() {
      await kube.delete(CustomResourceDefinition, crd.metadata);
      await until('the kind to go', async () => !(await kube.discoverAnyVersion(crd.spec.group, 'Thing')));
    },
  };
}

describe('propagation', () => {
  const pods = async (w) => (await kube.list(Pod, w.ref())).map(({ metadata }) => metadata.labels['job-name']).sort();

  it("is in the background by default, so a Job's pods go too, unless an annotation says otherwise", async () => {
    const w = await startWork(c, [job('usual'), job('orphaning', policy('propagation', 'Orphan'))]);
    await w.pass();
    await expect.poll(() => pods(w)).toEqual(['orphaning', 'usual']);
    await w.remove();
    await gone(w);
    await expect.poll(() => pods(w)).toEqual(['orphaning']);
  });

  it('in the foreground keeps the Work until the dependents have gone, and status names the finalizer', async () => {
    const w = await startWork(c, [job('a')], { propagationPolicy: 'Foreground' });
    await w.pass();
    const pod = await until('the pod', async () => (await kube.list(Pod, w.ref()))[0]);
    await kube.patch(Pod, pod.metadata, { metadata: HELD });
    expect(messageOf(await w.remove())).toBe(`Job ${w.namespace}/a: it is being deleted, held by foregroundDeletion.`);
    await kube.patch(Pod, pod.metadata, RELEASE);
    await gone(w);
    expect([await w.get(Job, 'a'), await pods(w)]).toEqual([undefined, []]);
  });
});

describe('an object whose CRD has gone', () => {
  it('counts as deleted if it went before our call', async () => {
    const { thing, drop } = await newKind();
    const w = await startWork(c, [thing()]);
    expectApplied(await w.pass());
    await drop();
    expect(await w.remove()).toBeUndefined();
  });

  it('counts as deleted if it went during our call', async () => {
    const { thing, drop } = await newKind();
    using proxy = await startProxy(c.credentials);
    const w = await startWork(c, [thing()], {}, { clusters: [proxy.cluster] });
    expectApplied(await w.pass());
    proxy.intercept = ({ method }) => method === 'DELETE' && drop();
    expect(await w.remove()).toBeUndefined();
  });

  it('counts as deleted if it went after our call', async () => {
    const { thing, drop, resource } = await newKind();
    const w = await startWork(c, [thing(HELD)]);
    await w.pass();
    expect(messageOf(await w.remove())).toContain('held by test.dev/hold');
    await Promise.all([drop(), w.tamper(resource, 't', RELEASE)]);
    expect(await w.pass()).toBeUndefined();
  });

  it('is not confused with one whose version is no longer served', async () => {
    const { thing, crd, resource } = await newKind();
    const w = await startWork(c, [thing()]);
    await w.pass();
    const [v1] = crd.spec.versions;
    await kube.patch(CustomResourceDefinition, crd.metadata, {
      spec: {
        versions: [
          { ...v1, served: false },
          { ...v1, name: 'v2', storage: false },
        ],
      },
    });
    const v2 = { ...resource, apiVersion: `${crd.spec.group}/v2` };
    await until(
      'v2',
      async () =>
        (await kube.discoverAnyVersion(crd.spec.group, 'Thing')).apiVersion === v2.apiVersion && w.get(v2, 't'),
    );
    expect([await w.remove(), await w.get(v2, 't')]).toEqual([undefined, undefined]);
  });

  it.each([404, 503])('is not confused with one whose discovery answers %i', async (status) => {
    const { thing, crd, resource } = await newKind();
    using proxy = await startProxy(c.credentials);
    const w = await startWork(c, [thing()], {}, { clusters: [proxy.cluster] });
    await w.pass();
    proxy.intercept = ({ url }, response) => url.includes(crd.spec.group) && answer(response, status);
    expect((await w.remove()).status).toMatchObject({ retry: { attempts: 1 }, inventory: [{ name: 't' }] });
    proxy.intercept = undefined;
    expect([await w.pass(), await w.get(resource, 't')]).toEqual([undefined, undefined]);
  });
});

it('leaves alone an object that is replaced under the same name, even between our read and our delete', async () => {
  using proxy = await startProxy(c.credentials);
  const w = await startWork(c, [configMap('a')], {}, { clusters: [proxy.cluster] });
  await w.pass();
  proxy.intercept = async ({ method }) => {
    if (method !== 'DELETE') return;
    await kube.delete(ConfigMap, w.ref('a'));
    await kube.create(ConfigMap, { metadata: w.ref('a'), data: { by: 'another' } });
  };
  expect([await w.remove(), (await w.get(ConfigMap, 'a')).data]).toEqual([undefined, { by: 'another' }]);
});

it('keeps an object whose manifest says so, though the Work was deleted before that was applied', async () => {
  const w = await startWork(c, [configMap('a'), configMap('b')]);
  await w.pass();
  const keep = { annotations: { 'outrigger.dev/deletion-policy': 'Keep' } };
  await kube.patch(Work, w.ref('app'), { spec: { manifests: [configMap('a', {}, keep), configMap('b')] } });
  expect(await w.remove()).toBeUndefined();
  expect((await kube.list(ConfigMap, w.ref())).map(({ metadata }) => metadata.name)).toEqual(['a']);
});

it("keeps an operator until its custom resources have gone, since their finalizers are the operator's", async () => {
  const { thing, resource } = await newKind();
  const w = await startWork(c, [deployment('operator', { replicas: 0 }), thing(HELD)]);
  await w.pass();
  expect([stateOf(await w.remove()), (await w.get(Deployment, 'operator')).metadata.name]).toEqual([
    'False/Deleting',
    'operator',
  ]);
  await w.tamper(resource, 't', RELEASE);
  expect([await w.pass(), await w.get(Deployment, 'operator')]).toEqual([undefined, undefined]);
});

describe('a namespace that is annotated for deletion', () => {
  const namespaceOf = (name) => ({
    apiVersion: 'v1',
    kind: 'Namespace',
    metadata: { name, ...policy('deletion', 'Delete') },
  });

  it('stays for the sake of a volume that was kept, even one pruned long before', async () => {
    const namespace = unique('data');
    const spec = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
    const claim = { apiVersion: 'v1', kind: 'PersistentVolumeClaim', metadata: { namespace, name: 'data' }, spec };
    const w = await startWork(c, [namespaceOf(namespace), claim, configMap('kept', {}, policy('deletion', 'Keep'))]);
    await w.pass();
    const { status } = await w.edit({ manifests: [namespaceOf(namespace)] });
    expect(status.inventory.map(({ kind, kept }) => [kind, kept])).toEqual([
      ['Namespace', undefined],
      ['PersistentVolumeClaim', true],
    ]);
    expect([await w.remove(), (await kube.get(Namespace, { name: namespace })).status.phase]).toEqual([
      undefined,
      'Active',
    ]);
    for (const { metadata } of [await kube.get(PersistentVolumeClaim, claim.metadata), await w.get(ConfigMap, 'kept')])
      expect([metadata.deletionTimestamp, metadata.labels]).toEqual([undefined, undefined]);
    expect(await w.events('Kept')).toContain(
      `Namespace ${namespace} was kept: PersistentVolumeClaim ${namespace}/data, which is kept, would go with it.`,
    );
  });

  it('holds the Work until it has gone, and status says what holds it', { tags: ['slow'] }, async () => {
    const namespace = unique('going');
    const w = await startWork(c, [namespaceOf(namespace)]);
    await w.pass();
    const { metadata } = await kube.create(ConfigMap, { metadata: { namespace, name: 'stranger', ...HELD } });
    await w.remove();
    await until('the blocker', async () => messageOf(await w.pass()).includes('test.dev/hold'));
    await kube.patch(ConfigMap, metadata, RELEASE);
    await gone(w);
    expect(await kube.get(Namespace, { name: namespace })).toBeUndefined();
  });
});

describe('a cluster name that now stands for another cluster', { tags: ['slow'] }, () => {
  let other;
  beforeAll(async () => {
    other = await startCluster();
  });
  afterAll(() => other?.stop());

  async function replaced() {
    const namespace = await newNamespace(kube);
    await newNamespace(other.kube, namespace);
    await grant(other.kube, { namespace, name: 'default' });
    const w = await startWork(
      c,
      [configMap('a')],
      { cluster: 'edge' },
      { namespace, clusters: [c.cluster, new Cluster('edge', c.credentials)] },
    );
    expectApplied(await w.pass());
    w.environment.clusters.set('edge', new Cluster('edge', other.credentials));
    return w;
  }

  it('is an error and not "all deleted", until the Work is told to keep', async () => {
    const w = await replaced();
    expect([stateOf(await w.remove()), (await w.fresh()).status.inventory.length]).toEqual([
      'False/ClusterReplaced',
      1,
    ]);
    expect(await w.edit({ deletionPolicy: 'Keep' })).toBeUndefined();
  });

  it('gets nothing applied until somebody accepts it', async () => {
    const w = await replaced();
    const work = await w.pass();
    expect([stateOf(work, 'Stalled'), await other.kube.list(ConfigMap, w.ref())]).toEqual(['True/ClusterReplaced', []]);
    const [name, uid] = messageOf(work).split(' ').at(-1).split('=');
    await w.tamper(Work, 'app', { metadata: { annotations: { [name]: uid } } });
    expect([
      expectApplied(await w.pass()).status.clusterUid,
      (await other.kube.list(ConfigMap, w.ref())).length,
    ]).toEqual([uid, 1]);
  });
});

it('keeps its finalizer while its cluster is unreachable, and removes it under Keep', async () => {
  const proxy = await startProxy(c.credentials);
  const url = new URL(`http://127.0.0.1:${proxy.server.address().port}`);
  const w = await startWork(
    c,
    [configMap('a')],
    { cluster: 'edge' },
    { clusters: [c.cluster, new Cluster('edge', async () => ({ server: url, options: {} }))] },
  );
  expectApplied(await w.pass());
  proxy[Symbol.dispose]();
  expect(stateOf(await w.remove())).toBe('False/ClusterUnreachable');
  expect([await w.edit({ deletionPolicy: 'Keep' }), (await kube.list(ConfigMap, w.ref())).length]).toEqual([
    undefined,
    1,
  ]);
});
