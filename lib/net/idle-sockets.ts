// What the clients of Kubernetes and SQS share: an age limit for kept-alive connections.
import type { Agent } from 'node:http';
import type { Duplex } from 'node:stream';

/**
 * Load balancers and NAT gateways forget an idle connection, an Application Load Balancer after
 * 60 s by default. A request on such a connection may get no answer at all.
 */
export const MAX_IDLE_MS = 50_000;

/** For each agent, since when each of its sockets has been idle. */
const idleTimes = new WeakMap<Agent, WeakMap<Duplex, number>>();

/**
 * Closes the agent's connections that have been idle for at least `ms`. Call it before each request,
 * including the first. It goes by the wall clock, because no timer runs while Lambda keeps an
 * instance frozen.
 */
export function closeIdleSockets(agent: Agent, ms: number = MAX_IDLE_MS): void {
  const idleSince = idleTimes.get(agent) ?? new WeakMap<Duplex, number>();
  if (!idleTimes.has(agent)) {
    idleTimes.set(agent, idleSince);
    agent.on('free', (socket: Duplex) => idleSince.set(socket, Date.now()));
  }
  for (const socket of Object.values(agent.freeSockets).flat()) {
    if (!socket || Date.now() - (idleSince.get(socket) ?? 0) < ms) continue;
    socket.destroy();
    // This takes it out of the pool now. Otherwise it stays there until it has closed.
    socket.emit('agentRemove');
  }
}
