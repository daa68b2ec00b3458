// Keeps an embedded API server from connecting to other machines. Its egress selector sends every
// connection to a webhook, an aggregated API, a kubelet or a proxied pod here, as an HTTP CONNECT
// on a Unix socket. No pod network exists, so a Service's cluster IP may be a real host on the
// user's network. Therefore only loopback addresses are let through, and no name is ever looked up
// in DNS.

import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { appendFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { connect, isIPv4, type Socket } from 'node:net';
import { join } from 'node:path';
import { LOOPBACK } from '../process/ports.ts';

/**
 * This goes in the status line of a refusal, which the API server repeats in the error that the
 * user sees.
 */
const REFUSAL =
  'No container runs on the embedded stack, and its API server calls loopback only. ' +
  'Leave this webhook out here, or give it a url on 127.0.0.1, or for admission set failurePolicy: Ignore';
const MAX_SOCKET_PATH = 100;

/**
 * Returns the addresses to try for a `host:port`, or undefined unless its text alone shows that it
 * is loopback.
 */
export function loopbackTarget(address: string): { hosts: string[]; port: number } | undefined {
  const [, host = '', digits] = /^(.+?)\.?:(\d{1,5})$/.exec(address.toLowerCase()) ?? [];
  const port = Number(digits);
  if (!(port > 0 && port < 65_536)) return undefined;
  if (isIPv4(host)) return host.startsWith('127.') ? { hosts: [host], port } : undefined;
  if (host === '[::1]') return { hosts: ['::1'], port };
  return /(^|\.)localhost$/.test(host) ? { hosts: [LOOPBACK, '::1'], port } : undefined;
}

/**
 * The proxy that the API server's egress selector points at. Its sockets never keep this process
 * alive, because a test's cluster is meant to end when the test process does.
 */
export class EgressGuard implements Disposable {
  /** Handlers by `host:port`, for connections that a stand-in answers inside this process. */
  readonly answered: Map<string, (socket: Socket) => void> = new Map();
  readonly #server = createServer().unref();
  readonly #sockets = new Set<Socket>();
  readonly #logFile: string;

  constructor(logFile: string) {
    this.#logFile = logFile;
    this.#server.on('connection', (socket) => this.#track(socket));
    this.#server.on('connect', ({ url = '' }, socket) => void this.#serve(url, socket as Socket));
  }

  /** Starts listening, and resolves to the path to pass as `--egress-selector-config-file`. */
  async listen(directory: string): Promise<string> {
    const path = join(directory, 'egress.sock');
    // A socket's path is limited to about 100 bytes. If this one is longer, use one of Linux's
    // abstract sockets, whose names begin with `@` in Go and with a NUL in Node.
    const udsName = Buffer.byteLength(path) <= MAX_SOCKET_PATH ? path : `@outrigger-${randomBytes(12).toString('hex')}`;
    await once(this.#server.listen(udsName.replace(/^@/, '\0')), 'listening');
    const connection = { proxyProtocol: 'HTTPConnect', transport: { uds: { udsName } } };
    const file = join(directory, 'egress.json');
    const configuration = {
      apiVersion: 'apiserver.k8s.io/v1beta1',
      kind: 'EgressSelectorConfiguration',
      // `controlplane` is included because a webhook's `url` counts as such traffic, and can name
      // any host.
      egressSelections: ['cluster', 'controlplane'].map((name) => ({ name, connection })),
    };
    writeFileSync(file, JSON.stringify(configuration));
    return file;
  }

  [Symbol.dispose](): void {
    this.#server.close();
    for (const socket of this.#sockets) socket.destroy();
  }

  async #serve(address: string, socket: Socket): Promise<void> {
    const answer = this.answered.get(address);
    const target = loopbackTarget(address);
    const accept = (): unknown => socket.write('HTTP/1.1 200 OK\r\n\r\n');
    const refuse = (status: string): unknown => socket.end(`HTTP/1.1 ${status}\r\ncontent-length: 0\r\n\r\n`);
    this.#log(`${answer ? 'answered' : target ? 'passed' : 'refused'} ${address}`);
    if (answer) {
      accept();
      answer(socket);
      return;
    }
    const upstream = target && (await this.#dial(target.hosts, target.port));
    if (!upstream) {
      refuse(target ? '502 connection refused' : `403 ${REFUSAL}`);
      return;
    }
    if (socket.destroyed) upstream.destroy();
    socket.on('close', () => upstream.destroy());
    upstream.on('close', () => socket.end());
    accept();
    socket.pipe(upstream).pipe(socket);
  }

  async #dial(hosts: readonly string[], port: number): Promise<Socket | undefined> {
    for (const host of hosts) {
      const socket = this.#track(connect({ host, port, noDelay: true }));
      try {
        await once(socket, 'connect');
        return socket;
      } catch {
        // `localhost` has a second address to try.
      }
    }
    return undefined;
  }

  #track(socket: Socket): Socket {
    this.#sockets.add(socket);
    // Either end may hang up at any time, and the API server reports what that means for its request.
    socket.on('error', () => {}).on('close', () => this.#sockets.delete(socket));
    return socket.unref();
  }

  #log(line: string): void {
    try {
      appendFileSync(this.#logFile, `${new Date().toISOString()} ${line}\n`);
    } catch {
      // The log folder has been removed. The guard must keep working without it.
    }
  }
}
