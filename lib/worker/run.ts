// Runs one attempt at a step, from claiming it to reporting its result.

import { isStatus, messageOf } from '../api/errors.ts';
import type { Kube } from '../api/kube.ts';
import { parseDuration } from '../api/values/duration.ts';
import { bounded } from '../api/values/text.ts';
import type { Cluster } from '../kube/cluster.ts';
import { sleepUnlessAborted } from '../kube/sleep.ts';
import { inputsFrom } from '../reconcilers/operation/outputs.ts';
import { NOT_STOPPED } from '../reconcilers/operation/protocol.ts';
import { STEP_MESSAGE_LENGTH, type StepStatus } from '../reconcilers/operation/resource.ts';
import { type StepClaim, ToldToStop } from './claim.ts';
import { HeartbeatDeadline } from './heartbeat-deadline.ts';
import { StepProgress } from './progress.ts';
import type { AttemptHandler, StepAttempt } from './step.ts';
import { TimeLimit } from './time-limit.ts';

export interface StepRunOptions {
  cluster: Cluster;
  name: string;
  handler: AttemptHandler;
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
/** So do new outputs, and by more, since they are lost if the worker dies first. */
const OUTPUT_PERIOD_MS = 250;
const MAX_HEARTBEAT_PERIOD_MS = 15_000;

export class StepRun {
  readonly #claim: StepClaim;
  readonly #options: StepRunOptions;
  readonly #timeoutMs: number;
  readonly #heartbeatPeriodMs: number;
  readonly #toldToStop = new AbortController();
  #claimedAt = 0;

  constructor(claim: StepClaim, options: StepRunOptions) {
    this.#claim = claim;
    this.#options = options;
    this.#timeoutMs = parseDuration(claim.operation.spec.heartbeatTimeout);
    this.#heartbeatPeriodMs = Math.min(this.#timeoutMs / 6, MAX_HEARTBEAT_PERIOD_MS);
  }

  /** Tries to claim the step, and resolves to whether this worker got it. */
  async claim(): Promise<boolean> {
    this.#claimedAt = Date.now();
    using deadline = new HeartbeatDeadline(this.#timeoutMs, this.#claimedAt);
    const time = this.#serverTime(this.#claimedAt);
    return await this.#retry((kube) => this.#claim.take(kube, this.#options.name, time), deadline.signal);
  }

  /** Runs the step that was claimed, and reports its result. It never throws. */
  async run(): Promise<void> {
    const { onMessage } = this.#options;
    const { operation, index } = this.#claim;
    using deadline = new HeartbeatDeadline(this.#timeoutMs, this.#claimedAt);
    using limit = new TimeLimit(operation.spec.steps[index]?.timeout, this.#timeoutMs);
    const progress = new StepProgress(operation.status?.steps?.[index]?.outputs);
    const step = this.#stepOf(deadline, limit, progress);
    onMessage(`Claimed, for target ${step.target}.`);

    const working = new AbortController();
    const heartbeats = this.#sendHeartbeats(deadline, progress, working.signal).then(() => {
      if (!working.signal.aborted) progress.close(step.signal.reason);
    });
    const overrun = limit.overrun.then(() =>
      failure(NOT_STOPPED, `${messageOf(limit.signal.reason)} It did not stop when told to, and may still be running.`),
    );
    const result = await Promise.race([this.#work(step, limit), overrun]);
    // This is read as soon as the work ends. If the heartbeats had lapsed by then, the work was
    // told to stop and the target may be another's, so the result does not count.
    const lost = deadline.signal.aborted;
    working.abort();
    await heartbeats;
    if (lost) onMessage(`Stopped, and reported nothing. ${messageOf(deadline.signal.reason)}`);
    else await this.#report(result, progress, deadline);
    progress.close(new ToldToStop('The attempt has ended.'));
  }

  /** Calls the handler, and turns the way it ended into the step's status. It never throws. */
  async #work(step: StepAttempt, limit: TimeLimit): Promise<Partial<StepStatus>> {
    const { handler, name, signal } = this.#options;
    let exitCode: number | undefined;
    let message: string | undefined;
    try {
      step.signal.throwIfAborted();
      const { exitCode: code, outputs } = (await handler(step)) ?? {};
      if (Number.isSafeInteger(code)) exitCode = code;
      if (code !== undefined && code !== 0) message = `it exited with code ${code}.`;
      if (outputs !== undefined) void step.save(outputs);
    } catch (error) {
      message = messageOf(error);
    }
    // Work that was told to stop may be half done, even if the handler returns normally.
    if (limit.signal.aborted) return { ...failure('StepTimeout', messageOf(limit.signal.reason)), exitCode };
    if (signal.aborted) return { ...failure('WorkerStopped', `worker ${name} was stopped.`), exitCode };
    return { ...(message === undefined ? { state: 'Succeeded' } : failure('StepFailed', message)), exitCode };
  }

  async #report(result: Partial<StepStatus>, progress: StepProgress, deadline: HeartbeatDeadline): Promise<void> {
    const { onMessage } = this.#options;
    try {
      this.#toldToStop.signal.throwIfAborted();
      const { fields } = progress;
      const report = { ...result, ...fields, finishedAt: this.#serverTime(Date.now()) };
      // This is retried even past the deadline. Work that finished in time has a valid result
      // however late it is written, unless the reconciler has failed the attempt first.
      await this.#retry((kube) => this.#claim.report(kube, report));
      progress.markStored(fields);
      onMessage(result.state === 'Succeeded' ? 'Succeeded.' : `Failed: ${result.message}`);
    } catch (error) {
      onMessage(`${error instanceof ToldToStop ? 'Stopped.' : 'Its result was not recorded.'} ${messageOf(error)}`);
    }
    // This is given up at the deadline, since the reconciler's own timer is then about to fire.
    await this.#retry((kube) => this.#claim.announce(kube, 'ended'), deadline.signal).catch((error: unknown) =>
      onMessage(`The reconciler could not be notified, and will notice later: ${messageOf(error)}`),
    );
  }

  /**
   * Sends heartbeats until the work has ended, even while the worker shuts down. Between them it
   * reads the Operation whenever the watch sees someone else change it, to notice a cancellation
   * quickly.
   */
  async #sendHeartbeats(deadline: HeartbeatDeadline, progress: StepProgress, working: AbortSignal): Promise<void> {
    const { seenVersion, onMessage } = this.#options;
    let lastHeartbeatAt = Date.now();
    let checkedVersion = seenVersion();
    let announced = false;
    while (!working.aborted && !deadline.signal.aborted) {
      const now = Date.now();
      const period = Math.min(
        this.#heartbeatPeriodMs,
        progress.hasNewLines ? LOG_PERIOD_MS : Infinity,
        progress.hasNewOutputs ? OUTPUT_PERIOD_MS : Infinity,
      );
      try {
        if (Math.abs(now - lastHeartbeatAt) >= period) {
          const { fields } = progress;
          await this.#claim.report(this.#client(deadline.signal), { heartbeatAt: this.#serverTime(now), ...fields });
          deadline.renew(now);
          lastHeartbeatAt = now;
          progress.markStored(fields);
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

  #stepOf(deadline: HeartbeatDeadline, limit: TimeLimit, progress: StepProgress): StepAttempt {
    const { operation, index } = this.#claim;
    const { metadata, spec, status: { steps = [] } = {} } = operation;
    const { name = '', kind = '', parameters = {} } = spec.steps[index] ?? {};
    const attempt = steps[index]?.attempt;
    return {
      operation: { namespace: metadata.namespace, name: metadata.name, uid: metadata.uid },
      name,
      kind,
      target: spec.target,
      parameters: structuredClone(parameters),
      attempt: attempt ?? 1,
      inputs: inputsFrom(steps.slice(0, index)),
      failedStep: steps.find(({ state }) => state === 'Failed')?.name,
      signal: AbortSignal.any([this.#toldToStop.signal, deadline.signal, limit.signal, this.#options.signal]),
      get deadline(): Date {
        return new Date(Math.min(deadline.endBy.getTime(), limit.endBy));
      },
      get saved(): Record<string, string> {
        return { ...progress.fields.outputs };
      },
      log: (text) => progress.log(text),
      save(outputs) {
        // The claim wrote `attempt`. A CRD that has dropped it would drop the outputs as silently.
        if (attempt) return progress.save(outputs);
        throw new Error('the cluster\'s Operation CRD is too old to hold outputs. Apply "outrigger manifests" to it.');
      },
    };
  }
}

function failure(reason: string, message: string): Partial<StepStatus> {
  return { state: 'Failed', reason, message: bounded(message, STEP_MESSAGE_LENGTH) };
}
