// Records the content at which each cluster has been ready, so that going back can be told from a new
// change. The record is kept in two places:
// - An annotation on the Work has hashes of the last two contents at which it was ready before its
//   present spec. It is written in the same request as that spec, so a crash cannot separate them,
//   and it outlives the binding.
// - `status.clusters[].lastReady` of the binding says that the Work has been ready at its present
//   spec. That costs no request, since the binding's status changes at that moment anyway. If it is
//   lost, it is written again as long as the Work is still ready.
//
// A cluster with no record, such as one whose Work version 0.1.0 wrote, waits for its turn.
import { isReadOnly } from '../../apply/index.ts';
import { currentConditionOf, isDown, type LiveWork, workStateOf } from '../owned-work/status.ts';
import type { WorkSpec } from '../work/resource.ts';
import { contentHashOf } from './content.ts';

export const LAST_READY = 'outrigger.dev/last-ready';
/** On a Work: the revision whose new content it was last given. A rollback of that revision puts it back. */
const TRIED_REVISION = 'outrigger.dev/tried-revision';
/** The value of either annotation if there is nothing to record. */
const NEVER = 'none';

/** A Work, and whether it has been seen ready at its present spec. */
export interface TrackedWork {
  work: LiveWork;
  wasReady: boolean;
}

/** One cluster of a binding, as far as this file needs to know it. */
interface TrackedCluster {
  phase: string;
  work?: LiveWork | undefined;
  wasReady: boolean;
  /** The wanted spec. */
  spec?: WorkSpec | undefined;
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
  if (isReadOnly(work.spec) || work.metadata.deletionTimestamp) return false;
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
  if (state === 'ready' || isReadOnly(work.spec)) return false;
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

/** The last content at which the cluster was ready, other than its present one. */
export function previousContentOf(tracked: TrackedWork): string | undefined {
  return readyHistoryOf(tracked).find((content) => content !== contentHashOf(tracked.work.spec));
}

/** The content that the cluster was last given to write. A Work that writes nothing may hold any other. */
export function deliveredContentOf(tracked: TrackedWork): string | undefined {
  return isReadOnly(tracked.work.spec) ? readyHistoryOf(tracked)[0] : contentHashOf(tracked.work.spec);
}

/**
 * Whether the cluster has still to get content that is new to it. A change of settings is not, and
 * neither is going back to the previous content at which it was ready.
 */
export function needsGates({ phase, work, wasReady, spec }: TrackedCluster): boolean {
  if (phase !== 'outdated' || !spec || isReadOnly(spec)) return false;
  if (!work) return true;
  const tracked = { work, wasReady };
  const known = [deliveredContentOf(tracked), ...(isReadOnly(work.spec) ? [] : [previousContentOf(tracked)])];
  return !known.includes(contentHashOf(spec));
}

/** NaN if there is none. */
export function triedRevisionOf(work: LiveWork | undefined): number {
  return Number(work?.metadata.annotations?.[TRIED_REVISION]);
}

/** Whether this revision has given the cluster new content. */
export function isOnTrial({ work }: TrackedCluster, revision: number | undefined): boolean {
  return triedRevisionOf(work) === revision;
}

/**
 * The annotations to write together with the wanted spec. Content that is rolled back is forgotten, so
 * that applying it again is not taken for going back, and waits at every gate.
 */
export function annotationsFor(
  cluster: TrackedCluster & { spec: WorkSpec },
  revision: { number: number; result?: string | undefined } | undefined,
): Record<string, string> {
  const { work, wasReady, spec } = cluster;
  const history = work ? readyHistoryOf({ work, wasReady }) : [];
  const present = work && contentHashOf(work.spec);
  const isSameContent = present === contentHashOf(spec);
  if (revision?.result === 'RolledBack')
    return historyAnnotation(history.filter((each) => isSameContent || each !== present));
  const tried = needsGates(cluster) ? String(revision?.number ?? NEVER) : isSameContent ? undefined : NEVER;
  return { ...historyAnnotation(history), ...(tried && { [TRIED_REVISION]: tried }) };
}
