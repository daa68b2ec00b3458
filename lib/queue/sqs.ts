import { Agent } from 'node:https';
import {
  GetQueueAttributesCommand,
  type Message,
  ReceiveMessageCommand,
  SendMessageBatchCommand,
  type SendMessageBatchRequestEntry,
  SQSClient,
  type SQSClientConfig,
} from '@aws-sdk/client-sqs';
import pLimit from 'p-limit';
import { messageOf } from '../api/errors.ts';
import { closeIdleSockets } from '../net/idle-sockets.ts';

/** One message to send. */
export type Entry = Omit<SendMessageBatchRequestEntry, 'Id'>;

/** All that the runtime and the forwarder need of a queue service. The test kit has one in memory. */
export interface Transport {
  /** For each entry, why it was not accepted, or undefined if it was. Never throws. */
  send(queue: string, entries: readonly Entry[], signal?: AbortSignal): Promise<(string | undefined)[]>;
}

export interface QueueState {
  arn: string;
  /** SQS gives all three counts only approximately. */
  visible: number;
  inFlight: number;
  delayed: number;
}

/** The most messages that SQS takes or returns in one call. */
export const BATCH_LIMIT = 10;
/** Ten messages of this size fit in a batch's 1 MiB, with their attributes. */
const SMALL_MESSAGE_BYTES = 64 * 1024;
const CALL_TIMEOUT_MS = 10_000;
/**
 * The most batches that one client has in flight. Thousands at once would take the processor from
 * all other I/O, and would use up their time-outs while they wait for a connection.
 */
export const SENDS_IN_FLIGHT = 25;

export function inBatches<T>(items: readonly T[]): T[][] {
  return Array.from({ length: Math.ceil(items.length / BATCH_LIMIT) }, (_, index) =>
    items.slice(index * BATCH_LIMIT, (index + 1) * BATCH_LIMIT),
  );
}

/** One deployment's queues in SQS, by name. */
export class Sqs implements Transport {
  readonly client: SQSClient;
  readonly #baseUrl: string;
  readonly #agent = new Agent({ keepAlive: true });
  readonly #limit = pLimit(SENDS_IN_FLIGHT);

  constructor(baseUrl: string, config: SQSClientConfig = {}) {
    this.#baseUrl = baseUrl;
    this.client = new SQSClient({
      // Otherwise the SDK calls the host in the queue's URL, whatever endpoint it was given.
      useQueueUrlAsEndpoint: false,
      requestHandler: { httpsAgent: this.#agent },
      ...config,
    });
  }

  url(queue: string): string {
    return `${this.#baseUrl}/${queue}`;
  }

  /** Prepares one call: it drops old connections, and returns a time-out, since the SDK has none. */
  callOptions(signal?: AbortSignal, extraMs = 0): { abortSignal: AbortSignal } {
    closeIdleSockets(this.#agent);
    const timeout = AbortSignal.timeout(CALL_TIMEOUT_MS + extraMs);
    return { abortSignal: signal ? AbortSignal.any([signal, timeout]) : timeout };
  }

  async send(queue: string, entries: readonly Entry[], signal?: AbortSignal): Promise<(string | undefined)[]> {
    // The limit on size is for a whole batch, so large messages go one by one.
    const isSmall = ({ MessageBody = '' }: Entry): boolean => Buffer.byteLength(MessageBody) < SMALL_MESSAGE_BYTES;
    const batches = inBatches(entries).flatMap((batch) => (batch.every(isSmall) ? [batch] : batch.map((one) => [one])));
    return (await this.#limit.map(batches, (batch) => this.#sendBatch(queue, batch, signal))).flat();
  }

  async receive(
    queue: string,
    { waitSeconds, holdSeconds, signal }: { waitSeconds: number; holdSeconds?: number; signal?: AbortSignal },
  ): Promise<Message[]> {
    const command = new ReceiveMessageCommand({
      QueueUrl: this.url(queue),
      MaxNumberOfMessages: BATCH_LIMIT,
      WaitTimeSeconds: waitSeconds,
      VisibilityTimeout: holdSeconds,
      MessageAttributeNames: ['All'],
      MessageSystemAttributeNames: ['All'],
    });
    return (await this.client.send(command, this.callOptions(signal, waitSeconds * 1000))).Messages ?? [];
  }

  async readState(queue: string): Promise<QueueState> {
    const command = new GetQueueAttributesCommand({ QueueUrl: this.url(queue), AttributeNames: ['All'] });
    const { Attributes = {} } = await this.client.send(command, this.callOptions());
    return {
      arn: Attributes.QueueArn ?? '',
      visible: Number(Attributes.ApproximateNumberOfMessages),
      inFlight: Number(Attributes.ApproximateNumberOfMessagesNotVisible),
      delayed: Number(Attributes.ApproximateNumberOfMessagesDelayed),
    };
  }

  async #sendBatch(queue: string, batch: Entry[], signal: AbortSignal | undefined): Promise<(string | undefined)[]> {
    const Entries = batch.map((entry, index) => ({ ...entry, Id: String(index) }));
    try {
      const command = new SendMessageBatchCommand({ QueueUrl: this.url(queue), Entries });
      const { Successful, Failed } = await this.client.send(command, this.callOptions(signal));
      // Part of a batch can fail under HTTP 200, so an entry counts as sent only if it is listed as
      // such.
      return Entries.map(({ Id }) => {
        if (Successful?.some((entry) => entry.Id === Id)) return undefined;
        const failure = Failed?.find((entry) => entry.Id === Id);
        return `SQS did not accept a message for ${queue}: ${failure?.Message ?? failure?.Code ?? 'no reason given'}`;
      });
    } catch (error) {
      return batch.map(() => `Could not send to ${queue}: ${messageOf(error)}`);
    }
  }
}
