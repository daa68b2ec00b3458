import type { Target, TargetChoice } from '../../api/context.ts';
import { ConfigError, PermanentError } from '../../api/errors.ts';
import type { Key } from '../../api/key.ts';
import type { Kube } from '../../api/kube.ts';
import { DNS_LABEL, DNS_SUBDOMAIN } from '../../api/object.ts';
import { SYSTEM_NAMESPACE } from '../../core/settings.ts';
import type { ClientScope } from '../../kube/client/client.ts';
import type { Cluster } from '../../kube/cluster.ts';
import type { Environment } from '../environment.ts';

/**
 * The clients behind `context.target`. Guarantees that writing a spec gives nobody more rights than
 * they have: the account is always one of the object's own namespace, if it has one, within the limits
 * of the `impersonation` settings, and only an object in the hub may reach another cluster. Throws
 * `PermanentError` otherwise.
 */
export function targetOf(
  environment: Environment,
  key: Key,
  { serviceAccountName: name, cluster: clusterName = key.cluster, namespace = key.namespace }: TargetChoice,
  scope: ClientScope,
): Target & { asAccount: Required<Kube>; asController: Required<Kube> } {
  const cluster = reachableCluster(environment, key, clusterName);
  if (key.namespace ? namespace !== key.namespace : !DNS_LABEL.test(namespace)) {
    throw new ConfigError(
      key.namespace
        ? 'target() takes a namespace only for a cluster-scoped object. Any other acts within its own.'
        : 'target() needs the namespace of the service account, since the object has none.',
    );
  }

  const { namespaces, serviceAccounts } = environment.settings.impersonation;
  const refuse = (message: string): never => {
    throw new PermanentError('AccountNotAllowed', message);
  };
  const isNamespaceAllowed = namespaces
    ? namespaces.includes(namespace)
    : !['kube-system', SYSTEM_NAMESPACE].includes(namespace);
  if (!isNamespaceAllowed) {
    refuse(
      `Objects in "${namespace}" may not act as its service accounts. Use another namespace, or list it in impersonation.namespaces.`,
    );
  }
  if (!DNS_SUBDOMAIN.test(name)) refuse(`${JSON.stringify(name)} is not a valid name for a service account.`);
  if (serviceAccounts && !serviceAccounts.includes(name)) {
    refuse(
      `Service account "${name}" is not in impersonation.serviceAccounts. Use one of: ${serviceAccounts.join(', ')}.`,
    );
  }

  return {
    cluster: clusterName,
    account: { namespace, name },
    asAccount: cluster.client({ ...scope, as: { namespace, name } }),
    asController: cluster.client(scope),
  };
}

/** Throws `PermanentError` unless the cluster exists, and the object may act on it. */
export function reachableCluster({ settings, clusters }: Environment, key: Key, clusterName: string): Cluster {
  if (clusterName !== key.cluster && key.cluster !== settings.hub) {
    throw new PermanentError(
      'ClusterNotAllowed',
      `Only objects in the hub may name another cluster. To reach ${clusterName}, create this one on ${settings.hub}.`,
    );
  }
  const cluster = clusters.get(clusterName);
  if (!cluster) {
    throw new PermanentError(
      'UnknownCluster',
      `This deployment has no cluster "${clusterName}". Correct the name, or add the cluster.`,
    );
  }
  return cluster;
}
