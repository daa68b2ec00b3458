// Outrigger's Kubernetes client. A `Cluster` holds what is worth keeping between invocations, and
// hands out clients that share it. `client/` makes the requests, `auth/` finds the credentials for
// them, `watch.ts` follows the objects of a kind, and `yaml/` reads and writes files as kubectl
// does.

import { isStatus } from '../api/errors.ts';
import { groupOf, type Kind } from '../api/object.ts';
import type { CredentialSource } from './auth/credentials.ts';
import { type ClientScope, KubeClient } from './client/client.ts';
import { Connection, type ConnectionOptions } from './client/connection.ts';
import { Discovery } from './client/discovery.ts';

/**
 * One cluster's open connections and cached discovery. Nothing is contacted until the first
 * request.
 */
export class Cluster {
  readonly name: string;
  readonly connection: Connection;
  readonly #discovery: Discovery;

  constructor(name: string, credentials: CredentialSource, options?: ConnectionOptions) {
    this.name = name;
    this.connection = new Connection(name, credentials, options);
    this.#discovery = new Discovery(this.connection);
  }

  /**
   * Creates a client. This is cheap, because all clients share the cluster's connections and
   * discovery.
   */
  client(scope: ClientScope = {}): KubeClient {
    return new KubeClient(this.connection, this.#discovery, scope);
  }

  listKinds(group: string): Promise<Kind[]> {
    return this.#discovery.listKinds(group);
  }

  /**
   * Whether the error of a failed list proves that the cluster does not serve the kind. A 404 alone
   * might come from a proxy, so this asks discovery to confirm it.
   */
  async provesUnserved(error: unknown, kind: Kind<unknown>, signal: AbortSignal): Promise<boolean> {
    if (!isStatus(error, 404)) return false;
    return this.#discovery.findAnyVersion(groupOf(kind), kind.kind, signal).then(
      (served) => !served,
      () => false,
    );
  }
}
