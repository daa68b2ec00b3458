import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { createServer, type Server } from 'node:https';
import type { LambdaFunctionURLResult } from 'aws-lambda';
import { freePort, LOOPBACK } from '../process/ports.ts';
import { createLoopbackCertificate } from './certificate.ts';

/** Lambda's limit on a request's size, which it enforces before the function is invoked. */
const PAYLOAD_LIMIT = 6 * 2 ** 20;

type Result = Exclude<LambdaFunctionURLResult, string>;

/**
 * Emulates a Lambda Function URL over HTTPS on loopback. Each request becomes an event of payload
 * format 2.0, and requests beyond `maxConcurrency` are throttled with a 429.
 */
export class FunctionUrl implements Disposable {
  /** While true, every request has its connection cut. */
  down = false;
  url = '';
  /** Invokes the function. Until it is set, every request gets a 429. */
  invoke: ((event: object) => Promise<unknown>) | undefined;
  /** As PEM. Like `url`, it is set by `listen`. */
  certificate = '';
  readonly #server: Server;
  readonly #maxConcurrency: number;
  #running = 0;

  constructor(maxConcurrency: number) {
    this.#maxConcurrency = maxConcurrency;
    this.#server = createServer(async (request, response) => {
      if (this.down) return void response.destroy();
      const { statusCode = 200, headers, body } = await this.#answer(request).catch(() => failure(502, 'Bad Gateway'));
      response.writeHead(statusCode, headers as Record<string, string>).end(body);
    });
  }

  async listen(): Promise<void> {
    const tls = await createLoopbackCertificate();
    this.#server.setSecureContext(tls);
    this.certificate = tls.cert;
    const port = await freePort();
    await once(this.#server.listen(port, LOOPBACK), 'listening');
    this.url = `https://${LOOPBACK}:${port}/`;
  }

  [Symbol.dispose](): void {
    this.#server.close().closeAllConnections();
  }

  async #answer(request: IncomingMessage): Promise<Result> {
    const chunks: Buffer[] = [];
    let size = 0;
    for await (const chunk of request) {
      size += chunk.length;
      if (size <= PAYLOAD_LIMIT) chunks.push(chunk);
    }
    if (size > PAYLOAD_LIMIT) return failure(413, `A request must be smaller than ${PAYLOAD_LIMIT} bytes`);
    if (!this.invoke || this.#running >= this.#maxConcurrency) return failure(429, 'Rate Exceeded.');
    this.#running++;
    try {
      return (await this.invoke(eventOf(request, Buffer.concat(chunks)))) as Result;
    } finally {
      this.#running--;
    }
  }
}

function eventOf({ url = '/', method, headers }: IncomingMessage, body: Buffer): object {
  const [rawPath, ...query] = url.split('?');
  const isText = /^(text\/|application\/json)/.test(headers['content-type'] ?? '');
  return {
    version: '2.0',
    rawPath,
    rawQueryString: query.join('?'),
    headers,
    requestContext: { http: { method, path: rawPath } },
    ...(body.length > 0 && { body: body.toString(isText ? 'utf8' : 'base64') }),
    isBase64Encoded: body.length > 0 && !isText,
  };
}

function failure(statusCode: number, Message: string): Result {
  return { statusCode, headers: { 'content-type': 'application/json' }, body: JSON.stringify({ Message }) };
}
