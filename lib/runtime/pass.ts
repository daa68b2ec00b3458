import type { KubeEvent, Log } from '../core/context.ts';
import type { Key } from '../core/key.ts';
import type { Reconciler } from '../core/reconciler.ts';
import type { Cluster } from '../kube/cluster.ts';
import type { Wake } from '../queue/message.ts';
import type { Deadline } from './deadline.ts';
import type { Environment } from './environment.ts';

/** One reconcile of one object: what its steps share. */
export interface Pass {
  environment: Environment;
  reconciler: Reconciler;
  cluster: Cluster;
  key: Key;
  /** Every message of the batch for this key. */
  wakes: readonly Wake[];
  deadline: Deadline;
  log: Log;
  /** To be recorded when the pass ends. */
  events: KubeEvent[];
}

/** The time, but never before a timer that has just fired: our clock may be behind the relay's. */
export function timeOf({ environment, wakes }: Pass): number {
  const now = environment.now();
  const fired = wakes.map(({ dueAt = '' }) => Date.parse(dueAt)).filter((dueAt) => dueAt < now + MAX_SKEW_MS);
  return Math.max(now, ...fired);
}

const MAX_SKEW_MS = 60_000;

export function fieldManagerOf({ reconciler }: Pass): string {
  return `outrigger-${reconciler.name}`;
}
