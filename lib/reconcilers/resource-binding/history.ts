// Which content each cluster has been ready at. This is all that a rollout remembers, and it is kept in two places.
//
// The Work's annotation lists the last two contents at which it was ready before its present spec. It is written in
// the same request as that spec, so no crash can part them, and it outlives the binding and its status.
// That the Work has been ready at its present spec is noted in the binding's status, which is written at that moment
// anyway. If the note is lost, the Work says it again for as long as it is ready. Where nothing is known, as of a Work
// from the first release, a cluster waits for its turn.
import { compareText, digest, toJson } from '../../api/index.ts';
import { currentConditionOf, isDown, type LiveWork, workStateOf } from '../owned-work/status.ts';
import type { WorkSpec, WorkTemplate } from '../work/resource.ts';

export const LAST_READY = 'outrigger.dev/last-ready';
/** The annotation's value for a Work that has never been ready. */
const NEVER = 'none';

/** A Work, and whether it has been seen ready at its present spec. */
export interface Tracked {
  work: LiveWork;
  wasReady: boolean;
}

/** Whether a Work with this spec writes nothing to its cluster. */
export function isPassive({ suspend, applyStrategy }: WorkTemplate): boolean {
  return suspend || applyStrategy.type === 'ReportDiff';
}

/**
 * A hash of all in a spec that decides what is written to the cluster, and as whom. Left out are the fields that say
 * whether to write at all, and how to judge the result. A field that is added to Work counts until it is listed here.
 */
export function contentOf(spec: WorkSpec): string {
  const { suspend, timeout, checkInterval, health, allowEmpty, deletionPolicy, applyStrategy, ...rest } = spec;
  const { type, ...strategy } = applyStrategy;
  return digest(toJson(sorted({ ...rest, applyStrategy: strategy }))).slice(0, 16);
}

/** Names one spec of one Work, for `status.clusters[].lastReady`. */
export function specIdOf({ metadata }: LiveWork): string {
  return `${metadata.uid}/${metadata.generation}`;
}

/** A Work that writes nothing can be ready with content that its cluster has never had, so it proves nothing. */
export function hasBeenReady(work: LiveWork, seenReady: ReadonlySet<string>): boolean {
  if (isPassive(work.spec) || work.metadata.deletionTimestamp) return false;
  return workStateOf(work).state === 'ready' || seenReady.has(specIdOf(work));
}

/** The last two contents at which the cluster was ready, the latest first. */
export function historyOf({ work, wasReady }: Tracked): string[] {
  const recorded = (work.metadata.annotations?.[LAST_READY] ?? '').split(' ').filter((word) => word && word !== NEVER);
  return [...new Set([...(wasReady ? [contentOf(work.spec)] : []), ...recorded])].slice(0, 2);
}

/** The annotation to write together with a change to the Work's spec. */
export function recordOf(history: readonly string[]): Record<string, string> {
  return { [LAST_READY]: history.join(' ') || NEVER };
}

/** Whether this spec takes the cluster from content at which it is not ready to the last at which it was. */
export function isWayBack(tracked: Tracked, spec: WorkSpec): boolean {
  const { work } = tracked;
  const { state } = workStateOf(work);
  // To resume a Work would undo what was done by hand while it was held, so that always goes in steps.
  if (state === 'ready' || isPassive(work.spec)) return false;
  const [latest, before] = historyOf(tracked);
  if (latest !== contentOf(work.spec)) return latest === contentOf(spec);
  // It has been ready at its present content. A workload that has since failed may be that content's fault, as with a
  // container that crashes after its start. A lost pod, a missing Secret or a silent cluster is not.
  const hasFailed = currentConditionOf(work, 'Available')?.status === 'False' && (isDown(work) || state === 'failed');
  return hasFailed && before === contentOf(spec);
}

/** Whether the cluster is known to have been given its present content, and never to have been ready at it. */
export function isOnTrial(tracked: Tracked): boolean {
  const { metadata, spec } = tracked.work;
  return metadata.annotations?.[LAST_READY] !== undefined && !historyOf(tracked).includes(contentOf(spec));
}

/** The API server and zod each put keys in an order of their own. */
function sorted(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(sorted);
  if (typeof value !== 'object' || value === null) return value;
  const entries = Object.entries(value).sort(([a], [b]) => compareText(a, b));
  return Object.fromEntries(entries.map(([key, field]) => [key, sorted(field)]));
}
