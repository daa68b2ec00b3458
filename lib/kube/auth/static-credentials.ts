// Credentials that a kubeconfig states directly: tokens, client certificates and passwords. They
// are read here because @kubernetes/client-node, which could also do it, is four times the size of
// a function.

import { readFileSync } from 'node:fs';
import { Agent, type RequestOptions } from 'node:https';
import { isIPv6 } from 'node:net';
import { ConfigError } from '../../api/errors.ts';
import type { Credentials, SingleContext } from './types.ts';

/** Where the kubelet mounts the token of a pod's service account. */
export const POD_ACCOUNT = '/var/run/secrets/kubernetes.io/serviceaccount';

export const NO_PLUGINS =
  'needs an exec plugin, an auth provider or a SOCKS proxy, which neither functions nor the forwarder can run. ' +
  'Give it a token or a client certificate, and no proxy but an HTTP one.';

export function needsPlugin({ clusters: [{ cluster }], users: [{ user }] }: SingleContext): boolean {
  return Boolean(user.exec || user['auth-provider']) || String(cluster['proxy-url']).startsWith('socks');
}

/** A context for the service account of the pod that this process runs in. */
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

/** One agent for each proxy URL, so that connections are kept when credentials are reloaded. */
const proxyAgents = new Map<string, Agent>();

export function staticCredentials({ clusters: [{ name, cluster }], users: [{ user }] }: SingleContext): Credentials {
  const server = new URL(String(cluster.server));
  const insecure = cluster['insecure-skip-tls-verify'] === true;
  if (server.protocol === 'http:' && !insecure) {
    throw new ConfigError(`The server of context "${name}" has no TLS. Use https, or set insecure-skip-tls-verify.`);
  }
  const token = user.tokenFile ? readFileSync(String(user.tokenFile), 'utf8') : user.token;
  const options: RequestOptions = {
    ca: readInlineOrFile(cluster, 'certificate-authority'),
    cert: readInlineOrFile(user, 'client-certificate'),
    key: readInlineOrFile(user, 'client-key'),
    ...(insecure && { rejectUnauthorized: false }),
    ...(typeof cluster['tls-server-name'] === 'string' && { servername: cluster['tls-server-name'] }),
    ...(typeof user.username === 'string' && { auth: `${user.username}:${user.password}` }),
    headers: token ? { Authorization: `Bearer ${String(token).trim()}` } : {},
  };
  const proxy = cluster['proxy-url'];
  if (typeof proxy === 'string' && proxy && server.protocol === 'https:') {
    options.agent = proxyAgents.get(proxy) ?? new Agent({ keepAlive: true, proxyEnv: { HTTPS_PROXY: proxy } });
    proxyAgents.set(proxy, options.agent as Agent);
  }
  return {
    server,
    options,
    impersonation: impersonationOf(user),
    compression: cluster['disable-compression'] !== true,
  };
}

export function impersonationOf(user: Record<string, unknown>): Credentials['impersonation'] {
  if (typeof user.as !== 'string' || !user.as) return undefined;
  const fields = [
    ['user', user.as],
    ['uid', user['as-uid']],
    ['group', user['as-groups']],
    ...Object.entries(user['as-user-extra'] ?? {}).map(([key, values]) => [`extra-${encodeURIComponent(key)}`, values]),
  ];
  // Node writes a header as Latin-1, and the server reads it as UTF-8.
  const asHeader = (value: unknown): string => Buffer.from(String(value)).toString('latin1');
  return Object.fromEntries(
    fields.filter(([, value]) => value).map(([name, value]) => [`impersonate-${name}`, [value].flat().map(asHeader)]),
  );
}

/** A kubeconfig gives a certificate or a key either as base64 in `FIELD-data`, or as a path in `FIELD`. */
function readInlineOrFile(fields: Record<string, unknown>, field: string): Buffer | undefined {
  const data = fields[`${field}-data`];
  if (data) return Buffer.from(String(data), 'base64');
  return fields[field] ? readFileSync(String(fields[field])) : undefined;
}
