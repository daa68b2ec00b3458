import { ChangeMessageVisibilityBatchCommand, DeleteMessageBatchCommand, type Message } from '@aws-sdk/client-sqs';
import pMap from 'p-map';
import { messageOf } from '../../api/errors.ts';
import { inBatches, type Sqs } from '../sqs.ts';

/** How long messages stay hidden after their holder has been killed. */
export const HOLD_SECONDS = 30;
const CALLS_AT_ONCE = 4;

/**
 * SQS cannot show a message without hiding it from other readers for a while. A hold keeps extending
 * that time for all the messages that it has received, so that each is read only once. It must be
 * ended with `release`, which makes them visible again.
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

  /** Receives until SQS returns nothing new, and passes each new message to `onMessage`. */
  async receiveAll(onMessage: (message: Message) => void, signal?: AbortSignal): Promise<void> {
    const receiveUntilEmpty = async (): Promise<void> => {
      // A receive in flight is never aborted: its messages would be hidden with nobody to release
      // them.
      while (!signal?.aborted) {
        // This is a long poll, because a short one asks only some of SQS's servers.
        const messages = await this.#sqs.receive(this.#queue, { waitSeconds: 1, holdSeconds: this.#seconds });
        const unseen = messages.filter(({ MessageId }) => !this.#held.has(MessageId));
        // A message that was received again is stored again, since only its newest receipt handle
        // works.
        for (const message of messages) this.#held.set(message.MessageId, message);
        for (const message of unseen) onMessage(message);
        if (unseen.length === 0) return;
      }
    };
    // For the same reason, an error is thrown only when every receiver has finished.
    const receivers = Array.from({ length: CALLS_AT_ONCE }, receiveUntilEmpty);
    await Promise.allSettled(receivers);
    await Promise.all(receivers);
  }

  /**
   * Deletes up to ten held messages. Returns, for each, why it was not deleted, or undefined if it
   * was.
   */
  async delete(messages: readonly Message[]): Promise<(string | undefined)[]> {
    if (messages.length === 0) return [];
    const Entries = messages.map(({ MessageId }, index) => ({
      Id: String(index),
      ReceiptHandle: this.#held.get(MessageId)?.ReceiptHandle,
    }));
    try {
      const command = new DeleteMessageBatchCommand({ QueueUrl: this.#sqs.url(this.#queue), Entries });
      const { Successful, Failed } = await this.#sqs.client.send(command, this.#sqs.callOptions());
      return messages.map(({ MessageId }, index) => {
        const isThisEntry = ({ Id }: { Id: string | undefined }): boolean => Id === String(index);
        if (!Successful?.some(isThisEntry))
          return `SQS did not delete it: ${Failed?.find(isThisEntry)?.Message ?? 'no reason given'}`;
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

  /** Sets the visibility time-out of every held message, and resolves to how many it could not change. */
  async #hideFor(VisibilityTimeout: number): Promise<number> {
    let unchanged = this.#held.size;
    let failures = 0;
    const givenUp = new AbortController();
    const changeBatch = async (batch: Message[]): Promise<void> => {
      if (givenUp.signal.aborted) return;
      const Entries = batch.map(({ ReceiptHandle }, Id) => ({ Id: String(Id), ReceiptHandle, VisibilityTimeout }));
      const command = new ChangeMessageVisibilityBatchCommand({ QueueUrl: this.#sqs.url(this.#queue), Entries });
      try {
        const { Successful = [] } = await this.#sqs.client.send(command, this.#sqs.callOptions(givenUp.signal));
        unchanged -= Successful.length;
      } catch {
        // One failure does not stop the other batches. But if SQS is down, we give up after the
        // first round of calls, instead of waiting for a time-out on every batch.
        if (++failures === CALLS_AT_ONCE) givenUp.abort();
      }
    };
    await pMap(inBatches([...this.#held.values()]), changeBatch, { concurrency: CALLS_AT_ONCE });
    return unchanged;
  }
}
