import { once } from 'node:events';
import { createServer } from 'node:http';
import { request } from 'node:https';
import { join } from 'node:path';
import { Cluster } from '../../../lib/kube/cluster.ts';
import { writeKubeconfig } from '../../../lib/local/cluster/kubeconfig-file.ts';
import { toleratingHangUps } from '../listener.ts';

/** Plain HTTP on loopback in front of the real API server. `intercept` returns true when it has dealt with a request. */
export async function startProxy(credentials, options = {}) {
  const { server: upstream, options: tls } = await credentials();
  const server = createServer(
    toleratingHangUps(async (incoming, response) => {
      proxy.requests.push(`${incoming.method} ${incoming.url}`);
      proxy.accepts.push(incoming.headers.accept);
      if (await proxy.intercept?.(incoming, response)) return;
      const headers = { ...incoming.headers, ...tls.headers };
      const outgoing = request(
        new URL(incoming.url, upstream),
        { ...tls, method: incoming.method, headers },
        (answer) => {
          response.writeHead(answer.statusCode, answer.headers).flushHeaders();
          answer.on('error', () => response.destroy()).pipe(response);
          if (incoming.url.includes('watch=true')) proxy.watches.add({ answer, response });
        },
      );
      incoming.pipe(outgoing.on('error', () => response.destroy()));
      response.on('close', () => response.writableFinished || outgoing.destroy());
    }),
  );
  server.on('connection', () => proxy.connections++);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const url = new URL(`http://127.0.0.1:${server.address().port}`);
  const proxy = {
    server,
    cluster: new Cluster('hub', async () => ({ server: url, options: {} }), options),
    intercept: undefined,
    requests: [],
    accepts: [],
    connections: 0,
    watches: new Set(),
    /** The open watches deliver nothing more, and are never closed. */
    stallWatches() {
      for (const { answer, response } of proxy.watches) answer.unpipe(response);
    },
    [Symbol.dispose]() {
      server.close().closeAllConnections();
    },
  };
  return proxy;
}

/** Writes a kubeconfig whose context `hub` leads through the proxy, and returns its path. */
export function kubeconfigThrough(proxy, directory) {
  const { port } = proxy.server.address();
  const file = join(directory, `through-${port}`);
  const cluster = { server: `http://127.0.0.1:${port}`, 'insecure-skip-tls-verify': true };
  writeKubeconfig(file, [{ name: 'hub', cluster, user: {} }]);
  return file;
}

/** From now on, collects the names of the objects that lists of `plural` through the proxy select. */
export function recordListed(proxy, cluster, plural) {
  const names = [];
  proxy.intercept = async ({ method, url }) => {
    const { pathname: path, searchParams } = new URL(url, 'http://127.0.0.1');
    if (method !== 'GET' || !path.endsWith(`/${plural}`)) return false;
    const { items } = await cluster.connection.json({ path, query: Object.fromEntries(searchParams) });
    names.push(...items.map(({ metadata }) => metadata.name));
    return false;
  };
  return names;
}

export function answer(response, status, body = {}, headers = {}) {
  response.writeHead(status, headers).end(typeof body === 'string' ? body : JSON.stringify(body));
  return true;
}
