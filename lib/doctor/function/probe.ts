// The functions' half of `outrigger doctor`'s probe. The probe is one ConfigMap in each cluster, marked as a child, so
// that a change to it travels as any other does. Each way in which its wake can arrive is stamped in a field of it.
import { messageOf } from '../../api/errors.ts';
import { type Key, marked } from '../../api/key.ts';
import { ConfigMap } from '../../api/kinds.ts';
import { PROBE } from '../../core/settings.ts';
import type { Cluster } from '../../kube/cluster.ts';
import { type ReconcileRequest, timerFor } from '../../queue/message.ts';
import { requireAccepted } from '../../queue/outbox.ts';
import type { Environment } from '../../runtime/environment.ts';

/** Straight to a work queue, by way of the timer queue and the relay, or as a change in the cluster. */
export type ProbeRoute = 'queue' | 'timer' | 'event';

export function probeKey(reconciler: string, cluster: string): Key {
  return { reconciler, cluster, ...PROBE };
}

export function isProbe({ namespace, name }: Key): boolean {
  return namespace === PROBE.namespace && name === PROBE.name;
}

/**
 * Changes the ConfigMap, which starts the probe of events, and for that of timers also sets one. Returns the token to
 * look for. It is a time on the functions' clock, so that the later of two probes at once answers for both.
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
  // No reconciler can have this name. Admission passes over an owner's own writes.
  const kube = cluster.client({ signal, fieldManager: 'outrigger:doctor' });
  await kube.apply(ConfigMap, { metadata: marked(PROBE, key), data: { launched: token } });
  if (route === 'timer')
    await requireAccepted(outbox.delay([{ ...timerFor(key, 'manual', now()), probe: token }], now(), signal));
  return token;
}

/** Stamping is a change too, whose own wake finds nothing left to stamp. Never rejects. */
export async function stampProbe(
  { telemetry }: Environment,
  cluster: Cluster,
  wake: ReconcileRequest,
  signal: AbortSignal,
): Promise<void> {
  const kube = cluster.client({ signal });
  try {
    const { data } = (await kube.get(ConfigMap, PROBE)) ?? {};
    // An admission webhook's wake may come by a timer too, but carries no token.
    const route = !wake.probe ? 'event' : wake.dueAt ? 'timer' : 'queue';
    const [field, token] = [`${wake.reconciler}.${route}`, wake.probe ?? data?.launched];
    if (data && token && token > (data[field] ?? '')) await kube.patch(ConfigMap, PROBE, { data: { [field]: token } });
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
  return (await cluster.client({ signal }).get(ConfigMap, PROBE))?.data?.[`${reconciler}.${route}`] ?? '';
}
