import { findCondition } from '../api/conditions.ts';
import type { Retry } from '../api/runtime-status.ts';
import {
  currentConditionOf,
  currentStatusOf,
  type LiveWork,
  objectsOf,
  workStateOf,
} from '../reconcilers/owned-work/status.ts';
import type { HubObject, Placer } from './hub.ts';

interface State {
  ready: boolean;
  reason: string;
  message: string;
  /** Failed for good or dead-lettered. */
  stalled: boolean;
  retry?: Retry | undefined;
}

export interface ClusterRow extends State {
  name: string;
  /** Counts of objects. */
  failed: number;
  drifted: number;
  diffed: number;
}

/** One entry of `status --json`. */
export interface StatusRow extends State {
  kind: string;
  namespace: string;
  name: string;
  clusters: ClusterRow[];
}

export function rowOf({ object, places }: HubObject): StatusRow {
  const { namespace = '', name } = object.metadata;
  const own = stateOf(object);
  const clusters = places.map(({ cluster, work }): ClusterRow => {
    const totals = work && objectsOf(work).length > 0 ? currentStatusOf(work)?.totals : undefined;
    const { failed = 0, drifted = 0, diffed = 0 } = totals ?? {};
    return { name: cluster, ...stateIn(object, own, cluster, work), failed, drifted, diffed };
  });
  return { kind: object.kind, namespace, name, ...own, clusters };
}

function stateOf({ metadata, status }: Placer): State {
  const paused = findCondition(status?.conditions, 'Paused');
  if (paused) return { ready: false, reason: 'Paused', message: paused.message, stalled: false };
  const ready = findCondition(status?.conditions, 'Ready');
  if (!ready || status?.observedGeneration !== metadata.generation) {
    return { ready: false, reason: 'Pending', message: 'It has not been reconciled at this spec yet.', stalled: false };
  }
  const { reason, message } = ready;
  const stalled = Boolean(findCondition(status?.conditions, 'Stalled'));
  return { ready: ready.status === 'True', reason, message, stalled, retry: status?.retry };
}

/** The owner knows whether the cluster has the present spec. The Work knows first what goes wrong there. */
function stateIn(object: Placer, own: State, cluster: string, work: LiveWork | undefined): State {
  if (work && ['progressing', 'failed'].includes(workStateOf(work).state)) {
    const state = stateOf(work);
    const degraded = own.stalled && findCondition(object.status?.conditions, 'Degraded')?.status === 'True';
    return { ...state, stalled: state.stalled || (degraded && !state.retry) };
  }
  if (work && !currentConditionOf(work, 'Ready')) return stateOf(work);
  const entry = object.status?.clusters?.find(({ name }) => name === cluster);
  if (!entry) return own;
  return { ready: entry.ready, reason: entry.reason, message: entry.message ?? '', stalled: false };
}
