import { once } from 'node:events';
import { createServer, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import { Agent, request } from 'node:https';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import type { Credentials } from '../kube/auth/credentials.ts';
import { LOOPBACK } from '../local/process/ports.ts';
import { type ActiveFault, type Call, callOf, checkFault, type Fault, matches, refusalOf } from './faults.ts';

/**
 * A proxy on loopback between the runtime and the API server, which makes chosen calls fail. It
 * adds no credentials, so a caller has only the rights of its own token.
 */
export class FaultProxy implements Disposable {
  readonly #server: Server = createServer((incoming, response) => {
    this.#serve(incoming, response).catch(() => response.destroy());
  });
  readonly #upstream: URL;
  readonly #agent: Agent;
  readonly #faults = new Map<ActiveFault & { hits: number }, Fault>();

  constructor({ server, options: { ca, servername, rejectUnauthorized } }: Credentials) {
    this.#upstream = server;
    this.#agent = new Agent({ keepAlive: true, ca, servername, rejectUnauthorized: rejectUnauthorized ?? true });
  }

  async listen(): Promise<URL> {
    await once(this.#server.listen(0, LOOPBACK).unref(), 'listening');
    return new URL(`http://${LOOPBACK}:${(this.#server.address() as AddressInfo).port}`);
  }

  add(fault: Fault): ActiveFault {
    checkFault(fault);
    const active = { hits: 0, clear: (): void => void this.#faults.delete(active) };
    this.#faults.set(active, fault);
    return active;
  }

  [Symbol.dispose](): void {
    this.#server.close().closeAllConnections();
    this.#agent.destroy();
  }

  async #serve(incoming: IncomingMessage, response: ServerResponse): Promise<void> {
    const { method = 'GET', url = '/', headers } = incoming;
    const body = await text(incoming);
    const named = callOf(method, url);
    const call = method === 'POST' ? { ...named, name: named.name ?? JSON.parse(body).metadata?.name } : named;
    const fault = this.#takeFault(call);
    if (!fault || fault.afterEffect) {
      const path = this.#upstream.pathname.replace(/\/$/, '') + url;
      const options = { method, path, agent: this.#agent, headers: { ...headers, host: this.#upstream.host } };
      const [answer]: IncomingMessage[] = await once(request(this.#upstream, options).end(body), 'response');
      const content = answer && (await text(answer));
      if (!fault) return void response.writeHead(answer?.statusCode ?? 502, answer?.headers).end(content);
    }
    const { status = 500, message } = fault;
    // The connection is cut after the first byte. Cut any earlier, it would look like a stale
    // kept-alive connection, and the client would silently repeat the request.
    if (status === 'unreachable') response.write('{', () => response.destroy());
    else response.writeHead(status).end(JSON.stringify(refusalOf(status, message, call)));
  }

  /** Returns the first fault that matches the call, and counts the hit against its `times`. */
  #takeFault(call: Call): Fault | undefined {
    const [active, fault] = this.#faults.entries().find(([, each]) => matches(each, call)) ?? [];
    if (active && ++active.hits >= (fault?.times ?? 1)) active.clear();
    return fault;
  }
}
