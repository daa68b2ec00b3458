// The rules, applied to what a real API server and its controllers write. Where a kind has no
// controller here, the test writes the status.
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { Namespace, ServiceAccount } from '../../lib/api/index.ts';
import { healthOf } from '../../lib/health/health.ts';
import { runStandInKubelet } from '../../lib/local/cluster/stand-ins/kubelet.ts';
import { until } from '../../lib/local/until.ts';
import { startCluster } from '../support/cluster/cluster.ts';

let hub: Awaited<ReturnType<typeof startCluster>>;
const kubelet = new AbortController();

beforeAll(async () => {
  hub = await startCluster();
  void runStandInKubelet(hub.cluster, kubelet.signal);
  await until('the default account', () => hub.kube.get(ServiceAccount, { namespace: 'default', name: 'default' }));
});

afterAll(async () => {
  kubelet.abort();
  await hub.stop();
});

async function create(apiVersion, kindName, name, spec) {
  const kind = await hub.kube.discover(apiVersion, kindName);
  const ref = { name, namespace: kind.namespaced ? 'default' : undefined };
  const created = await hub.kube.create(kind, { metadata: ref, spec });
  return {
    first: healthOf(created).health,
    patch: async (patch, subresource?) => healthOf(await hub.kube.patch(kind, ref, patch, subresource)).health,
    becomes: (health) =>
      until(
        `${kindName} ${name} to be ${health}`,
        async () => {
          const verdict = healthOf(await hub.kube.get(kind, ref));
          if (verdict.health !== health) throw new Error(JSON.stringify(verdict));
          return verdict.message || 'no message';
        },
        { timeoutMs: 30_000 },
      ),
  };
}

const containers = [{ name: 'web', image: 'web' }];
const podsOf = (app) => ({
  selector: { matchLabels: { app } },
  template: { metadata: { labels: { app } }, spec: { containers } },
});
const condition = (type, reason) => ({
  conditions: [{ type, status: 'True', reason, lastTransitionTime: '2030-01-01T00:00:00Z' }],
});
const balanced = { loadBalancer: { ingress: [{ hostname: 'lb.example.com' }] } };
const claim = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
const scaler = { maxReplicas: 2, scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name: 'none' } };
const definition = (kind, plural) => ({
  group: 'example.com',
  scope: 'Namespaced',
  names: { kind, plural },
  versions: [{ name: 'v1', served: true, storage: true, schema: { openAPIV3Schema: { type: 'object' } } }],
});

describe.concurrent('on a real API server', () => {
  it.each(['Deployment', 'StatefulSet', 'DaemonSet', 'ReplicaSet'])('waits for each spec of a %s', async (kind) => {
    const name = kind.toLowerCase();
    const workload = await create('apps/v1', kind, name, podsOf(name));
    expect(workload.first).toBe('Progressing');
    await workload.becomes('Ready');
    const template = { spec: { containers: [{ name: 'web', image: 'web:2' }] } };
    expect(await workload.patch({ spec: { template } })).toBe('Progressing');
    await workload.becomes('Ready');
  });

  it('fails a Deployment whose pods are refused, with the cause', async () => {
    const spec = { ...podsOf('refused'), progressDeadlineSeconds: 1 };
    spec.template.spec.serviceAccountName = 'nobody';
    const deployment = await create('apps/v1', 'Deployment', 'refused', spec);
    expect(await deployment.becomes('Failed')).toMatch(/deadline.*"nobody" not found/);
  });

  it('waits for a Pod', async () => {
    const pod = await create('v1', 'Pod', 'pod', { containers });
    expect(pod.first).toBe('Progressing');
    await pod.becomes('Ready');
  });

  it('follows a Job from suspended to complete', async () => {
    const template = { spec: { containers, restartPolicy: 'Never' } };
    const job = await create('batch/v1', 'Job', 'job', { suspend: true, template });
    expect(job.first).toBe('Suspended');
    expect(await job.patch({ spec: { suspend: false } })).toBe('Progressing');
    await job.becomes('Ready');
  });

  it.each([
    ['v1', 'Service', { type: 'LoadBalancer', ports: [{ port: 80 }] }, balanced],
    ['networking.k8s.io/v1', 'Ingress', { defaultBackend: { service: { name: 'a', port: { number: 80 } } } }, balanced],
    ['v1', 'PersistentVolumeClaim', claim, { phase: 'Bound' }],
    ['policy/v1', 'PodDisruptionBudget', { minAvailable: 1 }, { observedGeneration: 1 }],
    ['autoscaling/v2', 'HorizontalPodAutoscaler', scaler, condition('AbleToScale', 'ReadyForNewScale')],
  ])('waits for the controller of a %s %s', async (apiVersion, kind, spec, status) => {
    const object = await create(apiVersion, kind, 'waited-for', spec);
    expect(object.first).toBe('Progressing');
    expect(await object.patch({ status }, 'status')).toBe('Ready');
  });

  it('does not wait for a Service without a load balancer', async () => {
    expect((await create('v1', 'Service', 'plain', { ports: [{ port: 80 }] })).first).toBe('Ready');
  });

  it('waits for a CRD, and fails one whose names are taken', async () => {
    const define = (plural) =>
      create(
        'apiextensions.k8s.io/v1',
        'CustomResourceDefinition',
        `${plural}.example.com`,
        definition('Thing', plural),
      );
    const first = await define('things');
    expect(first.first).toBe('Progressing');
    await first.becomes('Ready');
    expect(await (await define('others')).becomes('Failed')).toContain('already in use');
  });

  it('waits for an APIService until something serves it', async () => {
    const service = { namespace: 'default', name: 'missing' };
    const spec = { group: 'api.example.com', version: 'v1', groupPriorityMinimum: 1, versionPriority: 1, service };
    const api = await create('apiregistration.k8s.io/v1', 'APIService', 'v1.api.example.com', spec);
    await until('the cause', async () => (await api.becomes('Progressing')).includes('ServiceNotFound'));
    await api.patch({ spec: { service: null } });
    await api.becomes('Ready');
  });

  it('finds a Namespace ready until it is deleted', async () => {
    const namespace = await create('v1', 'Namespace', 'leaving', {});
    expect(namespace.first).toBe('Ready');
    await hub.kube.delete(Namespace, { name: 'leaving' });
    await namespace.becomes('Terminating');
  });
});
