import { once } from 'node:events';
import { createServer, type Server } from 'node:http';
import { ConfigError, messageOf } from '../../api/errors.ts';
import type { ForwarderHealth } from './forwarder.ts';

/**
 * `/healthz` answers 200 as long as the process does: a restart mends neither a cluster nor SQS, and would drop the
 * pending keys. `/readyz` answers 200 or 503. Both bodies say how each watch is doing.
 */
export async function serveHealth(health: () => ForwarderHealth, host: string, port: number): Promise<Server> {
  const server = createServer((request, response) => {
    const [path] = (request.url ?? '').split('?');
    if (path !== '/healthz' && path !== '/readyz') {
      response.writeHead(404).end('Try /healthz or /readyz.\n');
      return;
    }
    const now = health();
    response.writeHead(path === '/healthz' || now.ready ? 200 : 503, { 'content-type': 'application/json' });
    response.end(`${JSON.stringify(now)}\n`);
  });
  try {
    await once(server.listen(port, host), 'listening');
  } catch (error) {
    throw new ConfigError(`Cannot serve health checks: ${messageOf(error)}. Choose another --health-address.`);
  }
  return server;
}
