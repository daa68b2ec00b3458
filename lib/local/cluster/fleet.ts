// The clusters of an embedded stack: started here or the user's own, with the CRDs and each part's credentials.
import { join } from 'node:path';
import type { Reconciler } from '../../api/reconciler.ts';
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
  /** A cluster of the user's own, which stands as the hub. No control plane and no stand-in is started. */
  own?: { kubeconfig: string; context: string } | undefined;
  /** Whether to run the stand-in kubelet, and the other stand-ins with it. @default true */
  kubelet?: boolean | undefined;
  /** Aborts the start. */
  signal?: AbortSignal | undefined;
  /** For trouble that the stack lives through. */
  onWarning?: ((error: unknown) => void) | undefined;
}

export interface FleetMember {
  name: string;
  /** As an administrator. */
  cluster: Cluster;
  /** Undefined for the user's own cluster. */
  controlPlane: ControlPlane | undefined;
}

export interface LocalFleet {
  members: FleetMember[];
  /** A kubeconfig with a context per cluster, for `admin` or for a part. */
  kubeconfigOf(part: string): string;
  /**
   * Brings every cluster's CRDs and roles, and the parts' kubeconfigs, up to these reconcilers.
   * If one of the CRDs is somebody else's, in any cluster, this throws before it writes.
   */
  install(reconcilers: readonly Reconciler[]): Promise<void>;
}

const TOKEN_RENEWAL_MS = 5 * 60_000;

/** What it starts is stopped by `cleanup`. */
export async function startFleet(
  { clusters: names = ['hub'], own, kubelet = true, signal, onWarning = () => {} }: FleetOptions,
  reconcilers: readonly Reconciler[],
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
  // If one fails, the others must have stopped starting programs before those are cleared away.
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
  const install = async (wanted: readonly Reconciler[]): Promise<void> => {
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
