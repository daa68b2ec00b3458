// The clusters of an embedded stack. Each is either a control plane that is started here
// (`control-plane.ts`), with `egress.ts` to confine it to loopback and `stand-ins/` in place of
// nodes, or else the user's own cluster. `installation.ts` and `crds.ts` install the CRDs, and a
// service account for each part of the deployment, which means each function and the forwarder.

import { join } from 'node:path';
import type { AnyReconciler } from '../../api/controller.ts';
import { type PartRules, partsOf } from '../../core/rbac.ts';
import { fromKubeconfig } from '../../kube/auth/credentials.ts';
import { selectContext } from '../../kube/auth/kubeconfig.ts';
import { Cluster } from '../../kube/cluster.ts';
import type { Processes } from '../process/processes.ts';
import type { Workspace } from '../workspace.ts';
import { type ControlPlane, controlPlanePrograms, startControlPlane } from './control-plane.ts';
import { Installation } from './installation.ts';
import { type KubeconfigEntry, writeKubeconfig } from './kubeconfig-file.ts';
import { runStandIns } from './stand-ins/index.ts';

export interface FleetOptions {
  /** The first is the hub. @default ['hub'] */
  clusters?: string[] | undefined;
  /** An existing cluster to use as the hub. No control plane and no stand-in is started. */
  own?: { kubeconfig: string; context: string } | undefined;
  /** Whether to run the stand-in kubelet, and the other stand-ins with it. @default true */
  kubelet?: boolean | undefined;
  /** Aborts the start. */
  signal?: AbortSignal | undefined;
  /** Receives errors that do not stop the stack. */
  onWarning?: ((error: unknown) => void) | undefined;
}

export interface FleetMember {
  name: string;
  /** Reached with an administrator's credentials. */
  cluster: Cluster;
  /** Undefined for the user's own cluster. */
  controlPlane: ControlPlane | undefined;
}

export interface LocalFleet {
  members: FleetMember[];
  /**
   * The path of a kubeconfig with a context for each cluster, for `admin` or for one part of the
   * deployment.
   */
  kubeconfigOf(part: string): string;
  /**
   * Updates every cluster's CRDs and roles, and each part's kubeconfig, for these reconcilers. If
   * any cluster has one of the CRDs from another tool, this throws before it writes anything.
   */
  install(reconcilers: readonly AnyReconciler[]): Promise<void>;
}

const TOKEN_RENEWAL_MS = 5 * 60_000;

/**
 * Starts the clusters and installs the reconcilers in them. What it starts is registered on
 * `cleanup`.
 */
export async function startFleet(
  { clusters: names = ['hub'], own, kubelet = true, signal, onWarning = () => {} }: FleetOptions,
  reconcilers: readonly AnyReconciler[],
  { workspace, processes, cleanup }: { workspace: Workspace; processes: Processes; cleanup: AsyncDisposableStack },
): Promise<LocalFleet> {
  const kubeconfigOf = (part: string): string => join(workspace.scratch, `${part}.kubeconfig`);
  if (!own) await controlPlanePrograms();
  const starting = names.map(async (name): Promise<{ admin: KubeconfigEntry; controlPlane?: ControlPlane }> => {
    if (own) {
      const { clusters, users } = selectContext(own);
      return { admin: { name, cluster: clusters[0].cluster, user: users[0].user } };
    }
    const directory = join(workspace.scratch, 'clusters', name);
    const controlPlane = await startControlPlane({ name, directory, logDirectory: workspace.logs, processes, signal });
    return { admin: controlPlane.admin, controlPlane };
  });
  // Wait for all of them even if one fails, so that none starts a program after the cleanup has
  // run.
  await Promise.allSettled(starting);
  const started = await Promise.all(starting);
  writeKubeconfig(
    kubeconfigOf('admin'),
    started.map(({ admin }) => admin),
  );

  const stopping = new AbortController();
  cleanup.defer(() => stopping.abort());
  const members: (FleetMember & { admin: KubeconfigEntry; installation: Installation })[] = [];
  for (const { admin, controlPlane } of started) {
    const cluster = new Cluster(admin.name, fromKubeconfig({ kubeconfig: kubeconfigOf('admin'), context: admin.name }));
    cleanup.defer(() => cluster.connection.close());
    await cluster.connection.json({ path: '/apis', signal });
    const installation = new Installation(cluster, []);
    if (own) cleanup.defer(() => installation.revoke().catch(onWarning));
    if (kubelet && controlPlane) void runStandIns(cluster, controlPlane.egress, stopping.signal);
    members.push({ name: admin.name, cluster, controlPlane, admin, installation });
  }

  let parts: PartRules[] = [];
  const issueTokens = async (): Promise<void> => {
    for (const part of parts) {
      const contexts = members.map(async ({ admin, installation }) => ({
        ...admin,
        user: { token: await installation.token(part) },
      }));
      writeKubeconfig(kubeconfigOf(part.name), await Promise.all(contexts));
    }
  };
  const install = async (wanted: readonly AnyReconciler[]): Promise<void> => {
    for (const { installation } of members) await installation.check(wanted);
    for (const { installation } of members) {
      installation.update(partsOf(wanted));
      await installation.install(wanted, signal);
    }
    parts = partsOf(wanted);
    await issueTokens();
  };
  await install(reconcilers);
  const renewal = setInterval(() => issueTokens().catch(onWarning), TOKEN_RENEWAL_MS);
  cleanup.defer(() => clearInterval(renewal));
  return { members, kubeconfigOf, install };
}
