import type { SQSRecord } from 'aws-lambda';
import { toSqsRecord } from '../local/aws/triggers.ts';
import type { Entry, Transport } from '../queue/sqs.ts';

interface Stored {
  record: SQSRecord;
  visibleAt: number;
}

const DEDUPLICATION_MS = 5 * 60_000;

/**
 * In-memory queues with SQS's delays and deduplication, on the caller's clock. The embedded SQS
 * cannot be used here, because it counts delays in real time. A message is removed when it is
 * taken, so there are no visibility time-outs and no locks on message groups.
 */
export class ClockedQueues implements Transport {
  readonly #now: () => number;
  readonly #queues = new Map<string, Stored[]>();
  readonly #sentAt = new Map<string, number>();
  #count = 0;

  constructor(now: () => number) {
    this.#now = now;
  }

  async send(queue: string, entries: readonly Entry[]): Promise<undefined[]> {
    for (const entry of entries) if (!this.#isRepeat(queue, entry)) this.#store(queue, entry);
    return entries.map(() => undefined);
  }

  /** When the first message is or becomes visible. Infinity for an empty queue. */
  nextAt(queue: string): number {
    return this.#stored(queue).reduce((first, { visibleAt }) => Math.min(first, visibleAt), Infinity);
  }

  /** Every message, delayed or not. */
  peek(queue: string): SQSRecord[] {
    return this.#stored(queue).map(({ record }) => record);
  }

  /** Removes and returns the visible messages that are wanted. */
  take(queue: string, wanted: (record: SQSRecord) => boolean = () => true): SQSRecord[] {
    const now = this.#now();
    const { taken = [], left = [] } = Object.groupBy(this.#stored(queue), ({ record, visibleAt }) =>
      visibleAt <= now && wanted(record) ? 'taken' : 'left',
    );
    this.#queues.set(queue, left);
    return taken.map(({ record }) => record);
  }

  /** Moves every message to another queue, as a redrive does. */
  move(from: string, to: string): void {
    this.#queues.set(to, [...this.#stored(to), ...this.#stored(from)]);
    this.#queues.delete(from);
  }

  #stored(queue: string): Stored[] {
    return this.#queues.get(queue) ?? [];
  }

  #isRepeat(queue: string, { MessageDeduplicationId }: Entry): boolean {
    if (MessageDeduplicationId === undefined) return false;
    const id = `${queue} ${MessageDeduplicationId}`;
    if (this.#now() - (this.#sentAt.get(id) ?? -Infinity) < DEDUPLICATION_MS) return true;
    this.#sentAt.set(id, this.#now());
    return false;
  }

  #store(queue: string, { MessageBody, MessageGroupId, MessageAttributes, DelaySeconds = 0 }: Entry): void {
    const message = {
      MessageId: String(++this.#count),
      Body: MessageBody,
      Attributes: { MessageGroupId },
      MessageAttributes,
    };
    const stored = { record: toSqsRecord(message, queue), visibleAt: this.#now() + DelaySeconds * 1000 };
    const messages = this.#stored(queue);
    messages.push(stored);
    this.#queues.set(queue, messages);
  }
}
