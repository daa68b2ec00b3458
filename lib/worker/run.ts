// Runs one step, from claiming it to reporting its result.

import { isStatus, messageOf } from '../api/errors.ts';
import type { Kube } from '../api/kube.ts';
import { parseDuration } from '../api/values/duration.ts';
import { bounded } from '../api/values/text.ts';
import type { Cluster } from '../kube/cluster.ts';
import { sleepUnlessAborted } from '../kube/sleep.ts';
import { LINE_LENGTH, LOG_LINES, STEP_MESSAGE_LENGTH, type StepStatus } from '../reconcilers/operation/resource.ts';
import { type StepClaim, ToldToStop } from './claim.ts';
import { HeartbeatDeadline } from './heartbeat-deadline.ts';
import type { Step, StepHandler } from './step.ts';

export interface StepRunOptions {
  cluster: Cluster;
  name: string;
  handler: StepHandler;
  /** Aborts when the worker is shutting down. */
  signal: AbortSignal;
  /** What to add to this machine's clock to get the API server's. */
  skewMs: number;
  /**
   * The resourceVersion at which the watch last saw the Operation, or undefined if it no longer
   * sees it.
   */
  seenVersion(): string | undefined;
  onMessage(message: string): void;
}

const TICK_MS = 100;
/** New log lines bring the next heartbeat forward, but to no sooner than this after the last one. */
const LOG_PERIOD_MS = 2000;
const MAX_HEARTBEAT_PERIOD_MS = 15_000;

export class StepRun {
  readonly #claim: StepClaim;
  readonly #options: StepRunOptions;
  readonly #timeoutMs: number;
  readonly #heartbeatPeriodMs: number;
  readonly #toldToStop = new AbortController();
  #log: string[] = [];

  constructor(claim: StepClaim, options: StepRunOptions) {
    this.#claim = claim;
    this.#options = options;
    this.#timeoutMs = parseDuration(claim.operation.spec.heartbeatTimeout);
    this.#heartbeatPeriodMs = Math.min(this.#timeoutMs / 6, MAX_HEARTBEAT_PERIOD_MS);
  }

  /**
   * Resolves when the work has ended, or another worker has got the step. It throws only if the
   * attempt to claim the step fails.
   */
  async run(): Promise<void> {
    const { name, onMessage } = this.#options;
    const claimedAt = Date.now();
    using deadline = new HeartbeatDeadline(this.#timeoutMs, claimedAt);
    const take = (kube: Kube): Promise<boolean> => this.#claim.take(kube, name, this.#serverTime(claimedAt));
    if (!(await this.#retry(take, deadline.signal))) return;

    const step = this.#stepOf(deadline);
    onMessage(`Claimed, for target ${step.target}.`);
    const working = new AbortController();
    const heartbeats = this.#sendHeartbeats(deadline, working.signal);
    const result = await this.#work(step);
    // This is read as soon as the work ends. If the heartbeats had lapsed by then, the work was
    // told to stop and the target may be another's, so the result does not count.
    const lost = deadline.signal.aborted;
    working.abort();
    await heartbeats;
    if (lost) return onMessage(`Stopped, and reported nothing. ${messageOf(deadline.signal.reason)}`);

    try {
      this.#toldToStop.signal.throwIfAborted();
      const fields = { ...result, log: this.#log, finishedAt: this.#serverTime(Date.now()) };
      // This is retried even past the deadline. Work that finished in time has a valid result
      // however late it is written, unless the reconciler has reached a verdict first.
      await this.#retry((kube) => this.#claim.report(kube, fields));
      onMessage(result.state === 'Succeeded' ? 'Succeeded.' : `Failed: ${result.message}`);
    } catch (error) {
      onMessage(`${error instanceof ToldToStop ? 'Stopped.' : 'Its result was not recorded.'} ${messageOf(error)}`);
    }
    // This is given up at the deadline, since the reconciler's own timer is then about to fire.
    await this.#retry((kube) => this.#claim.announce(kube, 'ended'), deadline.signal).catch((error: unknown) =>
      onMessage(`The reconciler could not be notified, and will notice later: ${messageOf(error)}`),
    );
  }

  /** Calls the handler, and turns the way it ended into the step's status. It never throws. */
  async #work(step: Step): Promise<Partial<StepStatus>> {
    const { handler, name, signal } = this.#options;
    let exitCode: number | undefined;
    let message: string | undefined;
    try {
      step.signal.throwIfAborted();
      const code = (await handler(step))?.exitCode;
      if (Number.isSafeInteger(code)) exitCode = code;
      if (code !== undefined && code !== 0) message = `it exited with code ${code}.`;
    } catch (error) {
      message = messageOf(error);
    }
    // Work that was told to stop may be half done, even if the handler returns normally.
    if (signal.aborted)
      return { state: 'Failed', exitCode, reason: 'WorkerStopped', message: `worker ${name} was stopped.` };
    if (message === undefined) return { state: 'Succeeded', exitCode };
    return { state: 'Failed', exitCode, reason: 'StepFailed', message: bounded(message, STEP_MESSAGE_LENGTH) };
  }

  /**
   * Sends heartbeats until the work has ended, even while the worker shuts down. Between them it
   * reads the Operation whenever the watch sees someone else change it, to notice a cancellation
   * quickly.
   */
  async #sendHeartbeats(deadline: HeartbeatDeadline, working: AbortSignal): Promise<void> {
    const { seenVersion, onMessage } = this.#options;
    let lastHeartbeatAt = Date.now();
    let sentLog = this.#log;
    let checkedVersion = seenVersion();
    let announced = false;
    while (!working.aborted && !deadline.signal.aborted) {
      const now = Date.now();
      const period = Math.min(this.#heartbeatPeriodMs, sentLog === this.#log ? Infinity : LOG_PERIOD_MS);
      try {
        if (Math.abs(now - lastHeartbeatAt) >= period) {
          const log = this.#log;
          await this.#claim.report(this.#client(deadline.signal), { heartbeatAt: this.#serverTime(now), log });
          deadline.renew(now);
          lastHeartbeatAt = now;
          sentLog = log;
        } else if (!announced) {
          announced = true;
          await this.#claim.announce(this.#client(deadline.signal), 'started');
        } else if (checkedVersion !== seenVersion()) {
          checkedVersion = seenVersion();
          const isOwnWrite = checkedVersion === this.#claim.operation.metadata.resourceVersion;
          if (!isOwnWrite) await this.#claim.check(this.#client(deadline.signal));
        }
        await sleepUnlessAborted(TICK_MS, working);
      } catch (error) {
        if (error instanceof ToldToStop) return this.#toldToStop.abort(error);
        if (!deadline.signal.aborted) onMessage(`A report failed: ${messageOf(error)}`);
        await sleepUnlessAborted(Math.min(this.#heartbeatPeriodMs / 2, 1000), working);
      }
    }
  }

  /**
   * Repeats a call until it succeeds, fails in a way that a retry cannot fix, or `signal` aborts. A
   * worker that is shutting down tries only once.
   */
  async #retry<T>(call: (kube: Kube) => Promise<T>, signal?: AbortSignal): Promise<T> {
    for (;;) {
      try {
        return await call(this.#client(signal));
      } catch (error) {
        const isOutOfTime = signal?.aborted || this.#options.signal.aborted;
        if (error instanceof ToldToStop || isStatus(error, 400, 403, 413, 422) || isOutOfTime) throw error;
        this.#options.onMessage(`A report failed: ${messageOf(error)}`);
        await sleepUnlessAborted(1000, this.#options.signal);
      }
    }
  }

  /**
   * A client with a short timeout, so that a call that hangs leaves time for another before the
   * deadline.
   */
  #client(signal: AbortSignal | undefined): Kube {
    const limit = AbortSignal.timeout(Math.ceil(Math.min(Math.max(this.#timeoutMs / 4, 1000), 30_000)));
    const scope = { signal: signal ? AbortSignal.any([signal, limit]) : limit, fieldManager: 'outrigger-worker' };
    return this.#options.cluster.client(scope);
  }

  #serverTime(time: number): string {
    return new Date(time + this.#options.skewMs).toISOString();
  }

  #stepOf(deadline: HeartbeatDeadline): Step {
    const { metadata, spec } = this.#claim.operation;
    const { name = '', kind = '', parameters = {} } = spec.steps[this.#claim.index] ?? {};
    return {
      operation: { namespace: metadata.namespace, name: metadata.name, uid: metadata.uid },
      name,
      kind,
      target: spec.target,
      parameters: structuredClone(parameters),
      signal: AbortSignal.any([this.#toldToStop.signal, deadline.signal, this.#options.signal]),
      get deadline(): Date {
        return deadline.endBy;
      },
      log: (text) => {
        const lines = text
          .replace(/\r?\n$/, '')
          .split(/\r?\n/)
          .slice(-LOG_LINES);
        this.#log = [...this.#log, ...lines.map((line) => bounded(line, LINE_LENGTH))].slice(-LOG_LINES);
      },
    };
  }
}
