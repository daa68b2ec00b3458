// Credentials that need an exec plugin, an auth provider or a SOCKS proxy. The last two are left to
// @kubernetes/client-node. Only commands can use any of them, so the bundles of the functions and the
// forwarder replace this file.

import { readFileSync } from 'node:fs';
import type { RequestOptions } from 'node:https';
import type { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import { type ExecConfig, runExecPlugin } from './exec.ts';
import { impersonationOf, needsPlugin, staticCredentials } from './static-credentials.ts';
import type { Credentials, SingleContext } from './types.ts';

/** A plugin's credentials are renewed this long before they expire, so that none expires on its way. */
const EXPIRY_MARGIN_MS = 10_000;

export class PluginCredentials {
  /** The same instance is used for every call, because it caches an auth provider's tokens. */
  #library: KubeConfig | undefined;

  async of(context: SingleContext): Promise<Credentials> {
    const [{ name, user }] = context.users;
    const { exec, ...stated } = user;
    if (!exec) return needsPlugin(context) ? this.#fromLibrary(context) : staticCredentials(context);
    const withUser = (fields: Record<string, unknown>): Promise<Credentials> =>
      this.of({ ...context, users: [{ name, user: { ...stated, ...fields } }] });
    // As in kubectl, a token that the kubeconfig states wins over its plugin.
    if (stated.token || stated.tokenFile) return withUser({});

    const status = await runExecPlugin(exec as ExecConfig, context.clusters[0].cluster);
    const credentials = await withUser({
      token: status.token,
      ...(status.clientCertificateData && {
        'client-certificate-data': btoa(status.clientCertificateData),
        'client-key-data': btoa(status.clientKeyData ?? ''),
      }),
    });
    // Credentials without an expiry last until the server refuses them.
    const expiresAt = Date.parse(status.expirationTimestamp ?? '') || Infinity;
    return { ...credentials, lifeMs: Math.max(expiresAt - Date.now() - EXPIRY_MARGIN_MS, 1000) };
  }

  async #fromLibrary(context: SingleContext): Promise<Credentials> {
    // The package's index would load every generated API class as well.
    this.#library ??= new (await import('@kubernetes/client-node/dist/config.js')).KubeConfig();
    this.#library.loadFromString(JSON.stringify(withToken(context)));
    const options: RequestOptions = {};
    await this.#library.applyToHTTPSOptions(options);
    const cluster = this.#library.getCurrentCluster();
    // The library's agent opens a new connection for each request, so it is kept only for a proxy.
    if (!cluster?.proxyUrl) delete options.agent;
    return { server: new URL(cluster?.server ?? ''), options, impersonation: impersonationOf(context.users[0].user) };
  }
}

/**
 * Replaces `tokenFile` by the token in it. The library ignores that field, and would connect
 * anonymously. `as` is left out, since `impersonationOf` sees to it.
 */
function withToken(config: SingleContext): SingleContext {
  const [{ name, user }] = config.users;
  const token = user.tokenFile ? readFileSync(String(user.tokenFile), 'utf8').trim() : user.token;
  return { ...config, users: [{ name, user: { ...user, token, as: undefined } }] };
}
