// Whether a binding, a Component or a Work is ready, as a whole and in each of its clusters. It is
// pure.
import { findCondition } from '../api/conditions.ts';
import type { RetryStatus } from '../api/runtime-status.ts';
import {
  currentConditionOf,
  currentObjectsOf,
  currentStatusOf,
  type LiveWork,
  reportsUnready,
  workStateOf,
} from '../reconcilers/owned-work/status.ts';
import { ResourceBinding } from '../reconcilers/resource-binding/resource.ts';
import type { HubObject, HubResource } from './hub.ts';

interface ReadyState {
  ready: boolean;
  reason: string;
  message: string;
  /** Whether it has failed for good, or is dead-lettered. */
  stalled: boolean;
  retry?: RetryStatus | undefined;
}

export interface ClusterRow extends ReadyState {
  name: string;
  /**
   * How many objects in this cluster have failed, have drifted, and differ without having been
   * taken over.
   */
  failed: number;
  drifted: number;
  diffed: number;
}

/** One entry of `status --json`. */
export interface StatusRow extends ReadyState {
  kind: string;
  namespace: string;
  name: string;
  clusters: ClusterRow[];
}

export function rowOf({ object, clusterWorks }: HubObject): StatusRow {
  const { namespace = '', name } = object.metadata;
  const own = stateOf(object);
  const clusters = clusterWorks.map(({ cluster, work }): ClusterRow => {
    const totals = work && currentObjectsOf(work).length > 0 ? currentStatusOf(work)?.totals : undefined;
    const { failed = 0, drifted = 0, diffed = 0 } = totals ?? {};
    return { name: cluster, ...stateInCluster(object, own, cluster, work), failed, drifted, diffed };
  });
  return { kind: object.kind, namespace, name, ...own, clusters };
}

function stateOf({ metadata, status }: HubResource): ReadyState {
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

/**
 * The state of an object in one cluster. A Work that is not ready speaks for itself, because it
 * knows of a problem before its owner does. Otherwise the owner's view counts, because only the
 * owner knows whether the Work has the present spec.
 */
function stateInCluster(object: HubResource, own: ReadyState, cluster: string, work: LiveWork | undefined): ReadyState {
  if (work && reportsUnready(workStateOf(work))) {
    const state = stateOf(work);
    const degraded = own.stalled && findCondition(object.status?.conditions, 'Degraded')?.status === 'True';
    return { ...state, stalled: state.stalled || (degraded && !state.retry) };
  }
  if (work && !currentConditionOf(work, 'Ready')) return stateOf(work);
  const entry = object.status?.clusters?.find(({ name }) => name === cluster);
  // A binding that has settled is listed without its clusters. Each of them is then simply ready.
  if (!entry && work && own.ready && object.kind === ResourceBinding.kind) return { ...stateOf(work), message: '' };
  if (!entry) return own;
  return { ready: entry.ready, reason: entry.reason, message: entry.message ?? '', stalled: false };
}
