// This folder answers `outrigger plan`, whose questions are short-lived Works (`schema.ts`). This file is
// the life of such a Work, and `preview.ts` asks its cluster.
//
// It has a FIFO group of its own, and gives way after a few seconds, so the real Work goes on
// correcting drift meanwhile. It never fails, since its failure is only news for whoever asked.
import { type Context, messageOf, type Outcome, ready, waiting } from '../../../api/index.ts';
import { RESUME } from '../outcome.ts';
import { Work, type WorkObject, type WorkStatus } from '../resource.ts';
import { previewWork } from './preview.ts';
import type { PlanRequest, PlanResult } from './schema.ts';

/** The command deletes its Works itself. This is for one that was killed. */
const LIFETIME_MS = 30 * 60_000;

export async function answerPlan(
  work: WorkObject,
  request: PlanRequest,
  context: Context<WorkStatus>,
): Promise<Outcome<WorkStatus>> {
  const { metadata, status } = work;
  const expiresAt = Date.parse(metadata.creationTimestamp ?? '') + LIFETIME_MS;
  if (context.now() >= expiresAt) {
    await context.kube.delete(Work, metadata, { uid: metadata.uid });
    return ready(undefined, { reason: 'Expired' });
  }
  const plan = status?.plan?.done ? status.plan : await ask(work, request, context);
  if (!plan.done) return waiting(`${plan.next} objects are done.`, { ...RESUME, status: { plan }, overdue: false });
  return ready({ plan }, { reason: 'Planned', checkAt: new Date(expiresAt) });
}

async function ask(work: WorkObject, request: PlanRequest, context: Context<WorkStatus>): Promise<PlanResult> {
  if (request.question === 'Clusters') return { done: true, fleet: fleetFor(request, context) };
  try {
    return await previewWork(work, request, context);
  } catch (error) {
    context.signal.throwIfAborted();
    return { done: true, error: messageOf(error) };
  }
}

/** An object outside the hub can reach only its own cluster, and so learns of no other. */
function fleetFor({ withVariables }: PlanRequest, { fleet: { hub, clusters }, key }: Context): PlanResult['fleet'] {
  const visible = clusters.filter(({ name }) => key.cluster === hub || name === key.cluster);
  return {
    hub,
    home: key.cluster,
    clusters: visible.map(({ name, labels, variables }) => ({
      name,
      labels,
      variables: withVariables ? variables : {},
    })),
  };
}
