import { once } from 'node:events';
import { createServer, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { json } from 'node:stream/consumers';
import { messageOf } from '../../api/errors.ts';
import { partName } from '../../deploy/names.ts';
import { LOOPBACK } from '../process/ports.ts';
import type { LocalFunction } from './lambda.ts';

/**
 * Serves Lambda's `Invoke` API on a free loopback port. The commands `doctor`, `wake` and `resume`
 * call it.
 */
export class LambdaApi implements Disposable {
  readonly #server: Server;

  /**
   * `functions` is keyed by name without the deployment's prefix. It is read on each call, since a
   * reload changes it.
   */
  constructor(deployment: string, functions: ReadonlyMap<string, LocalFunction>) {
    this.#server = createServer((request, response) => {
      const [, name] = /^\/2015-03-31\/functions\/([^/]+)\/invocations/.exec(request.url ?? '') ?? [];
      const [, fn] = functions.entries().find(([part]) => partName(deployment, part) === name) ?? [];
      if (fn && request.method === 'POST') return void invoke(fn, request, response);
      response.writeHead(404, { 'x-amzn-errortype': 'ResourceNotFoundException' });
      response.end(JSON.stringify({ Message: `Function not found: ${name}` }));
    });
  }

  /** Resolves to the environment variable that points an AWS SDK here. */
  async listen(): Promise<Record<string, string>> {
    await once(this.#server.listen(0, LOOPBACK), 'listening');
    return { AWS_ENDPOINT_URL_LAMBDA: `http://${LOOPBACK}:${(this.#server.address() as AddressInfo).port}` };
  }

  [Symbol.dispose](): void {
    this.#server.close().closeAllConnections();
  }
}

async function invoke(fn: LocalFunction, request: IncomingMessage, response: ServerResponse): Promise<void> {
  try {
    response.end(JSON.stringify((await fn.invoke(await json(request))) ?? null));
  } catch (error) {
    response.writeHead(200, { 'x-amz-function-error': 'Unhandled' });
    response.end(JSON.stringify({ errorMessage: messageOf(error) }));
  }
}
