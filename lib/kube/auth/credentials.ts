// Where a connection gets its credentials. `kubeconfig.ts` selects a context as kubectl does.
// `static-credentials.ts` reads the tokens and certificates that the context states, and `plugins.ts` runs
// the program that it names instead, through `exec.ts`. `eks.ts` needs no kubeconfig: it signs a token with our
// AWS identity, and asks EKS for the address, in another account after `assume-role.ts`. `cache.ts` keeps
// what a source has returned.
// Each source is imported on first use, so that a function's cold start pays only for the ones it needs.

import type { CredentialSource, KubeconfigChoice } from './types.ts';

export type { CredentialSource, Credentials, KubeconfigChoice } from './types.ts';

/** Credentials as `kubectl` would find them. */
export function fromKubeconfig(choice: KubeconfigChoice): CredentialSource {
  return loadOnFirstUse(async () => (await import('./kubeconfig.ts')).kubeconfigSource(choice));
}

/** Puts off `load`, which imports a source's code, until credentials are first needed. */
export function loadOnFirstUse(load: () => Promise<CredentialSource>): CredentialSource {
  let source: CredentialSource | undefined;
  return async () => {
    source ??= await load();
    return source();
  };
}
