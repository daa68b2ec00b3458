import { MESSAGE_LIMIT } from '../../api/conditions.ts';
import type { KubeEvent, Log } from '../../api/context.ts';
import type { AnyReconciler } from '../../api/controller.ts';
import type { Key } from '../../api/key.ts';
import { fieldManagerOf } from '../../api/reconciler.ts';
import { bounded } from '../../api/values/text.ts';
import type { ClientScope, RequestTally } from '../../kube/client/client.ts';
import type { Cluster } from '../../kube/cluster.ts';
import type { ReconcileRequest } from '../../queue/message.ts';
import type { TimerSeat } from '../../queue/timer-batch.ts';
import type { Deadline } from '../deadline.ts';
import type { Environment } from '../environment.ts';

/** The state that the steps of one reconcile of one object share. */
export interface ReconcileRun {
  environment: Environment;
  reconciler: AnyReconciler;
  /** The cluster that the object lives in. */
  cluster: Cluster;
  key: Key;
  /** Every message of the batch that names this object. */
  requests: readonly ReconcileRequest[];
  deadline: Deadline;
  /** Set if every request is routine, so that the next timer may wait for those of the others. */
  timers?: TimerSeat | undefined;
  log: Log;
  /** Whether the fleet pause covers a cluster. The answer does not change during a batch. */
  isPaused(cluster: string): boolean;
  /** The Kubernetes Events to record when the reconcile ends. */
  events: KubeEvent[];
  /** The alerts to log and count when the reconcile ends. */
  alerts: { reason: string; message: string }[];
  /** How many API requests were made, and which clusters did not answer. */
  tally: RequestTally;
  /** The API servers' warnings so far, so that each is logged only once. */
  warnings: Set<string>;
}

/** The message of the log line that holds a warning from an API server. */
export const SERVER_WARNED = 'The API server warned';

/** How far ahead of our clock a timer's due time may be, and still be taken for clock skew. */
const MAX_SKEW_MS = 60_000;

/** The options for a Kubernetes client that works for this run, until `signal` aborts. */
export function scopeOf(run: ReconcileRun, signal: AbortSignal): ClientScope {
  const { reconciler, tally, warnings, log } = run;
  return {
    signal,
    tally,
    fieldManager: fieldManagerOf(reconciler),
    exactIntegers: reconciler.exactIntegers,
    onWarning(text: string): void {
      if (!warnings.has(text)) log.warn(SERVER_WARNED, { detail: bounded(text, MESSAGE_LIMIT) });
      warnings.add(text);
    },
  };
}

/**
 * The time, but never earlier than a timer that has just fired. Our clock may be behind the relay's,
 * and a reconciler that asked to be checked at a time must find that the time has come.
 */
export function currentTime({ environment, requests }: Pick<ReconcileRun, 'environment' | 'requests'>): number {
  const now = environment.now();
  const fired = requests.map(({ dueAt = '' }) => Date.parse(dueAt)).filter((dueAt) => dueAt < now + MAX_SKEW_MS);
  return Math.max(now, ...fired);
}
