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

/** A real control plane with nothing of ours in it. */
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
  const credentials = fromKubeconfig({ kubeconfig });
  const cluster = new Cluster('hub', credentials);
  return {
    controlPlane,
    directory,
    kubeconfig,
    credentials,
    cluster,
    kube: cluster.client(),
    stop: () => processes[Symbol.asyncDispose](),
  };
}

export async function installCrd(kube, resource) {
  await kube.apply(CustomResourceDefinition, crdOf(resource));
  await until('the CRD', async () => (await kube.discover(resource.apiVersion, resource.kind)) && kube.list(resource));
}
