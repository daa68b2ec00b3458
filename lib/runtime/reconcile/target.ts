import type { Target } from '../../api/context.ts';
import { PermanentError } from '../../api/errors.ts';
import type { Key } from '../../api/key.ts';
import type { Kube } from '../../api/kube.ts';
import { DNS_SUBDOMAIN } from '../../api/object.ts';
import { SYSTEM_NAMESPACE } from '../../core/settings.ts';
import type { ClientScope } from '../../kube/client/client.ts';
import type { Environment } from '../environment.ts';

/**
 * The clients behind `context.target`. Guarantees that writing a spec gives nobody more rights than
 * they have: the account is always one of the object's own namespace, within the limits of the
 * `impersonation` settings, and only an object in the hub may reach another cluster. Throws
 * `PermanentError` otherwise.
 */
export function targetOf(
  { settings, clusters }: Environment,
  key: Key,
  {
    serviceAccountName: name,
    cluster: clusterName = key.cluster,
  }: { serviceAccountName: string; cluster?: string | undefined },
  scope: ClientScope,
): Target & { asAccount: Required<Kube>; asController: Required<Kube> } {
  const { namespace } = key;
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

  const { namespaces, serviceAccounts } = settings.impersonation;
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
