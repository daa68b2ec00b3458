// Supervises the embedded stack's child processes: etcd, the Kubernetes programs and the
// forwarders. They must not outlive us however we end, but an exit handler, which is what process
// libraries rely on, does not run after SIGKILL. So a second process, `janitor.ts`, waits for ours
// to end and cleans up. `ports.ts` finds ports for the children, and `forwarder.ts` starts one kind
// of them.

import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, openSync, readFileSync } from 'node:fs';
import { basename } from 'node:path';
import { ownModule } from '../../deploy/own-module.ts';
import type { Leftovers } from './janitor.ts';

export interface RunningProcess {
  /** Throws, with the end of its log, if the program has ended without being told to. */
  check(): void;
  /**
   * Sends the signal, SIGKILL by default, and resolves once the process has ended. SIGKILL follows
   * SIGTERM after 15 s.
   */
  stop(signal?: 'SIGTERM' | 'SIGKILL'): Promise<void>;
}

/** Starts programs, and guarantees that they and the scratch paths are gone after this process ends. */
export class Processes implements AsyncDisposable {
  readonly #janitor: ChildProcess;
  readonly #running = new Map<ChildProcess, RunningProcess>();
  readonly #companions = new DisposableStack();
  readonly #paths: string[];
  readonly #onCrash: (error: Error) => void;

  constructor(scratchPaths: string[], onCrash: (error: Error) => void = () => {}) {
    this.#paths = scratchPaths;
    this.#onCrash = onCrash;
    this.#janitor = spawn(process.execPath, [ownModule('lib/local/process/janitor')], {
      detached: true,
      stdio: ['pipe', 'ignore', 'ignore'],
    });
    this.#janitor.stdin?.on('error', () => {});
    this.#tellJanitor();
  }

  start(program: string, args: string[], logFile: string, env: NodeJS.ProcessEnv = process.env): RunningProcess {
    const log = openSync(logFile, 'a');
    // The child is detached so that Ctrl-C reaches only this process, which then stops the stack in
    // order.
    const child = spawn(program, args, { env, detached: true, stdio: ['ignore', log, log] });
    closeSync(log);
    let stopping = false;
    let crash: Error | undefined;
    const ended = once(child, 'exit')
      .then(([code, signal]) => signal ?? `exit code ${code}`, String)
      .then((how) => {
        this.#running.delete(child);
        this.#tellJanitor();
        if (stopping) return;
        const tail = readFileSync(logFile, 'utf8').trimEnd().split('\n').slice(-8).join('\n');
        crash = new Error(`${basename(logFile, '.log')} ended unexpectedly (${how}). Its log ends:\n${tail}`);
        this.#onCrash(crash);
      });
    const running: RunningProcess = {
      check(): void {
        if (crash) throw crash;
      },
      async stop(signal = 'SIGKILL'): Promise<void> {
        stopping = true;
        child.kill(signal);
        const killTimer = setTimeout(() => child.kill('SIGKILL'), 15_000);
        await ended;
        clearTimeout(killTimer);
      },
    };
    this.#running.set(child, running);
    this.#tellJanitor();
    return running;
  }

  /**
   * Registers something in this process that the programs depend on. It is disposed of after they
   * have ended.
   */
  use<T extends Disposable>(companion: T): T {
    return this.#companions.use(companion);
  }

  /** Lets this process exit while the programs still run. The janitor then kills them. */
  unref(): void {
    for (const child of [this.#janitor, ...this.#running.keys()]) child.unref();
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await Promise.all([...this.#running.values()].map((running) => running.stop()));
    this.#companions.dispose();
    if (this.#janitor.exitCode !== null || this.#janitor.signalCode !== null) return;
    this.#janitor.stdin?.end();
    await once(this.#janitor, 'exit');
  }

  #tellJanitor(): void {
    const leftovers: Leftovers = {
      pids: [...this.#running.keys()].flatMap(({ pid }) => pid ?? []),
      paths: this.#paths,
    };
    this.#janitor.stdin?.write(`${JSON.stringify(leftovers)}\n`);
  }
}
