import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { pathToFileURL } from 'node:url';
import { Worker } from 'node:worker_threads';
import { ownModule } from '../../infra/bundle.ts';
import type { FunctionSpec } from '../../infra/topology.ts';
import type { Answer, Invocation } from './lambda-instance.ts';

/**
 * Runs a bundle as Lambda would: each instance takes one invocation at a time and stays warm for the next, sees only
 * the function's own environment, and is destroyed if it crashes or passes the time-out.
 */
export class LocalFunction implements AsyncDisposable {
  readonly spec: FunctionSpec;
  readonly #bundle: string;
  readonly #env: Record<string, string>;
  readonly #onLine: (line: string) => void;
  readonly #all = new Set<Worker>();
  readonly #idle: Worker[] = [];

  constructor(spec: FunctionSpec, bundle: string, env: Record<string, string>, onLine: (line: string) => void) {
    this.spec = spec;
    this.#bundle = pathToFileURL(bundle).href;
    this.#env = { ...env, AWS_LAMBDA_FUNCTION_NAME: spec.name };
    this.#onLine = onLine;
  }

  /** Starts an instance ahead of need, and throws if the bundle does not load. */
  async warm(): Promise<void> {
    this.#idle.push(await this.#coldStart());
  }

  async invoke(event: unknown): Promise<unknown> {
    let worker = this.#idle.pop();
    while (worker && !this.#all.has(worker)) worker = this.#idle.pop();
    worker ??= await this.#coldStart();
    const timeoutMs = this.spec.timeoutSeconds * 1000;
    worker.postMessage({ event, deadline: Date.now() + timeoutMs } satisfies Invocation);
    const answer = await nextAnswer(worker, timeoutMs);
    this.#idle.push(worker);
    if (answer.error !== undefined) throw new Error(answer.error);
    return answer.result;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await Promise.all([...this.#all].map((worker) => worker.terminate()));
  }

  async #coldStart(): Promise<Worker> {
    const options = { workerData: { bundle: this.#bundle }, env: this.#env, stdout: true, stderr: true, execArgv: [] };
    const worker = new Worker(ownModule('lib/local/lambda-instance'), options);
    this.#all.add(worker);
    worker.on('exit', () => this.#all.delete(worker));
    worker.on('error', (error) =>
      this.#onLine(error instanceof Error ? (error.stack ?? error.message) : String(error)),
    );
    for (const input of [worker.stdout, worker.stderr]) createInterface({ input }).on('line', this.#onLine);
    await nextAnswer(worker, 60_000);
    return worker;
  }
}

/** Destroys the instance if none comes. */
async function nextAnswer(worker: Worker, timeoutMs: number): Promise<Answer> {
  const over = new AbortController();
  const timer = setTimeout(() => over.abort(new Error(`Task timed out after ${timeoutMs / 1000} s`)), timeoutMs);
  const onExit = (code: number): void => over.abort(new Error(`The function exited with code ${code}`));
  worker.once('exit', onExit);
  try {
    const [answer] = await once(worker, 'message', { signal: over.signal });
    return answer;
  } catch (error) {
    await worker.terminate();
    throw error instanceof Error && error.name === 'AbortError' ? over.signal.reason : error;
  } finally {
    clearTimeout(timer);
    worker.off('exit', onExit);
  }
}
