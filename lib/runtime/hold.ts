// What becomes of objects that a pause or an outage keeps holding back. Trying each of them every 30 s
// would cost a fleet more than its ordinary checks do. So each keeps only a slow timer, and one probe for
// each reconciler and cluster watches for the end, and then requests a reconcile of them all.
//
// The slow timers are what guarantees that no object is lost. The probe only brings them back sooner.
import type { AnyReconciler } from '../api/controller.ts';
import { isStatus, messageOf } from '../api/errors.ts';
import type { Key } from '../api/key.ts';
import type { Live } from '../api/object.ts';
import type { RequestKey } from '../core/key.ts';
import { outlineOf } from '../core/outline.ts';
import { COMMON_PERIOD_MS, nextSlot } from '../core/schedule.ts';
import { SYSTEM_NAMESPACE } from '../core/settings.ts';
import { isSlowOrStoppedByWebhook } from '../kube/client/refusals.ts';
import type { Cluster } from '../kube/cluster.ts';
import { listReconciledKeys } from '../kube/reconciled-keys.ts';
import { type ReconcileRequest, type Timer, timerFor } from '../queue/message.ts';
import { requireAccepted } from '../queue/outbox.ts';
import type { Deadline } from './deadline.ts';
import type { Environment } from './environment.ts';
import { clusterNamedBy } from './named-cluster.ts';
import { currentTime } from './reconcile/run.ts';

/** A probe is a lookup for this made-up resource. */
const HOLDS = 'holds.outrigger.dev';
/** An object that does not exist. The first release knows no lookups, and would take a probe for a request about it. */
const PROBED = { namespace: SYSTEM_NAMESPACE, name: 'outrigger-hold' };
/** With the 15 s for which a silent cluster's calls may be refused, this keeps the wait under 30 s. */
const PROBE_PERIOD_MS = 10_000;
/** A cluster is out if this many requests in a row fail or get no answer in time. The finding is reused briefly. */
const OUTAGE = { failures: 5, withinMs: 3000, lastsMs: 2000 };

/** An instance's latest finding on whether a cluster is out. */
const outages = new WeakMap<Cluster, { at: number; isOut: Promise<boolean> }>();

/** What keeps an object from being reconciled. */
export interface HoldCause {
  /** The cluster that is paused or out. It is the object's own, or one that it acts on. */
  cluster: string;
  /** Whether the reconciler's `clusterOf` names that cluster, so that the probe can leave the other objects be. */
  isTarget: boolean;
}

export interface HoldScope {
  environment: Environment;
  reconciler: AnyReconciler;
  /** The cluster that has the objects. */
  cluster: Cluster;
  deadline: Deadline;
  isPaused(cluster: string): boolean;
}

/**
 * Whether the cluster fails every request, as it does when it is down or our rights are gone. Failing only some
 * must not count: the end of a hold has all objects reconciled, and on a flaky cluster enough of those would fail
 * to start the next hold.
 */
export function isOut({ environment, reconciler, cluster, deadline }: HoldScope): Promise<boolean> {
  const known = outages.get(cluster);
  if (known && environment.now() - known.at < OUTAGE.lastsMs) return known.isOut;
  const kube = cluster.client({ signal: AbortSignal.any([deadline.record, AbortSignal.timeout(OUTAGE.withinMs)]) });
  const fails = (): Promise<boolean> =>
    kube.get(reconciler.resource, PROBED).then(
      () => false,
      () => true,
    );
  const ask = async (): Promise<boolean> => {
    for (let failures = 0; failures < OUTAGE.failures; failures++) if (!(await fails())) return false;
    return true;
  };
  const finding = { at: environment.now(), isOut: ask() };
  outages.set(cluster, finding);
  return finding.isOut;
}

export function holdBy(cluster: string, reconciler: AnyReconciler, object: Live<unknown> | undefined): HoldCause {
  return { cluster, isTarget: object !== undefined && clusterNamedBy(reconciler, object) === cluster };
}

/** The object's slow timer, and then the probe's. SQS merges the probes that different objects send. */
export function timersWhileHeld(key: Key, { cluster, isTarget }: HoldCause, now: number): [Timer, Timer] {
  const labels = { cluster, ...(isTarget && { only: 'targeting' }) };
  const probe = { ...key, ...PROBED, related: { resource: HOLDS, labels } };
  return [{ ...timerFor(key, 'check', nextSlot(key, COMMON_PERIOD_MS, now)), held: true }, nextProbe(probe, now)];
}

export function isHoldProbe({ related }: ReconcileRequest): boolean {
  return related?.resource === HOLDS;
}

/** Rejects only if SQS refuses a message. */
export async function probeHold(scope: HoldScope, probe: ReconcileRequest): Promise<void> {
  const { environment, reconciler, cluster, deadline, isPaused } = scope;
  const { outbox, telemetry } = environment;
  const { cluster: held = cluster.name, only } = probe.related?.labels ?? {};
  const now = currentTime({ environment, requests: [probe] });
  const probeAgain = (): Promise<void> => {
    telemetry.measure('HeldReconciles', 1);
    return requireAccepted(outbox.delay([nextProbe(probe, now)], now, deadline.send));
  };
  if (isPaused(held) || isPaused(cluster.name)) {
    // The alarm for a forgotten pause needs this more often than the slow timers come.
    telemetry.measure('Reconciles', 1, { reconciler: reconciler.name, outcome: 'braked' });
    return probeAgain();
  }

  const log = telemetry.log({ reconciler: reconciler.name, cluster: cluster.name });
  const keys: Key[] = [];
  try {
    const pages = only ? listTargeting(scope, held) : listReconciledKeys(cluster, outlineOf(reconciler), deadline.work);
    for await (const page of pages) keys.push(...page);
    log.info('A hold has ended', { held, objects: keys.length });
  } catch (error) {
    // Another probe would get no further than this one.
    const isHopeless = (isStatus(error, 403) && !(await isOut(scope))) || (deadline.work.aborted && keys.length > 0);
    if (!isHopeless) {
      if (!isSlowOrStoppedByWebhook(error)) telemetry.measure('Unreachable', 1, { cluster: cluster.name });
      return probeAgain();
    }
    log.warn('Some held objects are left to their timers', { detail: messageOf(error) });
  }
  // They go as timers, since a reconciler's role need not allow it to send to its own queue.
  const timers = keys.map((key) => timerFor(key, 'check', now));
  await requireAccepted(outbox.delay(timers, now, deadline.send));
}

function nextProbe(probe: RequestKey, now: number): Timer {
  return timerFor(probe, 'check', nextSlot(probe, PROBE_PERIOD_MS, now));
}

async function* listTargeting({ reconciler, cluster, deadline }: HoldScope, target: string): AsyncGenerator<Key[]> {
  for await (const object of cluster.client({ signal: deadline.work }).scan<unknown>(reconciler.resource)) {
    const { namespace = '', name } = object.metadata;
    if (clusterNamedBy(reconciler, object) === target)
      yield [{ reconciler: reconciler.name, cluster: cluster.name, namespace, name }];
  }
}
