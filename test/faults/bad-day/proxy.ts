// The loopback proxy through which the functions and the forwarder reach the API server.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { Agent, createServer, request } from 'node:https';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { writeKubeconfig } from '../../../lib/local/cluster/kubeconfig-file.ts';
import { callOf } from '../../../lib/testing/faults.ts';

/**
 * `meddle(call, response)` may wait, answer in the server's place, or resolve to a function that is given the server's
 * answer first. `holdWatches` is a promise that new watches wait for.
 */
export async function startFront({ directory, controlPlane: { admin } }) {
  const [cert, key] = ['crt', 'key'].map((type) => readFileSync(join(directory, `apiserver.${type}`)));
  const agent = new Agent({ keepAlive: true, ca: cert });
  const ask = async ({ url, method, headers }, body) =>
    (await once(request(new URL(url, admin.cluster.server), { method, headers, agent }).end(body), 'response'))[0];

  const watch = async (incoming, response) => {
    await front.holdWatches;
    const answer = await ask(incoming);
    // The client may have gone while the server was asked, and its `close` is then past.
    if (response.destroyed) return void answer.destroy();
    const open = { answer, response, silent: false };
    front.watches.add(open);
    response.writeHead(answer.statusCode, answer.headers).flushHeaders();
    response.on('close', () => front.watches.delete(open) && answer.destroy());
    try {
      for await (const chunk of answer) {
        if (open.silent || response.writableEnded) continue;
        if (chunk.includes('"code":410')) front.expiredWatches++;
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
    const afterwards = await front.meddle?.(call, response);
    if (response.writableEnded) return;
    const answer = await ask(incoming, body);
    const content = await text(answer);
    if (method !== 'GET' && !url.includes('dryRun=')) front.writes.push({ ...call, status: answer.statusCode });
    afterwards?.(answer);
    if (!response.headersSent) response.writeHead(answer.statusCode, answer.headers).end(content);
  };

  const server = createServer({ cert, key }, (incoming, response) => {
    (incoming.url.includes('watch=true') ? watch : serve)(incoming, response).catch(() => response.destroy());
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const front = {
    kubeconfig: join(directory, 'front'),
    meddle: undefined,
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
  writeKubeconfig(front.kubeconfig, [{ ...admin, cluster }]);
  return front;
}
