// The cluster ends up with exactly the fields of the manifest, whatever other managers and webhooks
// have written, and even where server-side apply refuses the object.
import { beforeAll, describe, expect, it } from 'vitest';
import {
  ConfigMap,
  CustomResourceDefinition,
  Deployment,
  HorizontalPodAutoscaler,
  Job,
  NetworkPolicy,
  Pod,
  Secret,
  Service,
} from '../../../lib/api/index.ts';
import { until } from '../../../lib/local/until.ts';
import { Work } from '../../../lib/reconcilers/work/resource.ts';
import { installCrd, sharedCluster } from '../../support/cluster/cluster.ts';
import { admit } from '../../support/cluster/reviewer.ts';
import { app, configMap, customKind, service } from '../../support/objects.ts';
import { diffsOf, driftsOf, expectApplied, messageOf, startWork, stateOf } from '../../support/reconcilers/work-rig.ts';

const POD = '/spec/template/spec';
const RECREATE = { 'outrigger.dev/recreate': 'true' };
const TAKE = { applyStrategy: { whenToTakeOver: 'Always' } };
const [TEXT, INTEGER] = [{ type: 'string' }, { type: 'integer' }];

let c, kube;
beforeAll(async () => {
  c = sharedCluster();
  kube = c.kube;
  await installCrd(kube, Work);
});

const set = (path, value) => [{ op: 'add', path, value }];
const env = (...pairs) => pairs.map((pair) => ({ name: pair.split('=')[0], value: pair.split('=')[1] }));
const podOf = async (w) => (await w.get(Deployment, 'web')).spec.template.spec;
const containerOf = async (w) => (await podOf(w)).containers[0];
const inNamespace = ({ namespace }, manifest) => ({ ...manifest, metadata: { ...manifest.metadata, namespace } });
const as = (fieldManager) => c.cluster.client({ fieldManager });
const job = (pod = {}, spec = {}, annotations = {}) => ({
  apiVersion: 'batch/v1',
  kind: 'Job',
  metadata: { name: 'job', annotations },
  spec: { template: { spec: { restartPolicy: 'Never', containers: [{ name: 'a', image: 'a' }], ...pod } }, ...spec },
});

const networkPolicy = (spec) => ({
  apiVersion: NetworkPolicy.apiVersion,
  kind: 'NetworkPolicy',
  metadata: { name: 'p' },
  spec,
});

/** Applies the manifests, and shows that the pass after that finds nothing to correct. */
async function settle(w, manifests?) {
  expectApplied(await (manifests ? w.edit({ manifests }) : w.pass()));
  const work = expectApplied(await w.pass());
  expect([driftsOf(work), await w.events('DriftCorrected')]).toEqual([[], []]);
  return work;
}

describe('a field that the manifest drops', () => {
  it.each(['argocd-controller', 'kustomize-controller'])('is removed even though %s wrote it too', async (manager) => {
    const before = app(
      { env: env('A=1', 'B=2'), livenessProbe: { httpGet: { port: 80 } } },
      { nodeSelector: { a: 'b' } },
    );
    const w = await startWork(c, [before, configMap('a', { k: '1', l: '2' })]);
    await as(manager).create(Deployment, inNamespace(w, before));
    await as(manager).apply(ConfigMap, inNamespace(w, configMap('a', { k: '1', l: '2', theirs: '3' })));
    await settle(w);
    const { generation } = (await w.get(Deployment, 'web')).metadata;
    await settle(w, [app({ env: env('A=1') }), configMap('a')]);
    const { containers, nodeSelector } = await podOf(w);
    expect([containers[0].env, containers[0].livenessProbe, nodeSelector]).toEqual([env('A=1'), undefined, undefined]);
    expect((await w.get(ConfigMap, 'a')).data).toEqual({ theirs: '3' });
    // One for our change, and one for the Deployment controller's count of revisions.
    expect((await w.get(Deployment, 'web')).metadata.generation).toBeLessThanOrEqual(generation + 3);
  });

  it('is removed even though it began as a hotfix, while what was added beside it stays', async () => {
    const w = await startWork(c, [app()]);
    await w.pass();
    await w.tamper(Deployment, 'web', set(`${POD}/containers/0/env`, env('FIX=1', 'THEIRS=1')), 'kubectl-set');
    await settle(w, [app({ env: env('FIX=1') })]);
    await settle(w, [app()]);
    expect((await containerOf(w)).env).toEqual(env('THEIRS=1'));
  });

  it('stays if it is ignored, or a controller has changed it since', async () => {
    const w = await startWork(c, [configMap('a', { ignored: '1', changed: '1', plain: '1' })], {
      ignore: [{ kind: 'ConfigMap', paths: ['/data/ignored'] }],
    });
    await w.pass();
    await w.tamper(ConfigMap, 'a', { data: { changed: '2' } }, 'an-operator');
    await settle(w, [configMap('a')]);
    expect((await w.get(ConfigMap, 'a')).data).toEqual({ ignored: '1', changed: '2' });
  });

  it.each([
    [{ serviceAccountName: 'robot' }, {}, undefined],
    [{ serviceAccount: 'robot' }, {}, undefined],
    [{ serviceAccount: 'robot' }, { serviceAccount: 'other' }, 'other'],
    [{ serviceAccountName: 'robot' }, { serviceAccountName: 'other' }, 'other'],
  ])('is not brought back by its alias (%j to %j)', async (before, after, account) => {
    const w = await startWork(c, [app({}, before)]);
    await w.pass();
    await settle(w, [app({}, after)]);
    const { serviceAccount, serviceAccountName } = await podOf(w);
    expect([serviceAccount, serviceAccountName]).toEqual([account, account]);
  });

  it('takes along the defaults that another tool wrote with it', async () => {
    const { crd, version, thing, kind } = customKind();
    const definition = crd(
      version({ backup: { type: 'object', properties: { bucket: TEXT, schedule: { ...TEXT, default: 'daily' } } } }),
    );
    const w = await startWork(c, [definition]);
    await w.pass();
    await until('the kind', () =>
      as('argocd-controller').create(kind(), inNamespace(w, thing({ backup: { bucket: 'b' } }))),
    );
    await settle(w, [definition, thing({ backup: { bucket: 'b' } })]);
    await settle(w, [definition, thing({})]);
    expect((await w.get(kind(), 't')).spec).toEqual({});
  });

  it('takes along the policy type that the server derived from it', async () => {
    const w = await startWork(c, [networkPolicy({ podSelector: {}, egress: [{}] })]);
    await w.pass();
    await settle(w, [networkPolicy({ podSelector: {} })]);
    expect((await w.get(NetworkPolicy, 'p')).spec.policyTypes).toEqual(['Ingress']);
  });

  it('counts as a change to an immutable field where the server would keep it', async () => {
    const w = await startWork(c, [service('s', { clusterIP: 'None' })]);
    await w.pass();
    const work = await w.edit({ manifests: [service('s')] });
    expect([stateOf(work), messageOf(work)]).toEqual([
      'False/ImmutableField',
      expect.stringContaining('spec.clusterIP'),
    ]);
    await settle(w, [service('s', { ipFamilyPolicy: 'PreferDualStack' }, { annotations: RECREATE })]);
    await settle(w, [service('s')]);
    const { clusterIP, ipFamilyPolicy } = (await w.get(Service, 's')).spec;
    expect([clusterIP, ipFamilyPolicy]).toEqual([expect.stringMatching(/^\d/), 'SingleStack']);
  });
});

describe('what kubectl apply accepts', () => {
  it('may repeat a key, and still follows changes, drift and dropped fields', async () => {
    const w = await startWork(c, [app({ env: env('A=1', 'B=2', 'A=$(A):3'), args: ['x'] })]);
    await settle(w);
    expect((await containerOf(w)).env).toEqual(env('A=1', 'B=2', 'A=$(A):3'));
    await w.tamper(Deployment, 'web', set(`${POD}/containers/-`, { name: 'sidecar', image: 's' }), 'injector');
    await settle(w, [app({ env: env('A=1', 'A=4') })]);
    const { containers } = await podOf(w);
    expect([containers[0].env, containers[0].args, containers[1].name]).toEqual([
      env('A=1', 'A=4'),
      undefined,
      'sidecar',
    ]);
    await settle(w, [app({ env: env('A=5') })]);
    expect((await containerOf(w)).env).toEqual(env('A=5'));

    await settle(w, [app({ env: env('A=1', 'A=4') })]);
    await w.tamper(Deployment, 'web', set(`${POD}/containers/0/env/1/value`, 'theirs'));
    await w.pass();
    expect((await containerOf(w)).env).toEqual(env('A=1', 'A=4'));
  });

  it('is taken over with its repeated key, and loses a field that the manifest drops later', async () => {
    const ports = ['http', 'metrics'].map((name) => ({ name, containerPort: 80 }));
    const w = await startWork(c, [app({ ports, args: ['x'] })]);
    await as('helm').create(Deployment, inNamespace(w, app({ ports, args: ['x'] })));
    const before = await podOf(w);
    await settle(w);
    expect(await podOf(w)).toEqual(before);
    await settle(w, [app({ ports })]);
    expect(await containerOf(w)).toEqual({ ...before.containers[0], args: undefined });
  });

  it('may repeat a key in a Job, which runs once', async () => {
    const containers = [{ name: 'a', image: 'a', env: env('A=1', 'A=2') }];
    const w = await startWork(c, [job({ containers }, { suspend: true }, RECREATE)]);
    await settle(w);
    await settle(w, [job({ containers }, { suspend: true, parallelism: 1 }, { ...RECREATE, more: 'yes' })]);
    expect(await w.events('Recreated')).toEqual([]);
  });

  it('may have a null, or an emptied map, in a custom resource', async () => {
    const { crd, version, thing, kind } = customKind();
    const definition = crd(
      version({ tags: { type: 'array', items: TEXT }, tls: { type: 'object', properties: { a: TEXT } } }),
    );
    const w = await startWork(c, [definition, thing({ tags: null, tls: { a: 'b' } })]);
    await settle(w);
    await settle(w, [definition, thing({ tags: ['a'], tls: { a: 'b' } })]);
    await settle(w, [definition, thing({ tags: ['a'], tls: {} })]);
    expect((await w.get(kind(), 't')).spec).toEqual({ tags: ['a'], tls: {} });
    await settle(w, [definition, thing({ tags: null })]);
    expect((await w.get(kind(), 't')).spec).toEqual({});
  });

  it('may follow a field whose type has changed', async () => {
    const { crd, version, thing, kind } = customKind();
    const both = (type, spec) => [crd(version({ size: type, more: TEXT })), thing(spec)];
    const w = await startWork(c, both(TEXT, { size: '3', more: 'a' }));
    await w.pass();
    const { uid } = (await w.get(kind(), 't')).metadata;
    await settle(w, both(INTEGER, { size: 4, more: 'a' }));
    await settle(w, both(INTEGER, { size: 4 }));
    expect(await w.get(kind(), 't')).toEqual(
      expect.objectContaining({ spec: { size: 4 }, metadata: expect.objectContaining({ uid }) }),
    );
  });

  it('may move to a version with a new default, and from one that has gone', async () => {
    const { crd, version, thing, kind } = customKind();
    const [old, next] = [
      version({ port: INTEGER, a: TEXT }, 'v1beta1'),
      version({ port: INTEGER, a: TEXT, mode: { ...TEXT, default: 'on' } }),
    ];
    const w = await startWork(c, [crd(old), thing({ port: 80, a: 'a' }, 'v1beta1')]);
    await w.pass();
    const report = (seen) => as('operator').patch(kind('v1beta1'), w.ref('t'), { status: { seen } }, 'status');
    await report(1);
    const two = crd({ ...old, storage: false }, next);
    await settle(w, [two, thing({ port: 81 })]);
    expect((await w.get(kind(), 't')).spec).toEqual({ port: 81, mode: 'on' });

    await report(2);
    await kube.patch(CustomResourceDefinition, two.metadata, { status: { storedVersions: ['v1'] } }, 'status');
    await settle(w, [crd(next), thing({ port: 82 })]);
    expect((await w.get(kind(), 't')).spec.port).toBe(82);
  });

  it('does not include a misspelt field, or a write that admission denies', async () => {
    const w = await startWork(c, [app({ env: env('A=1', 'A=2'), imag: 'a' })]);
    expect([stateOf(await w.pass()), await w.get(Deployment, 'web')]).toEqual(['False/InvalidManifest', undefined]);
    const reviews = [];
    await admit(kube, w.namespace, ({ name }) => reviews.push(name) && { deny: 'Not today.' });
    const work = await w.edit({ manifests: [configMap('a')] });
    expect([stateOf(work), reviews]).toEqual(['False/AdmissionDenied', ['a']]);
  });
});

describe('what a webhook does only on create', () => {
  const tolerations = [{ key: 'batch', operator: 'Exists' }];
  const mutate = (w) =>
    admit(kube, w.namespace, ({ operation }) => {
      const patch = [
        ...set(`${POD}/tolerations/-`, { key: 'pool', operator: 'Exists' }),
        ...set(`${POD}/containers/0/image`, 'mirror/a'),
        ...set(`${POD}/nodeSelector/pool`, 'b'),
        { op: 'remove', path: `${POD}/hostname` },
      ];
      return operation === 'CREATE' && { patch };
    });
  const pod = { tolerations, nodeSelector: { os: 'linux' }, hostname: 'h' };

  it('neither fails a Job nor runs it again, when drift is corrected or its TTL is set', async () => {
    const w = await startWork(c, [job(pod, { ttlSecondsAfterFinished: 900, parallelism: 1 }, RECREATE)]);
    await mutate(w);
    await settle(w);
    const { metadata } = await w.get(Job, 'job');
    await w.tamper(Job, 'job', { metadata: { annotations: { 'outrigger.dev/recreate': 'edited' } } });
    expectApplied(await w.pass());
    const running = await until('its pod', async () => (await kube.list(Pod, w.ref()))[0]);
    await kube.patch(Pod, running.metadata, { status: { phase: 'Succeeded' } }, 'status');
    await until('its end', async () => stateOf(await w.pass()) === 'True/Reconciled');
    expect(driftsOf(expectApplied(await w.pass()))).toEqual([]);
    expect(await w.get(Job, 'job')).toMatchObject({
      metadata: { uid: metadata.uid, annotations: RECREATE },
      spec: { ttlSecondsAfterFinished: 900 },
    });
  });

  it('runs no Job again even if it wipes our annotations, and edits what the server replaces whole', async () => {
    const valueFrom = { secretKeyRef: { name: 'ours', key: 'k' } };
    const containers = [{ name: 'a', image: 'a', env: [{ name: 'A', valueFrom }] }];
    const w = await startWork(c, [job({ containers }, { suspend: true }, RECREATE)]);
    const patch = [
      ...set('/metadata/annotations', { injected: 'yes' }),
      ...set(`${POD}/containers/0/env/0/valueFrom/secretKeyRef/name`, 'theirs'),
    ];
    await admit(kube, w.namespace, ({ operation }) => operation === 'CREATE' && { patch });
    await settle(w);
    await settle(w);
    expect(await w.events('Recreated')).toEqual([]);
  });

  it('is not confused with the removal of a repeated variable', async () => {
    const w = await startWork(c, [app({ env: env('A=1', 'B=1', 'A=2') })]);
    await w.pass();
    await w.tamper(Deployment, 'web', set(`${POD}/containers/0/env`, env('B=1')));
    await w.pass();
    expect((await containerOf(w)).env).toEqual(env('A=1', 'B=1', 'A=2'));
  });

  it('stays on a Deployment, even as real drift is corrected', async () => {
    const w = await startWork(c, [app({ env: env('A=1', 'B=2') }, pod)]);
    await mutate(w);
    await settle(w);
    const admitted = await podOf(w);
    expect(admitted.containers[0].image).toBe('mirror/a');
    await w.tamper(Deployment, 'web', [
      ...set('/spec/replicas', 1),
      { op: 'remove', path: `${POD}/containers/0/env/0` },
    ]);
    await w.pass();
    expect([(await w.get(Deployment, 'web')).spec.replicas, await podOf(w)]).toEqual([0, admitted]);
    await w.tamper(Deployment, 'web', set(`${POD}/containers/0/image`, 'theirs'));
    await w.pass();
    expect((await containerOf(w)).image).toBe('app:1');
  });

  it('is not confused with a field that its CRD has lost', async () => {
    const { crd, version, thing, kind } = customKind();
    const w = await startWork(c, [crd(version({ a: TEXT, b: TEXT })), thing({ a: '1', b: '2' })]);
    await w.pass();
    await w.edit({ manifests: [crd(version({ a: TEXT })), thing({ a: '1', b: '2' })] });
    await until('the field to go', async () => !(await w.get(kind(), 't')).spec.b);
    expect(stateOf(await w.pass(), 'Applied')).toBe('False/Invalid');
  });

  it('is not confused with a value that was kept while it was ignored', async () => {
    const w = await startWork(c, [configMap('a', { k: '1' })], { ignore: [{ kind: 'ConfigMap', paths: ['/data/k'] }] });
    await w.pass();
    await w.edit({ manifests: [configMap('a', { k: '2' })] });
    await w.edit({ ignore: [] });
    expect((await w.get(ConfigMap, 'a')).data).toEqual({ k: '2' });
  });
});

describe('recreate', () => {
  const annotated = (data) => configMap('a', data, { annotations: RECREATE });
  const uidOf = async (w) => (await w.get(ConfigMap, 'a')).metadata.uid;

  it('never acts while the manifest is unchanged', async () => {
    const w = await startWork(c, [annotated({ k: '1' })]);
    await w.pass();
    const uid = await uidOf(w);
    await w.tamper(ConfigMap, 'a', { data: { k: 'theirs' }, immutable: true });
    expect([stateOf(await w.pass()), await uidOf(w)]).toEqual(['False/ImmutableField', uid]);
  });

  it.each([
    ['data.k is immutable', true],
    ['k cannot be modified after creation', true],
    ['There is a change freeze.', false],
    ['Nothing can be deployed, and objects cannot be modified, until Monday.', false],
  ])('when a webhook denies the update with "%s", recreates the object: %s', async (deny, recreates) => {
    const w = await startWork(c, [annotated({ k: '1' })]);
    await w.pass();
    const uid = await uidOf(w);
    await admit(kube, w.namespace, ({ operation }) => operation === 'UPDATE' && { deny });
    await w.edit({ manifests: [annotated({ k: '2' })] });
    expect([(await uidOf(w)) !== uid, (await w.get(ConfigMap, 'a')).data.k]).toEqual([
      recreates,
      recreates ? '2' : '1',
    ]);
  });

  it('recreates the object when a webhook refuses only this change, in words that a freeze might use', async () => {
    const w = await startWork(c, [annotated({ k: '1' })]);
    await w.pass();
    await admit(
      kube,
      w.namespace,
      ({ object, oldObject }) =>
        oldObject && object.data.k !== oldObject.data.k && { deny: 'changing k is not allowed' },
    );
    await settle(w, [annotated({ k: '2' })]);
    expect(await w.events('Recreated')).toHaveLength(1);
  });

  it('deletes no Service whose successor asks for a port that another holds', async () => {
    const exposed = (name) =>
      service(name, { type: 'NodePort', ports: [{ port: 80, nodePort: 30200 }] }, { annotations: RECREATE });
    const w = await startWork(c, [service('s', { clusterIP: 'None' }, { annotations: RECREATE })]);
    await kube.create(Service, inNamespace(w, exposed('theirs')));
    await w.pass();
    const work = await w.edit({ manifests: [exposed('s')] });
    expect([stateOf(work), (await w.get(Service, 's')).spec.clusterIP]).toEqual(['False/AlreadyAllocated', 'None']);
  });

  it("recreates the object when a CRD's own rule makes the field immutable", async () => {
    const { crd, version, thing, kind } = customKind();
    const definition = crd(version({ zone: { ...TEXT, 'x-kubernetes-validations': [{ rule: 'self == oldSelf' }] } }));
    const zoned = (zone) => ({ ...thing({ zone }), metadata: { name: 't', annotations: RECREATE } });
    const w = await startWork(c, [definition, zoned('a')]);
    await w.pass();
    await settle(w, [definition, zoned('b')]);
    expect((await w.get(kind(), 't')).spec).toEqual({ zone: 'b' });
  });
});

describe('what another controller fills in', () => {
  it.each(['', 'Cg=='])('is not wiped by the placeholder %j, at a check or at a change', async (blank) => {
    const secret = (more) => ({
      apiVersion: 'v1',
      kind: 'Secret',
      metadata: { name: 's' },
      data: { cert: blank, more },
    });
    const w = await startWork(c, [secret('YQ==')]);
    await w.pass();
    await w.tamper(Secret, 's', { data: { cert: 'Y2VydA==' } }, 'cert-rotator');
    await settle(w);
    await settle(w, [secret('Yg==')]);
    expect((await w.get(Secret, 's')).data).toEqual({ cert: 'Y2VydA==', more: 'Yg==' });
  });

  it('stays in a list that the server replaces whole, through one change after another', async () => {
    const { crd, version, thing, kind } = customKind();
    const definition = crd(
      version({ hooks: { type: 'array', items: { type: 'object', properties: { url: TEXT, ca: TEXT } } } }),
    );
    const hooked = (url) => [definition, thing({ hooks: [{ url, ca: '' }] })];
    const w = await startWork(c, hooked('one'));
    await w.pass();
    await w.tamper(kind(), 't', set('/spec/hooks/0/ca', 'filled'), 'injector');
    await settle(w, hooked('two'));
    await settle(w, hooked('three'));
    expect((await w.get(kind(), 't')).spec.hooks).toEqual([{ url: 'three', ca: 'filled' }]);
  });

  it('includes what a webhook filled in on create', async () => {
    const w = await startWork(c, [configMap('a', { id: '', k: '1' })]);
    await admit(
      kube,
      w.namespace,
      ({ operation }) => operation === 'CREATE' && { patch: set('/data/id', 'generated') },
    );
    await w.pass();
    await settle(w, [configMap('a', { id: '', k: '2' })]);
    expect((await w.get(ConfigMap, 'a')).data).toEqual({ id: 'generated', k: '2' });
  });

  it('includes a credential that was typed in before a takeover', async () => {
    const secret = { apiVersion: 'v1', kind: 'Secret', metadata: { name: 's' }, data: { password: '' } };
    const w = await startWork(c, [secret]);
    await as('kubectl-edit').create(Secret, inNamespace(w, { ...secret, data: { password: 'cGlu' } }));
    await settle(w);
    expect((await w.get(Secret, 's')).data).toEqual({ password: 'cGlu' });
  });

  it('is never a rule that opens an empty policy', async () => {
    const spec = { podSelector: {}, policyTypes: ['Ingress'], ingress: [] };
    const w = await startWork(c, [networkPolicy(spec)]);
    await w.pass();
    await w.tamper(
      NetworkPolicy,
      'p',
      { spec: { ingress: [{}], podSelector: { matchLabels: { a: 'b' } } } },
      'a-controller',
    );
    await w.pass();
    expect((await w.get(NetworkPolicy, 'p')).spec).toEqual({ ...spec, ingress: undefined });
  });

  it('is not what the manifest blanks on purpose, or what somebody types in', async () => {
    const w = await startWork(c, [configMap('a', { was: 'set', typed: '' })]);
    await w.pass();
    await w.tamper(ConfigMap, 'a', { data: { typed: 'by hand' } });
    await w.edit({ manifests: [configMap('a', { was: '', typed: '' })] });
    expect((await w.get(ConfigMap, 'a')).data).toEqual({ was: '', typed: '' });
  });

  const scaler = {
    apiVersion: 'autoscaling/v2',
    kind: 'HorizontalPodAutoscaler',
    metadata: { name: 'web' },
    spec: { maxReplicas: 9, scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name: 'web' } },
  };
  it.each([
    ['in the manifests', 3],
    ['in the cluster', 3],
    ['nowhere', 1],
  ])('includes replicas, with an autoscaler %s', async (where, replicas) => {
    const w = await startWork(c, [app({}, {}, { replicas: 3, paused: true })]);
    await w.pass();
    if (where === 'in the cluster') await kube.create(HorizontalPodAutoscaler, inNamespace(w, scaler));
    const free = (image) => app({ image }, {}, { replicas: undefined, paused: true });
    await settle(w, [free('app:1'), ...(where === 'in the manifests' ? [scaler] : [])]);
    await settle(w, [free('app:2')]);
    expect((await w.get(Deployment, 'web')).spec.replicas).toBe(replicas);
  });
});

it('corrects the order of variables that refer to each other', async () => {
  const ordered = env('HOST=db', 'ADDRESS=$(HOST):5432');
  const w = await startWork(c, [app({ env: ordered })]);
  await w.pass();
  await w.tamper(Deployment, 'web', set(`${POD}/containers/0/env`, ordered.toReversed()));
  await w.pass();
  expect((await containerOf(w)).env).toEqual(ordered);
});

it('keeps every digit of a large integer, and sees a change in the last', async () => {
  const { crd, version, thing, kind } = customKind();
  const both = (id) => [crd(version({ id: { ...INTEGER, format: 'int64' } })), thing({ id })];
  const w = await startWork(c, both(1234567890123456789n), { applyStrategy: { whenToApply: 'IfNotDrifted' } });
  const id = async () => (await c.cluster.client({ exactIntegers: true }).get(kind(), w.ref('t'))).spec.id;
  await settle(w);
  expect(await id()).toBe(1234567890123456789n);
  await settle(w, both(1234567890123456788n));
  expect(await id()).toBe(1234567890123456788n);
});

it("finds no difference in a Job's inherited labels or a Pod's defaulted requests", async () => {
  const labelled = job({}, { suspend: true });
  labelled.spec.template.metadata = { labels: { app: 'a' } };
  const containers = [
    { name: 'a', image: 'a', resources: { limits: { cpu: '1', memory: '1Gi' }, requests: { cpu: '1' } } },
  ];
  const pod = { apiVersion: 'v1', kind: 'Pod', metadata: { name: 'p' }, spec: { containers } };
  const w = await startWork(c, [labelled, pod], {
    applyStrategy: { type: 'ReportDiff', comparisonOption: 'FullComparison' },
  });
  await as('helm').create(Job, inNamespace(w, labelled));
  await until('the default account', () => as('helm').create(Pod, inNamespace(w, pod)));
  expect(diffsOf(await w.pass())).toEqual([]);
  await w.tamper(Job, 'job', { metadata: { labels: { added: 'yes' } } });
  expect(diffsOf(await w.pass()).map(({ path }) => path)).toEqual(['/metadata/labels/added']);
});

it('names the object that a webhook holds up, and applies the rest', { tags: ['slow'] }, async () => {
  const w = await startWork(c, [configMap('slow'), app()], TAKE);
  await admit(kube, w.namespace, ({ name }) => name === 'slow' && new Promise(() => {}));
  let work;
  do work = await w.pass(2400);
  while (work.status.cursor);
  expect([stateOf(work), messageOf(work), work.status.totals.failed]).toEqual([
    'False/Timeout',
    expect.stringMatching(/^ConfigMap \S+\/slow: .*webhook/),
    1,
  ]);
  expect(await w.get(Deployment, 'web')).toBeDefined();
});

it("passes on the server's warnings in status and in an Event", async () => {
  const w = await startWork(c, [configMap('a')]);
  await admit(kube, w.namespace, () => ({ warnings: ['this is deprecated'] }));
  const work = await settle(w);
  expect([work.status.manifestConditions[0].warnings, messageOf(work), await w.events('ServerWarning')]).toEqual([
    ['this is deprecated'],
    `1 object applied.\nWarning for ConfigMap ${w.namespace}/a: this is deprecated`,
    [`ConfigMap ${w.namespace}/a: this is deprecated`],
  ]);
});

it('checks again within seconds after a custom resource has become ready, and then returns to checkInterval', async () => {
  const { crd, version, thing, kind } = customKind();
  const w = await startWork(c, [crd(version({})), thing({})]);
  await w.pass();
  await kube.patch(kind(), w.ref('t'), { status: { conditions: [{ type: 'Ready', status: 'True' }] } }, 'status');
  await until('the Work', async () => stateOf(await w.pass()) === 'True/Reconciled');
  const nextCheck = () => Date.parse(w.timers().at(-1).dueAt);
  expect(nextCheck() - w.environment.now()).toBeLessThanOrEqual(6000);
  w.clock.aheadMs += 6 * 60_000;
  await w.pass();
  const first = nextCheck();
  w.clock.aheadMs += first - w.environment.now();
  await w.pass();
  expect(nextCheck() - first).toBe(10 * 60_000);
});
