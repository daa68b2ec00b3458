import { afterAll, beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import * as z from 'zod';
import {
  ClusterRoleBinding,
  ConfigMap,
  CustomResourceDefinition,
  crdOf,
  Deployment,
  defineResource,
  Event,
  Namespace,
  Role,
  RoleBinding,
  Secret,
  Service,
} from '../../lib/api/index.ts';
import { fromKubeconfig } from '../../lib/kube/auth/credentials.ts';
import { Cluster } from '../../lib/kube/cluster.ts';
import { Work } from '../../lib/reconcilers/work/resource.ts';
import { Probe } from '../fixtures/probe.ts';
import { installCrd } from '../support/cluster/cluster.ts';
import { run } from '../support/commands.ts';
import { conditionOf, configMap, deployment, grant, newNamespace, unique } from '../support/objects.ts';
import { startTestStack } from '../support/stack.ts';

let t, kube;
beforeAll(async () => {
  t = await startTestStack({ kubelet: false, settings: { maxAttempts: 3, redriveEvery: '3s', sweepEvery: 'off' } });
  kube = t.kube;
});
afterAll(() => t?.stop());

const namespaceManifest = (name, metadata = {}) => ({
  apiVersion: 'v1',
  kind: 'Namespace',
  metadata: { name, ...metadata },
});
const names = async (namespace) => (await kube.list(ConfigMap, { namespace })).map(({ metadata }) => metadata.name);
const messageOf = (work) => conditionOf(work, 'Ready').message;
const release = (ref) => kube.patch(ConfigMap, ref, { metadata: { finalizers: null } });
// Nothing reconciles the custom resources here, so they would never be ready.
const UNWAITED = { annotations: { 'outrigger.dev/skip-wait': 'true' } };
const HELD = { finalizers: ['test.dev/hold'] };

describe('a Work', () => {
  it('is dead-lettered while its namespace is stuck terminating, and recovers by scheduled redrive alone', async () => {
    const stuck = await newNamespace(kube);
    const blocker = await kube.create(ConfigMap, { metadata: { namespace: stuck, name: 'blocker', ...HELD } });
    await kube.delete(Namespace, { name: stuck });
    const work = await t.work(await t.team({ everywhere: true }), [
      configMap('c', {}, { namespace: stuck }),
      namespaceManifest(stuck),
    ]);

    const retrying = await t.reaches(work, 'Reconciling', { reason: 'Retrying' });
    expect(conditionOf(retrying, 'Applied')).toMatchObject({ status: 'False', reason: 'NamespaceTerminating' });
    expect(retrying.status.retry.lastError).toContain(`namespace "${stuck}" is terminating`);
    await t.reaches(work, 'Stalled', { reason: 'DeadLettered' });
    await expect.poll(async () => (await t.fresh(work)).status.retry.attempts).toBeGreaterThan(3);

    await release(blocker.metadata);
    await t.reaches(work, 'Ready', {}, 60_000);
    await expect
      .poll(() => t.reconcilesOf(work).find(({ outcome }) => outcome === 'ready')?.causes)
      .toEqual(['redrive']);
    expect(t.sentFor(work).filter(({ cause }) => cause === 'change')).toHaveLength(1);
    expect(await names(stuck)).toEqual(['c']);
  });

  it('cannot do what its account may not, and its error holds the commands that bind it', async () => {
    const namespace = await newNamespace(kube);
    const work = await t.work(namespace, [configMap('c')], { serviceAccountName: 'deployer' });
    const message = messageOf(await t.reaches(work, 'Applied', { status: 'False', reason: 'Forbidden' }));
    expect(message).toContain(
      `ConfigMap ${namespace}/c: service account "deployer" may not get configmaps in "${namespace}" on hub.`,
    );
    expect(await names(namespace)).toEqual([]);

    const env = { ...t.stack.env, PATH: `${t.stack.bin}:${process.env.PATH}` };
    expect(await run('sh', ['-c', message.slice(message.indexOf('kubectl'))], { env })).toMatchObject({ code: 0 });
    await t.reaches(work, 'Ready');
    await t.remove(work);
    expect(await names(namespace)).toEqual([]);
  });

  it('cannot reach outside its rights, and can be deleted all the same', async () => {
    const namespace = await t.team();
    const binding = {
      apiVersion: ClusterRoleBinding.apiVersion,
      kind: 'ClusterRoleBinding',
      metadata: { name: unique('more') },
      roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: 'cluster-admin' },
    };
    const work = await t.work(namespace, [
      binding,
      configMap('elsewhere', {}, { namespace: 'default' }),
      configMap('allowed'),
    ]);
    const { status } = await t.reaches(work, 'Applied', {
      status: 'False',
      message: expect.stringContaining('missing ClusterRoleBinding'),
    });
    expect([await kube.get(ClusterRoleBinding, binding.metadata), await names('default')]).toEqual([undefined, []]);
    expect(status.inventory.map(({ name }) => name)).toEqual(['allowed']);
    await t.remove(work);
  });

  it('is refused in kube-system', async () => {
    const work = await t.work('kube-system', [configMap('c')]);
    await t.reaches(work, 'Stalled', { reason: 'AccountNotAllowed' });
    await t.remove(work);
  });

  it('does not hang the deletion of its own namespace, though its binding goes first', async () => {
    const namespace = await t.team();
    await t.reaches(await t.work(namespace, [configMap('c'), deployment('d', { replicas: 0 })]), 'Ready');
    for (const { metadata } of await kube.list(RoleBinding, { namespace })) await kube.delete(RoleBinding, metadata);
    await kube.delete(Namespace, { name: namespace });
    await expect.poll(() => kube.get(Namespace, { name: namespace }), { timeout: 60_000 }).toBeUndefined();
  });

  it('keeps its finalizer and is dead-lettered when it may not delete, until told to keep', async () => {
    const namespace = await newNamespace(kube);
    const binding = await grant(kube, { namespace, name: 'default' }, namespace);
    const work = await t.reaches(await t.work(namespace, [configMap('c')]), 'Ready');
    await kube.delete(RoleBinding, binding.metadata);
    await kube.delete(Work, work.metadata);
    await t.reaches(work, 'Stalled', { reason: 'DeadLettered', message: expect.stringContaining('deletionPolicy') });
    await kube.patch(Work, work.metadata, { spec: { deletionPolicy: 'Keep' } });
    await expect.poll(() => t.fresh(work)).toBeUndefined();
    expect(await names(namespace)).toEqual(['c']);
  });

  it('applies in dependency order, with no failed attempt', async () => {
    const home = unique('home');
    const manifests = [
      { apiVersion: Probe.apiVersion, kind: 'Probe', metadata: { namespace: home, name: 'p', ...UNWAITED } },
      {
        apiVersion: 'v1',
        kind: 'ServiceAccount',
        metadata: { namespace: home, name: 'default' },
        imagePullSecrets: [{ name: 'pull' }],
      },
      configMap('c', {}, { namespace: home }),
      crdOf(Probe),
      namespaceManifest(home),
    ];
    const work = await t.reaches(await t.work(await t.team({ everywhere: true }), manifests), 'Ready');
    expect([work.status.inventory.length, t.sentFor(work).filter(({ cause }) => cause === 'retry')]).toEqual([5, []]);

    await t.remove(work);
    expect([await names(home), await kube.list(Probe, { namespace: home })]).toEqual([[], []]);
    for (const kept of [
      await kube.get(Namespace, { name: home }),
      await kube.get(CustomResourceDefinition, crdOf(Probe).metadata),
    ]) {
      expect([kept.metadata.deletionTimestamp, kept.metadata.annotations]).toEqual([undefined, undefined]);
    }
    // The controller manager races the Work to make this account.
    const raced = `ServiceAccount ${home}/default was taken over.`;
    const reasons = async () =>
      (await kube.list(Event, { namespace: work.metadata.namespace }))
        .filter(({ message }) => message !== raced)
        .map(({ reason }) => reason);
    await expect.poll(reasons).toEqual(['Kept', 'Kept']);
  });

  it('waits for a Deployment without spending attempts, and follows its status', async () => {
    const namespace = await t.team();
    const work = await t.work(namespace, [deployment('d')]);
    const unready = await t.reaches(work, 'Available', {
      status: 'False',
      message: `Deployment ${namespace}/d: 0 of 1 replicas are available`,
    });
    expect([
      conditionOf(unready, 'Applied').status,
      conditionOf(unready, 'Reconciling').status,
      unready.status.retry,
    ]).toEqual(['True', 'True', undefined]);
    const ready = JSON.stringify({ status: { phase: 'Running', conditions: [{ type: 'Ready', status: 'True' }] } });
    const { stdout: pod } = await t.command('kubectl', ['-n', namespace, 'get', 'pods', '-o', 'name']);
    await t.command('kubectl', ['-n', namespace, 'patch', pod.trim(), '--subresource=status', '-p', ready]);
    await t.reaches(work, 'Ready');
    expect((await kube.get(Deployment, { namespace, name: 'd' })).status.availableReplicas).toBe(1);
  });

  it('restores what is edited or deleted, prunes what is dropped, and waits for what is slow to go', async () => {
    const namespace = await t.team();
    const ref = { namespace, name: 'a' };
    const work = await t.reaches(
      await t.work(namespace, [configMap('a', { k: 'ours' }), configMap('b', {}, HELD)]),
      'Ready',
    );
    const data = async () => (await kube.get(ConfigMap, ref))?.data.k;
    await kube.patch(ConfigMap, ref, { data: { k: 'edited' } });
    await expect.poll(data).toBe('ours');
    await kube.delete(ConfigMap, ref);
    await expect.poll(data).toBe('ours');

    await kube.patch(Work, work.metadata, { spec: { manifests: [configMap('a')] } });
    await t.reaches(work, 'Reconciling', {
      reason: 'Deleting',
      message: expect.stringContaining('held by test.dev/hold'),
    });
    await release({ namespace, name: 'b' });
    expect([(await t.reaches(work, 'Ready')).status.inventory.length, await names(namespace)]).toEqual([1, ['a']]);
  });

  it('fails for good on broken manifests, names each, applies the rest, and prunes nothing meanwhile', async () => {
    const namespace = await t.team();
    const work = await t.reaches(await t.work(namespace, [configMap('old')]), 'Ready');
    const manifests = [
      configMap('good'),
      configMap('good', {}, { namespace }),
      configMap(undefined),
      configMap('typed', { n: 1 }),
    ];
    await kube.patch(Work, work.metadata, { spec: { manifests } });
    const stalled = await t.reaches(work, 'Stalled');
    expect(messageOf(stalled).split('\n')).toEqual(
      [
        '[1] repeats spec.manifests[0]',
        '[2].metadata.name: is missing',
        `ConfigMap ${namespace}/typed`,
        `To be pruned once the rest is applied and available: ConfigMap ${namespace}/old.`,
      ].map((text) => expect.stringContaining(text)),
    );
    expect([stalled.status.retry, await names(namespace)]).toEqual([undefined, ['good', 'old']]);
  });

  it('changes nothing when it applies the same manifests again', async () => {
    const namespace = await t.team();
    const { spec } = deployment('db', { replicas: 0 });
    const template = {
      ...spec.template,
      metadata: { ...spec.template.metadata, creationTimestamp: null, annotations: {} },
    };
    const claim = {
      metadata: { name: 'data' },
      spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1024Mi' } } },
    };
    const job = {
      template: {
        spec: {
          restartPolicy: 'Never',
          containers: [{ name: 'a', image: 'a', resources: { limits: { cpu: '1000m' } } }],
        },
      },
    };
    const manifests = [
      deployment('db', { replicas: 0, template }),
      { ...deployment('db'), kind: 'StatefulSet', spec: { ...spec, template, volumeClaimTemplates: [claim] } },
      {
        apiVersion: 'batch/v1',
        kind: 'CronJob',
        metadata: { name: 'cron' },
        spec: { schedule: '@yearly', jobTemplate: { spec: job } },
      },
      { apiVersion: 'v1', kind: 'Service', metadata: { name: 'web' }, spec: { ports: [{ port: 80 }] } },
      { apiVersion: 'v1', kind: 'Secret', metadata: { name: 's' }, stringData: { a: 'b' } },
      configMap('empty'),
    ];
    const work = await t.reaches(await t.work(namespace, manifests, { checkInterval: '1s' }), 'Ready');
    const checks = () => t.reconcilesOf(work).filter(({ causes }) => causes.includes('check')).length;
    const versionsAfterChecks = async (count) => {
      await expect.poll(checks).toBeGreaterThanOrEqual(checks() + count);
      const kinds = 'work,deployment,statefulset,cronjob,service,secret,configmap';
      return (
        await t.command('kubectl', [
          '-n',
          namespace,
          'get',
          kinds,
          '-o',
          'jsonpath={.items[*].metadata.resourceVersion}',
        ])
      ).stdout.split(' ');
    };
    const before = await versionsAfterChecks(2);
    expect([before.length, await versionsAfterChecks(3)]).toEqual([7, before]);
    await t.remove(work);
  });

  it('retries a refusal that can pass by itself: a port in use, or a field that a CRD does not have yet', async () => {
    const namespace = await t.team();
    const resource = (shape) =>
      defineResource({ apiVersion: 'late.example.com/v1', kind: 'Late', spec: z.object(shape) });
    await installCrd(kube, resource({ a: z.int().optional() }));
    const service = (name) => ({
      apiVersion: 'v1',
      kind: 'Service',
      metadata: { namespace, name },
      spec: { type: 'NodePort', ports: [{ port: 80, nodePort: 30080 }] },
    });
    await kube.create(Service, service('holder'));
    const late = {
      apiVersion: 'late.example.com/v1',
      kind: 'Late',
      metadata: { name: 'l', ...UNWAITED },
      spec: { b: 1 },
    };
    const works = [await t.work(namespace, [service('s')], {}, 'port'), await t.work(namespace, [late], {}, 'field')];
    for (const work of works) await t.reaches(work, 'Reconciling', { reason: 'Retrying' });
    await kube.delete(Service, { namespace, name: 'holder' });
    await installCrd(kube, resource({ b: z.int() }));
    for (const work of works) await t.reaches(work, 'Ready');
  });

  it('deletes a namespace only when asked, and never from under objects that it still applies', async () => {
    const [needed, empty] = [unique('needed'), unique('empty')];
    const annotations = { 'outrigger.dev/deletion-policy': 'Delete' };
    const manifests = [
      configMap('c', {}, { namespace: needed }),
      ...[needed, empty].map((name) => namespaceManifest(name, { annotations })),
    ];
    const work = await t.reaches(await t.work(await t.team({ everywhere: true }), manifests), 'Ready');
    await kube.patch(Work, work.metadata, { spec: { manifests: manifests.slice(0, 1) } });
    await t.reaches(work, 'Ready');
    const phases = await Promise.all(
      [needed, empty].map(async (name) => (await kube.get(Namespace, { name }))?.status.phase),
    );
    expect([phases, await names(needed)]).toEqual([['Active', undefined], ['c']]);
  });

  it("can be deleted when it manages its own account's role and binding", async () => {
    const metadata = { namespace: await newNamespace(kube), name: 'own' };
    const role = await kube.create(Role, { metadata, rules: [{ apiGroups: ['*'], resources: ['*'], verbs: ['*'] }] });
    const roleRef = { apiGroup: 'rbac.authorization.k8s.io', kind: 'Role', name: 'own' };
    const binding = await kube.create(RoleBinding, {
      metadata,
      roleRef,
      subjects: [{ kind: 'ServiceAccount', name: 'default' }],
    });
    const others = { ...binding, metadata: { name: 'other' }, subjects: [{ kind: 'ServiceAccount', name: 'other' }] };
    await t.remove(await t.reaches(await t.work(metadata.namespace, [role, others, binding, configMap('c')]), 'Ready'));
    const left = await kube.list(RoleBinding, metadata);
    expect([left.map((each) => each.metadata.name), await names(metadata.namespace)]).toEqual([['own'], []]);
  });

  it('does not fight over the revision of a Deployment pasted from kubectl get', async () => {
    const ref = { namespace: await t.team(), name: 'd' };
    await kube.create(Deployment, { ...deployment('d', { replicas: 0 }), metadata: ref });
    const revision = async () =>
      (await kube.get(Deployment, ref)).metadata.annotations?.['deployment.kubernetes.io/revision'];
    await expect.poll(revision).toBe('1');
    const pasted = await kube.get(Deployment, ref);
    const work = await t.reaches(await t.work(ref.namespace, [pasted]), 'Ready');
    pasted.spec.template.spec.containers[0].image = 'app:2';
    await kube.patch(Work, work.metadata, { spec: { manifests: [pasted] } });
    await t.reaches(work, 'Ready');
    expect(await revision()).toBe('2');
  });

  it('is not ready with no manifests', async () => {
    await t.reaches(await t.work(await t.team(), []), 'Stalled', { reason: 'NoManifests' });
  });

  it("takes over an identical object, and neither touches nor deletes a different one or another Work's", async () => {
    const namespace = await t.team();
    await t.reaches(await t.work(namespace, [configMap('taken')], {}, 'first'), 'Ready');
    const pasted = await kube.create(ConfigMap, configMap('same', { k: 'v' }, { namespace }));
    const different = await kube.create(ConfigMap, configMap('different', { k: 'theirs' }, { namespace }));
    const work = await t.work(namespace, [pasted, configMap('different', { k: 'ours' }), configMap('taken')]);
    const message = messageOf(await t.reaches(work, 'Applied', { status: 'False', reason: 'NotTakenOver' }));
    expect(message).toMatch(
      /different: it already exists, and differs.*\n.*taken: it belongs to work .*\/first on hub/,
    );

    // Even an inventory that has been tampered with deletes only what carries the ownership label and annotation.
    const inventory = ['same', 'different', 'taken'].map((name) => ({
      group: '',
      version: 'v1',
      kind: 'ConfigMap',
      namespace,
      name,
    }));
    await kube.patch(Work, work.metadata, { status: { inventory } }, 'status');
    await t.remove(work);
    expect([await names(namespace), await kube.get(ConfigMap, different.metadata)]).toEqual([
      ['different', 'taken'],
      different,
    ]);
  });

  it("keeps a Secret's values out of status, Events, logs and messages", async () => {
    const namespace = await t.team();
    const work = await t.work(namespace, [
      { apiVersion: 'v1', kind: 'Secret', metadata: { name: 's' }, stringData: { pin: 27182818284 } },
    ]);
    const { status } = await t.reaches(work, 'Stalled', { reason: 'InvalidManifest' });
    await expect.poll(() => kube.list(Event, { namespace })).toHaveLength(1);
    expect(JSON.stringify([status, await kube.list(Event, { namespace }), t.lines, t.sent])).not.toContain(
      '27182818284',
    );
  });

  it.each([
    [{ cluster: 'edge' }, 'cluster cannot change'],
    [{ checkInterval: '0s' }, 'at least 1s'],
    [{ checkInterval: 'daily' }, 'spec.checkInterval'],
    [{ serviceAccountName: 'a:b' }, 'spec.serviceAccountName'],
  ])('cannot be edited to %j', async (spec, message) => {
    const work = await t.work(await newNamespace(kube), []);
    await expect(kube.patch(Work, work.metadata, { spec })).rejects.toThrow(message);
  });
});

it.each(['forwarder', 'sweep', 'reconcile-work'])(
  'runs %s under its own role, not as an administrator',
  async (part) => {
    const kubeconfig = t.stack.env.KUBECONFIG.replace('admin.', `${part}.`);
    const client = new Cluster('hub', fromKubeconfig({ kubeconfig })).client();
    const refusal = `"system:serviceaccount:outrigger-system:outrigger-dev-${part}" cannot`;
    await expect(client.list(Secret)).rejects.toThrow(refusal);
    await expect(client.create(ConfigMap, configMap('c', {}, { namespace: 'default' }))).rejects.toThrow(refusal);
  },
);

it('leaves workloads running when the Work CRD is deleted', async () => {
  onTestFinished(() => t.reinstall(Work));
  const namespace = await t.team();
  const work = await t.reaches(await t.work(namespace, [configMap('c')]), 'Ready');
  await kube.delete(CustomResourceDefinition, { name: 'works.outrigger.dev' });
  await expect.poll(() => t.fresh(work)).toBeUndefined();
  expect(await names(namespace)).toEqual(['c']);
});
