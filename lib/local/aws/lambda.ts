import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { pathToFileURL } from 'node:url';
import { Worker } from 'node:worker_threads';
import { ownModule } from '../../deploy/own-module.ts';
import type { FunctionSpec } from '../../deploy/topology.ts';
import type { InstanceReply, Invocation } from './lambda-instance.ts';

interface Version {
  spec: FunctionSpec;
  bundle: string;
  env: Record<string, string>;
  idle: Worker[];
}

/**
 * Runs a bundle as Lambda would: each instance takes one invocation at a time and stays warm for the next, sees only
 * the function's own environment, and is destroyed if it crashes or passes the time-out.
 */
export class LocalFunction implements AsyncDisposable {
  #version: Version;
  readonly #onLine: (line: string) => void;
  readonly #all = new Set<Worker>();
  #disposed = false;

  constructor(spec: FunctionSpec, bundle: string, env: Record<string, string>, onLine: (line: string) => void) {
    this.#version = { spec, bundle, env, idle: [] };
    this.#onLine = onLine;
  }

  get spec(): FunctionSpec {
    return this.#version.spec;
  }

  /** Starts an instance before the first invocation, and throws if the bundle does not load. */
  async warm(): Promise<void> {
    const version = this.#version;
    version.idle.push(await this.#coldStart(version));
  }

  /**
   * Switches to a new bundle. Invocations in progress finish on the old code. If the new bundle
   * does not load, this throws and the old one stays in use.
   */
  async update(spec: FunctionSpec, bundle: string, env: Record<string, string>): Promise<void> {
    const next: Version = { spec, bundle, env, idle: [] };
    next.idle.push(await this.#coldStart(next));
    const { idle } = this.#version;
    this.#version = next;
    await Promise.all(idle.splice(0).map((worker) => worker.terminate()));
  }

  async invoke(event: unknown): Promise<unknown> {
    const version = this.#version;
    let worker = version.idle.pop();
    while (worker && !this.#all.has(worker)) worker = version.idle.pop();
    worker ??= await this.#coldStart(version);
    const timeoutMs = version.spec.timeoutSeconds * 1000;
    worker.postMessage({ event, deadline: Date.now() + timeoutMs } satisfies Invocation);
    const reply = await nextReply(worker, timeoutMs);
    if (version === this.#version) version.idle.push(worker);
    else void worker.terminate();
    if (reply.error !== undefined) throw new Error(reply.error);
    return reply.result;
  }

  /** Ends every instance, so that the next invocation is a cold start. */
  async endInstances(): Promise<void> {
    await Promise.all([...this.#all].map((worker) => worker.terminate()));
  }

  [Symbol.asyncDispose](): Promise<void> {
    this.#disposed = true;
    return this.endInstances();
  }

  async #coldStart({ spec, bundle, env }: Version): Promise<Worker> {
    // Nothing would end an instance that started now, and it would keep the process alive.
    if (this.#disposed) throw new Error(`The function ${spec.name} has been stopped.`);
    const worker = new Worker(ownModule('lib/local/aws/lambda-instance'), {
      workerData: { bundle: pathToFileURL(bundle).href },
      env: { ...env, AWS_LAMBDA_FUNCTION_NAME: spec.name },
      stdout: true,
      stderr: true,
      execArgv: [],
    });
    this.#all.add(worker);
    worker.on('exit', () => this.#all.delete(worker));
    worker.on('error', (error) =>
      this.#onLine(error instanceof Error ? (error.stack ?? error.message) : String(error)),
    );
    for (const input of [worker.stdout, worker.stderr]) createInterface({ input }).on('line', this.#onLine);
    await nextReply(worker, 60_000);
    return worker;
  }
}

/**
 * Waits for the instance's next message. If it exits or times out first, it is destroyed and this
 * throws.
 */
async function nextReply(worker: Worker, timeoutMs: number): Promise<InstanceReply> {
  const over = new AbortController();
  const timer = setTimeout(() => over.abort(new Error(`Task timed out after ${timeoutMs / 1000} s`)), timeoutMs);
  const onExit = (code: number): void => over.abort(new Error(`The function exited with code ${code}`));
  worker.once('exit', onExit);
  try {
    const [reply] = await once(worker, 'message', { signal: over.signal });
    return reply;
  } catch (error) {
    await worker.terminate();
    throw error instanceof Error && error.name === 'AbortError' ? over.signal.reason : error;
  } finally {
    clearTimeout(timer);
    worker.off('exit', onExit);
  }
}
