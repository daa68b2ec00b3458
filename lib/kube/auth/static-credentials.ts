// Credentials that a kubeconfig simply states. They need none of client-node, which is four times a function's size.
import { readFileSync } from 'node:fs';
import { Agent, type RequestOptions } from 'node:https';
import { isIPv6 } from 'node:net';
import { ConfigError } from '../../api/errors.ts';
import type { Credentials, SingleContext } from './types.ts';

export const POD_ACCOUNT = '/var/run/secrets/kubernetes.io/serviceaccount';

export const NO_PLUGINS =
  'needs an exec plugin, an auth provider or a SOCKS proxy, which neither functions nor the forwarder can run. ' +
  'Give it a token or a client certificate, and no proxy but an HTTP one.';

export function needsPlugin({ clusters: [{ cluster }], users: [{ user }] }: SingleContext): boolean {
  return Boolean(user.exec || user['auth-provider']) || String(cluster['proxy-url']).startsWith('socks');
}

/** The service account of the pod that we run in. */
export function podContext(): SingleContext {
  const { KUBERNETES_SERVICE_HOST: host = '', KUBERNETES_SERVICE_PORT: port = '443' } = process.env;
  const name = 'pod';
  const server = `https://${isIPv6(host) ? `[${host}]` : host}:${port}`;
  return {
    contexts: [{ name, context: { cluster: name, user: name } }],
    clusters: [{ name, cluster: { server, 'certificate-authority': `${POD_ACCOUNT}/ca.crt` } }],
    users: [{ name, user: { tokenFile: `${POD_ACCOUNT}/token` } }],
  };
}

const proxies = new Map<string, Agent>();

export function staticCredentials({ clusters: [{ name, cluster }], users: [{ user }] }: SingleContext): Credentials {
  const server = new URL(String(cluster.server));
  const insecure = cluster['insecure-skip-tls-verify'] === true;
  if (server.protocol === 'http:' && !insecure) {
    throw new ConfigError(`The server of context "${name}" has no TLS. Use https, or set insecure-skip-tls-verify.`);
  }
  const material = (fields: Record<string, unknown>, field: string): Buffer | undefined => {
    const [data, path] = [fields[`${field}-data`], fields[field]];
    return data ? Buffer.from(String(data), 'base64') : path ? readFileSync(String(path)) : undefined;
  };
  const token = user.tokenFile ? readFileSync(String(user.tokenFile), 'utf8') : user.token;
  const options: RequestOptions = {
    ca: material(cluster, 'certificate-authority'),
    cert: material(user, 'client-certificate'),
    key: material(user, 'client-key'),
    ...(insecure && { rejectUnauthorized: false }),
    ...(typeof cluster['tls-server-name'] === 'string' && { servername: cluster['tls-server-name'] }),
    ...(typeof user.username === 'string' && { auth: `${user.username}:${user.password}` }),
    headers: {
      ...(token ? { Authorization: `Bearer ${String(token).trim()}` } : {}),
      ...(typeof user.as === 'string' && { 'impersonate-user': user.as }),
    },
  };
  const proxy = cluster['proxy-url'];
  if (typeof proxy === 'string' && proxy && server.protocol === 'https:') {
    options.agent = proxies.get(proxy) ?? new Agent({ keepAlive: true, proxyEnv: { HTTPS_PROXY: proxy } });
    proxies.set(proxy, options.agent as Agent);
  }
  return { server, options };
}
