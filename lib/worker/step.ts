/** A step that this worker has claimed. */
export interface Step {
  readonly operation: { namespace: string; name: string; uid: string };
  readonly name: string;
  readonly kind: string;
  readonly target: string;
  readonly parameters: Record<string, unknown>;
  /**
   * Aborts when the work must stop: the Operation has finished, was cancelled, deleted or replaced,
   * the worker itself is stopping, or no heartbeat has reached the cluster for two thirds of
   * `heartbeatTimeout`. Its reason says which.
   */
  readonly signal: AbortSignal;
  /**
   * The work must have ended by this time, after which another Operation may get the target. Each
   * heartbeat moves it later.
   */
  readonly deadline: Date;
  /**
   * Adds lines to the step's log in status, which keeps the last 20. Anyone who can read the
   * Operation sees them.
   */
  log(text: string): void;
}

/**
 * Does the work of a step. The step fails if the handler throws, returns an `exitCode` other than
 * 0, or was told to stop. The handler must not return before the work has ended, even after
 * `signal` aborts, because the target is freed when it returns.
 */
export type StepHandler = (step: Step) => Promise<{ exitCode: number }> | Promise<void>;
