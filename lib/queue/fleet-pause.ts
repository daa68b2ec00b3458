// The brake. It is kept as tags on the timer queue: there it needs no store of our own, no cluster that answers, and no
// credentials beyond those that whoever is on call has for the dead letters.
import { ListQueueTagsCommand, TagQueueCommand, UntagQueueCommand } from '@aws-sdk/client-sqs';
import { timerQueues } from './names.ts';
import type { Sqs } from './sqs.ts';

/** One pause. With no cluster, it is of them all. */
export interface Pause {
  cluster: string | undefined;
  since: string;
}

const TAG = 'outrigger:paused';

/** How long a function goes on with what it last read. SQS allows an account 30 calls about tags a second. */
export const PAUSE_DELAY_MS = 2000;

/** How long an answer stands while SQS gives no other. */
const STALE_MS = 60_000;

export function isPaused(pauses: readonly Pause[], cluster: string): boolean {
  return pauses.some((pause) => pause.cluster === undefined || pause.cluster === cluster);
}

export class FleetPause {
  readonly #sqs: Sqs;
  readonly #url: string;
  #known: { pauses: Pause[]; at: number } | undefined;

  constructor(sqs: Sqs, deployment: string) {
    this.#sqs = sqs;
    this.#url = sqs.url(timerQueues(deployment).queue);
  }

  async read(signal?: AbortSignal): Promise<Pause[]> {
    const command = new ListQueueTagsCommand({ QueueUrl: this.#url });
    const { Tags = {} } = await this.#sqs.client.send(command, this.#sqs.limit(signal));
    return Object.entries(Tags)
      .filter(([tag]) => tag === TAG || tag.startsWith(`${TAG}:`))
      .map(([tag, since]) => ({ cluster: tag.slice(TAG.length + 1) || undefined, since }));
  }

  /** As `read`, at most `BRAKE_DELAY_MS` old unless SQS is refusing. Throws if there is no recent answer at all. */
  async recent(signal: AbortSignal): Promise<Pause[]> {
    const at = Date.now();
    if (this.#known && at - this.#known.at < PAUSE_DELAY_MS) return this.#known.pauses;
    try {
      this.#known = { pauses: await this.read(signal), at };
    } catch (error) {
      if (!this.#known || at - this.#known.at > STALE_MS) throw error;
    }
    return this.#known.pauses;
  }

  /** A queue has at most 50 tags, and so about as many clusters can be paused one by one. */
  async pause(cluster: string | undefined, since: string): Promise<void> {
    const command = new TagQueueCommand({ QueueUrl: this.#url, Tags: { [tagOf(cluster)]: since } });
    await this.#sqs.client.send(command, this.#sqs.limit());
  }

  /** Ends exactly these pauses. */
  async resume(clusters: readonly (string | undefined)[]): Promise<void> {
    if (clusters.length === 0) return;
    const command = new UntagQueueCommand({ QueueUrl: this.#url, TagKeys: clusters.map(tagOf) });
    await this.#sqs.client.send(command, this.#sqs.limit());
  }
}

function tagOf(cluster: string | undefined): string {
  return cluster === undefined ? TAG : `${TAG}:${cluster}`;
}
