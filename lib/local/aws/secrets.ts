import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type IncomingMessage } from 'node:http';
import { json } from 'node:stream/consumers';
import { freePort, LOOPBACK } from '../process/ports.ts';

/** Stands in for Secrets Manager on loopback. It serves `GetSecretValue` and nothing else. */
export class EmbeddedSecrets implements Disposable {
  /** While true, every request has its connection cut. */
  down = false;
  /** How many reads it has served. */
  reads = 0;
  endpoint = '';
  readonly #stages = new Map<string, Record<string, string | undefined>>();
  readonly #server = createServer(async (request, response) => {
    if (this.down) return void response.destroy();
    const [status, body] = await this.#answer(request).catch(() => failure('SerializationException'));
    response.writeHead(status, { 'content-type': 'application/x-amz-json-1.1' }).end(JSON.stringify(body));
  });

  async listen(): Promise<void> {
    const port = await freePort();
    await once(this.#server.listen(port, LOOPBACK), 'listening');
    this.endpoint = `http://${LOOPBACK}:${port}`;
  }

  /** As `PutSecretValue` does, this makes the current version the previous one. */
  put(id: string, value: string = randomBytes(24).toString('hex')): string {
    this.#stages.set(id, { AWSCURRENT: value, AWSPREVIOUS: this.#stages.get(id)?.AWSCURRENT });
    return value;
  }

  current(id: string): string | undefined {
    return this.#stages.get(id)?.AWSCURRENT;
  }

  [Symbol.dispose](): void {
    this.#server.close().closeAllConnections();
  }

  async #answer(request: IncomingMessage): Promise<[number, object]> {
    if (request.headers['x-amz-target'] !== 'secretsmanager.GetSecretValue')
      return failure('UnknownOperationException');
    const { SecretId = '', VersionStage = 'AWSCURRENT' } = (await json(request)) as Record<string, string>;
    this.reads++;
    const SecretString = this.#stages.get(SecretId)?.[VersionStage];
    if (typeof SecretString !== 'string') return failure('ResourceNotFoundException');
    return [200, { Name: SecretId, SecretString, VersionStages: [VersionStage] }];
  }
}

function failure(type: string): [number, object] {
  return [400, { __type: type, message: `The embedded Secrets Manager answered ${type}.` }];
}
