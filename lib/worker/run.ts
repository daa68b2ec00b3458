// One step, from the claim to the last report.

import { isStatus, messageOf } from '../api/errors.ts';
import type { Kube } from '../api/kube.ts';
import { parseDuration } from '../api/values/duration.ts';
import { bounded } from '../api/values/text.ts';
import type { Cluster } from '../kube/cluster.ts';
import { sleepUnlessAborted } from '../kube/sleep.ts';
import { LINE_LENGTH, LOG_LINES, STEP_MESSAGE_LENGTH, type StepStatus } from '../reconcilers/operation/resource.ts';
import { type Claim, ToldToStop } from './claim.ts';
import { Fence } from './heartbeat-deadline.ts';
import type { Step, StepHandler } from './step.ts';

export interface Setting {
  cluster: Cluster;
  name: string;
  handler: StepHandler;
  /** The worker is to stop. */
  signal: AbortSignal;
  skewMs: number;
  /** The version at which the watch last saw the Operation, if it still sees it. */
  seenVersion(): string | undefined;
  say(message: string): void;
}

const TICK_MS = 100;
/** New lines reach status sooner than the next heartbeat would bring them, but no more often than this. */
const LOG_PERIOD_MS = 2000;
const MAX_BEAT_PERIOD_MS = 15_000;

export class StepRun {
  readonly #claim: Claim;
  readonly #setting: Setting;
  readonly #timeoutMs: number;
  readonly #beatPeriodMs: number;
  readonly #toldToStop = new AbortController();
  #log: string[] = [];

  constructor(claim: Claim, setting: Setting) {
    this.#claim = claim;
    this.#setting = setting;
    this.#timeoutMs = parseDuration(claim.operation.spec.heartbeatTimeout);
    this.#beatPeriodMs = Math.min(this.#timeoutMs / 6, MAX_BEAT_PERIOD_MS);
  }

  /** Resolves once another has won the step, or its work has ended. Throws only if the claim could not be made. */
  async run(): Promise<void> {
    const { name, say } = this.#setting;
    const claimedAt = Date.now();
    using fence = new Fence(this.#timeoutMs, claimedAt);
    if (!(await this.#insist((kube) => this.#claim.take(kube, name, this.#stamp(claimedAt)), fence.signal))) return;

    const step = this.#stepOf(fence);
    say(`Claimed, for target ${step.target}.`);
    const working = new AbortController();
    const heartbeats = this.#keepAlive(fence, working.signal);
    const result = await this.#work(step);
    // Judged now: work that ends while we cannot vouch for the target has no result that counts.
    const lost = fence.signal.aborted;
    working.abort();
    await heartbeats;
    if (lost) return say(`Stopped, and reported nothing. ${messageOf(fence.signal.reason)}`);

    try {
      this.#toldToStop.signal.throwIfAborted();
      const fields = { ...result, log: this.#log, finishedAt: this.#stamp(Date.now()) };
      // Not bound by the fence: a result that was had in time is true however late it lands, if no verdict came first.
      await this.#insist((kube) => this.#claim.report(kube, fields));
      say(result.state === 'Succeeded' ? 'Succeeded.' : `Failed: ${result.message}`);
    } catch (error) {
      say(`${error instanceof ToldToStop ? 'Stopped.' : 'Its result was not recorded.'} ${messageOf(error)}`);
    }
    // Past the fence, the reconciler's own timer is about to do the same.
    await this.#insist((kube) => this.#claim.announce(kube, 'ended'), fence.signal).catch((error: unknown) =>
      say(`The reconciler could not be woken, and will notice later: ${messageOf(error)}`),
    );
  }

  async #work(step: Step): Promise<Partial<StepStatus>> {
    const { handler, name, signal } = this.#setting;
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
    // Work that returns when told to stop may be half done, whatever it returns.
    if (signal.aborted)
      return { state: 'Failed', exitCode, reason: 'WorkerStopped', message: `worker ${name} was stopped.` };
    if (message === undefined) return { state: 'Succeeded', exitCode };
    return { state: 'Failed', exitCode, reason: 'StepFailed', message: bounded(message, STEP_MESSAGE_LENGTH) };
  }

  /** Heartbeats until the work has ended, even while the worker shuts down, and reads each change that it hears of. */
  async #keepAlive(fence: Fence, working: AbortSignal): Promise<void> {
    const { seenVersion, say } = this.#setting;
    let [beatAt, sentLog, checked, announced] = [Date.now(), this.#log, seenVersion(), false];
    while (!working.aborted && !fence.signal.aborted) {
      const now = Date.now();
      const period = Math.min(this.#beatPeriodMs, sentLog === this.#log ? Infinity : LOG_PERIOD_MS);
      try {
        if (Math.abs(now - beatAt) >= period) {
          const log = this.#log;
          await this.#claim.report(this.#client(fence.signal), { heartbeatAt: this.#stamp(now), log });
          fence.renew(now);
          [beatAt, sentLog] = [now, log];
        } else if (!announced) {
          announced = true;
          await this.#claim.announce(this.#client(fence.signal), 'started');
        } else if (checked !== seenVersion()) {
          checked = seenVersion();
          const ours = checked === this.#claim.operation.metadata.resourceVersion;
          if (!ours) await this.#claim.check(this.#client(fence.signal));
        }
        await sleepUnlessAborted(TICK_MS, working);
      } catch (error) {
        if (error instanceof ToldToStop) return this.#toldToStop.abort(error);
        if (!fence.signal.aborted) say(`A report failed: ${messageOf(error)}`);
        await sleepUnlessAborted(Math.min(this.#beatPeriodMs / 2, 1000), working);
      }
    }
  }

  /** Repeats a call until it lands, is refused for good, or `signal` aborts. A worker that is shutting down tries once. */
  async #insist<T>(call: (kube: Kube) => Promise<T>, signal?: AbortSignal): Promise<T> {
    for (;;) {
      try {
        return await call(this.#client(signal));
      } catch (error) {
        const noTime = signal?.aborted || this.#setting.signal.aborted;
        if (error instanceof ToldToStop || isStatus(error, 400, 403, 413, 422) || noTime) throw error;
        this.#setting.say(`A report failed: ${messageOf(error)}`);
        await sleepUnlessAborted(1000, this.#setting.signal);
      }
    }
  }

  /** One call that hangs must leave time for another before the fence closes. */
  #client(signal: AbortSignal | undefined): Kube {
    const limit = AbortSignal.timeout(Math.ceil(Math.min(Math.max(this.#timeoutMs / 4, 1000), 30_000)));
    const scope = { signal: signal ? AbortSignal.any([signal, limit]) : limit, fieldManager: 'outrigger-worker' };
    return this.#setting.cluster.client(scope);
  }

  #stamp(time: number): string {
    return new Date(time + this.#setting.skewMs).toISOString();
  }

  #stepOf(fence: Fence): Step {
    const { metadata, spec } = this.#claim.operation;
    const { name = '', kind = '', parameters = {} } = spec.steps[this.#claim.index] ?? {};
    return {
      operation: { namespace: metadata.namespace, name: metadata.name, uid: metadata.uid },
      name,
      kind,
      target: spec.target,
      parameters: structuredClone(parameters),
      signal: AbortSignal.any([this.#toldToStop.signal, fence.signal, this.#setting.signal]),
      get deadline(): Date {
        return fence.deadline;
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
