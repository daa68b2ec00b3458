// What a cluster adds to a verdict, on a real API server whose controllers make the pods.
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import {
  Deployment,
  Namespace,
  Pod,
  Role,
  RoleBinding,
  ServiceAccount,
  UnreachableError,
} from '../../lib/api/index.ts';
import { createJudge } from '../../lib/health/judge.ts';
import { registerNode, runStandInKubelet } from '../../lib/local/cluster/stand-ins/kubelet.ts';
import { until } from '../../lib/local/until.ts';
import { startCluster } from '../support/cluster/cluster.ts';

let hub: Awaited<ReturnType<typeof startCluster>>;
const kubelet = new AbortController();

beforeAll(async () => {
  hub = await startCluster();
  await registerNode(hub.cluster, kubelet.signal);
  void runStandInKubelet(hub.cluster, kubelet.signal);
});

afterAll(async () => {
  kubelet.abort();
  await hub.stop();
});

function judgeWith({ asController = hub.kube, asAccount = hub.kube, ...options } = {}) {
  return createJudge({
    target: { cluster: 'hub', account: { namespace: 'default', name: 'default' }, asController, asAccount },
    rules: [],
    timeoutMs: 600_000,
    now: Date.now,
    declaresConditions: async () => true,
    ...options,
  });
}

async function namespaceNamed(name) {
  await hub.kube.create(Namespace, { metadata: { name } });
  await until('its account', () => hub.kube.get(ServiceAccount, { namespace: name, name: 'default' }));
  return name;
}

const templateOf = (image, app = 'web') => ({
  metadata: { labels: { app } },
  spec: { containers: [{ name: 'web', image }] },
});

async function workload(namespace, kindName, name, image, app = name) {
  const template = templateOf(image, app);
  const kind = await hub.kube.discover(kindName === 'Job' ? 'batch/v1' : 'apps/v1', kindName);
  const spec =
    kindName === 'Job'
      ? { template: { spec: { ...template.spec, restartPolicy: 'Never' } } }
      : { selector: { matchLabels: { app } }, template };
  await hub.kube.create(kind, { metadata: { namespace, name }, spec });
  const read = () => hub.kube.get(kind, { namespace, name });
  const says = (pattern) =>
    until(`${name} to say ${pattern}`, async () => {
      const verdict = await judgeWith()(await read());
      if (!pattern.test(verdict.message)) throw new Error(JSON.stringify(verdict));
      return verdict;
    });
  return { read, says };
}

describe.concurrent('a workload that is not ready', () => {
  it.each(['Deployment', 'StatefulSet', 'DaemonSet', 'ReplicaSet', 'Job'])(
    'names the bad image of a %s',
    async (kind) => {
      const { says } = await workload(await namespaceNamed(kind.toLowerCase()), kind, 'web', 'web:missing');
      const verdict = await says(/; a pod is stuck: container web cannot pull web:missing .*ImagePullBackOff/);
      expect(verdict.health).toBe('Progressing');
    },
  );

  it('names the problem of its newest revision first', async () => {
    const namespace = await namespaceNamed('revisions');
    const { says } = await workload(namespace, 'Deployment', 'web', 'web:missing');
    await says(/ImagePullBackOff/);
    await hub.kube.patch(Deployment, { namespace, name: 'web' }, { spec: { template: templateOf('web:crash') } });
    await says(/; a pod is stuck: container web keeps exiting \(CrashLoopBackOff\)$/);
  });

  it("is not blamed for another's pods with the same labels", async () => {
    const namespace = await namespaceNamed('overlap');
    const other = await workload(namespace, 'Deployment', 'web-canary', 'web:crash', 'web');
    await other.says(/CrashLoopBackOff/);
    const own = await workload(namespace, 'Deployment', 'web', 'web:1', 'web');
    await hub.kube.patch(Deployment, { namespace, name: 'web' }, { spec: { minReadySeconds: 500, replicas: 2 } });
    await own.says(/of 2 replicas are available$/);
  });

  it('lists pods as the account when the reconciler may not, and names no pod when neither may', async () => {
    const namespace = await namespaceNamed('rights');
    const { read, says } = await workload(namespace, 'Deployment', 'web', 'web:crash');
    // The pod can crash before the Deployment controller has counted it, so wait for both.
    await says(/^0 of 1 replicas are available; .*CrashLoopBackOff/);
    const metadata = { namespace, name: 'pods' };
    await hub.kube.create(Role, { metadata, rules: [{ apiGroups: [''], resources: ['pods'], verbs: ['list'] }] });
    await hub.kube.create(RoleBinding, {
      metadata,
      roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'Role', name: 'pods' },
      subjects: [{ kind: 'ServiceAccount', namespace, name: 'reader' }],
    });
    const [nobody, reader] = ['nobody', 'reader'].map((name) => hub.cluster.client({ as: { namespace, name } }));
    await until('the binding', () => reader.list(Pod, { namespace }));
    const object = await read();
    expect((await judgeWith({ asController: nobody, asAccount: reader })(object)).message).toContain(
      'CrashLoopBackOff',
    );
    const without = await judgeWith({ asController: nobody, asAccount: nobody })(object);
    expect(without).toEqual({ health: 'Progressing', message: '0 of 1 replicas are available' });
  });

  it('shares a few lists between many workloads, and makes none for one that is ready', async () => {
    const namespace = await namespaceNamed('many');
    const names = ['a', 'b', 'c', 'd', 'e', 'f', 'g'];
    const stuck = await Promise.all(names.map((name) => workload(namespace, 'ReplicaSet', name, `${name}:missing`)));
    const healthy = await workload(namespace, 'ReplicaSet', 'well', 'web:1');
    await Promise.all([...stuck.map(({ says }) => says(/stuck/)), healthy.says(/^$/)]);
    const tally = { requests: 0, unreachable: new Set<string>() };
    const judge = judgeWith({ asController: hub.cluster.client({ tally }) });
    await judge(await healthy.read());
    expect(tally.requests).toBe(0);
    const verdicts = await Promise.all(stuck.map(async ({ read }) => judge(await read())));
    expect(verdicts.map(({ message }) => /pull (\w):/.exec(message)?.[1])).toEqual(names);
    expect(tally.requests).toBe(3);
  });
});

describe('a custom resource without a status', () => {
  const CREATED = Date.parse('2030-01-01T00:00:00Z');
  const metadata = { name: 'a', uid: 'a', resourceVersion: '1', creationTimestamp: '2030-01-01T00:00:00Z' };
  const widget = { apiVersion: 'example.com/v1', kind: 'Widget', metadata };
  const after = (seconds, options = {}, object = widget) =>
    judgeWith({ now: () => CREATED + seconds * 1000, ...options })(object);
  const UNJUDGED = { health: 'Ready', unjudged: true, message: expect.stringContaining('no rule could judge it') };

  it.each([true, undefined])('is given two minutes when conditions are declared: %s', async (declared) => {
    const options = { declaresConditions: async () => declared };
    expect(await after(119, options)).toMatchObject({ health: 'Progressing', answerDueAt: CREATED + 120_000 });
    expect(await after(120, options)).toEqual(UNJUDGED);
  });

  it('is given no longer than the timeout', async () => {
    expect((await after(4, { timeoutMs: 5000 })).health).toBe('Progressing');
    expect(await after(5, { timeoutMs: 5000 })).toEqual(UNJUDGED);
  });

  it('is not waited for when its schema has no conditions', async () => {
    expect(await after(0, { declaresConditions: async () => false })).toEqual(UNJUDGED);
  });

  it('goes on waiting where an exact rule, a user or an annotation expects a status', async () => {
    const certificate = { ...widget, apiVersion: 'cert-manager.io/v1', kind: 'Certificate' };
    const annotated = { ...widget, metadata: { ...metadata, annotations: { 'outrigger.dev/wait-for': 'Synced' } } };
    const rules = [{ group: 'example.com', kind: 'Widget', ready: 'status.done' }];
    const verdicts = await Promise.all([after(999, {}, certificate), after(999, {}, annotated), after(999, { rules })]);
    expect(verdicts.map(({ health }) => health)).toEqual(['Progressing', 'Progressing', 'Progressing']);
  });

  it('is not called ready because the cluster does not answer', async () => {
    const declaresConditions = () => Promise.reject(new UnreachableError('no answer'));
    await expect(after(0, { declaresConditions })).rejects.toThrow(UnreachableError);
  });
});
