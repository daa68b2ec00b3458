// Lets any number of function instances share one read of the fleet pause's tags.
//
// SQS allows a whole account only 30 calls about tags a second, but a standard queue takes almost any
// number of receives. So a queue holds a message with the latest reading, which an instance receives
// with a visibility time-out of 0, and thereby leaves for the others. When that reading has expired,
// the instance that manages to hide the message reads the tags and replaces it. The others find the
// queue empty, and their long poll returns the replacement.
//
// The tags remain the only truth. A reading carries its time, so a message that SQS delivers late,
// twice or never costs a call about tags, and cannot hide a pause.
import { ChangeMessageVisibilityBatchCommand, DeleteMessageBatchCommand, type Message } from '@aws-sdk/client-sqs';
import * as z from 'zod';
import type { Sqs } from './sqs.ts';

const readingSchema = z.object({
  v: z.literal(1),
  /** When the read of the tags began, in milliseconds since 1970. */
  at: z.number(),
  /** The tags of the pauses. */
  tags: z.record(z.string(), z.string()),
});

export type PauseReading = z.output<typeof readingSchema>;

/** How long the others leave the replacement to the instance that has hidden the message. */
const HOLD_SECONDS = 2;
/** The functions' clocks agree within this, so a reading from further in the future is false. */
const CLOCK_SKEW_MS = 1000;
/**
 * For each attempt that finds the queue empty, the chance that an instance stops waiting and reads
 * the tags. The queue is empty after a first deploy, and a thousand instances must not all fill it.
 */
const CHANCES_TO_READ = [1 / 100, 1 / 25, 1 / 5, 1];

export class PauseCache {
  readonly #sqs: Sqs;
  readonly #queue: string;
  readonly #readTags: (signal: AbortSignal) => Promise<PauseReading>;
  readonly #onReading: (reading: PauseReading) => void;

  /** `onReading` gets every reading that is seen, expired or not. */
  constructor(
    sqs: Sqs,
    queue: string,
    readTags: (signal: AbortSignal) => Promise<PauseReading>,
    onReading: (reading: PauseReading) => void,
  ) {
    this.#sqs = sqs;
    this.#queue = queue;
    this.#readTags = readTags;
    this.#onReading = onReading;
  }

  /** Resolves when `onReading` has had one that was made after `since`. Only a failed read of the tags rejects. */
  async refresh(since: number, signal: AbortSignal): Promise<void> {
    // If the queue fails, the tags are read without it.
    const held = await this.#awaitTurn(since, signal).catch(() => []);
    if (!held) return;
    const reading = await this.#readTags(signal);
    this.#onReading(reading);
    const [refusal] = await this.#sqs.send(this.#queue, [{ MessageBody: JSON.stringify(reading) }], signal);
    if (refusal || held.length === 0) return;
    // A message that stays is removed with the next replacement.
    const command = new DeleteMessageBatchCommand(this.#batchOf(held));
    await this.#sqs.client.send(command, this.#sqs.callOptions(signal)).catch(() => {});
  }

  /** Resolves to the messages that this instance is to replace, or to undefined if it has found a fresh one. */
  async #awaitTurn(since: number, signal: AbortSignal): Promise<Message[] | undefined> {
    const hasFresh = (messages: Message[]): boolean => {
      const readings = messages.flatMap(({ Body }) => parseReading(Body) ?? []);
      for (const reading of readings) this.#onReading(reading);
      return readings.some(({ at }) => at > since);
    };
    for (const chance of CHANCES_TO_READ) {
      const seen = await this.#sqs.receive(this.#queue, { waitSeconds: 1, holdSeconds: 0, signal });
      if (hasFresh(seen)) return undefined;
      if (seen.length === 0) {
        if (Math.random() < chance) break;
        continue;
      }
      // This is a short poll, since a long one would go on to hide the replacement.
      const held = await this.#sqs.receive(this.#queue, { waitSeconds: 0, holdSeconds: HOLD_SECONDS, signal });
      if (hasFresh(held)) {
        const command = new ChangeMessageVisibilityBatchCommand(this.#batchOf(held, { VisibilityTimeout: 0 }));
        await this.#sqs.client.send(command, this.#sqs.callOptions(signal)).catch(() => {});
        return undefined;
      }
      if (held.length > 0) return held;
    }
    return [];
  }

  #batchOf(
    messages: Message[],
    fields: object = {},
  ): { QueueUrl: string; Entries: { Id: string; ReceiptHandle: string | undefined }[] } {
    const Entries = messages.map(({ ReceiptHandle }, index) => ({ Id: String(index), ReceiptHandle, ...fields }));
    return { QueueUrl: this.#sqs.url(this.#queue), Entries };
  }
}

function parseReading(body: string | undefined): PauseReading | undefined {
  try {
    const reading = readingSchema.parse(JSON.parse(body ?? ''));
    return reading.at <= Date.now() + CLOCK_SKEW_MS ? reading : undefined;
  } catch {
    return undefined;
  }
}
