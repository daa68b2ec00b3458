import type { RequestOptions } from 'node:https';
import type { Access } from '../../core/settings.ts';

export interface Credentials {
  server: URL;
  /** TLS material, the `Authorization` header, and an agent if the cluster is behind a proxy. */
  options: RequestOptions;
  /** @default a minute */
  lifeMs?: number;
}

/** Asked before the first request, again when their life is over, and sooner after a 401 or no answer. */
export type CredentialSource = () => Promise<Credentials>;

export interface KubeconfigChoice {
  /** @default the files in `KUBECONFIG`, else `~/.kube/config`, else the pod's own service account */
  kubeconfig?: string | undefined;
  /** @default the current context */
  context?: string | undefined;
}

/** Credentials as `kubectl` would find them. */
export function fromKubeconfig(choice: KubeconfigChoice): CredentialSource {
  return lazily(async () => (await import('./kubeconfig.ts')).kubeconfigSource(choice));
}

/** Credentials as a deployment's settings describe them. */
export function fromAccess(access: Access | undefined): CredentialSource {
  if (!access) return () => Promise.reject(new Error('the settings do not say how to reach it.'));
  if ('kubeconfig' in access) return fromKubeconfig(access);
  if ('eks' in access) return lazily(async () => (await import('./eks.ts')).eksSource(access.eks));
  return lazily(async () => (await import('../../secrets/stored-kubeconfig.ts')).storedKubeconfigSource(access.secret));
}

/** A function loads the code for only the kinds of access that it comes to use. */
function lazily(load: () => Promise<CredentialSource>): CredentialSource {
  let source: CredentialSource | undefined;
  return async () => {
    source ??= await load();
    return source();
  };
}
