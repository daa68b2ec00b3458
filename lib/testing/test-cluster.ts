// The control plane that all the tests of a run share. `KUBECONFIG` is never read, so that no test
// reaches a real cluster by accident.

import { join } from 'node:path';
import { type CredentialSource, fromKubeconfig, type KubeconfigChoice } from '../kube/auth/credentials.ts';
import { selectContext } from '../kube/auth/kubeconfig.ts';
import { Cluster } from '../kube/cluster.ts';
import { startControlPlane } from '../local/cluster/control-plane.ts';
import type { EgressGuard } from '../local/cluster/egress.ts';
import { writeKubeconfig } from '../local/cluster/kubeconfig-file.ts';
import { runStandIns } from '../local/cluster/stand-ins/index.ts';
import { Processes } from '../local/process/processes.ts';
import { openWorkspace } from '../local/workspace.ts';

/** The environment variable that names an administrator's kubeconfig for the run's cluster. */
export const TEST_KUBECONFIG = 'OUTRIGGER_TEST_KUBECONFIG';

export interface TestCluster {
  kubeconfig: string;
  processes: Processes;
  /** Undefined for the user's own cluster. */
  egress: EgressGuard | undefined;
}

/**
 * Starts a control plane, or with `own` uses that context of the user's instead. Dispose of
 * `processes` to stop it.
 */
export async function startTestCluster(own?: KubeconfigChoice, signal?: AbortSignal): Promise<TestCluster> {
  const { scratch: directory, logs: logDirectory, leftovers } = openWorkspace(undefined);
  await using cleanup = new AsyncDisposableStack();
  const processes = cleanup.use(new Processes(leftovers));
  const kubeconfig = join(directory, 'admin.kubeconfig');
  let egress: EgressGuard | undefined;
  if (own) {
    const { clusters, users } = selectContext(own);
    writeKubeconfig(kubeconfig, [{ name: 'test', cluster: clusters[0].cluster, user: users[0].user }]);
  } else {
    const controlPlane = await startControlPlane({ name: 'test', directory, logDirectory, processes, signal });
    writeKubeconfig(kubeconfig, [controlPlane.admin]);
    egress = controlPlane.egress;
  }
  cleanup.move();
  return { kubeconfig, processes, egress };
}

/** Runs the stand-in kubelet, and the other stand-ins with it, until it is disposed of. */
export function startKubelet(kubeconfig: string, egress?: EgressGuard): Disposable {
  const stopping = new AbortController();
  const cluster = new Cluster('test', fromKubeconfig({ kubeconfig }));
  void runStandIns(cluster, egress, stopping.signal).finally(() => cluster.connection.close());
  return { [Symbol.dispose]: () => stopping.abort() };
}

let processCluster: Promise<TestCluster> | undefined;
let standIns: Disposable | undefined;
let runningTests = 0;

/**
 * Returns credentials for the cluster that `outrigger test` started. Under another test runner, it
 * starts a cluster that lasts as long as this process.
 */
export async function joinTestCluster(cleanup: AsyncDisposableStack): Promise<CredentialSource> {
  const shared = process.env[TEST_KUBECONFIG];
  if (shared) return fromKubeconfig({ kubeconfig: shared });
  processCluster ??= startTestCluster();
  const { kubeconfig, processes, egress } = await processCluster;
  processes.unref();
  // The stand-ins run only while some test does, since their watches would keep the process from ending.
  if (runningTests++ === 0) standIns = startKubelet(kubeconfig, egress);
  cleanup.defer(() => {
    if (--runningTests === 0) standIns?.[Symbol.dispose]();
  });
  return fromKubeconfig({ kubeconfig });
}
