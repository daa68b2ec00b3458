/**
 * The time limits of one invocation. Three signals abort one after another ahead of Lambda's own
 * time-out, so that a reconcile that runs out of time can still write status and send a timer.
 */
export interface Deadline extends Disposable {
  /** Aborts first, and ends the reconciler's own work. */
  work: AbortSignal;
  /** How long until `work` aborts. */
  remainingMs(): number;
  /** Aborts second, and ends the writing of status and Events. */
  record: AbortSignal;
  /** Aborts last, and ends the sending of messages to SQS. */
  send: AbortSignal;
}

/** A third of an invocation is kept back for writing status and sending, but no more than this. */
const MAX_RESERVE_MS = 10_000;

export function deadlineIn(remainingMs: number): Deadline {
  const reserve = Math.min(remainingMs / 3, MAX_RESERVE_MS);
  const workEndsAt = performance.now() + remainingMs - reserve;
  const timers: NodeJS.Timeout[] = [];
  const abortingBefore = (marginMs: number): AbortSignal => {
    const controller = new AbortController();
    timers.push(
      setTimeout(() => controller.abort(new Error('The invocation ran out of time.')), remainingMs - marginMs),
    );
    return controller.signal;
  };
  return {
    work: abortingBefore(reserve),
    remainingMs: () => Math.max(workEndsAt - performance.now(), 0),
    record: abortingBefore(reserve / 2),
    send: abortingBefore(reserve / 10),
    [Symbol.dispose]: (): void => timers.forEach(clearTimeout),
  };
}
