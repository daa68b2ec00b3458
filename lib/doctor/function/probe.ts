// The functions' half of doctor's probe. The probe is one ConfigMap in each cluster. It carries the
// ownership label and annotation, so that a change to it travels as a change to any child does. When
// a probe's request arrives, the function stamps its token into the ConfigMap, in a field named for
// the reconciler and the route. The command polls for that stamp.
import { messageOf } from '../../api/errors.ts';
import { type Key, marked } from '../../api/key.ts';
import { ConfigMap } from '../../api/kinds.ts';
import { DOCTOR_PROBE } from '../../core/settings.ts';
import type { Cluster } from '../../kube/cluster.ts';
import { type ReconcileRequest, timerFor } from '../../queue/message.ts';
import { requireAccepted } from '../../queue/outbox.ts';
import type { Environment } from '../../runtime/environment.ts';

/** Straight to a work queue, by way of the timer queue and the relay, or as a change in the cluster. */
export type ProbeRoute = 'queue' | 'timer' | 'event';

export function probeKey(reconciler: string, cluster: string): Key {
  return { reconciler, cluster, ...DOCTOR_PROBE };
}

export function isProbe({ namespace, name }: Key): boolean {
  return namespace === DOCTOR_PROBE.namespace && name === DOCTOR_PROBE.name;
}

/**
 * Writes a new token to the ConfigMap, which is the change that the `event` route follows. For the
 * `timer` route it also sends a timer. Resolves to the token, which is a time on the functions'
 * clock: if two people probe at once, the later token satisfies both.
 */
export async function launchProbe(
  { outbox, now }: Environment,
  cluster: Cluster,
  reconciler: string,
  route: ProbeRoute,
  signal: AbortSignal,
): Promise<string> {
  const key = probeKey(reconciler, cluster.name);
  const token = new Date(now()).toISOString();
  // The admission webhook ignores a write by the owner's own field manager, so this uses a manager
  // that no reconciler can have.
  const kube = cluster.client({ signal, fieldManager: 'outrigger:doctor' });
  await kube.apply(ConfigMap, { metadata: marked(DOCTOR_PROBE, key), data: { launched: token } });
  if (route === 'timer')
    await requireAccepted(outbox.delay([{ ...timerFor(key, 'manual', now()), probe: token }], now(), signal));
  return token;
}

/**
 * Records that a probe has arrived. The stamp is itself a change and causes another request, but
 * that one finds its token already stamped, so there is no loop. Never rejects.
 */
export async function stampProbe(
  { telemetry }: Environment,
  cluster: Cluster,
  request: ReconcileRequest,
  signal: AbortSignal,
): Promise<void> {
  const kube = cluster.client({ signal });
  try {
    const { data } = (await kube.get(ConfigMap, DOCTOR_PROBE)) ?? {};
    // A request that a change caused has no token. It may still be a timer, if admission sent it.
    const route = !request.probe ? 'event' : request.dueAt ? 'timer' : 'queue';
    const field = `${request.reconciler}.${route}`;
    const token = request.probe ?? data?.launched;
    if (data && token && token > (data[field] ?? ''))
      await kube.patch(ConfigMap, DOCTOR_PROBE, { data: { [field]: token } });
  } catch (error) {
    telemetry.log({ cluster: cluster.name }).warn('A probe could not be recorded', { detail: messageOf(error) });
  }
}

/** The latest token that has reached this reconciler by that route. */
export async function readProbe(
  cluster: Cluster,
  reconciler: string,
  route: ProbeRoute,
  signal: AbortSignal,
): Promise<string> {
  return (await cluster.client({ signal }).get(ConfigMap, DOCTOR_PROBE))?.data?.[`${reconciler}.${route}`] ?? '';
}
