import { ChangeMessageVisibilityBatchCommand, DeleteMessageBatchCommand, type Message } from '@aws-sdk/client-sqs';
import { messageOf } from '../../api/errors.ts';
import { inBatches, type Sqs } from '../sqs.ts';

/** How long messages stay hidden after their holder has been killed. */
export const HOLD_SECONDS = 30;
const CALLS_AT_ONCE = 4;

/**
 * SQS has no peek: to read a queue is to hide its messages. A hold keeps them hidden for as long as it lasts, so that
 * each is read once, and must be ended with `release`.
 */
export class Hold {
  readonly #sqs: Sqs;
  readonly #queue: string;
  readonly #seconds: number;
  readonly #held = new Map<string | undefined, Message>();
  readonly #timer: NodeJS.Timeout;
  #renewal: Promise<unknown> | undefined;

  constructor(sqs: Sqs, queue: string, seconds: number = HOLD_SECONDS) {
    this.#sqs = sqs;
    this.#queue = queue;
    this.#seconds = seconds;
    const renew = (): void => {
      this.#renewal ??= this.#hideFor(seconds).finally(() => {
        this.#renewal = undefined;
      });
    };
    this.#timer = setInterval(renew, (seconds * 1000) / 3);
  }

  /** Receives until SQS has nothing new to give, and passes each new message to `onMessage`. */
  async gather(onMessage: (message: Message) => void, signal?: AbortSignal): Promise<void> {
    await sideBySide(async () => {
      // The receive itself is not aborted: its messages would be hidden with nobody to release them.
      for (let more = true; more && !signal?.aborted; ) {
        // A long poll, because a short one asks only some of SQS's servers.
        const messages = await this.#sqs.receive(this.#queue, { waitSeconds: 1, holdSeconds: this.#seconds });
        const fresh = messages.filter(({ MessageId }) => !this.#held.has(MessageId));
        // Only the newest receipt of a message works.
        for (const message of messages) this.#held.set(message.MessageId, message);
        for (const message of fresh) onMessage(message);
        more = fresh.length > 0;
      }
    });
  }

  /** Deletes up to ten held messages. For each, why it was not deleted, or undefined if it was. */
  async delete(messages: readonly Message[]): Promise<(string | undefined)[]> {
    if (messages.length === 0) return [];
    const Entries = messages.map(({ MessageId }, index) => ({
      Id: String(index),
      ReceiptHandle: this.#held.get(MessageId)?.ReceiptHandle,
    }));
    try {
      const command = new DeleteMessageBatchCommand({ QueueUrl: this.#sqs.url(this.#queue), Entries });
      const { Successful, Failed } = await this.#sqs.client.send(command, this.#sqs.limit());
      return messages.map(({ MessageId }, index) => {
        const isIt = ({ Id }: { Id: string | undefined }): boolean => Id === String(index);
        if (!Successful?.some(isIt))
          return `SQS did not delete it: ${Failed?.find(isIt)?.Message ?? 'no reason given'}`;
        this.#held.delete(MessageId);
        return undefined;
      });
    } catch (error) {
      return messages.map(() => `Could not delete from ${this.#queue}: ${messageOf(error)}`);
    }
  }

  /** Never throws. Resolves to the number of messages that stay hidden until their hold runs out. */
  async release(): Promise<number> {
    clearInterval(this.#timer);
    // A renewal that landed after the release could hide them again.
    await this.#renewal;
    return this.#hideFor(0);
  }

  async #hideFor(VisibilityTimeout: number): Promise<number> {
    let missed = this.#held.size;
    const batches = inBatches([...this.#held.values()]).values();
    await sideBySide(async () => {
      for (const batch of batches) {
        const Entries = batch.map(({ ReceiptHandle }, Id) => ({ Id: String(Id), ReceiptHandle, VisibilityTimeout }));
        const command = new ChangeMessageVisibilityBatchCommand({ QueueUrl: this.#sqs.url(this.#queue), Entries });
        const { Successful = [] } = await this.#sqs.client.send(command, this.#sqs.limit());
        missed -= Successful.length;
      }
      // Each worker stops at its first error, so that an SQS that is away does not cost a time-out per batch.
    }).catch(() => {});
    return missed;
  }
}

/** Lets every worker finish before it throws. */
async function sideBySide(worker: () => Promise<void>): Promise<void> {
  const workers = Array.from({ length: CALLS_AT_ONCE }, worker);
  await Promise.allSettled(workers);
  await Promise.all(workers);
}
