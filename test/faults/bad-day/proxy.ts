// The loopback proxy through which the functions and the forwarder reach the API server.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { Agent, createServer, request } from 'node:https';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { writeKubeconfig } from '../../../lib/local/cluster/kubeconfig-file.ts';
import { callOf } from '../../../lib/testing/faults.ts';

/**
 * Starts the proxy, which lists the writes and the open watches. A test injects faults by setting
 * two of its fields. `intercept(call, response)` runs before each request other than a watch. It
 * may wait, respond in the server's place, or resolve to a function that sees the server's response
 * before the client does. `holdWatches` is a promise that new watches wait for.
 */
export async function startProxy({ directory, controlPlane: { admin } }) {
  const [cert, key] = ['crt', 'key'].map((type) => readFileSync(join(directory, `apiserver.${type}`)));
  const agent = new Agent({ keepAlive: true, ca: cert });
  const forward = async ({ url, method, headers }, body) =>
    (await once(request(new URL(url, admin.cluster.server), { method, headers, agent }).end(body), 'response'))[0];

  const watch = async (incoming, response) => {
    await proxy.holdWatches;
    const upstream = await forward(incoming);
    // If the client has left in the meantime, its `close` event has already fired.
    if (response.destroyed) return void upstream.destroy();
    const open = { upstream, response, silent: false };
    proxy.watches.add(open);
    response.writeHead(upstream.statusCode, upstream.headers).flushHeaders();
    response.on('close', () => proxy.watches.delete(open) && upstream.destroy());
    try {
      for await (const chunk of upstream) {
        if (open.silent || response.writableEnded) continue;
        if (chunk.includes('"code":410')) proxy.expiredWatches++;
        response.write(chunk);
      }
      if (!open.silent) response.end();
    } catch {
      if (!open.silent && !response.writableEnded) response.destroy();
    }
  };

  const serve = async (incoming, response) => {
    const { method, url } = incoming;
    const body = await text(incoming);
    const named = callOf(method, url);
    const name = named.name ?? (method === 'POST' ? JSON.parse(body).metadata?.name : undefined);
    const call = { ...named, name, title: `${method} ${named.plural}/${name}/${named.subresource ?? ''}`, body };
    const onResponse = await proxy.intercept?.(call, response);
    if (response.writableEnded) return;
    const upstream = await forward(incoming, body);
    const content = await text(upstream);
    if (method !== 'GET' && !url.includes('dryRun=')) proxy.writes.push({ ...call, status: upstream.statusCode });
    onResponse?.(upstream);
    if (!response.headersSent) response.writeHead(upstream.statusCode, upstream.headers).end(content);
  };

  const server = createServer({ cert, key }, (incoming, response) => {
    (incoming.url.includes('watch=true') ? watch : serve)(incoming, response).catch(() => response.destroy());
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const proxy = {
    kubeconfig: join(directory, 'proxy'),
    intercept: undefined,
    holdWatches: undefined,
    watches: new Set(),
    expiredWatches: 0,
    writes: [],
    [Symbol.dispose]() {
      server.close().closeAllConnections();
      agent.destroy();
    },
  };
  const cluster = { ...admin.cluster, server: `https://127.0.0.1:${server.address().port}` };
  writeKubeconfig(proxy.kubeconfig, [{ ...admin, cluster }]);
  return proxy;
}
