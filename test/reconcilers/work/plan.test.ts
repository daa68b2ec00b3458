// A plan is checked against what applying the same spec then does.
import { beforeAll, expect, it, vi } from 'vitest';
import { ConfigMap, CustomResourceDefinition, Deployment, Namespace, Secret } from '../../../lib/api/index.ts';
import { Bundle } from '../../../lib/reconcilers/bundle/resource.ts';
import { Work } from '../../../lib/reconcilers/work/resource.ts';
import { installCrd, sharedCluster } from '../../support/cluster/cluster.ts';
import { answer, startProxy } from '../../support/cluster/proxy.ts';
import { app, configMap, customKind, service, unique } from '../../support/objects.ts';
import { annotated, helmHook, job, secret } from '../../support/reconcilers/bundles.ts';
import { expectApplied, startWork } from '../../support/reconcilers/work-rig.ts';

let c, kube;
beforeAll(async () => {
  c = sharedCluster();
  kube = c.kube;
  await Promise.all([installCrd(kube, Work), installCrd(kube, Bundle)]);
});

async function start(manifests, options?) {
  const t = await startWork(c, manifests, {}, options);
  await t.pass();
  return t;
}

async function ask(t, manifests, spec = {}, question = 'Apply') {
  const applyStrategy = { ...spec.applyStrategy, type: 'ReportDiff' };
  const work = await kube.create(Work, {
    metadata: t.ref(unique('plan')),
    spec: { manifests, ...spec, applyStrategy, plan: { question, work: 'app' } },
  });
  await t.deliver(t.requestAbout(work));
  const { status, metadata } = await kube.get(Work, work.metadata);
  const lines = status.plan.objects?.map(
    ({ action, kind, name, validated }) => `${action} ${kind} ${name}${validated === false ? '?' : ''}`,
  );
  return { ...status.plan, lines, metadata };
}

const pathsOf = ({ differences }) =>
  differences.map(({ path, valueInMember, valueInHub }) => `${path} ${valueInMember} > ${valueInHub}`);

it('shows a dropped variable and a dropped object, and writes nothing', async () => {
  const env = [
    { name: 'A', value: '1' },
    { name: 'B', value: '2' },
  ];
  const t = await start([app({ env }), configMap('old'), configMap('same')]);
  const real = await t.fresh();
  const next = [app({ env: env.slice(0, 1) }), configMap('same'), configMap('new')];
  const plan = await ask(t, next);
  expect(plan.lines).toEqual(['create ConfigMap new', 'change Deployment web', 'prune ConfigMap old']);
  expect(pathsOf(plan.objects[1])).toEqual([
    '/spec/template/spec/containers/0/env/1 {"name":"B","value":"2"} > undefined',
  ]);
  expect([
    await t.fresh(),
    await t.get(ConfigMap, 'new'),
    (await t.get(Deployment, 'web')).metadata.generation,
  ]).toEqual([real, undefined, 1]);
  expect(await t.get(ConfigMap, 'old')).toBeDefined();

  expectApplied(await t.edit({ manifests: next }));
  await kube.delete(ConfigMap, t.ref('old'));
  expect((await ask(t, next)).lines).toEqual([]);
});

it('shows a dropped field that another manager shares, and spares replicas that go to an autoscaler', async () => {
  const t = await start([configMap('a', { keep: '1', drop: '1' }), app({}, {}, { replicas: 3 })]);
  await c.cluster.client({ fieldManager: 'hotfix' }).apply(ConfigMap, { metadata: t.ref('a'), data: { drop: '1' } });
  const scaleTargetRef = { apiVersion: 'apps/v1', kind: 'Deployment', name: 'web' };
  const autoscaler = {
    apiVersion: 'autoscaling/v2',
    kind: 'HorizontalPodAutoscaler',
    metadata: { name: 'web' },
    spec: { scaleTargetRef, maxReplicas: 5 },
  };
  const next = [configMap('a', { keep: '1' }), app({}, {}, { replicas: undefined }), autoscaler];
  const plan = await ask(t, next);
  expect([plan.lines, pathsOf(plan.objects[0])]).toEqual([
    ['change ConfigMap a', 'create HorizontalPodAutoscaler web'],
    ['/data/drop 1 > undefined'],
  ]);
  await t.edit({ manifests: next });
  expect([(await t.get(ConfigMap, 'a')).data, (await t.get(Deployment, 'web')).spec.replicas]).toEqual([
    { keep: '1' },
    3,
  ]);
});

it("hides a Secret's values, old and new", async () => {
  const t = await start([secret('db', { password: 'hunter2', gone: 'hunter3' })]);
  const plan = await ask(t, [secret('db', { password: 'hunter4' })]);
  expect(pathsOf(plan.objects[0])).toEqual(['/data/gone (hidden) > undefined', '/data/password (hidden) > (hidden)']);
  expect((await t.get(Secret, 'db')).data.password).toBe(btoa('hunter2'));
});

it('tells a recreation from a change that would be refused', async () => {
  const frozen = (value) => ({ ...configMap('a', { value }), immutable: true });
  const t = await start([frozen('1')]);
  const { uid } = (await t.get(ConfigMap, 'a')).metadata;
  expect((await ask(t, [frozen('2')])).objects).toMatchObject([
    { action: 'fail', note: expect.stringContaining('cannot change') },
  ]);
  const plan = await ask(t, [annotated(frozen('2'), { 'outrigger.dev/recreate': 'true' })]);
  expect([plan.lines, pathsOf(plan.objects[0])]).toEqual([
    ['recreate ConfigMap a'],
    expect.arrayContaining(['/data/value 1 > 2']),
  ]);
  expect((await t.get(ConfigMap, 'a')).metadata.uid).toBe(uid);
});

it('shows a takeover with the fields that it would remove, and one that would be refused', async () => {
  const t = await start([configMap('a')]);
  await c.cluster
    .client({ fieldManager: 'helm' })
    .create(ConfigMap, { metadata: t.ref('b'), data: { x: '1', theirs: '1' } });
  const next = [configMap('a'), configMap('b', { x: '2' })];
  expect((await ask(t, next)).objects).toMatchObject([
    { action: 'fail', note: expect.stringContaining('already exists') },
  ]);
  const plan = await ask(t, next, { applyStrategy: { whenToTakeOver: 'Always' } });
  expect([plan.lines, pathsOf(plan.objects[0])]).toEqual([
    ['takeOver ConfigMap b'],
    ['/data/theirs 1 > undefined', '/data/x 1 > 2'],
  ]);
});

it('does not validate what needs a Namespace or a CRD that is yet to come, and fails what has none coming', async () => {
  const t = await start([configMap('a')]);
  const { crd, version, thing } = customKind();
  const [namespace, nowhere] = [unique('new'), unique('nowhere')];
  const definition = crd(version({}));
  const plan = await ask(t, [
    ...[configMap('a'), { apiVersion: 'v1', kind: 'Namespace', metadata: { name: namespace } }, definition, thing({})],
    ...[
      configMap('b', {}, { namespace }),
      configMap('c', {}, { namespace: nowhere }),
      service('bad', { ports: [{ port: 0 }] }),
    ],
    { ...customKind().thing({}), metadata: { name: 'unknown' } },
  ]);
  expect(plan.lines.toSorted()).toEqual([
    ...[
      'create ConfigMap b?',
      `create CustomResourceDefinition ${definition.metadata.name}`,
      `create Namespace ${namespace}`,
    ],
    ...['create Thing t?', 'fail ConfigMap c', 'fail Service bad', 'fail Thing unknown'],
  ]);
  expect([
    await kube.get(Namespace, { name: namespace }),
    await kube.get(CustomResourceDefinition, definition.metadata),
  ]).toEqual([undefined, undefined]);
});

it('does not fail a custom resource for a field that the same change adds to its CRD', async () => {
  const { crd, version, thing } = customKind();
  const t = await start([crd(version({ a: { type: 'string' } })), thing({ a: '1' })]);
  const next = [crd(version({ a: { type: 'string' }, b: { type: 'string' } })), thing({ a: '1', b: '2' })];
  const { objects } = await ask(t, next);
  expect([objects[1].validated, pathsOf(objects[1])]).toEqual([false, ['/spec/b undefined > 2']]);
});

it('lists the hooks of an upgrade, none for the same content, and those of a removal', async () => {
  const hooks = [helmHook(job('migrate'), 'pre-upgrade'), helmHook(job('backup'), 'pre-delete')];
  const kept = annotated(configMap('kept'), { 'helm.sh/resource-policy': 'keep' });
  const manifests = [configMap('a', { v: '1' }), kept, ...hooks];
  const t = await start(manifests);
  expect(await ask(t, manifests)).toMatchObject({ objects: [], hooks: [] });
  expect((await ask(t, [configMap('a', { v: '2' }), kept, ...hooks])).hooks).toMatchObject([
    { name: 'migrate', phase: 'pre' },
  ]);
  const removal = await ask(t, manifests, {}, 'Remove');
  expect([removal.lines.toSorted(), removal.hooks]).toMatchObject([
    ['keep ConfigMap kept', 'prune ConfigMap a'],
    [{ name: 'backup', phase: 'preDelete' }],
  ]);
});

it("asks as the spec's account, and never takes a cluster that does not answer for unchanged", async () => {
  using proxy = await startProxy(c.credentials);
  const t = await start([configMap('a')], { clusters: [proxy.cluster] });
  const refused = await ask(t, [configMap('a')], { serviceAccountName: 'nobody' });
  expect(refused.objects).toMatchObject([{ action: 'fail', note: expect.stringContaining('nobody') }]);
  expect((await ask(t, [])).error).toContain('no manifests');
  proxy.intercept = ({ url }, response) => url.includes('/configmaps') && answer(response, 401, { message: 'Who?' });
  expect(await ask(t, [configMap('a')])).toMatchObject({ done: true, error: expect.any(String), lines: undefined });
});

it('goes on in the next invocation when its time is up, and is deleted if the command does not do so', async () => {
  using proxy = await startProxy(c.credentials);
  const t = await start([configMap('old')], { clusters: [proxy.cluster] });
  const names = Array.from({ length: 30 }, (_, n) => `new-${10 + n}`);
  // The first answers use up the time slice.
  const now = performance.now.bind(performance);
  let aheadMs = 0;
  using _clock = vi.spyOn(performance, 'now').mockImplementation(() => now() + aheadMs);
  proxy.intercept = ({ url }) => {
    if (url.includes('new-15')) aheadMs = 10_000;
  };
  const first = await ask(
    t,
    names.map((name) => configMap(name)),
  );
  expect(first).toMatchObject({ done: false });
  await t.deliver(t.requestAbout(first));
  const { plan } = (await kube.get(Work, first.metadata)).status;
  expect([plan.done, plan.objects.map(({ name }) => name)]).toEqual([true, [...names, 'old']]);

  t.clock.aheadMs = 31 * 60_000;
  await t.deliver(t.requestAbout(first));
  await t.deliver(t.requestAbout(first));
  expect([await kube.get(Work, first.metadata), t.deadLetters()]).toEqual([undefined, []]);
});

it('has the API server refuse a plan that could write, and turning a Work into a plan', async () => {
  const t = await start([configMap('a')]);
  const plan = { question: 'Apply' };
  await expect(kube.create(Work, { metadata: t.ref('p'), spec: { plan } })).rejects.toThrow('ReportDiff');
  const spec = { plan, applyStrategy: { type: 'ReportDiff' } };
  await expect(kube.patch(Work, t.ref('app'), { spec })).rejects.toThrow('neither added nor removed');
});
