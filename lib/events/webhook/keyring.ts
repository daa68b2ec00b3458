import { ConfigError } from '../../api/errors.ts';
import type { Settings } from '../../core/settings.ts';
import type { Secrets } from '../../secrets/secrets.ts';
import { usableSecret } from './token.ts';

/** How long a withdrawn secret goes on working. */
const FRESH_MS = 60_000;
/** How long a new one may be refused. It also bounds what wrong tokens cost in calls to Secrets Manager. */
const MIN_INTERVAL_MS = 5000;

/** Each cluster's current secret and the one before, so that a rotation has an overlap. */
export class Keyring {
  readonly #store: Secrets;
  readonly #prefix: string;
  readonly #now: () => number;
  readonly #held = new Map<string, { at: number; secrets: Promise<string[]> }>();

  constructor(store: Secrets, { settings: { webhook }, now }: { settings: Settings; now(): number }) {
    if (!webhook) throw new ConfigError('The settings have no webhook.secretPrefix. Add webhook: {} to the stage.');
    this.#store = store;
    this.#prefix = webhook.secretPrefix;
    this.#now = now;
  }

  /** Whether one of the cluster's secrets fits. Throws if they cannot be read, since that is no verdict. */
  async accepts(cluster: string, fits: (secret: string) => boolean): Promise<boolean> {
    const held = await this.#secrets(cluster, FRESH_MS).catch((): string[] => []);
    return held.some(fits) || (await this.#secrets(cluster, MIN_INTERVAL_MS)).some(fits);
  }

  #secrets(cluster: string, maxAgeMs: number): Promise<string[]> {
    const held = this.#held.get(cluster);
    if (held && this.#now() - held.at < maxAgeMs) return held.secrets;
    const secrets = this.#fetch(`${this.#prefix}${cluster}`);
    this.#held.set(cluster, { at: this.#now(), secrets });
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
      // None, or the weak one that has just been replaced.
      return secrets;
    }
  }
}
