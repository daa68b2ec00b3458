import { MESSAGE_LIMIT } from '../../api/conditions.ts';
import type { KubeEvent, Log } from '../../api/context.ts';
import type { Key } from '../../api/key.ts';
import { fieldManagerOf, type Reconciler } from '../../api/reconciler.ts';
import { bounded } from '../../api/values/text.ts';
import type { Scope, Tally } from '../../kube/client/client.ts';
import type { Cluster } from '../../kube/cluster.ts';
import type { ReconcileRequest } from '../../queue/message.ts';
import type { Deadline } from '../deadline.ts';
import type { Environment } from '../environment.ts';

/** One reconcile of one object: what its steps share. */
export interface Pass {
  environment: Environment;
  reconciler: Reconciler;
  cluster: Cluster;
  key: Key;
  /** Every message of the batch for this key. */
  wakes: readonly ReconcileRequest[];
  deadline: Deadline;
  log: Log;
  /** Whether the brake is on for a cluster. */
  isPaused(cluster: string): boolean;
  /** To be recorded when the pass ends. */
  events: KubeEvent[];
  /** What the reconciler has asked attention for. */
  alerts: { reason: string; message: string }[];
  tally: Tally;
  /** The API servers' warnings that have been logged. */
  warnings: Set<string>;
}

/** The message of the log line that holds a warning of an API server. */
export const SERVER_WARNED = 'The API server warned';

/** For a client that works for this pass, until that signal. */
export function scopeOf(pass: Pass, signal: AbortSignal): Scope {
  const { reconciler, tally, warnings, log } = pass;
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

/** The time, but never before a timer that has just fired: our clock may be behind the relay's. */
export function timeOf({ environment, wakes }: Pass): number {
  const now = environment.now();
  const fired = wakes.map(({ dueAt = '' }) => Date.parse(dueAt)).filter((dueAt) => dueAt < now + MAX_SKEW_MS);
  return Math.max(now, ...fired);
}

const MAX_SKEW_MS = 60_000;
