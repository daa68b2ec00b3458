import {
  type Context,
  counted,
  defineReconciler,
  failedForGood,
  type Outcome,
  parseDuration,
  ready,
  waiting,
} from '../../api/index.ts';
import { leaveTarget, takeTarget } from './lock.ts';
import { isFinished, SETTLED_LABEL } from './protocol.ts';
import { Operation, type OperationObject, type OperationStatus } from './resource.ts';
import { advance, currentStep, deadlineOf, fail, kindOf, occupiesUntil, type Progress, start } from './state.ts';

type OperationContext = Context<OperationStatus>;

export default defineReconciler(Operation, {
  sharesStatus: true,
  rules: [
    { apiGroups: ['outrigger.dev'], resources: ['operations'], verbs: ['list', 'delete'] },
    { apiGroups: ['coordination.k8s.io'], resources: ['leases'], verbs: ['get', 'create', 'patch', 'delete'] },
  ],

  async reconcile(operation, context) {
    const now = context.now();
    let progress = advance(operation, now);
    if (!progress.finishedAt && !isFinished(operation)) await label(operation, context, false);
    if (progress.phase === 'Pending') {
      const { target, whenBusy } = operation.spec;
      progress = { ...progress, ticket: progress.ticket ?? operation.metadata.resourceVersion };
      await context.saveStatus(progress);
      const queued = withProgress(operation, progress);
      const turn = await takeTarget(context.kube, queued, now);
      if (turn.type === 'undecided') {
        return waiting(`Waiting for target ${target}.`, { reason: 'Queued', checkEvery: '1s', overdue: false });
      }
      if (turn.type === 'taken') {
        // The clock is read anew, since the last holder may have finished during this pass.
        progress = start(queued, context.now());
      } else {
        const busy = `${target} is busy with Operation ${turn.behind}.`;
        if (whenBusy === 'Queue') return waiting(`Target ${busy}`, { reason: 'Queued', overdue: false });
        progress = fail(progress, 'TargetBusy', `target ${busy}`, now);
      }
    }
    if (progress.phase === 'Active') return underWay(operation, progress);

    const heldUntil = await settle(operation, progress, context);
    if (heldUntil) return verdictOf(progress, heldUntil);
    const { metadata, spec } = operation;
    const finishedAt = progress.finishedAt ?? metadata.creationTimestamp ?? '';
    const expiresAt = Date.parse(finishedAt) + parseDuration(spec.ttlAfterFinished);
    if (now >= expiresAt) await context.kube.delete(Operation, metadata, { uid: metadata.uid });
    return verdictOf(progress, expiresAt);
  },

  async finalize(operation, context) {
    const progress = advance(operation, context.now());
    const heldUntil = await settle(operation, progress, context);
    return heldUntil ? verdictOf(progress, heldUntil) : ready();
  },
});

function underWay(operation: OperationObject, status: Progress): Outcome<OperationStatus> {
  const step = currentStep(status);
  if (!step) throw new Error('An active Operation has no step left.');
  const [reason, message] =
    step.state === 'Active'
      ? ['Running', `Worker ${step.worker} is running step ${step.name}.`]
      : ['WaitingForWorker', `Step ${step.name} is open to workers of kind ${kindOf(operation, step)}.`];
  // A healthy worker's deadline moves, so timers set by it would never merge. This grid always comes first, and it
  // also finds a claim whose wake was lost.
  const checkEvery = `${Math.ceil((parseDuration(operation.spec.heartbeatTimeout) * 2) / 3)}ms`;
  return waiting(message, {
    reason,
    status,
    checkEvery,
    checkAt: new Date(deadlineOf(operation, step)),
    overdue: false,
  });
}

/** Records the verdict and then frees the target. If that has to wait for a worker to stop, resolves to until when. */
async function settle(
  operation: OperationObject,
  progress: Progress,
  context: OperationContext,
): Promise<number | undefined> {
  if (isFinished(operation) && operation.metadata.labels?.[SETTLED_LABEL]) return undefined;
  // If a heartbeat has landed since we read, this write fails and nothing below happens.
  await context.saveStatus(progress);
  const heldUntil = occupiesUntil(withProgress(operation, progress));
  if (heldUntil > context.now()) return heldUntil;
  await leaveTarget(context.kube, operation, context.now());
  if (!operation.metadata.deletionTimestamp) await label(operation, context, true);
  return undefined;
}

/** A new Operation may carry the label too, if it was copied from a finished one. No worker would see it. */
async function label({ metadata }: OperationObject, { kube }: OperationContext, settled: boolean): Promise<void> {
  if (SETTLED_LABEL in (metadata.labels ?? {}) === settled) return;
  const labels = { [SETTLED_LABEL]: settled ? 'true' : null };
  await kube.patch(Operation, metadata, { metadata: { uid: metadata.uid, labels } });
}

function verdictOf(progress: Progress, checkAgainAt: number): Outcome<OperationStatus> {
  const checkAt = new Date(checkAgainAt);
  if (progress.phase === 'Succeeded') {
    return ready({}, { reason: 'Succeeded', message: `${counted(progress.steps.length, 'step')} succeeded.`, checkAt });
  }
  const { name, reason = 'StepFailed', message = 'its worker gave no reason.' } = currentStep(progress) ?? {};
  return failedForGood(`Step ${name} failed: ${message}`, { reason, checkAt, expected: true });
}

function withProgress(operation: OperationObject, progress: Progress): OperationObject {
  return { ...operation, status: { ...operation.status, ...progress } };
}
