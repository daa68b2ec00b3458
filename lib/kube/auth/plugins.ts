// Credentials that take a program or a login to get. Only commands use them: bundles leave this file out.
import { readFileSync } from 'node:fs';
import type { RequestOptions } from 'node:https';
// Not the package's index, which brings every generated API class with it.
import { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import type { Credentials, SingleContext } from './types.ts';

export class PluginCredentials {
  /** One instance throughout, because it caches the tokens of exec plugins. */
  readonly #config = new KubeConfig();

  async of(context: SingleContext): Promise<Credentials> {
    this.#config.loadFromString(JSON.stringify(withToken(context)));
    const options: RequestOptions = {};
    await this.#config.applyToHTTPSOptions(options);
    const cluster = this.#config.getCurrentCluster();
    // The library's own agent opens a connection for each request.
    if (!cluster?.proxyUrl) delete options.agent;
    return { server: new URL(cluster?.server ?? ''), options };
  }
}

/** The library does not know `tokenFile`, and would connect as nobody. */
function withToken(config: SingleContext): SingleContext {
  const [{ name, user }] = config.users;
  if (!user.tokenFile) return config;
  return {
    ...config,
    users: [{ name, user: { ...user, token: readFileSync(String(user.tokenFile), 'utf8').trim() } }],
  };
}
