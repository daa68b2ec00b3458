import { isStatus } from '../api/errors.ts';
import { groupOf, type Kind } from '../api/object.ts';
import type { CredentialSource } from './auth/credentials.ts';
import { KubeClient, type Scope } from './client/client.ts';
import { Connection, type ConnectionOptions } from './client/connection.ts';
import { Discovery } from './client/discovery.ts';

/** What is worth keeping about a cluster between invocations: its connections and its discovery. */
export class Cluster {
  readonly name: string;
  readonly connection: Connection;
  readonly #discovery: Discovery;

  constructor(name: string, credentials: CredentialSource, options?: ConnectionOptions) {
    this.name = name;
    this.connection = new Connection(name, credentials, options);
    this.#discovery = new Discovery(this.connection);
  }

  /** Clients are cheap: they share the cluster's connections. */
  client(scope: Scope = {}): KubeClient {
    return new KubeClient(this.connection, this.#discovery, scope);
  }

  /** Whether a failed list means that the cluster has no such kind. A 404 alone might come from a proxy. */
  async provesUnserved(error: unknown, kind: Kind<unknown>, signal: AbortSignal): Promise<boolean> {
    if (!isStatus(error, 404)) return false;
    return this.#discovery.findAnyVersion(groupOf(kind), kind.kind, signal).then(
      (served) => !served,
      () => false,
    );
  }
}
