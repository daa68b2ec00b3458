// Applying a Work's manifests: takeovers, immutable fields, copied Secrets, Jobs and long passes.
import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import * as z from 'zod';
import {
  ConfigMap,
  crdOf,
  Deployment,
  defineResource,
  Job,
  PersistentVolumeClaim,
  Pod,
  Secret,
  Service,
} from '../../../lib/api/index.ts';
import { findProgram } from '../../../lib/launcher/programs.mjs';
import { until } from '../../../lib/local/until.ts';
import { Work } from '../../../lib/reconcilers/work/resource.ts';
import { installCrd, sharedCluster } from '../../support/cluster/cluster.ts';
import { answer, startProxy } from '../../support/cluster/proxy.ts';
import { run } from '../../support/commands.ts';
import { configMap, deployment, newNamespace } from '../../support/objects.ts';
import { diffsOf, expectApplied, messageOf, startWork, stateOf } from '../../support/reconcilers/work-rig.ts';

const MINUTE = 60_000;
const RECREATE = { annotations: { 'outrigger.dev/recreate': 'true' } };

let c, kube;
beforeAll(async () => {
  c = sharedCluster();
  kube = c.kube;
  await installCrd(kube, Work);
});

async function kubectl(namespace, args, ...items) {
  const input = JSON.stringify({ apiVersion: 'v1', kind: 'List', items });
  const { code, stdout, stderr } = await run(
    await findProgram('kubectl'),
    ['--kubeconfig', c.kubeconfig, '-n', namespace, ...args],
    { input },
  );
  expect(code, stderr).toBe(0);
  return stdout;
}

const job = (image = 'a', spec = {}, metadata = {}) => ({
  apiVersion: 'batch/v1',
  kind: 'Job',
  metadata: { name: 'job', ...metadata },
  spec: { template: { spec: { restartPolicy: 'Never', containers: [{ name: 'a', image }] } }, ...spec },
});
const service = (name, spec = {}) => ({
  apiVersion: 'v1',
  kind: 'Service',
  metadata: { name },
  spec: { ports: [{ port: 80 }], ...spec },
});
const claim = (accessMode, metadata = {}) => ({
  apiVersion: 'v1',
  kind: 'PersistentVolumeClaim',
  metadata: { name: 'data', ...metadata },
  spec: { accessModes: [accessMode], resources: { requests: { storage: '1Gi' } } },
});
async function setPod(namespace, status) {
  const pod = await until('a pod', async () =>
    (await kube.list(Pod, { namespace })).find((each) => each.status.phase !== 'Succeeded'),
  );
  await kube.patch(Pod, pod.metadata, { status }, 'status');
}

it('treats kubectl rollout undo as drift, though it brings back the hash of an older manifest', async () => {
  const web = (image) => {
    const manifest = deployment('web', { replicas: 0 });
    manifest.spec.template.spec.containers[0].image = image;
    return manifest;
  };
  const w = await startWork(c, [web('app:1')], { applyStrategy: { whenToApply: 'IfNotDrifted' } });
  const image = async () => (await w.get(Deployment, 'web')).spec.template.spec.containers[0].image;
  const revision = (number) =>
    until('the revision', async () => {
      const { metadata, status } = await w.get(Deployment, 'web');
      const seen = status.observedGeneration === metadata.generation;
      return seen && metadata.annotations['deployment.kubernetes.io/revision'] === number;
    });
  await w.pass();
  await revision('1');
  await w.edit({ manifests: [web('app:2')] });
  await revision('2');
  await kubectl(w.namespace, ['rollout', 'undo', 'deployment/web']);
  await revision('3');
  await w.pass();
  expect([stateOf(await w.pass(), 'Drifted'), await image()]).toEqual(['True/DriftFound', 'app:1']);
  await w.edit({ manifests: [web('app:3')] });
  expect(await image()).toBe('app:3');
});

describe('a takeover', () => {
  const withSidecar = () => {
    const manifest = deployment('web', { replicas: 0 });
    manifest.spec.template.spec.containers.push({ name: 'sidecar', image: 'sidecar' });
    return manifest;
  };

  it.each([[[]], [['--server-side']], [['--server-side', '--field-manager=helm']]])(
    'from kubectl apply %j changes nothing, and lets the manifest remove their fields later',
    async (flags) => {
      const w = await startWork(c, [configMap('a', { k: '1', l: '2' }), withSidecar()]);
      await kubectl(
        w.namespace,
        ['apply', '-f', '-', ...flags],
        configMap('a', { k: '1', l: '2', extra: '3' }),
        withSidecar(),
      );
      const before = await w.get(Deployment, 'web');
      expectApplied(await w.pass());
      expect([(await w.get(Deployment, 'web')).spec, (await w.events('TookOver')).length]).toEqual([before.spec, 2]);

      expectApplied(await w.edit({ manifests: [configMap('a', { k: '1' }), deployment('web', { replicas: 0 })] }));
      const { data, metadata } = await w.get(ConfigMap, 'a');
      expect([data, metadata.managedFields.map(({ manager }) => manager)]).toEqual([
        { k: '1', extra: '3' },
        ['outrigger-work'],
      ]);
      expect((await w.get(Deployment, 'web')).spec.template.spec.containers).toHaveLength(1);
    },
  );

  it("under a full comparison is not held up by Helm's own label, or by a Job's TTL", async () => {
    const manifest = job('a', { ttlSecondsAfterFinished: 100 });
    const w = await startWork(c, [manifest], { applyStrategy: { comparisonOption: 'FullComparison' } });
    const metadata = {
      name: 'job',
      labels: { 'app.kubernetes.io/managed-by': 'Helm' },
      annotations: { 'meta.helm.sh/release-name': 'shop', 'meta.helm.sh/release-namespace': w.namespace },
    };
    await kubectl(w.namespace, ['create', '-f', '-', '--field-manager=helm'], { ...manifest, metadata });
    expectApplied(await w.pass());
    expect(stateOf(await w.pass(), 'Drifted')).toBe('False/NoDrift');
  });

  it('waits under IfNoDiff and Never, and under Always makes the object equal to the manifest', async () => {
    const w = await startWork(c, [configMap('a', { k: 'ours' }), configMap('same')], {
      ignore: [{ kind: 'ConfigMap', paths: ['/data/spared'] }],
      applyStrategy: { whenToTakeOver: 'Never' },
    });
    await kubectl(
      w.namespace,
      ['apply', '-f', '-'],
      configMap('a', { k: 'theirs', extra: '1', spared: '2' }),
      configMap('same'),
    );
    await w.tamper(ConfigMap, 'a', { data: { operator: '3' } }, 'an-operator');
    const never = await w.pass();
    expect([stateOf(never), never.status.totals, never.status.inventory]).toEqual([
      'False/NotTakenOver',
      { objects: 2, failed: 2, drifted: 0, diffed: 1 },
      [],
    ]);
    const waiting = await w.edit({ applyStrategy: { whenToTakeOver: 'IfNoDiff' } });
    expect([diffsOf(waiting), waiting.status.inventory.map(({ name }) => name)]).toEqual([
      [{ path: '/data/k', valueInHub: 'ours', valueInMember: 'theirs' }],
      ['same'],
    ]);
    expect(diffsOf(expectApplied(await w.edit({ applyStrategy: { whenToTakeOver: 'Always' } })))).toEqual([]);
    expect((await w.get(ConfigMap, 'a')).data).toEqual({ k: 'ours', spared: '2', operator: '3' });
  });

  it("never takes another Work's object or a controller's", async () => {
    const first = await startWork(c, [configMap('first')]);
    await first.pass();
    const { namespace } = first;
    const { apiVersion, kind, metadata } = await first.get(ConfigMap, 'first');
    const ownerReferences = [{ apiVersion, kind, name: 'first', uid: metadata.uid, controller: true }];
    await kube.create(ConfigMap, { metadata: { namespace, name: 'child', ownerReferences } });
    const before = await kube.list(ConfigMap, { namespace });
    const manifests = ['first', 'child'].map((name) => configMap(name, { k: 'v' }, { namespace }));
    const work = await (await startWork(c, manifests, { applyStrategy: { whenToTakeOver: 'Always' } })).pass();
    expect(messageOf(work)).toMatch(/first: it belongs to work .*\n.*child: it is controlled by ConfigMap first/);
    expect([await kube.list(ConfigMap, { namespace }), work.status.totals.diffed]).toEqual([before, 2]);
  });
});

describe('a change to an immutable field', () => {
  it('fails for good, until an annotation allows the object to be created again', async () => {
    const w = await startWork(c, [job('one', { suspend: true })]);
    await w.pass();
    const { uid } = (await w.get(Job, 'job')).metadata;
    const work = await w.edit({ manifests: [job('two', { suspend: true })] });
    expect([stateOf(work, 'Stalled'), work.status.retry, messageOf(work)]).toEqual([
      'True/ImmutableField',
      undefined,
      expect.stringMatching(/spec.template cannot change.*outrigger.dev\/recreate/),
    ]);
    expect(w.timers().at(-1).cause).toBe('check');

    expect(stateOf(await w.edit({ manifests: [job('', { suspend: true }, RECREATE)] }), 'Stalled')).toBe(
      'True/InvalidManifest',
    );
    expect((await w.get(Job, 'job')).metadata.uid).toBe(uid);
    expectApplied(await w.edit({ manifests: [job('two', { suspend: true }, RECREATE)] }));
    expect([
      (await w.get(Job, 'job')).spec.template.spec.containers[0].image,
      (await w.events('Recreated')).length,
    ]).toEqual(['two', 1]);
  });

  it('does not delete a volume unless its deletion policy allows that too', async () => {
    const w = await startWork(c, [claim('ReadWriteOnce')]);
    await w.pass();
    expect(messageOf(await w.edit({ manifests: [claim('ReadWriteMany', RECREATE)] }))).toContain(
      'deletion-policy: Delete as well',
    );
    const annotations = { ...RECREATE.annotations, 'outrigger.dev/deletion-policy': 'Delete' };
    await w.edit({ manifests: [claim('ReadWriteMany', { annotations })] });
    await until('the new claim', async () => stateOf(await w.pass(), 'Applied') === 'True/Applied');
    expect([(await w.get(PersistentVolumeClaim, 'data')).spec.accessModes, await w.events('DriftCorrected')]).toEqual([
      ['ReadWriteMany'],
      [],
    ]);
  });
});

it('applies a List pasted from kubectl get, in place and elsewhere', async () => {
  const home = await newNamespace(kube);
  await kubectl(
    home,
    ['apply', '-f', '-'],
    deployment('web', { replicas: 0 }),
    service('web'),
    service('headless', { clusterIP: 'None' }),
    job('a', { suspend: true }),
    claim('ReadWriteOnce'),
  );
  const pasted = JSON.parse(
    await kubectl(home, ['get', 'deployments,services,jobs,pvc', '-o', 'json', '--show-managed-fields']),
  );
  expect(expectApplied(await (await startWork(c, [pasted])).pass()).status.totals).toEqual({
    objects: 5,
    failed: 0,
    drifted: 0,
    diffed: 0,
  });

  for (const { metadata } of pasted.items) metadata.namespace = undefined;
  const w = await startWork(c, [pasted], {
    applyStrategy: { whenToApply: 'IfNotDrifted', comparisonOption: 'FullComparison' },
  });
  await w.pass();
  expect([
    expectApplied(await w.pass()).status.totals.drifted,
    (await w.get(Service, 'headless')).spec.clusterIP,
  ]).toEqual([0, 'None']);
});

it('applies a CRD with its objects, and a new field with its use, in one pass each', async () => {
  const manifests = (shape, spec) => [
    { apiVersion: 'gears.example.com/v1', kind: 'Gear', metadata: { name: 'g' }, spec },
    crdOf(defineResource({ apiVersion: 'gears.example.com/v1', kind: 'Gear', spec: z.object(shape) })),
  ];
  const w = await startWork(c, manifests({ a: z.int() }, { a: 1 }));
  expectApplied(await w.pass());
  expectApplied(await w.edit({ manifests: manifests({ a: z.int(), b: z.int() }, { a: 1, b: 2 }) }));
});

it('treats another API version of an object as the same object', async () => {
  const scaler = (version) => ({
    apiVersion: `autoscaling/${version}`,
    kind: 'HorizontalPodAutoscaler',
    metadata: { name: 'web' },
    spec: { maxReplicas: 2, scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name: 'web' } },
  });
  const w = await startWork(c, [scaler('v1')]);
  await w.pass();
  const uid = async () =>
    (await w.get(await kube.discover('autoscaling/v2', 'HorizontalPodAutoscaler'), 'web')).metadata.uid;
  const before = await uid();
  const { status } = expectApplied(await w.edit({ manifests: [scaler('v2')] }));
  expect([await uid(), status.inventory.map(({ version }) => version)]).toEqual([before, ['v2']]);
});

it('moves a node port to a renamed Service', async () => {
  const exposed = (name) => service(name, { type: 'NodePort', ports: [{ port: 80, nodePort: 30080 }] });
  const w = await startWork(c, [exposed('old')]);
  await w.pass();
  await w.edit({ manifests: [exposed('new')] });
  expect(expectApplied(await w.pass()).status.inventory.map(({ name }) => name)).toEqual(['new']);
});

it('copies a Secret, follows its rotation, and keeps the copy while the source is missing', async () => {
  const w = await startWork(c, [], { secretsFrom: [{ name: 'source', targetName: 'copy' }] });
  expect(messageOf(await w.pass())).toContain(
    `spec.secretsFrom[0] names the Secret ${w.namespace}/source, which does not exist`,
  );
  const copy = async () => atob((await w.get(Secret, 'copy')).data.password);
  await kube.create(Secret, { metadata: w.ref('source'), stringData: { password: 'pin-one' } });
  expect([stateOf(await w.pass()), await copy()]).toEqual(['True/Reconciled', 'pin-one']);
  await w.tamper(Secret, 'source', { stringData: { password: 'pin-two' } });
  expect([JSON.stringify(await w.pass()), await copy()]).toEqual([expect.not.stringMatching(/pin-|cGluL/), 'pin-two']);

  await kube.delete(Secret, w.ref('source'));
  expect([stateOf(await w.pass()), await copy()]).toEqual(['False/SecretMissing', 'pin-two']);
  await kube.create(Secret, {
    metadata: w.ref('source'),
    type: 'kubernetes.io/basic-auth',
    stringData: { password: 'pin-three' },
  });
  expect([stateOf(await w.pass()), await copy()]).toEqual(['True/Reconciled', 'pin-three']);
  expect(messageOf(await w.edit({ secretsFrom: [{ name: 'source' }] }))).toContain('would be copied onto itself');
});

it("reads a Secret to copy with the account's rights alone", async () => {
  const w = await startWork(c, [], { secretsFrom: [{ name: 'source', targetName: 'copy' }] }, { rights: false });
  await kube.create(Secret, { metadata: w.ref('source') });
  expect(messageOf(await w.pass())).toContain('may not get secrets');
});

it('names what is not ready past the timeout, and goes on checking', async () => {
  const w = await startWork(c, [deployment('web')], { timeout: '2m' });
  await until('the pod', async () => messageOf(await w.pass()).includes('0 of 1 replicas are available'));
  expect(stateOf(await w.fresh())).toBe('False/Progressing');
  w.clock.aheadMs += 2 * MINUTE;
  const late = await w.pass();
  expect([stateOf(late, 'Reconciling'), late.status.totals.failed, late.status.retry, w.deadLetters()]).toEqual([
    'True/TimedOut',
    1,
    undefined,
    [],
  ]);
  expect(messageOf(late)).toContain(`Deployment ${w.namespace}/web: not ready after 2m: 0 of 1 replicas are available`);
  expect(Date.parse(w.timers().at(-1).dueAt)).toBeGreaterThan(w.environment.now() - 1000);

  const podIs = async (status, state) => {
    await setPod(w.namespace, { phase: 'Running', conditions: [{ type: 'Ready', status }] });
    await until(state, async () => stateOf(await w.pass()) === state);
  };
  await podIs('True', 'True/Reconciled');
  await podIs('False', 'False/Degraded');
});

it('does not run a Job again after its TTL has removed it, until its manifest changes', async () => {
  const w = await startWork(c, [job('one', { ttlSecondsAfterFinished: 0 })]);
  await w.pass();
  const ttl = async () => (await w.get(Job, 'job')).spec.ttlSecondsAfterFinished;
  expect(await ttl()).toBeUndefined();
  await setPod(w.namespace, { phase: 'Succeeded' });
  await until('the Job', async () => stateOf(await w.pass()) === 'True/Reconciled');
  await until('the TTL controller to remove the Job', async () => !(await w.get(Job, 'job')));
  expect([stateOf(await w.pass()), stateOf(await w.pass()), await w.get(Job, 'job')]).toEqual([
    'True/Reconciled',
    'True/Reconciled',
    undefined,
  ]);
  await w.edit({ manifests: [job('two', { ttlSecondsAfterFinished: 0 })] });
  expect([await ttl(), await w.events('DriftCorrected')]).toEqual([undefined, []]);
});

describe('a pass that is longer than an invocation', { tags: ['slow'] }, () => {
  /** A Work on a cluster that allows no list, and answers so slowly that no pass fits into one invocation. */
  async function startSlowWork(count, delayMs, deadlineMs) {
    const proxy = await startProxy(c.credentials);
    onTestFinished(() => proxy[Symbol.dispose]());
    proxy.intercept = ({ url }, response) =>
      url.includes('/configmaps?') ? answer(response, 403) : url.includes('/configmaps/') && sleep(delayMs);
    const manifests = Array.from({ length: count }, (_, index) => configMap(`c${index}`, { k: 'v' }));
    const w = await startWork(c, manifests, {}, { clusters: [proxy.cluster] });
    /** The states that it goes through until a pass is complete. */
    const states = async (type?) => {
      const seen = [];
      for (let work; !seen.length || (work && (work.status.cursor || work.metadata.deletionTimestamp)); ) {
        work = await w.pass(deadlineMs);
        seen.push(work ? stateOf(work, type) : 'gone');
      }
      expect(seen.length).toBeGreaterThan(1);
      return [...new Set(seen)];
    };
    return { ...w, states };
  }

  it('finishes 500 manifests', async () => {
    const w = await startSlowWork(500, 25, 9000);
    expect(await w.states()).toEqual(['False/Resuming', 'True/Reconciled']);
    const { inventory, manifestConditions } = (await w.fresh()).status;
    expect([inventory.length, manifestConditions.length, (await kube.list(ConfigMap, w.ref())).length]).toEqual([
      500, 500, 500,
    ]);
  });

  it('keeps reporting its outcome during later checks, and is deleted over several invocations too', async () => {
    const w = await startSlowWork(100, 120, 4500);
    await w.pass();
    await w.tamper(ConfigMap, 'c99', { data: { k: 'edited' } });
    expect([await w.states(), (await w.get(ConfigMap, 'c99')).data.k]).toEqual([['True/Reconciled'], 'v']);
    await w.tamper(ConfigMap, 'c0', { data: { k: 'edited' }, immutable: true });
    expect(await w.states('Stalled')).toEqual(['True/ImmutableField']);
    await kube.delete(Work, w.ref('app'));
    expect([await w.states(), await kube.list(ConfigMap, w.ref())]).toEqual([['False/Resuming', 'gone'], []]);
  });
});

it('refuses at once a Work whose status would not fit, and applies none of it', async () => {
  const items = Array.from({ length: 1001 }, (_, index) => configMap(`c${index}`));
  const w = await startWork(c, [{ apiVersion: 'v1', kind: 'List', items }]);
  expect([stateOf(await w.pass(), 'Stalled'), await kube.list(ConfigMap, w.ref())]).toEqual(['True/TooLarge', []]);
});
