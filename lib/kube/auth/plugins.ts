// Credentials that need an exec plugin, an auth provider or a SOCKS proxy, for which
// @kubernetes/client-node is used. Only commands can run those, so the bundles of the functions and
// the forwarder replace this file.

import { readFileSync } from 'node:fs';
import type { RequestOptions } from 'node:https';
// The package's index would load every generated API class as well.
import { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import type { Credentials, SingleContext } from './types.ts';

export class PluginCredentials {
  /**
   * The same instance is used for every call, because it caches the tokens that exec plugins
   * return.
   */
  readonly #config = new KubeConfig();

  async of(context: SingleContext): Promise<Credentials> {
    this.#config.loadFromString(JSON.stringify(withToken(context)));
    const options: RequestOptions = {};
    await this.#config.applyToHTTPSOptions(options);
    const cluster = this.#config.getCurrentCluster();
    // The library's agent opens a new connection for each request, so it is kept only for a proxy.
    if (!cluster?.proxyUrl) delete options.agent;
    return { server: new URL(cluster?.server ?? ''), options };
  }
}

/**
 * Replaces `tokenFile` by the token in it. The library ignores that field, and would connect
 * anonymously.
 */
function withToken(config: SingleContext): SingleContext {
  const [{ name, user }] = config.users;
  if (!user.tokenFile) return config;
  return {
    ...config,
    users: [{ name, user: { ...user, token: readFileSync(String(user.tokenFile), 'utf8').trim() } }],
  };
}
