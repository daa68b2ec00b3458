/** A step that this worker has claimed. A handler gets it as a `StepAttempt`, which adds outputs. */
export interface Step {
  readonly operation: { namespace: string; name: string; uid: string };
  readonly name: string;
  readonly kind: string;
  readonly target: string;
  readonly parameters: Record<string, unknown>;
  /**
   * Aborts when the work must stop: the step's `timeout` has passed, the Operation has finished, was
   * cancelled, deleted or replaced, the worker itself is stopping, or no heartbeat has reached the
   * cluster for two thirds of `heartbeatTimeout`. Its reason says which.
   */
  readonly signal: AbortSignal;
  /**
   * The work must have ended by this time, after which other work may get the target. Each heartbeat
   * moves it later, but never far past the step's `timeout`.
   */
  readonly deadline: Date;
  /**
   * Adds lines to the step's log in status, which keeps the last 20. Anyone who can read the
   * Operation sees them.
   */
  log(text: string): void;
}

/** One attempt at a step. */
export interface StepAttempt extends Step {
  /** The number of this attempt, counted from 1. */
  readonly attempt: number;
  /** The outputs of the earlier steps, by the step's name. A step that failed has what it had saved. */
  readonly inputs: Record<string, Record<string, string>>;
  /** This step's own outputs so far, including what its earlier attempts saved. */
  readonly saved: Record<string, string>;
  /** For a step with `always`: the name of the first step that failed, if any has. */
  readonly failedStep: string | undefined;
  /**
   * Adds to the step's outputs, and resolves once they are in status, where they outlive this worker.
   * A value that is not text is stored as JSON. Anyone who can read the Operation sees them.
   * Throws if the outputs would pass 4 KiB, and rejects if the step is no longer this worker's.
   * @example await step.save({ task: response.headers.get('location') });
   */
  save(outputs: Record<string, unknown>): Promise<void>;
}

/** What a handler may return. */
export interface StepResult {
  /** Any other code than 0 fails the attempt. @default none */
  exitCode?: number;
  /** Added to what the step has saved. @default none */
  outputs?: Record<string, unknown>;
}

/**
 * Does the work of a step. The attempt fails if the handler throws, returns an `exitCode` other than
 * 0, or was told to stop. The handler must not return before the work has ended, even after
 * `signal` aborts, because other work may get the target when it returns.
 */
export type AttemptHandler = (step: StepAttempt) => Promise<StepResult | undefined> | Promise<void>;

/** An `AttemptHandler` that has no use for outputs. */
export type StepHandler = (step: Step) => Promise<{ exitCode: number }> | Promise<void>;
