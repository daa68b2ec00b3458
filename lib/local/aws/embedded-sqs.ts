import { CreateQueueCommand } from '@aws-sdk/client-sqs';
import { buildApp } from 'fauxqs';
import { type FunctionSpec, queuesOf } from '../../deploy/topology.ts';
import { Sqs } from '../../queue/sqs.ts';
import { LOOPBACK } from '../process/ports.ts';

const REGION = 'us-east-1';
const DUMMY_KEY = 'outrigger-local';
const PART_IN_SIGNATURE = new RegExp(`Credential=${DUMMY_KEY}-([^/]+)/`);
const RETURNS_QUEUE_URLS = /\.(CreateQueue|GetQueueUrl|ListQueues|ListDeadLetterSourceQueues)$/;

/** SQS on a free loopback port, in this process and in memory. */
export class EmbeddedSqs implements AsyncDisposable {
  /** While true, every new request has its connection cut. Messages are kept. */
  down = false;
  /** Called with each request that is served, such as `SendMessageBatch` and its input. */
  onRequest: ((action: string, input: unknown) => void) | undefined;
  /**
   * Like `onRequest`, for requests signed with a key from `envOf`, which tells which part made
   * them.
   */
  onCallOf: ((part: string, action: string, input: unknown) => void) | undefined;
  readonly #app = buildApp({ logger: false, defaultRegion: REGION });
  #endpoint = '';

  async listen(): Promise<void> {
    this.#app.addHook('preHandler', async (request, reply) => {
      if (this.down) return void reply.hijack().raw.destroy();
      const action = String(request.headers['x-amz-target']).replace('AmazonSQS.', '');
      this.onRequest?.(action, request.body);
      const [, part] = PART_IN_SIGNATURE.exec(request.headers.authorization ?? '') ?? [];
      if (part) this.onCallOf?.(part, action, request.body);
    });
    // The emulator names a host under `localhost` in its queue URLs. A stock SQS client sends to that
    // host, and many resolvers do not know it.
    this.#app.addHook('onSend', async (request, _, payload) =>
      RETURNS_QUEUE_URLS.test(String(request.headers['x-amz-target'])) && typeof payload === 'string'
        ? payload.replace(/http:\/\/sqs\.[a-z\d-]+\.localhost:\d+/g, this.#endpoint)
        : payload,
    );
    this.#endpoint = await this.#app.listen({ host: LOOPBACK, port: 0 });
  }

  get queueBaseUrl(): string {
    return `${this.#endpoint}/000000000000`;
  }

  /**
   * Environment variables that point an AWS SDK here, with dummy keys, so that it cannot reach the
   * real AWS.
   */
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

  /** Like `env`, with an access key that identifies one part of the deployment, such as a function. */
  envOf(part: string): Record<string, string> {
    return { ...this.env, AWS_ACCESS_KEY_ID: `${DUMMY_KEY}-${part}` };
  }

  connect(): Sqs {
    return new Sqs(this.queueBaseUrl, {
      endpoint: this.#endpoint,
      region: REGION,
      credentials: { accessKeyId: DUMMY_KEY, secretAccessKey: DUMMY_KEY },
      // These override the user's own AWS config, which could otherwise conflict with a loopback
      // endpoint.
      defaultsMode: 'standard',
      useFipsEndpoint: false,
      useDualstackEndpoint: false,
    });
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.#app.close();
  }
}

/** Creates the queues of these functions, with the same attributes and redrive policies as on AWS. */
export async function createQueues(sqs: Sqs, functions: readonly FunctionSpec[]): Promise<void> {
  for (const { name, attributes, redrive } of queuesOf(functions)) {
    const Attributes = Object.fromEntries(Object.entries(attributes).map(([key, value]) => [key, String(value)]));
    if (redrive) {
      const { arn } = await sqs.readState(redrive.queue);
      Attributes.RedrivePolicy = JSON.stringify({ deadLetterTargetArn: arn, maxReceiveCount: redrive.maxReceiveCount });
    }
    await sqs.client.send(new CreateQueueCommand({ QueueName: name, Attributes }), sqs.callOptions());
  }
}
