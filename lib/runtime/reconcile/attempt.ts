// The reconciler's turn: its finalizer, its context, its time limit, and whatever it returns or throws.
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
import { fleetOf } from '../../core/settings.ts';
import { retryAt, withFields } from '../../core/status.ts';
import { FINALIZED } from '../../core/trouble.ts';
import { childrenOf } from './children.ts';
import type { ObjectWriter } from './object-writer.ts';
import { type Pass, scopeOf, timeOf } from './run.ts';
import { targetOf } from './target.ts';

/** The message of the log line that holds the stack trace. */
export const THREW = 'The reconciler threw';

const RESUMING = 'Resuming';

/** The brake is on for a cluster that the reconcile needs. */
export class Braked extends Error {
  override readonly name = 'Braked';

  constructor(cluster: string) {
    super(`Changes to cluster ${cluster} are paused.`);
  }
}

/** What a reconciler has done or met, whatever it makes of it. */
interface Progress {
  saved: boolean;
  braked?: Braked;
}

/**
 * Resolves to the outcome to record, or to `finalized` once the object is let go.
 * Throws only `Superseded`, `Contended` and `Braked`.
 */
export async function attempt(pass: Pass, subject: ObjectWriter): Promise<Outcome | 'finalized'> {
  const signal = pass.deadline.work;
  const deleting = Boolean(subject.object.metadata.deletionTimestamp);
  const progress: Progress = { saved: false };
  const stopped = Promise.withResolvers<never>();
  const listener = addAbortListener(signal, () => stopped.reject(signal.reason));
  let outcome: Outcome | 'finalized';
  try {
    // The race ends a reconciler that ignores the signal. Its calls to clusters fail from then on.
    outcome = await Promise.race([
      stopped.promise,
      (deleting ? finalize : reconcile)(subject, pass, contextOf(pass, subject, progress), progress),
    ]);
  } catch (error) {
    subject.throwIfOvertaken();
    if (progress.braked) throw progress.braked;
    if (signal.aborted) return outOfTime(subject.object, progress.saved);
    const expected = [ApiError, UnreachableError, PermanentError].some((type) => error instanceof type);
    if (!expected) pass.log.error(THREW, { error });
    outcome = outcomeOfError(error);
  } finally {
    listener[Symbol.dispose]();
  }
  subject.throwIfOvertaken();
  if (progress.braked) throw progress.braked;
  // Nothing would ever wake an object that is failed for good and can no longer be edited into shape.
  return deleting && outcome !== 'finalized' && outcome.type === 'failedForGood'
    ? { ...outcome, type: 'failed' }
    : outcome;
}

async function reconcile(subject: ObjectWriter, { reconciler }: Pass, context: Context): Promise<Outcome> {
  const object = instanceOf(subject.object, reconciler);
  if (reconciler.watches.some((watch) => 'reference' in watch)) {
    await subject.setAnnotation(context.kube, REFERENCES_ANNOTATION, referencesOf(object, reconciler.watches));
  }
  if (reconciler.finalize) await subject.setFinalizer(context.kube, finalizerOf(reconciler), true);
  return asOutcome(await reconciler.reconcile(object, context));
}

async function finalize(
  subject: ObjectWriter,
  { reconciler }: Pass,
  context: Context,
  progress: Progress,
): Promise<Outcome | 'finalized'> {
  const finalizer = finalizerOf(reconciler);
  if (reconciler.finalize && subject.object.metadata.finalizers?.includes(finalizer)) {
    const result = await reconciler.finalize(instanceOf(subject.object, reconciler), context);
    if (progress.braked) throw progress.braked;
    if (result !== undefined && asOutcome(result).type !== 'ready') return result;
  }
  await subject.setFinalizer(context.kube, finalizer, false);
  if (!subject.object.metadata.finalizers?.length) return 'finalized';
  return waiting('Cleaned up. Other finalizers remain.', { reason: FINALIZED, checkEvery: '1h' });
}

/** A copy, so that a reconciler that edits its argument cannot hide a change from the comparison of status. */
function instanceOf(object: Instance, { resource }: Reconciler): Instance {
  const copy = structuredClone(object);
  const parsed = resource.spec.safeParse(copy.spec ?? {});
  if (parsed.success) return { ...copy, spec: parsed.data };
  // The API server has accepted it, and a check that only zod makes must not keep an object from being deleted.
  if (copy.metadata.deletionTimestamp) return copy;
  throw new PermanentError('InvalidSpec', describeIssues(parsed.error.issues, 'spec'));
}

function asOutcome(value: unknown): Outcome {
  if (isOutcome(value)) return value;
  throw new ConfigError('The reconciler returned no outcome. Return ready(), waiting(), failed() or failedForGood().');
}

/** Stopping for the deadline is free once, and for as long as each pass saves progress. A plain hang is a failure. */
function outOfTime({ status, metadata: { generation } }: Instance, saved: boolean): Outcome {
  const ready = findCondition(status?.conditions, 'Ready');
  const again = ready?.observedGeneration === generation && [RESUMING, 'OutOfTime'].includes(ready.reason);
  if (saved || !(again || retryAt(status, generation))) {
    return waiting("Stopped before the function's deadline, and will resume.", { reason: RESUMING, checkEvery: '1s' });
  }
  const message =
    "The reconcile ran into the function's deadline without saving any progress. " +
    'Look for a call that hangs, or split the work and record each part with saveStatus.';
  return failed(message, { reason: 'OutOfTime' });
}

function contextOf(pass: Pass, subject: ObjectWriter, progress: Progress): Context {
  const { environment, reconciler, cluster, key, log, events, deadline } = pass;
  const { status, metadata } = subject.object;
  const scope = scopeOf(pass, deadline.work);
  const kube = cluster.client(scope);
  return {
    key,
    kube,
    log,
    signal: deadline.work,
    fleet: fleetOf(environment.settings),
    healthRules: environment.settings.health ?? [],
    now: () => timeOf(pass),
    remainingMs: deadline.remainingMs,
    attempt: (retryAt(status, metadata.generation)?.attempts ?? 0) + 1,
    children: childrenOf(subject.object, key, reconciler.owns, kube),
    event: (event) => void events.push(event),
    alert: (reason, message) => void pass.alerts.push({ reason, message }),
    measure: (name, value) => environment.telemetry.count(name, value, reconciler.name),
    target(choice) {
      if (!reconciler.impersonates)
        throw new ConfigError(`Reconciler "${reconciler.name}" needs impersonates: true to use target().`);
      const target = targetOf(environment, key, choice, scope);
      if (!pass.isPaused(target.cluster)) return target;
      progress.braked = new Braked(target.cluster);
      throw progress.braked;
    },
    async saveStatus(fields) {
      if (await subject.writeStatus(kube, (current) => withFields(current, fields))) progress.saved = true;
    },
  };
}

function isOutcome(value: unknown): value is Outcome {
  const { type = '', reason, message } = (value ?? {}) as Partial<Outcome>;
  const known = ['ready', 'waiting', 'failed', 'failedForGood'].includes(type);
  return known && typeof reason === 'string' && typeof message === 'string';
}

function finalizerOf({ resource, name }: Reconciler): string {
  return `${groupOf(resource)}/${name}`;
}
