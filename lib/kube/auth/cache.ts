import { ConfigError, messageOf } from '../../api/errors.ts';
import type { CredentialSource, Credentials } from './types.ts';

const DEFAULT_LIFE_MS = 60_000;

/** Keeps one cluster's credentials while they last. Concurrent requests share one load, and a failed load is not kept. */
export class CredentialCache {
  readonly #cluster: string;
  readonly #source: CredentialSource;
  #held: { loading: Promise<Credentials>; loadedAt: number; expiresAt: number } | undefined;

  constructor(cluster: string, source: CredentialSource) {
    this.#cluster = cluster;
    this.#source = source;
  }

  current(): Promise<Credentials> {
    if (this.#held && Date.now() < this.#held.expiresAt) return this.#held.loading;
    const loading = this.#source().then(
      (credentials) => {
        held.loadedAt = Date.now();
        held.expiresAt = held.loadedAt + (credentials.lifeMs ?? DEFAULT_LIFE_MS);
        return credentials;
      },
      (error: unknown) => {
        this.#held = undefined;
        throw error instanceof ConfigError
          ? error
          : new ConfigError(`The credentials for cluster ${this.#cluster} cannot be loaded: ${messageOf(error)}`);
      },
    );
    const held = { loading, loadedAt: Infinity, expiresAt: Infinity };
    this.#held = held;
    // The request that asked for them may be aborted before it waits for them.
    loading.catch(() => {});
    return loading;
  }

  /** Requests that are refused together share one reload, so that a person signs in only once. */
  discard(refused: Promise<Credentials>): void {
    if (this.#held?.loading === refused) this.#held = undefined;
  }

  /** Has long-lived credentials reloaded early, since the server's address or authority may have been rotated. */
  doubt(): void {
    if (this.#held) this.#held.expiresAt = this.#held.loadedAt + DEFAULT_LIFE_MS;
  }
}
