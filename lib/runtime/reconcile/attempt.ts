// One call of the reconciler's own code: managing its finalizer, holding it to the deadline, and
// turning whatever it returns or throws into an `AttemptResult`.
import { addAbortListener } from 'node:events';
import { findCondition } from '../../api/conditions.ts';
import type { Context } from '../../api/context.ts';
import { ApiError, ConfigError, PermanentError, UnreachableError } from '../../api/errors.ts';
import { groupOf } from '../../api/object.ts';
import { failed, type Outcome, outcomeOfError, waiting } from '../../api/outcome.ts';
import type { Reconciler } from '../../api/reconciler.ts';
import type { Instance } from '../../api/resource.ts';
import { describeIssues } from '../../api/values/text.ts';
import { REFERENCES_ANNOTATION, referencesOf } from '../../core/references.ts';
import { retryAt } from '../../core/status.ts';
import { FINALIZED } from '../../core/trouble.ts';
import { contextOf } from './context.ts';
import type { Interruption, Interruptions } from './interruption.ts';
import type { ObjectWriter } from './object-writer.ts';
import type { ReconcileRun } from './run.ts';

/** The message of the log line that holds the stack trace of an unexpected error. */
export const RECONCILER_THREW = 'The reconciler threw';

const RESUMING = 'Resuming';
const OUT_OF_TIME = 'OutOfTime';

export type AttemptResult =
  /** The reconciler has an outcome, which is yet to be recorded in status. */
  | { type: 'completed'; outcome: Outcome }
  /** The last finalizer has been removed, so the object is gone and there is no status to write. */
  | { type: 'finalized' }
  | Interruption;

/**
 * Calls `reconcile`, or `finalize` if the object is being deleted. Never rejects.
 *
 * After an interruption it still waits for the reconciler to unwind, up to the deadline. Otherwise
 * Lambda could freeze the process inside a `finally` block, or the next attempt at the same object
 * could start beside this one.
 */
export async function attempt(
  run: ReconcileRun,
  writer: ObjectWriter,
  interruptions: Interruptions,
): Promise<AttemptResult> {
  const signal = run.deadline.work;
  const deleting = Boolean(writer.object.metadata.deletionTimestamp);
  let savedProgress = false;
  const context = contextOf(run, writer, interruptions, () => {
    savedProgress = true;
  });
  const running = deleting
    ? finalize(run.reconciler, writer, context, interruptions)
    : reconcile(run.reconciler, writer, context, interruptions);
  const [settled] = await Promise.allSettled([untilAborted(running, signal)]);

  if (interruptions.cause) return interruptions.cause;
  let result: AttemptResult;
  if (settled.status === 'fulfilled') result = settled.value;
  else if (signal.aborted) result = completed(outcomeAtDeadline(writer.object, savedProgress));
  else {
    if (!isExpected(settled.reason)) run.log.error(RECONCILER_THREW, { error: settled.reason });
    result = completed(outcomeOfError(settled.reason));
  }

  // An object that has failed for good waits for an edit to fix it. One that is being deleted cannot
  // count on that, so its failures are always retried.
  if (deleting && result.type === 'completed' && result.outcome.type === 'failedForGood') {
    return completed({ ...result.outcome, type: 'failed' });
  }
  return result;
}

async function reconcile(
  reconciler: Reconciler,
  writer: ObjectWriter,
  context: Context,
  interruptions: Interruptions,
): Promise<AttemptResult> {
  const object = instanceOf(writer.object, reconciler);
  if (reconciler.watches.some((watch) => 'reference' in watch)) {
    await writer.setAnnotation(context.kube, REFERENCES_ANNOTATION, referencesOf(object, reconciler.watches));
  }
  if (reconciler.finalize) await writer.setFinalizer(context.kube, finalizerOf(reconciler), true);
  // If the finalizer could not be added, the reconciler must not create anything that needs it.
  return interruptions.cause ?? completed(requireOutcome(await reconciler.reconcile(object, context)));
}

async function finalize(
  reconciler: Reconciler,
  writer: ObjectWriter,
  context: Context,
  interruptions: Interruptions,
): Promise<AttemptResult> {
  const finalizer = finalizerOf(reconciler);
  if (reconciler.finalize && writer.object.metadata.finalizers?.includes(finalizer)) {
    const returned = await reconciler.finalize(instanceOf(writer.object, reconciler), context);
    if (returned !== undefined && requireOutcome(returned).type !== 'ready') return completed(returned);
  }
  // A `finalize` that caught an interruption has not finished its cleanup, so the finalizer stays.
  if (interruptions.cause) return interruptions.cause;
  await writer.setFinalizer(context.kube, finalizer, false);
  if (!writer.object.metadata.finalizers?.length) return { type: 'finalized' };
  return completed(waiting('Cleaned up. Other finalizers remain.', { reason: FINALIZED, checkEvery: '1h' }));
}

function completed(outcome: Outcome): AttemptResult {
  return { type: 'completed', outcome };
}

function finalizerOf({ resource, name }: Reconciler): string {
  return `${groupOf(resource)}/${name}`;
}

/**
 * Settles as `work` does, or rejects when `signal` aborts. A reconciler that ignores the signal may
 * keep running, but its calls to clusters share the signal and fail from then on.
 */
async function untilAborted<T>(work: Promise<T>, signal: AbortSignal): Promise<T> {
  const aborted = Promise.withResolvers<never>();
  using _listener = addAbortListener(signal, () => aborted.reject(signal.reason));
  return await Promise.race([aborted.promise, work]);
}

/** These errors explain themselves in status, so their stack trace is not worth a log line. */
function isExpected(error: unknown): boolean {
  return [ApiError, UnreachableError, PermanentError].some((type) => error instanceof type);
}

/**
 * The object as the reconciler sees it, with its spec parsed. It is a copy: if a reconciler could
 * edit the stored object, the edit would look like an unchanged status and never be written.
 */
function instanceOf(object: Instance, { resource }: Reconciler): Instance {
  const copy = structuredClone(object);
  const parsed = resource.spec.safeParse(copy.spec ?? {});
  if (parsed.success) return { ...copy, spec: parsed.data };
  // The API server accepted this spec. A check that only zod makes must not block the deletion.
  if (copy.metadata.deletionTimestamp) return copy;
  throw new PermanentError('InvalidSpec', describeIssues(parsed.error.issues, 'spec'));
}

function requireOutcome(value: unknown): Outcome {
  const { type = '', reason, message } = (value ?? {}) as Partial<Outcome>;
  const known = ['ready', 'waiting', 'failed', 'failedForGood'].includes(type);
  if (known && typeof reason === 'string' && typeof message === 'string') return value as Outcome;
  throw new ConfigError('The reconciler returned no outcome. Return ready(), waiting(), failed() or failedForGood().');
}

/**
 * The outcome of an attempt that ran into the deadline. It resumes without spending an attempt if
 * it saved progress, or if this is the first sign of trouble at this generation. Otherwise it
 * counts as a failure, so that a reconciler that always hangs is dead-lettered in the end.
 */
function outcomeAtDeadline({ status, metadata: { generation } }: Instance, savedProgress: boolean): Outcome {
  const ready = findCondition(status?.conditions, 'Ready');
  const ranOutBefore = ready?.observedGeneration === generation && [RESUMING, OUT_OF_TIME].includes(ready.reason);
  const isFailing = Boolean(retryAt(status, generation));
  if (savedProgress || (!ranOutBefore && !isFailing)) {
    return waiting("Stopped before the function's deadline, and will resume.", { reason: RESUMING, checkEvery: '1s' });
  }
  const message =
    "The reconcile ran into the function's deadline without saving any progress. " +
    'Look for a call that hangs, or split the work and record each part with saveStatus.';
  return failed(message, { reason: OUT_OF_TIME });
}
