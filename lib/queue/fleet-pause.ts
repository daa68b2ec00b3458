// The fleet pause, which stops reconciles in one cluster or in all. It is stored as tags on the
// timer queue. That way it needs no database, works when no cluster answers, and can be set with
// the AWS credentials that whoever is on call already has for the dead letters.
import { ListQueueTagsCommand, TagQueueCommand, UntagQueueCommand } from '@aws-sdk/client-sqs';
import { timerQueues } from './names.ts';
import type { Sqs } from './sqs.ts';

/** A pause of one cluster, or of every cluster if `cluster` is undefined. */
export interface Pause {
  cluster: string | undefined;
  since: string;
}

const TAG = 'outrigger:paused';

/**
 * How long a function caches the pauses, and so how long a new pause may take to have effect. The
 * cache is needed because SQS allows an account only 30 calls about tags a second.
 */
export const PAUSE_DELAY_MS = 2000;

/** How long the cached pauses are still used while SQS fails to return newer ones. */
const MAX_STALE_MS = 60_000;

export function isPaused(pauses: readonly Pause[], cluster: string): boolean {
  return pauses.some((pause) => pause.cluster === undefined || pause.cluster === cluster);
}

export class FleetPause {
  readonly #sqs: Sqs;
  readonly #url: string;
  #cached: { pauses: Pause[]; at: number } | undefined;

  constructor(sqs: Sqs, deployment: string) {
    this.#sqs = sqs;
    this.#url = sqs.url(timerQueues(deployment).queue);
  }

  async read(signal?: AbortSignal): Promise<Pause[]> {
    const command = new ListQueueTagsCommand({ QueueUrl: this.#url });
    const { Tags = {} } = await this.#sqs.client.send(command, this.#sqs.callOptions(signal));
    return Object.entries(Tags)
      .filter(([tag]) => tag === TAG || tag.startsWith(`${TAG}:`))
      .map(([tag, since]) => ({ cluster: tag.slice(TAG.length + 1) || undefined, since }));
  }

  /** Like `read`, but cached. Throws if SQS fails and the cache is empty or too old to rely on. */
  async readCached(signal: AbortSignal): Promise<Pause[]> {
    const at = Date.now();
    if (this.#cached && at - this.#cached.at < PAUSE_DELAY_MS) return this.#cached.pauses;
    try {
      this.#cached = { pauses: await this.read(signal), at };
    } catch (error) {
      if (!this.#cached || at - this.#cached.at > MAX_STALE_MS) throw error;
    }
    return this.#cached.pauses;
  }

  /** A queue has at most 50 tags, which limits how many clusters can be paused individually. */
  async pause(cluster: string | undefined, since: string): Promise<void> {
    const command = new TagQueueCommand({ QueueUrl: this.#url, Tags: { [tagOf(cluster)]: since } });
    await this.#sqs.client.send(command, this.#sqs.callOptions());
  }

  /**
   * Ends exactly these pauses. `undefined` ends the pause of all clusters, but not those of single
   * ones.
   */
  async resume(clusters: readonly (string | undefined)[]): Promise<void> {
    if (clusters.length === 0) return;
    const command = new UntagQueueCommand({ QueueUrl: this.#url, TagKeys: clusters.map(tagOf) });
    await this.#sqs.client.send(command, this.#sqs.callOptions());
  }
}

function tagOf(cluster: string | undefined): string {
  return cluster === undefined ? TAG : `${TAG}:${cluster}`;
}
