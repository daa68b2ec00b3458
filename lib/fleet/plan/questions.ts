// Asks the Work reconciler a question through a short-lived Work in the hub.
import { randomBytes } from 'node:crypto';
import { ConfigError, isStatus, messageOf } from '../../api/errors.ts';
import type { Kube } from '../../api/kube.ts';
import { sleepUnlessAborted } from '../../kube/sleep.ts';
import { PLAN_LABEL, type PlanRequest, type PlanResult } from '../../reconcilers/work/plan/schema.ts';
import { Work, type WorkSpec } from '../../reconcilers/work/resource.ts';

export interface PlanSession {
  kube: Kube;
  namespace: string;
  /** How long a cluster may go without progress. */
  timeoutMs: number;
  signal: AbortSignal;
}

/**
 * Rejects if the hub refuses the question, or when `signal` aborts. Any other failure is in the
 * result. The Work is deleted either way.
 */
export async function askPlan(session: PlanSession, wanted: WorkSpec, plan: PlanRequest): Promise<PlanResult> {
  const { kube, namespace, signal } = session;
  signal.throwIfAborted();
  const metadata = { namespace, name: `plan-${randomBytes(8).toString('hex')}`, labels: { [PLAN_LABEL]: 'true' } };
  const applyStrategy = { ...wanted.applyStrategy, type: 'ReportDiff' as const };
  try {
    // A CRD that lacks `plan` must refuse the Work, and not drop that field.
    await kube
      .create(Work, { metadata, spec: { ...wanted, applyStrategy, plan } }, { fieldValidation: 'Strict' })
      .catch((error: unknown) => {
        throw explainRefusal(error);
      });
    return await awaitAnswer(session, metadata);
  } finally {
    // If this fails, the reconciler deletes it later.
    await kube.delete(Work, metadata).catch(() => {});
  }
}

async function awaitAnswer(
  { kube, timeoutMs, signal }: PlanSession,
  ref: { namespace: string; name: string },
): Promise<PlanResult> {
  let [progress, progressAt] = [0, performance.now()];
  for (let pauseMs = 50; performance.now() - progressAt < timeoutMs; pauseMs = Math.min(pauseMs * 1.5, 1000)) {
    await sleepUnlessAborted(pauseMs, signal);
    signal.throwIfAborted();
    const live = await kube.get(Work, ref);
    if (!live) return { done: true, error: 'Its question was deleted from the hub. Run this again.' };
    const { plan, conditions } = live.status ?? {};
    if (plan?.done) return plan;
    if (!plan && conditions?.some(({ type }) => type === 'DiffReported'))
      return { done: true, error: 'The functions are of a release that cannot plan. Deploy this one.' };
    if ((plan?.next ?? 0) > progress) [progress, progressAt] = [plan?.next ?? 0, performance.now()];
  }
  const error = `No answer came within ${timeoutMs / 1000} s. Is it paused? Run outrigger doctor, or raise --timeout.`;
  return { done: true, error };
}

function explainRefusal(error: unknown): unknown {
  if (isStatus(error, 403))
    return new ConfigError(
      `${messageOf(error)}. A plan needs the rights to create, get, list and delete Works, which outrigger-edit has.`,
    );
  if (
    (isStatus(error, 404) && error.details?.kind !== 'namespaces') ||
    (isStatus(error, 400) && error.message.includes('unknown field'))
  )
    return new ConfigError(
      'This cluster has no Work CRD that can plan. Check --context, or apply the output of `outrigger manifests`.',
    );
  return error;
}
