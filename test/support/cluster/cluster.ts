import { mkdtempSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { CustomResourceDefinition, crdOf } from '../../../lib/api/index.ts';
import { fromKubeconfig } from '../../../lib/kube/auth/credentials.ts';
import { Cluster } from '../../../lib/kube/cluster.ts';
import { type ControlPlaneOptions, startControlPlane } from '../../../lib/local/cluster/control-plane.ts';
import { writeKubeconfig } from '../../../lib/local/cluster/kubeconfig-file.ts';
import { Processes } from '../../../lib/local/process/processes.ts';
import { until } from '../../../lib/local/until.ts';

/**
 * A real control plane with nothing of ours in it, for one test file alone. It costs seconds, so it
 * is for tests that stop it, need other flags, run a kubelet, or change what all namespaces see.
 */
export async function startCluster(options: Pick<ControlPlaneOptions, 'apiServerFlags' | 'collectsGarbage'> = {}) {
  const directory = mkdtempSync(join(tmpdir(), 'outrigger-test-'));
  const processes = new Processes([directory]);
  const controlPlane = await startControlPlane({
    name: 'hub',
    directory,
    logDirectory: directory,
    processes,
    ...options,
  });
  const kubeconfig = join(directory, 'admin');
  writeKubeconfig(kubeconfig, [controlPlane.admin]);
  return { controlPlane, directory, ...connectTo(kubeconfig), stop: () => processes[Symbol.asyncDispose]() };
}

/**
 * A cluster whose history goes when the test calls `compact`, and only then. Without its watch cache the
 * server reads from etcd, so a watch that resumes from before a compaction gets a real 410.
 */
export async function startCompactableCluster() {
  const started = await startCluster({ apiServerFlags: ['--watch-cache=false', '--etcd-compaction-interval=0'] });
  const callEtcd = async (path, body) => {
    const url = `${started.controlPlane.etcdUrl}/v3/${path}`;
    const response = await fetch(url, { method: 'POST', body: JSON.stringify(body) });
    if (!response.ok) throw new Error(`etcd refused ${path}: ${await response.text()}`);
    return response.json();
  };
  const compact = async () => {
    const { header } = await callEtcd('maintenance/status', {});
    await callEtcd('kv/compaction', { revision: header.revision });
  };
  return { ...started, compact };
}

/**
 * The control plane that the test files of one run share. It has no kubelet. A test keeps to its own
 * namespaces, and gives a unique name to whatever has no namespace.
 */
export function sharedCluster() {
  return connectTo(process.env.SHARED_KUBECONFIG);
}

function connectTo(kubeconfig) {
  const credentials = fromKubeconfig({ kubeconfig });
  const cluster = new Cluster('hub', credentials);
  return { kubeconfig, credentials, cluster, kube: cluster.client() };
}

export async function installCrd(kube, resource) {
  await kube.apply(CustomResourceDefinition, crdOf(resource));
  await until('the CRD', async () => (await kube.discover(resource.apiVersion, resource.kind)) && kube.list(resource));
}
