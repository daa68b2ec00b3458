import { ConfigError } from '../../api/errors.ts';
import type { Settings } from '../../core/settings.ts';
import type { Secrets } from '../../secrets/secrets.ts';
import { usableSecret } from './token.ts';

/** How long secrets are cached, and so how long a withdrawn secret keeps working. */
const CACHE_MS = 60_000;
/**
 * A credential that does not match has the secrets fetched again, but at most this often. That
 * limits what wrong tokens cost in calls to Secrets Manager. A new secret may be refused for this
 * long.
 */
const MIN_REFRESH_MS = 5000;

/** Each cluster's current secret and the one before it, so that both work during a rotation. */
export class Keyring {
  readonly #store: Secrets;
  readonly #prefix: string;
  readonly #now: () => number;
  readonly #cached = new Map<string, { at: number; secrets: Promise<string[]> }>();

  constructor(store: Secrets, { settings: { webhook }, now }: { settings: Settings; now(): number }) {
    if (!webhook) throw new ConfigError('The settings have no webhook.secretPrefix. Add webhook: {} to the stage.');
    this.#store = store;
    this.#prefix = webhook.secretPrefix;
    this.#now = now;
  }

  /**
   * Whether one of the cluster's secrets matches. Throws if they cannot be read, since then we
   * cannot tell.
   */
  async accepts(cluster: string, matches: (secret: string) => boolean): Promise<boolean> {
    const cached = await this.#secrets(cluster, CACHE_MS).catch((): string[] => []);
    return cached.some(matches) || (await this.#secrets(cluster, MIN_REFRESH_MS)).some(matches);
  }

  #secrets(cluster: string, maxAgeMs: number): Promise<string[]> {
    const cached = this.#cached.get(cluster);
    if (cached && this.#now() - cached.at < maxAgeMs) return cached.secrets;
    const secrets = this.#fetch(`${this.#prefix}${cluster}`);
    this.#cached.set(cluster, { at: this.#now(), secrets });
    return secrets;
  }

  async #fetch(id: string): Promise<string[]> {
    const [current, previous] = await Promise.all([
      this.#store.read(id, 'AWSCURRENT'),
      this.#store.read(id, 'AWSPREVIOUS'),
    ]);
    if (current === undefined) return [];
    const secrets = [usableSecret(id, current)];
    try {
      return [...secrets, usableSecret(id, previous ?? '')];
    } catch {
      // There is no previous secret, or it was too short, which may be why it was replaced.
      return secrets;
    }
  }
}
