import { CreateQueueCommand } from '@aws-sdk/client-sqs';
import { buildApp } from 'fauxqs';
import { type FunctionSpec, MAX_RECEIVE_COUNT, RETENTION_SECONDS, visibilitySeconds } from '../../infra/topology.ts';
import { isFifo } from '../queue/names.ts';
import { Sqs } from '../queue/sqs.ts';
import { LOOPBACK } from './ports.ts';

const REGION = 'us-east-1';
const DUMMY_KEY = 'outrigger-local';

/** SQS on a free loopback port, in this process and in memory. */
export class EmbeddedSqs implements AsyncDisposable {
  /** While true, every new request has its connection cut. Messages are kept. */
  down = false;
  /** Called with each request that is served, such as `SendMessageBatch` and its input. */
  onRequest: ((action: string, input: unknown) => void) | undefined;
  readonly #app = buildApp({ logger: false, defaultRegion: REGION });
  #endpoint = '';

  async listen(): Promise<void> {
    this.#app.addHook('preHandler', async (request, reply) => {
      if (this.down) reply.hijack().raw.destroy();
      else this.onRequest?.(String(request.headers['x-amz-target']).replace('AmazonSQS.', ''), request.body);
    });
    this.#endpoint = await this.#app.listen({ host: LOOPBACK, port: 0 });
  }

  get queueBaseUrl(): string {
    return `${this.#endpoint}/000000000000`;
  }

  /** What points an AWS SDK here, and nowhere else. */
  get env(): Record<string, string> {
    return {
      AWS_ENDPOINT_URL: this.#endpoint,
      AWS_ENDPOINT_URL_SQS: this.#endpoint,
      AWS_REGION: REGION,
      AWS_ACCESS_KEY_ID: DUMMY_KEY,
      AWS_SECRET_ACCESS_KEY: DUMMY_KEY,
      AWS_EC2_METADATA_DISABLED: 'true',
    };
  }

  connect(): Sqs {
    return new Sqs(this.queueBaseUrl, {
      endpoint: this.#endpoint,
      region: REGION,
      credentials: { accessKeyId: DUMMY_KEY, secretAccessKey: DUMMY_KEY },
      // Whatever the user's own AWS config says.
      defaultsMode: 'standard',
      useFipsEndpoint: false,
      useDualstackEndpoint: false,
    });
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.#app.close();
  }
}

export async function createQueues(sqs: Sqs, functions: readonly FunctionSpec[]): Promise<void> {
  const create = (QueueName: string, attributes: Record<string, string> = {}): Promise<unknown> => {
    const fifo = { FifoQueue: 'true', DeduplicationScope: 'messageGroup', FifoThroughputLimit: 'perMessageGroupId' };
    const Attributes = {
      MessageRetentionPeriod: String(RETENTION_SECONDS),
      ...(isFifo(QueueName) && fifo),
      ...attributes,
    };
    return sqs.client.send(new CreateQueueCommand({ QueueName, Attributes }), sqs.limit());
  };
  for (const spec of functions) {
    if (spec.trigger.type !== 'queue') continue;
    const { queue, deadLetters } = spec.trigger.lane;
    await create(deadLetters);
    await create(queue, {
      VisibilityTimeout: String(visibilitySeconds(spec)),
      RedrivePolicy: JSON.stringify({
        deadLetterTargetArn: (await sqs.state(deadLetters)).arn,
        maxReceiveCount: MAX_RECEIVE_COUNT,
      }),
    });
  }
}
