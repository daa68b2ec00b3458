import { once } from 'node:events';
import { createServer, type Server } from 'node:http';
import { ConfigError, messageOf } from '../../api/errors.ts';
import type { ForwarderHealth } from './forwarder.ts';

/**
 * Serves the forwarder's health checks. `/healthz` answers 200 as long as the process responds: a
 * restart would fix neither a cluster nor SQS, and would drop the pending requests. `/readyz`
 * answers 200 or 503. The body of both says how each watch is doing.
 */
export async function serveHealth(health: () => ForwarderHealth, host: string, port: number): Promise<Server> {
  const server = createServer((request, response) => {
    const [path] = (request.url ?? '').split('?');
    if (path !== '/healthz' && path !== '/readyz') {
      response.writeHead(404).end('Try /healthz or /readyz.\n');
      return;
    }
    const current = health();
    response.writeHead(path === '/healthz' || current.ready ? 200 : 503, { 'content-type': 'application/json' });
    response.end(`${JSON.stringify(current)}\n`);
  });
  try {
    await once(server.listen(port, host), 'listening');
  } catch (error) {
    throw new ConfigError(`Cannot serve health checks: ${messageOf(error)}. Choose another --health-address.`);
  }
  return server;
}
