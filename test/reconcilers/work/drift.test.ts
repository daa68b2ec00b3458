// Finding, reporting and correcting the differences between live objects and their manifests.

import { once } from 'node:events';
import { createServer } from 'node:https';
import { json } from 'node:stream/consumers';
import { beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import * as z from 'zod';
import {
  ClusterRole,
  ConfigMap,
  Deployment,
  defineResource,
  Event,
  Role,
  RoleBinding,
  Secret,
  Service,
} from '../../../lib/api/index.ts';
import { until } from '../../../lib/local/until.ts';
import { createLoopbackCertificate } from '../../../lib/local/webhook/certificate.ts';
import { Work } from '../../../lib/reconcilers/work/resource.ts';
import { installCrd, sharedCluster } from '../../support/cluster/cluster.ts';
import { toleratingHangUps } from '../../support/listener.ts';
import { configMap, deployment, newNamespace, unique } from '../../support/objects.ts';
import { diffsOf, driftsOf, expectApplied, messageOf, startWork, stateOf } from '../../support/reconcilers/work-rig.ts';

const MINUTE = 60_000;
const FULL = { comparisonOption: 'FullComparison' };
const LEAVE = { whenToApply: 'IfNotDrifted' };
const Note = defineResource({ apiVersion: 'example.com/v1', kind: 'Note', spec: z.looseObject({}) });
const CONTAINER = '/spec/template/spec/containers/0';

let c, kube;
beforeAll(async () => {
  c = sharedCluster();
  kube = c.kube;
  await Promise.all([installCrd(kube, Work), installCrd(kube, Note)]);
});

const service = (spec = {}) => ({
  apiVersion: 'v1',
  kind: 'Service',
  metadata: { name: 'web' },
  spec: { ports: [{ name: 'http', port: 80 }], ...spec },
});
const secret = (stringData) => ({ apiVersion: 'v1', kind: 'Secret', metadata: { name: 's' }, stringData });
const app = (container = {}, spec = {}) => {
  const manifest = deployment('web', { replicas: 0, ...spec });
  Object.assign(manifest.spec.template.spec.containers[0], container);
  return manifest;
};
const set = (path, value) => [{ op: 'add', path, value }];

/** Manifests that the server stores differently from how they are written. */
const rewritten = () => {
  const web = app({
    resources: { limits: { cpu: '1000m', memory: '1024Mi' }, requests: { cpu: 0.5 } },
    env: [{ name: 'EMPTY', value: '' }],
    ports: [{ containerPort: 80 }],
    livenessProbe: { httpGet: { port: 80 } },
    securityContext: {},
    volumeMounts: [],
  });
  Object.assign(web.spec.template.metadata, { creationTimestamp: null, annotations: {} });
  Object.assign(web.spec.template.spec, { hostNetwork: false, nodeSelector: {}, tolerations: [], affinity: null });
  const claim = {
    metadata: { name: 'data', creationTimestamp: null },
    spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1024Mi' } } },
    status: {},
  };
  const pod = { spec: { restartPolicy: 'Never', containers: [{ name: 'a', image: 'a' }] } };
  return [
    { ...web, metadata: { name: 'web', creationTimestamp: null, labels: {} }, status: { replicas: 9 } },
    { ...web, kind: 'StatefulSet', spec: { ...web.spec, volumeClaimTemplates: [claim] } },
    {
      apiVersion: 'batch/v1',
      kind: 'CronJob',
      metadata: { name: 'cron' },
      spec: { schedule: '@yearly', jobTemplate: { spec: { template: pod } } },
    },
    { apiVersion: 'batch/v1', kind: 'Job', metadata: { name: 'job' }, spec: { suspend: true, template: pod } },
    service({ type: 'NodePort', clusterIP: '', selector: {} }),
    secret({ a: 'b' }),
    configMap('empty'),
    { apiVersion: Role.apiVersion, kind: 'Role', metadata: { name: 'none' }, rules: [] },
    {
      apiVersion: Note.apiVersion,
      kind: 'Note',
      metadata: { name: 'n' },
      spec: { list: [], map: {}, limits: { cpu: '1000m' } },
    },
  ];
};

describe('whenToApply: Always', () => {
  it('corrects drift, and its Event says what changed and who changed it', async () => {
    const w = await startWork(c, [configMap('a', { k: 'ours' })]);
    await w.pass();
    await w.tamper(ConfigMap, 'a', { data: { k: 'theirs' } }, 'night-shift');
    const work = await w.pass();
    expect([(await w.get(ConfigMap, 'a')).data, stateOf(work, 'Drifted')]).toEqual([{ k: 'ours' }, 'False/NoDrift']);
    await kube.delete(ConfigMap, w.ref('a'));
    await w.pass();
    expect((await w.events('DriftCorrected')).sort()).toEqual([
      `ConfigMap ${w.namespace}/a had been deleted, and was created again.`,
      `ConfigMap ${w.namespace}/a was changed by night-shift, and was corrected: /data/k from "theirs" to "ours".`,
    ]);
  });

  it('does not count a changed manifest as drift, and writes nothing when nothing differs', async () => {
    const w = await startWork(c, [configMap('a', { k: '1' })]);
    await w.pass();
    const work = await w.edit({ manifests: [configMap('a', { k: '2' })] });
    const before = await w.get(ConfigMap, 'a');
    expect([await w.pass(), await w.get(ConfigMap, 'a'), before.data, await w.events('DriftCorrected')]).toEqual([
      work,
      before,
      { k: '2' },
      [],
    ]);
  });

  it('corrects an edit that a merge cannot undo', async () => {
    const w = await startWork(c, [
      app({ env: [{ name: 'A', value: '1' }], livenessProbe: { httpGet: { port: 80 } } }),
      service(),
    ]);
    await w.pass();
    const specs = async () => [(await w.get(Deployment, 'web')).spec, (await w.get(Service, 'web')).spec];
    const before = await specs();
    await w.tamper(Service, 'web', set('/spec/ports/0/port', 81));
    await w.tamper(Deployment, 'web', [
      {
        op: 'replace',
        path: `${CONTAINER}/env/0`,
        value: { name: 'A', valueFrom: { fieldRef: { fieldPath: 'metadata.name' } } },
      },
      ...set(`${CONTAINER}/livenessProbe`, { exec: { command: ['true'] } }),
    ]);
    expectApplied(await w.pass());
    expect(await specs()).toEqual(before);

    expectApplied(await w.edit({ manifests: [app({}, { strategy: { type: 'Recreate' } })] }));
    const { strategy, template } = (await w.get(Deployment, 'web')).spec;
    const { env, livenessProbe } = template.spec.containers[0];
    expect([strategy, env, livenessProbe]).toEqual([{ type: 'Recreate' }, undefined, undefined]);
  });

  it('corrects a disruption budget that was given the other kind of limit', async () => {
    const Budget = { apiVersion: 'policy/v1', kind: 'PodDisruptionBudget' };
    const kind = await kube.discover(Budget.apiVersion, Budget.kind);
    const w = await startWork(c, [{ ...Budget, metadata: { name: 'b' }, spec: { maxUnavailable: 1 } }]);
    await w.pass();
    await w.tamper(kind, 'b', { spec: { maxUnavailable: null, minAvailable: 1 } });
    expectApplied(await w.pass());
    expect((await w.get(kind, 'b')).spec).toEqual({ maxUnavailable: 1 });
  });

  it('blames the edit, and not the manifest, when the server refuses to change it back', async () => {
    const w = await startWork(c, [app({ resources: { limits: { cpu: '1' } } })]);
    await w.pass();
    const resources = (value) => w.tamper(Deployment, 'web', set(`${CONTAINER}/resources`, value));
    await resources({ limits: { cpu: '4' }, requests: { cpu: '2' } });
    const work = await w.pass();
    expect([stateOf(work), messageOf(work)]).toEqual([
      'False/DriftNotCorrected',
      expect.stringMatching(/changed by kubectl-edit.*Undo that edit.*requests/),
    ]);
    await resources({ limits: { cpu: '1' } });
    expectApplied(await w.pass());
  });

  it('restores an object whose ownership label and annotation kubectl replace has removed', async () => {
    const w = await startWork(c, [configMap('a', { k: 'ours' })]);
    await w.pass();
    const { metadata } = await w.get(ConfigMap, 'a');
    await w.tamper(ConfigMap, 'a', { metadata: { labels: null, annotations: null }, data: { k: 'theirs' } });
    await w.pass();
    expect(await w.get(ConfigMap, 'a')).toMatchObject({
      data: { k: 'ours' },
      metadata: { labels: metadata.labels, annotations: metadata.annotations },
    });
  });

  it('recognizes an object without its ownership annotation even when its manifest has changed too', async () => {
    const w = await startWork(c, [configMap('a', { k: 'ours' })]);
    await w.pass();
    await w.tamper(ConfigMap, 'a', { metadata: { labels: null, annotations: null } });
    expectApplied(await w.edit({ manifests: [configMap('a', { k: 'new' })] }));
    expect((await w.get(ConfigMap, 'a')).data).toEqual({ k: 'new' });
  });

  it('names a controller that keeps changing a field back, slows down, and forgets it once it stops', async () => {
    const w = await startWork(c, [configMap('a', { k: 'ours' })]);
    await w.pass();
    const round = async () => {
      await w.tamper(ConfigMap, 'a', { data: { k: 'theirs' } }, 'rival');
      await w.pass();
      return (await w.get(ConfigMap, 'a')).data.k;
    };
    const values = [];
    for (let count = 0; count < 7; count++) values.push(await round());
    expect(values).toEqual([...Array(5).fill('ours'), 'theirs', 'theirs']);
    const work = await w.fresh();
    expect([stateOf(work, 'Drifted'), messageOf(work, 'Drifted')]).toEqual([
      'True/Contested',
      expect.stringContaining('rival keeps changing /data/k back'),
    ]);
    expect(w.timers().at(-1).DelaySeconds).toBeLessThanOrEqual(10);

    w.clock.aheadMs += 10_000;
    expect([await round(), await round()]).toEqual(['ours', 'theirs']);
    w.clock.aheadMs += 12_000;
    expect(await round()).toBe('theirs');
    w.clock.aheadMs += 5 * MINUTE;
    expect([await round(), await round()]).toEqual(['ours', 'ours']);
  });
});

describe('whenToApply: IfNotDrifted', () => {
  it('reports an edit and leaves it, until it is undone or that manifest changes', async () => {
    const w = await startWork(c, [configMap('a', { k: 'ours', l: '1' }), configMap('b')], { applyStrategy: LEAVE });
    await w.pass();
    await w.tamper(ConfigMap, 'a', { data: { k: 'theirs' } });
    const work = await w.pass();
    const detailsOf = ({ status }) => status.manifestConditions[0].driftDetails;
    expect([stateOf(work), stateOf(work, 'Drifted'), work.status.retry, work.status.totals.drifted]).toEqual([
      'True/Reconciled',
      'True/DriftFound',
      undefined,
      1,
    ]);
    expect(driftsOf(work)).toEqual([{ path: '/data/k', valueInHub: 'ours', valueInMember: 'theirs' }]);

    w.clock.aheadMs += MINUTE;
    await w.tamper(ConfigMap, 'a', { data: { l: null } });
    const later = await w.edit({
      manifests: [configMap('a', { k: 'ours', l: '1' }), configMap('b', { other: 'manifest' })],
    });
    expect(detailsOf(later)).toEqual({
      ...detailsOf(work),
      total: 2,
      observedDrifts: [...driftsOf(work), { path: '/data/l', valueInHub: '1' }],
    });

    await w.tamper(ConfigMap, 'a', { data: { k: 'ours', l: '1' } });
    expect(detailsOf(await w.pass())).toBeUndefined();
    await w.tamper(ConfigMap, 'a', { data: { k: 'again' } });
    expect(detailsOf(await w.pass()).firstDriftedObservedTime > detailsOf(work).firstDriftedObservedTime).toBe(true);
    expect(detailsOf(await w.edit({ manifests: [configMap('a', { k: 'new' })] }))).toBeUndefined();
    expect((await w.get(ConfigMap, 'a')).data.k).toBe('new');
  });

  it('misses neither a well-known label nor a removed field, and gives values that are not strings as JSON', async () => {
    const web = app({ args: ['a'], ports: [{ containerPort: 80 }] });
    web.metadata.labels = { 'app.kubernetes.io/version': '1' };
    const w = await startWork(c, [web], { applyStrategy: LEAVE });
    await w.pass();
    await w.tamper(Deployment, 'web', [
      ...set('/metadata/labels/app.kubernetes.io~1version', '2'),
      ...set('/spec/replicas', 3),
      { op: 'remove', path: `${CONTAINER}/args` },
    ]);
    expect(driftsOf(await w.pass())).toEqual([
      { path: '/metadata/labels/app.kubernetes.io~1version', valueInHub: '1', valueInMember: '2' },
      { path: '/spec/replicas', valueInHub: '0', valueInMember: '3' },
      { path: `${CONTAINER}/args`, valueInHub: '["a"]' },
    ]);
  });

  it('lists 100 differences of an object, cuts long values, and keeps the total', async () => {
    const data = (value) => Object.fromEntries(Array.from({ length: 150 }, (_, index) => [`k${index}`, value]));
    const w = await startWork(c, [configMap('a', data('ours'))], { applyStrategy: LEAVE });
    await w.pass();
    await w.tamper(ConfigMap, 'a', { data: data('x'.repeat(5000)) });
    const { observedDrifts, total } = (await w.pass()).status.manifestConditions[0].driftDetails;
    expect([observedDrifts.length, total, observedDrifts[0].valueInMember.length]).toEqual([100, 150, 256]);
  });
});

describe('no false drift', () => {
  it.each([{}, FULL])('comes from how the server stores things (%j)', async (option) => {
    const aggregated = {
      apiVersion: ClusterRole.apiVersion,
      kind: 'ClusterRole',
      metadata: { name: unique('aggregated') },
      aggregationRule: { clusterRoleSelectors: [{ matchLabels: { none: 'none' } }] },
      rules: [],
    };
    const w = await startWork(c, [...rewritten(), aggregated], { applyStrategy: { ...LEAVE, ...option } });
    expectApplied(await w.pass());
    const rules = [{ apiGroups: [''], resources: ['pods'], verbs: ['get'] }];
    await w.tamper(ClusterRole, aggregated.metadata.name, { rules }, 'clusterrole-aggregation-controller');
    await w.tamper(Note, 'n', set('/spec', { limits: { cpu: '1' } }), 'its-operator');
    const work = expectApplied(await w.pass());
    expect([
      driftsOf(work),
      work.status.manifestConditions.map(({ conditions }) => conditions[0].message).join(''),
    ]).toEqual([[], '']);
  });

  it('comes from a sidecar that a webhook injects, or from a timestamp that it adds', async () => {
    const tls = await createLoopbackCertificate();
    const server = createServer(
      tls,
      toleratingHangUps(async (incoming, response) => {
        const { uid, object } = (await json(incoming)).request;
        const injected = object.spec.template.spec.containers.some(({ name }) => name === 'proxy');
        const patch = [
          ...set('/metadata/annotations/seen', unique('at')),
          ...(injected ? [] : set(CONTAINER, { name: 'proxy', image: 'proxy' })),
        ];
        const answer = { uid, allowed: true, patchType: 'JSONPatch', patch: btoa(JSON.stringify(patch)) };
        response.end(JSON.stringify({ apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview', response: answer }));
      }),
    );
    await once(server.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => server.close().closeAllConnections());
    const w = await startWork(c, [app()], { applyStrategy: { ...LEAVE, ...FULL } });
    await kube.create(await kube.discover('admissionregistration.k8s.io/v1', 'MutatingWebhookConfiguration'), {
      metadata: { name: w.namespace },
      webhooks: [
        {
          name: 'inject.example.com',
          clientConfig: { url: `https://127.0.0.1:${server.address().port}`, caBundle: btoa(tls.cert) },
          namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': w.namespace } },
          rules: [
            { apiGroups: ['apps'], apiVersions: ['v1'], resources: ['deployments'], operations: ['CREATE', 'UPDATE'] },
          ],
          admissionReviewVersions: ['v1'],
          sideEffects: 'None',
        },
      ],
    });
    const trial = { ...app(), metadata: { ...w.ref('trial'), annotations: { a: 'b' } } };
    await until(
      'the webhook',
      async () => (await kube.create(Deployment, trial, { dryRun: true })).metadata.annotations.seen,
    );

    await w.pass();
    expect((await w.get(Deployment, 'web')).spec.template.spec.containers.map(({ name }) => name)).toEqual([
      'proxy',
      'app',
    ]);
    expect(driftsOf(expectApplied(await w.pass()))).toEqual([]);
    await w.tamper(Deployment, 'web', set('/spec/template/spec/containers/1/image', 'app:2'));
    expect(driftsOf(await w.pass()).map(({ path }) => path)).toEqual(['/spec/template/spec/containers/1/image']);
  });

  it('comes from a list in another order', async () => {
    const env = [
      { name: 'A', value: '1' },
      { name: 'B', value: '2' },
    ];
    const w = await startWork(c, [app({ env })], { applyStrategy: LEAVE });
    await w.pass();
    await w.tamper(Deployment, 'web', set(`${CONTAINER}/env`, env.toReversed()));
    expect(driftsOf(await w.pass())).toEqual([]);
  });
});

it('sees what others have added only under a full comparison, and removes nothing', async () => {
  const w = await startWork(c, [app()]);
  await w.pass();
  const env = [{ name: 'DEBUG', value: '1' }];
  await w.tamper(Deployment, 'web', [
    ...set(`${CONTAINER}/env`, env),
    ...set('/spec/revisionHistoryLimit', 2),
    ...set('/metadata/labels/team', 'a'),
  ]);
  expect(driftsOf(await w.pass())).toEqual([]);
  const added = [
    { path: '/metadata/labels/team', valueInMember: 'a' },
    { path: '/spec/revisionHistoryLimit', valueInHub: '10', valueInMember: '2' },
    { path: `${CONTAINER}/env`, valueInMember: JSON.stringify(env) },
  ];
  expect(driftsOf(await w.edit({ applyStrategy: FULL }))).toEqual(added);

  await w.tamper(Deployment, 'web', set(`${CONTAINER}/image`, 'other'));
  expect(driftsOf(await w.pass())).toEqual(added);
  expect((await w.get(Deployment, 'web')).spec.template.spec.containers[0]).toMatchObject({ image: 'app:1', env });
});

describe('an ignored path', () => {
  const ignore = [{ kind: 'Deployment', name: 'web', paths: ['/spec/replicas', `${CONTAINER}/args/1`] }];
  const seen = async (w) => {
    const { replicas, template } = (await w.get(Deployment, 'web')).spec;
    return [replicas, template.spec.containers[0].args, template.spec.containers[0].image];
  };

  it('is set at creation, and then belongs to others', async () => {
    const w = await startWork(c, [app({ args: ['a', 'b'] }, { replicas: 2 })], { ignore });
    await w.pass();
    expect(await seen(w)).toEqual([2, ['a', 'b'], 'app:1']);
    await w.tamper(Deployment, 'web', [...set('/spec/replicas', 7), ...set(`${CONTAINER}/args`, ['a', 'theirs'])]);
    expect([driftsOf(await w.pass()), await w.events('DriftCorrected')]).toEqual([[], []]);
    await w.edit({ manifests: [app({ image: 'app:2', args: ['new', 'b'] }, { replicas: 3 })] });
    expect(await seen(w)).toEqual([7, ['new', 'theirs'], 'app:2']);
  });

  it('is set in a list item that the manifest adds later', async () => {
    const paths = ['/spec/template/spec/containers/1/image'];
    const w = await startWork(c, [app()], { ignore: [{ kind: 'Deployment', paths }] });
    await w.pass();
    const two = app();
    two.spec.template.spec.containers.push({ name: 'second', image: 'second:1' });
    expectApplied(await w.edit({ manifests: [two] }));
    expect((await w.get(Deployment, 'web')).spec.template.spec.containers[1].image).toBe('second:1');
  });

  it("may be a key of a Secret's stringData", async () => {
    const w = await startWork(c, [secret({ k: 'first' })], { ignore: [{ kind: 'Secret', paths: ['/stringData/k'] }] });
    await w.pass();
    expectApplied(await w.edit({ manifests: [secret({ k: 'rendered anew' })] }));
    expect(atob((await w.get(Secret, 's')).data.k)).toBe('first');
  });

  it('keeps the live value when it is added, even as the manifest drops the field', async () => {
    const w = await startWork(c, [app({}, { replicas: 7 })]);
    await w.pass();
    expectApplied(await w.edit({ ignore, manifests: [app({ image: 'app:2' }, { replicas: undefined })] }));
    expect(await seen(w)).toEqual([7, undefined, 'app:2']);
  });
});

describe('ReportDiff', () => {
  const applyStrategy = { type: 'ReportDiff' };

  it('reports differences and what is missing, and never writes', async () => {
    const unknown = { apiVersion: 'none.example.com/v1', kind: 'Thing', metadata: { name: 't' } };
    const w = await startWork(
      c,
      [configMap('a', { k: 'ours' }), configMap('b'), configMap('c', {}, { namespace: 'nowhere' }), unknown],
      { applyStrategy },
    );
    const existing = await kube.create(ConfigMap, { metadata: w.ref('a'), data: { k: 'theirs', more: 'x' } });
    const work = await w.pass();
    const missing = { path: '/', valueInHub: '(the whole object)' };
    expect(diffsOf(work)).toEqual([
      missing,
      { path: '/data/k', valueInHub: 'ours', valueInMember: 'theirs' },
      missing,
      missing,
    ]);
    expect([stateOf(work), stateOf(work, 'DiffReported'), messageOf(work), work.status.inventory]).toEqual([
      'True/Reconciled',
      'True/DiffFound',
      '4 of 4 objects differ.',
      [],
    ]);
    expect([await w.remove(), await kube.list(ConfigMap, w.ref())]).toEqual([undefined, [existing]]);
  });

  it('neither prunes nor deletes what the Work applied before', async () => {
    const w = await startWork(c, [configMap('a', { k: '1', gone: '1' }), configMap('b')]);
    await w.pass();
    const before = await kube.list(ConfigMap, w.ref());
    const work = await w.edit({ applyStrategy, manifests: [configMap('a', { k: '2' })] });
    expect([diffsOf(work).map(({ path }) => path), driftsOf(work)]).toEqual([['/data/gone', '/data/k'], []]);
    expect([await w.remove(), await kube.list(ConfigMap, w.ref())]).toEqual([undefined, before]);
  });

  it.each([
    [{}, ['/data/k']],
    [FULL, ['/data/k', `${CONTAINER}/command`]],
  ])('compares directly for an account that may only read, and says so (%j)', async (option, paths) => {
    const namespace = await newNamespace(kube);
    const metadata = { namespace, name: 'read' };
    await kube.create(Role, { metadata, rules: [{ apiGroups: ['*'], resources: ['*'], verbs: ['get', 'list'] }] });
    await kube.create(RoleBinding, {
      metadata,
      roleRef: { kind: 'Role', name: 'read' },
      subjects: [{ kind: 'ServiceAccount', name: 'default' }],
    });
    const theirs = c.cluster.client({ fieldManager: 'kubectl-create' });
    for (const manifest of [...rewritten(), configMap('a', { k: 'theirs' })])
      await theirs.create(await kube.discover(manifest.apiVersion, manifest.kind), {
        ...manifest,
        metadata: { ...manifest.metadata, namespace },
      });
    await theirs.patch(Deployment, { namespace, name: 'web' }, set(`${CONTAINER}/command`, ['sh']));

    const w = await startWork(
      c,
      [...rewritten(), configMap('a', { k: 'ours' })],
      { applyStrategy: { ...applyStrategy, ...option } },
      { namespace, rights: false },
    );
    const work = await w.pass();
    expect(diffsOf(work).map(({ path }) => path)).toEqual(paths);
    expect(work.status.manifestConditions[0].conditions[0].message).toBe(
      'it differs at /data/k. It was compared directly, because the server forbids a dry run.',
    );
  });

  it('compares directly where the server calls the change invalid', async () => {
    const w = await startWork(c, [configMap('a', { k: 'ours' })], { applyStrategy });
    await kube.create(ConfigMap, { metadata: w.ref('a'), data: { k: 'theirs' }, immutable: true });
    expect((await w.pass()).status.manifestConditions[0].conditions[0].message).toMatch(
      /differs at \/data\/k.*calls a dry run invalid/,
    );
  });
});

it('changes nothing while suspended, goes on reporting, and catches up afterwards', async () => {
  const w = await startWork(c, [configMap('a', { k: 'ours' }), configMap('old')]);
  await w.pass();
  await w.tamper(ConfigMap, 'a', { data: { k: 'theirs' } });
  const before = await kube.list(ConfigMap, w.ref());
  const work = await w.edit({ suspend: true, manifests: [configMap('a', { k: 'ours' }), configMap('new')] });
  expect([stateOf(work), driftsOf(work).length, diffsOf(work).length, work.status.retry]).toEqual([
    'False/Suspended',
    1,
    1,
    undefined,
  ]);
  expect(await kube.list(ConfigMap, w.ref())).toEqual(before);
  expect(stateOf(await w.edit({ suspend: false }))).toBe('True/Reconciled');
  expect((await kube.list(ConfigMap, w.ref())).map(({ metadata, data }) => [metadata.name, data])).toEqual([
    ['a', { k: 'ours' }],
    ['new', undefined],
  ]);

  await w.edit({ suspend: true });
  expect([stateOf(await w.remove()), (await kube.list(ConfigMap, w.ref())).length]).toEqual(['False/Suspended', 2]);
  expect([await w.edit({ suspend: false }), await kube.list(ConfigMap, w.ref())]).toEqual([undefined, []]);
});

it("keeps a Secret's values out of drift, diff and Events, and drops a key that leaves stringData", async () => {
  const w = await startWork(c, [secret({ pin: 'pin-ours', old: 'pin-old' })], { applyStrategy: { ...LEAVE, ...FULL } });
  await w.pass();
  const tamper = () =>
    w.tamper(Secret, 's', {
      stringData: { pin: 'pin-theirs', more: 'pin-more' },
      metadata: { annotations: { copy: 'pin-copy' } },
    });
  await tamper();
  const drifted = await w.pass();
  expect(driftsOf(drifted)).toEqual([
    { path: '/data/more', valueInMember: '(hidden)' },
    { path: '/data/pin', valueInHub: '(hidden)', valueInMember: '(hidden)' },
    { path: '/metadata/annotations/copy', valueInMember: '(hidden)' },
  ]);
  const diffed = await w.edit({ applyStrategy: { type: 'ReportDiff' } });
  await w.edit({ applyStrategy: { type: 'Apply', whenToApply: 'Always' } });
  await w.edit({ manifests: [secret({ pin: 'pin-ours' })] });
  expect([Object.keys((await w.get(Secret, 's')).data), (await w.events('DriftCorrected')).length]).toEqual([
    ['more', 'pin'],
    1,
  ]);
  expect(JSON.stringify([drifted.status, diffed.status, await kube.list(Event, w.ref()), w.sent])).not.toMatch(
    /pin-|cGluL/,
  );
});
