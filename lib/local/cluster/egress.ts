// The only way out of an embedded API server. Its egress selector sends every connection to a webhook, an aggregated
// API, a kubelet or a proxied pod here, as an HTTP CONNECT on a Unix socket. A Service's address belongs to somebody
// else on the network that this machine is in, so only loopback is let through, and no name is ever looked up.
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { appendFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { connect, isIPv4, type Socket } from 'node:net';
import { join } from 'node:path';
import { LOOPBACK } from '../process/ports.ts';

/** The API server repeats a refusal's status line in its own error, which is how this reaches the user. */
const REFUSAL =
  'No container runs on the embedded stack, and its API server calls loopback only. ' +
  'Leave this webhook out here, or give it a url on 127.0.0.1, or for admission set failurePolicy: Ignore';
const MAX_SOCKET_PATH = 100;

/** Where to connect for a `host:port`, or undefined unless it is loopback by its spelling alone. */
export function loopbackTarget(address: string): { hosts: string[]; port: number } | undefined {
  const [, host = '', digits] = /^(.+?)\.?:(\d{1,5})$/.exec(address.toLowerCase()) ?? [];
  const port = Number(digits);
  if (!(port > 0 && port < 65_536)) return undefined;
  if (isIPv4(host)) return host.startsWith('127.') ? { hosts: [host], port } : undefined;
  if (host === '[::1]') return { hosts: ['::1'], port };
  return /(^|\.)localhost$/.test(host) ? { hosts: [LOOPBACK, '::1'], port } : undefined;
}

/** It never keeps the process alive, since a test's cluster ends with the process that uses it. */
export class EgressGuard implements Disposable {
  /** Connections to these `host:port` addresses are answered in this process. */
  readonly answered: Map<string, (socket: Socket) => void> = new Map();
  readonly #server = createServer().unref();
  readonly #sockets = new Set<Socket>();
  readonly #logFile: string;

  constructor(logFile: string) {
    this.#logFile = logFile;
    this.#server.on('connection', (socket) => this.#track(socket));
    this.#server.on('connect', ({ url = '' }, socket) => void this.#serve(url, socket as Socket));
  }

  /** Resolves to the file for `--egress-selector-config-file`. */
  async listen(directory: string): Promise<string> {
    const path = join(directory, 'egress.sock');
    // A socket's path is limited to about 100 bytes. Linux also has sockets without a path, which Go spells with @.
    const udsName = Buffer.byteLength(path) <= MAX_SOCKET_PATH ? path : `@outrigger-${randomBytes(12).toString('hex')}`;
    await once(this.#server.listen(udsName.replace(/^@/, '\0')), 'listening');
    const connection = { proxyProtocol: 'HTTPConnect', transport: { uds: { udsName } } };
    const file = join(directory, 'egress.json');
    const configuration = {
      apiVersion: 'apiserver.k8s.io/v1beta1',
      kind: 'EgressSelectorConfiguration',
      // A webhook's `url` counts as `controlplane` traffic, and may well be a Service's name in DNS.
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
      // Somebody has cleared the logs away, which is no reason to stop guarding.
    }
  }
}
