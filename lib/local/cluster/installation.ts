import type { AnyReconciler } from '../../api/controller.ts';
import { ClusterRole, ClusterRoleBinding, Namespace, ServiceAccount } from '../../api/kinds.ts';
import type { Account, Kube } from '../../api/kube.ts';
import { resourcesInstalledFor } from '../../core/installed-crds.ts';
import { type PartRules, rbacOf } from '../../core/rbac.ts';
import { SYSTEM_NAMESPACE } from '../../core/settings.ts';
import { objectPath } from '../../kube/client/paths.ts';
import type { Cluster } from '../../kube/cluster.ts';
import { installCrd, refuseForeignCrd } from './crds.ts';

/**
 * What the embedded stack installs in one cluster: the CRDs, and a service account with its
 * generated role for each part of the deployment.
 */
export class Installation {
  readonly #cluster: Cluster;
  readonly #kube: Kube;
  #parts: readonly PartRules[];

  /** `cluster` must be reached as an administrator. */
  constructor(cluster: Cluster, parts: readonly PartRules[]) {
    this.#cluster = cluster;
    this.#kube = cluster.client({ fieldManager: 'outrigger-dev' });
    this.#parts = parts;
  }

  /**
   * Adds or replaces parts for the next `install`. A part that is left out keeps its role until
   * `revoke`.
   */
  update(parts: readonly PartRules[]): void {
    this.#parts = [...new Map([...this.#parts, ...parts].map((part) => [part.name, part])).values()];
  }

  /**
   * Throws if another tool made a reconciler's CRD. Call it before `install`, so that a refusal
   * changes nothing.
   */
  async check(reconcilers: readonly AnyReconciler[]): Promise<void> {
    for (const resource of resourcesInstalledFor(reconcilers))
      await refuseForeignCrd(this.#kube, this.#cluster.name, resource);
  }

  async install(reconcilers: readonly AnyReconciler[], signal: AbortSignal | undefined): Promise<void> {
    const kube = this.#kube;
    await kube.apply(Namespace, { metadata: { name: SYSTEM_NAMESPACE } });
    for (const part of this.#parts) {
      const account = accountOf(part);
      const [role, binding] = rbacOf(account.name, part.rules, { kind: 'ServiceAccount', ...account });
      await kube.apply(ServiceAccount, { metadata: account });
      await kube.apply<object>(ClusterRole, role);
      await kube.apply<object>(ClusterRoleBinding, binding);
    }
    for (const resource of resourcesInstalledFor(reconcilers))
      await installCrd(kube, this.#cluster.name, resource, signal);
  }

  /**
   * Requests a token for that part's account. It is valid for a day, unless the cluster allows
   * less.
   */
  async token(part: PartRules): Promise<string> {
    const { status } = await this.#cluster.connection.json<{ status: { token: string } }>({
      method: 'POST',
      path: objectPath(ServiceAccount, accountOf(part), 'token'),
      body: { apiVersion: 'authentication.k8s.io/v1', kind: 'TokenRequest', spec: { expirationSeconds: 86_400 } },
    });
    return status.token;
  }

  /**
   * Deletes the accounts and their roles. The CRDs stay, since deleting one would delete the user's
   * objects.
   */
  async revoke(): Promise<void> {
    for (const account of this.#parts.map(accountOf)) {
      for (const kind of [ClusterRoleBinding, ClusterRole, ServiceAccount]) await this.#kube.delete(kind, account);
    }
  }
}

/** The name differs from that of a real deployment's account, which may exist in the same cluster. */
function accountOf({ name }: PartRules): Account {
  return { namespace: SYSTEM_NAMESPACE, name: `outrigger-dev-${name}` };
}
