import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import {
  DaemonSet,
  Deployment,
  HorizontalPodAutoscaler,
  Ingress,
  Namespace,
  PersistentVolumeClaim,
  Pod,
  PodDisruptionBudget,
  Service,
  ServiceAccount,
  StatefulSet,
} from '../../lib/api/index.ts';
import { healthOf } from '../../lib/health/health.ts';
import { APIService } from '../../lib/local/cluster/stand-ins/aggregated-apis.ts';
import { runStandIns } from '../../lib/local/cluster/stand-ins/index.ts';
import { PersistentVolume, StorageClass } from '../../lib/local/cluster/stand-ins/storage.ts';
import { bytesOf } from '../../lib/local/cluster/stand-ins/volume-choice.ts';
import { until } from '../../lib/local/until.ts';
import { startCluster } from '../support/cluster/cluster.ts';
import { conditionOf, deployment, newNamespace, unique } from '../support/objects.ts';

let hub: Awaited<ReturnType<typeof startCluster>>;
const stopping = new AbortController();

beforeAll(async () => {
  // The API server connects to the APIService's cluster IP. This range keeps even that address on
  // this machine.
  hub = await startCluster({ apiServerFlags: ['--service-cluster-ip-range=127.0.1.0/24'] });
  void runStandIns(hub.cluster, hub.controlPlane.egress, stopping.signal);
  await until('the default account', () => hub.kube.get(ServiceAccount, { namespace: 'default', name: 'default' }));
});

afterAll(async () => {
  stopping.abort();
  await hub.stop();
});

async function create(kind, body, metadata = {}) {
  const ref = { name: unique('a'), namespace: kind.namespaced ? 'default' : undefined, ...metadata };
  await hub.kube.create(kind, { ...body, metadata: ref });
  const get = () => hub.kube.get(kind, ref);
  const when = (test) =>
    until(`${kind.kind} ${ref.name}`, async () => {
      const object = await get();
      if (!test(object)) throw new Error(JSON.stringify(object?.status));
      return object ?? true;
    });
  return {
    name: ref.name,
    get,
    when,
    ready: () => when((object) => healthOf(object).health === 'Ready'),
    patch: (patch, subresource?) => hub.kube.patch(kind, ref, patch, subresource),
    delete: () => hub.kube.delete(kind, ref),
  };
}

const claimSpec = (more = {}) => ({
  accessModes: ['ReadWriteOnce'],
  resources: { requests: { storage: '2Gi' } },
  ...more,
});
const claim = (more?) => create(PersistentVolumeClaim, { spec: claimSpec(more) });
const balancer = (metadata?) => create(Service, { spec: { type: 'LoadBalancer', ports: [{ port: 80 }] } }, metadata);
const addressesOf = (object) => object.status.loadBalancer.ingress;
const podsOf = (app, image = 'app:1') => ({
  selector: { matchLabels: { app } },
  template: { metadata: { labels: { app } }, spec: { containers: [{ name: 'app', image }] } },
});
const scalerOf = (name, minReplicas, maxReplicas) => ({
  spec: { minReplicas, maxReplicas, scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name } },
});

// A stand-in syncs objects in order. So once a new object is ready, it has also seen all the
// earlier ones.
const claimsSeen = async () => (await claim()).ready();
const servicesSeen = async () => (await balancer()).ready();

it.each([
  ['2Gi', 2 * 1024 ** 3],
  ['500M', 5e8],
  ['1k', 1000],
  ['1e3', 1000],
  ['1500m', 1.5],
])('reads %s as %d bytes', (quantity, bytes) => {
  expect(bytesOf(quantity)).toBe(bytes);
});

describe.concurrent('on an embedded cluster', () => {
  it('makes an APIService available once its pod is, so that namespaces can still be deleted', async () => {
    const ports = [{ name: 'https', port: 443 }];
    const { name } = await create(Service, { spec: { selector: { app: 'metrics' }, ports } });
    const group = { group: 'metrics.example.com', version: 'v1', groupPriorityMinimum: 1, versionPriority: 1 };
    const spec = { ...group, insecureSkipTLSVerify: true, service: { namespace: 'default', name } };
    const api = await create(APIService, { spec }, { name: 'v1.metrics.example.com' });
    await api.when((object) => conditionOf(object, 'Available')?.reason === 'MissingEndpoints');
    await create(Deployment, { spec: podsOf('metrics') });
    await api.ready();

    const namespace = await create(Namespace, {});
    await namespace.delete();
    await namespace.when((object) => !object);
  });

  it.each([undefined, 'gp3'])(
    'binds a claim of the class %s, and deletes its volume with it',
    async (storageClassName) => {
      const data = await claim({ storageClassName });
      const { spec, status, metadata } = await data.ready();
      expect(status.capacity).toEqual({ storage: '2Gi' });
      const managers = new Set(metadata.managedFields.map(({ manager }) => manager));
      expect(managers).toEqual(new Set(['outrigger', 'kube-controller-manager']));
      await data.delete();
      await until('the volume to go', async () => !(await hub.kube.get(PersistentVolume, { name: spec.volumeName })));
    },
  );

  it('binds a WaitForFirstConsumer claim only once a pod uses it, and lets it grow', async () => {
    const late = {
      provisioner: 'example.com/disk',
      volumeBindingMode: 'WaitForFirstConsumer',
      allowVolumeExpansion: true,
    };
    const data = await claim({ storageClassName: (await create(StorageClass, late)).name });
    await claimsSeen();
    expect((await data.get()).status.phase).toBe('Pending');
    const volumes = [{ name: 'data', persistentVolumeClaim: { claimName: data.name } }];
    await create(Pod, { spec: { containers: [{ name: 'app', image: 'app' }], volumes } });
    await data.ready();
    await data.patch({ spec: { resources: { requests: { storage: '3Gi' } } } });
    await data.when(({ status }) => status.capacity.storage === '3Gi');
  });

  it('gives a claim that cannot be provisioned the volume that fits, and keeps that volume afterwards', async () => {
    const data = await claim({ storageClassName: 'manual', selector: { matchLabels: { disk: 'fast' } } });
    const volume = (storage, disk) => {
      const spec = {
        accessModes: ['ReadWriteOnce'],
        capacity: { storage },
        csi: { driver: 'a.example.com', volumeHandle: 'a' },
      };
      return create(PersistentVolume, { spec: { ...spec, storageClassName: 'manual' } }, { labels: { disk } });
    };
    const [small, , fitting] = [await volume('1Gi', 'fast'), await volume('2Gi', 'slow'), await volume('5Gi', 'fast')];
    expect((await data.ready()).spec.volumeName).toBe(fitting.name);
    await data.delete();
    await fitting.when(({ status }) => status.phase === 'Released');
    await small.when(({ status }) => status.phase === 'Available');
  });

  it('runs a StatefulSet with its claims and its disruption budget', async () => {
    const volumeClaimTemplates = [{ metadata: { name: 'data' }, spec: claimSpec() }];
    const set = await create(StatefulSet, { spec: { ...podsOf('db'), replicas: 2, volumeClaimTemplates } });
    const budget = await create(PodDisruptionBudget, { spec: { minAvailable: 1, selector: podsOf('db').selector } });
    await set.ready();
    await budget.when(({ status }) => status.disruptionsAllowed === 1);
    const ref = { namespace: 'default', name: `data-${set.name}-1` };
    await until('its claim', async () => (await hub.kube.get(PersistentVolumeClaim, ref)).status.phase === 'Bound');
  });

  it('gives a DaemonSet a pod, so that a bad image keeps it from being ready', async () => {
    const agent = await create(DaemonSet, { spec: podsOf('agent') });
    await agent.when(({ status }) => status.numberAvailable === 1);
    await agent.patch({ spec: podsOf('agent', 'app:crash') });
    const crashing = await agent.when(
      ({ status }) => status.observedGeneration === 2 && status.numberUnavailable === 1,
    );
    expect(healthOf(crashing).health).not.toBe('Ready');
  });

  it('gives load balancers and Ingresses a loopback address', async () => {
    const ingress = await create(Ingress, {
      spec: { defaultBackend: { service: { name: 'a', port: { number: 80 } } } },
    });
    for (const each of [ingress, await balancer()])
      expect(addressesOf(await each.ready())).toMatchObject([
        { ip: '127.0.0.1', hostname: expect.stringMatching(/\.localhost$/) },
      ]);
  });

  it('does not undo what is written into status by hand', async () => {
    const [moved, emptied, lost] = [await balancer(), await balancer(), await claim()];
    for (const each of [moved, emptied, lost]) await each.ready();
    await moved.patch({ status: { loadBalancer: { ingress: [{ hostname: 'lb.example.com' }] } } }, 'status');
    await emptied.patch({ status: { loadBalancer: { ingress: null } } }, 'status');
    await lost.patch({ status: { phase: 'Lost' } }, 'status');
    await Promise.all([servicesSeen(), claimsSeen()]);
    expect(addressesOf(await moved.get())).toEqual([{ hostname: 'lb.example.com' }]);
    expect(addressesOf(await emptied.get())).toBeUndefined();
    expect((await lost.get()).status.phase).toBe('Lost');
  });

  it('leaves alone an object or a namespace that has the ignore annotation', async () => {
    const annotations = { 'stand-in.outrigger.dev/ignore': 'true' };
    const namespace = await newNamespace(hub.kube);
    await hub.kube.patch(Namespace, { name: namespace }, { metadata: { annotations } });
    const ignored = [await balancer({ annotations }), await balancer({ namespace })];
    await servicesSeen();
    for (const each of ignored) expect(addressesOf(await each.get())).toBeUndefined();
  });

  it("keeps an autoscaler's target within its limits, once the target exists", async () => {
    const scaler = await create(HorizontalPodAutoscaler, scalerOf('scaled', 3, 5));
    await scaler.when((object) => conditionOf(object, 'AbleToScale')?.reason === 'FailedGetScale');
    const target = await create(Deployment, deployment('scaled'), { name: 'scaled' });
    await scaler.ready();
    expect((await target.get()).spec.replicas).toBe(3);
    await scaler.patch(scalerOf('scaled', 1, 2));
    await target.when(({ spec }) => spec.replicas === 2);
    await target.patch({ spec: { replicas: 0 } });
    await scaler.when((object) => conditionOf(object, 'ScalingActive')?.reason === 'ScalingDisabled');
    expect((await target.get()).spec.replicas).toBe(0);
  });
});
