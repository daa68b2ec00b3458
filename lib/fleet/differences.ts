import type { Difference, Identifier } from '../apply/index.ts';
import {
  currentConditionOf,
  currentStatusOf,
  type LiveWork,
  objectsOf,
  workStateOf,
} from '../reconcilers/owned-work/status.ts';
import type { HubObject } from './hub.ts';
import { type ClusterRow, rowOf } from './rows.ts';

/** What a binding says of a cluster whose Work lacks the present template. */
const BEHIND = ['AwaitingRollout', 'MissingVariable', 'InvalidPlaceholder', 'WorkNotWritten'];

export interface DifferingObject extends Identifier {
  type: 'drift' | 'diff';
  since: string;
  differences: Difference[];
  /** Listed or not. */
  total: number;
}

/** One entry of `diff --json`. */
export interface ClusterDiff {
  cluster: string;
  objects: DifferingObject[];
  /** Objects that differ, and for which the Work's status had no room. */
  unlisted: number;
  /** Why there may be differences that nobody has seen. */
  error?: string;
}

export function diffsOf(subject: HubObject): ClusterDiff[] {
  const states = rowOf(subject).clusters;
  return subject.places.map(({ cluster, work }, index) => {
    if (!work) {
      const { message, reason } = states[index] ?? {};
      return { cluster, objects: [], unlisted: 0, error: message || `It has no Work (${reason}).` };
    }
    const objects = differingIn(work);
    const { drifted = 0, diffed = 0 } = (objectsOf(work).length > 0 && currentStatusOf(work)?.totals) || {};
    const unlisted = Math.max(drifted + diffed - objects.length, 0);
    const error = wasCompared(work) ? lagOf(subject, states[index]) : workStateOf(work).message;
    return { cluster, objects, unlisted, error };
  });
}

/** As `kubectl diff`. Not having looked is never reported as "the same". */
export function exitCodeOf(diffs: readonly ClusterDiff[]): 0 | 1 | 2 {
  if (diffs.some(({ objects, unlisted }) => objects.length + unlisted > 0)) return 1;
  return diffs.length === 0 || diffs.some(({ error }) => error !== undefined) ? 2 : 0;
}

/** A Work that is behind its owner has compared the cluster with manifests that are no longer wanted. */
function lagOf({ object }: HubObject, state: ClusterRow | undefined): string | undefined {
  if (object.status?.observedGeneration !== object.metadata.generation)
    return `The ${object.kind} has not been reconciled at this spec yet.`;
  if (!state || !BEHIND.includes(state.reason)) return undefined;
  return state.message || 'It still has an earlier template, and waits for its turn in the rollout.';
}

function differingIn(work: LiveWork): DifferingObject[] {
  return objectsOf(work).flatMap(({ identifier, driftDetails: drift, diffDetails: diff }): DifferingObject[] => {
    if (drift) {
      const { firstDriftedObservedTime: since, observedDrifts: differences, total } = drift;
      return [{ ...identifier, type: 'drift', since, differences, total }];
    }
    if (!diff) return [];
    const { firstDiffedObservedTime: since, observedDiffs: differences, total } = diff;
    return [{ ...identifier, type: 'diff', since, differences, total }];
  });
}

function wasCompared(work: LiveWork): boolean {
  const holds = (type: string): boolean => currentConditionOf(work, type)?.status === 'True';
  if (work.metadata.deletionTimestamp) return false;
  // An object that was refused for its diff has been compared, though it keeps the Work from being applied.
  const explained = objectsOf(work).filter(({ diffDetails }) => diffDetails).length;
  return (
    ['Ready', 'Applied', 'DiffReported'].some(holds) || (explained > 0 && explained === work.status?.totals?.failed)
  );
}
