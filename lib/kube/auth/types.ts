// The types that the sources of credentials share.

import type { RequestOptions } from 'node:https';

/** All that a request needs to reach a cluster and authenticate to it. */
export interface Credentials {
  server: URL;
  /** TLS material, the `Authorization` header, and an agent if the cluster is behind a proxy. */
  options: RequestOptions;
  /** The headers for a kubeconfig's `as`, `as-groups`, `as-uid` and `as-user-extra`. */
  impersonation?: Record<string, string | string[]> | undefined;
  /** False if the kubeconfig has `disable-compression`. @default true */
  compression?: boolean;
  /** How long they may be cached. @default a minute */
  lifeMs?: number;
}

/**
 * A connection calls this before its first request, and again when the credentials have expired. It calls
 * sooner after a 401, or after the cluster failed to answer.
 */
export type CredentialSource = () => Promise<Credentials>;

/** What kubectl's `--kubeconfig` and `--context` flags select. */
export interface KubeconfigChoice {
  /** @default the files in `KUBECONFIG`, else `~/.kube/config`, else the pod's own service account */
  kubeconfig?: string | undefined;
  /** @default the current context */
  context?: string | undefined;
}

/** A kubeconfig with one context and only absolute paths, so that it means the same wherever it is saved. */
export interface SingleContext {
  'current-context'?: string;
  contexts: [{ name: string; context: { cluster: string; user: string; namespace?: string } }];
  clusters: [{ name: string; cluster: Record<string, unknown> }];
  users: [{ name: string; user: Record<string, unknown> }];
}
