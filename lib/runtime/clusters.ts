// Connects the `access` field of a cluster's settings to a source of credentials. This is above
// lib/kube so that the Kubernetes client need not know of Secrets Manager.

import type { Access, Settings } from '../core/settings.ts';
import { type CredentialSource, fromKubeconfig, loadOnFirstUse } from '../kube/auth/credentials.ts';
import { Cluster } from '../kube/cluster.ts';

/** A deployment's clusters by name. None is contacted before it is used. */
export function clustersOf({ clusters }: Settings): Map<string, Cluster> {
  return new Map(clusters.map(({ name, access }) => [name, new Cluster(name, fromAccess(access), { breaker: true })]));
}

/**
 * The credentials that a cluster's settings describe. The AWS client that they need is loaded on
 * first use.
 */
export function fromAccess(access: Access | undefined): CredentialSource {
  if (!access) return () => Promise.reject(new Error('the settings do not say how to reach it.'));
  if ('kubeconfig' in access) return fromKubeconfig(access);
  if ('eks' in access) {
    return loadOnFirstUse(async () => (await import('../kube/auth/eks.ts')).eksSource(access.eks));
  }
  return loadOnFirstUse(async () => {
    const { storedKubeconfigSource } = await import('../secrets/stored-kubeconfig.ts');
    return storedKubeconfigSource(access.secret);
  });
}
