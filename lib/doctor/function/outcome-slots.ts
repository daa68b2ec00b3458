// How `outrigger wake --wait` learns how its reconcile ended. Status cannot tell it: an unchanged
// status is not written, and a controller has none. So the request carries a token, and the function
// that handles it leaves its report in doctor's ConfigMap, where the command asks for it.
import { messageOf } from '../../api/errors.ts';
import { digest } from '../../api/key.ts';
import { ConfigMap } from '../../api/kinds.ts';
import { DOCTOR_PROBE } from '../../core/settings.ts';
import type { Cluster } from '../../kube/cluster.ts';
import type { ReconcileReport } from '../../runtime/reconcile/reconcile-key.ts';
import type { ReconcileRun } from '../../runtime/reconcile/run.ts';

/** Reports share this many fields, so that the ConfigMap stays small without being cleaned up. */
const SLOTS = 32;

function slotOf(token: string): string {
  return `outcome-${Number.parseInt(digest(token).slice(0, 4), 16) % SLOTS}`;
}

/** Stores the report for each of the run's requests that asks for it. Never rejects. */
export async function storeOutcome(run: ReconcileRun, report: ReconcileReport): Promise<void> {
  const { cluster, requests, deadline, log } = run;
  if (run.isPaused(cluster.name)) return;
  try {
    for (const token of requests.flatMap(({ reportTo }) => reportTo ?? [])) {
      // Each slot has its own field manager, so that writing one does not remove the others.
      const kube = cluster.client({ signal: deadline.record, fieldManager: `outrigger:${slotOf(token)}` });
      await kube.apply(ConfigMap, {
        metadata: DOCTOR_PROBE,
        data: { [slotOf(token)]: JSON.stringify({ token, report }) },
      });
    }
  } catch (error) {
    log.warn('An outcome could not be passed on to wake --wait', { detail: messageOf(error) });
  }
}

/** Null until the reconcile has ended. */
export async function readOutcome(
  cluster: Cluster,
  token: string,
  signal: AbortSignal,
): Promise<ReconcileReport | null> {
  const text = (await cluster.client({ signal }).get(ConfigMap, DOCTOR_PROBE))?.data?.[slotOf(token)];
  const stored: { token?: string; report: ReconcileReport } = JSON.parse(text ?? '{}');
  return stored.token === token ? stored.report : null;
}
