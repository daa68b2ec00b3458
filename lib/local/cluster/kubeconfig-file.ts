import { renameSync, writeFileSync } from 'node:fs';

/** One context: the `cluster` and `user` sections of a kubeconfig, and its name. */
export interface KubeconfigEntry {
  name: string;
  cluster: Record<string, unknown>;
  user: Record<string, unknown>;
}

/**
 * Writes a kubeconfig atomically, readable only by its owner. The first context becomes the current
 * one.
 */
export function writeKubeconfig(path: string, contexts: readonly KubeconfigEntry[]): void {
  const config = {
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': contexts[0]?.name,
    contexts: contexts.map(({ name }) => ({ name, context: { cluster: name, user: name } })),
    clusters: contexts.map(({ name, cluster }) => ({ name, cluster })),
    users: contexts.map(({ name, user }) => ({ name, user })),
  };
  writeFileSync(`${path}.new`, JSON.stringify(config, null, 2), { mode: 0o600 });
  renameSync(`${path}.new`, path);
}
