// Records the content at which each cluster has been ready, so that a revert can be told from a new
// change. "Content" is the part of a Work's spec that decides what is written to the cluster. This
// is the only state that a rollout keeps, and it is kept in two places:
// - An annotation on the Work has hashes of the last two contents at which it was ready before its
//   present spec. It is written in the same request as that spec, so a crash cannot separate them,
//   and it outlives the binding.
// - `status.clusters[].lastReady` of the binding says that the Work has been ready at its present
//   spec. That costs no request, since the binding's status changes at that moment anyway. If it is
//   lost, it is written again as long as the Work is still ready.
//
// A cluster with no record, such as one whose Work version 0.1.0 wrote, waits for its turn.
import { digest, toJson } from '../../api/index.ts';
import { withSortedKeys } from '../../apply/index.ts';
import { currentConditionOf, isDown, type LiveWork, workStateOf } from '../owned-work/status.ts';
import type { WorkSpec, WorkTemplate } from '../work/resource.ts';

export const LAST_READY = 'outrigger.dev/last-ready';
/** The annotation's value for a Work that has never been ready. */
const NEVER = 'none';

/** A spec may take a megabyte, and one roll-up asks for its hash several times. */
const contentHashes = new WeakMap<WorkSpec, string>();

/** A Work, and whether it has been seen ready at its present spec. */
export interface TrackedWork {
  work: LiveWork;
  wasReady: boolean;
}

/** Whether a Work with this spec writes nothing to its cluster. */
export function writesNothing({ suspend, applyStrategy }: WorkTemplate): boolean {
  return suspend || applyStrategy.type === 'ReportDiff';
}

/**
 * A hash of everything in a spec that decides what is written to the cluster, and as which account.
 * It leaves out the fields that only say whether to write and how to judge the result. A field that
 * is added to Work is part of the hash unless it is excluded here.
 */
export function contentHashOf(spec: WorkSpec): string {
  const { suspend, timeout, checkInterval, health, allowEmpty, deletionPolicy, dependsOn, applyStrategy, ...rest } =
    spec;
  const { type, ...strategy } = applyStrategy;
  const hash =
    contentHashes.get(spec) ?? digest(toJson(withSortedKeys({ ...rest, applyStrategy: strategy }))).slice(0, 16);
  contentHashes.set(spec, hash);
  return hash;
}

/** Identifies one generation of one Work, for `status.clusters[].lastReady`. */
export function specIdOf({ metadata }: LiveWork): string {
  return `${metadata.uid}/${metadata.generation}`;
}

/**
 * Whether the Work is or has been ready at its present spec. A Work that writes nothing never
 * counts, because it can be ready with content that its cluster has never had.
 */
export function hasBeenReady(work: LiveWork, seenReady: ReadonlySet<string>): boolean {
  if (writesNothing(work.spec) || work.metadata.deletionTimestamp) return false;
  return workStateOf(work).state === 'ready' || seenReady.has(specIdOf(work));
}

/** The last two contents at which the cluster was ready, the latest first. */
export function readyHistoryOf({ work, wasReady }: TrackedWork): string[] {
  const recorded = (work.metadata.annotations?.[LAST_READY] ?? '').split(' ').filter((word) => word && word !== NEVER);
  return [...new Set([...(wasReady ? [contentHashOf(work.spec)] : []), ...recorded])].slice(0, 2);
}

/** The annotation to write together with a change to the Work's spec. */
export function historyAnnotation(history: readonly string[]): Record<string, string> {
  return { [LAST_READY]: history.join(' ') || NEVER };
}

/**
 * Whether `spec` takes the cluster from content at which it is not ready back to the last content
 * at which it was. This is the only change that a cluster gets out of turn.
 */
export function isRevert(tracked: TrackedWork, spec: WorkSpec): boolean {
  const { work } = tracked;
  const { state } = workStateOf(work);
  // Resuming a Work undoes any edits that were made by hand while it wrote nothing, so it always
  // waits for its turn.
  if (state === 'ready' || writesNothing(work.spec)) return false;
  const [latest, previous] = readyHistoryOf(tracked);
  if (latest !== contentHashOf(work.spec)) return latest === contentHashOf(spec);
  // The cluster has been ready at its present content, and no longer is. If a workload has failed,
  // the content may still be to blame, as when a container crashes some time after it starts. One
  // lost pod, a missing Secret or an unreachable cluster says nothing against the content.
  const hasFailed = currentConditionOf(work, 'Available')?.status === 'False' && (isDown(work) || state === 'failed');
  return hasFailed && previous === contentHashOf(spec);
}

/**
 * Whether the record shows that the cluster has never been ready at its present content. It is
 * false for a Work with no record.
 */
export function hasUnprovenContent(tracked: TrackedWork): boolean {
  const { metadata, spec } = tracked.work;
  return metadata.annotations?.[LAST_READY] !== undefined && !readyHistoryOf(tracked).includes(contentHashOf(spec));
}
