// Decides whose turn it is to change, or to be removed. `decide.ts` adds the gates. Everything here is pure.
//
// Each stage's clusters are divided, in their order, into fixed batches of `maxUnavailable`. A batch
// has its turn when every cluster before it is ready at the present template. Because the batches
// are fixed, a reconcile that is cut short is finished by the next, with the same clusters.
//
// The only change that a cluster gets out of turn is a revert: from content at which it is not
// ready to the last content at which it was.
import { isReadOnly } from '../../apply/index.ts';
import { reportsUnready, workStateOf } from '../owned-work/status.ts';
import type { WorkTemplate } from '../work/resource.ts';
import { contentHashOf } from './content.ts';
import { hasUnprovenContent, isRevert, readyHistoryOf } from './last-ready.ts';
import { hasFailed, isChosen, type Placement, type PlacementPhase } from './placement.ts';
import { inStage, type RolloutStage } from './stages/assign.ts';

export interface RolloutStep {
  /** Clusters that get the present template now. */
  change: string[];
  /** Clusters whose Work is deleted now. */
  remove: string[];
}

export interface RolloutPolicy {
  template: WorkTemplate;
  maxUnavailable: number | string;
  /** @default one stage, in the order of the placements */
  stages?: readonly RolloutStage[];
  /** False while the template looks like a mistake. */
  mayChange: boolean;
  /** False while the template or the choice of clusters looks like a mistake. */
  mayRemove: boolean;
}

/** The first batch in which some cluster lacks the present template. */
export interface NextBatch {
  /** The clusters of the batch that may get the template now. */
  eligible: Placement[];
  /** The clusters that must become ready before the rest of the batch may get it. */
  waitingFor: Placement[];
}

/** The number of clusters in a batch. A percentage rounds down, to at least 1. */
export function stepSize(maxUnavailable: number | string, clusters: number): number {
  if (typeof maxUnavailable === 'number') return maxUnavailable;
  return Math.max(Math.floor((clusters * Number.parseInt(maxUnavailable, 10)) / 100), 1);
}

export function nextStep(placements: readonly Placement[], policy: RolloutPolicy): RolloutStep {
  const names = (list: Placement[]): string[] => list.map(({ cluster }) => cluster);
  return { change: names(toChange(placements, policy)), remove: names(toRemove(placements, policy)) };
}

export function nextBatch(
  placements: readonly Placement[],
  policy: Pick<RolloutPolicy, 'maxUnavailable' | 'stages'>,
): NextBatch {
  const batches = batchesOf(placements.filter(isChosen), policy);
  const next = batches.findIndex((batch) => batch.some(inPhase('outdated')));
  if (next < 0) return { eligible: [], waitingFor: [] };
  const unfinished = batches.slice(0, next).flatMap((batch) => batch.filter(({ phase }) => phase !== 'ready'));
  if (unfinished.length > 0) return { eligible: [], waitingFor: unfinished };

  const outdated = (batches[next] ?? []).filter(inPhase('outdated'));
  // If the order has changed, a later cluster may have the template already and not be ready at it.
  // That cluster remains the canary. Otherwise, moving a failed canary to the end of the list would
  // send the broken template on to the next cluster.
  const canaries = batches.slice(next + 1).flatMap((batch) => batch.filter(isActiveCanary));
  const eligible = canaries.length > 0 ? outdated.filter(mayPassCanary) : outdated;
  return { eligible, waitingFor: eligible.length < outdated.length ? canaries : [] };
}

function batchesOf(
  chosen: readonly Placement[],
  { maxUnavailable, stages }: Pick<RolloutPolicy, 'maxUnavailable' | 'stages'>,
): Placement[][] {
  return (stages ?? [{ maxUnavailable, members: chosen.map(({ cluster }) => cluster) }]).flatMap((stage) => {
    const members = inStage(stage, chosen);
    const size = stepSize(stage.maxUnavailable, members.length);
    return [...Map.groupBy(members, (_, index) => Math.floor(index / size)).values()];
  });
}

/** Whether removing a Work with this template leaves its cluster as it is. */
export function keepsObjects({ deletionPolicy, applyStrategy }: WorkTemplate): boolean {
  return deletionPolicy === 'Keep' || applyStrategy.type === 'ReportDiff';
}

function toChange(placements: readonly Placement[], policy: RolloutPolicy): Placement[] {
  if (!policy.mayChange) return [];
  const outdated = placements.filter(inPhase('outdated'));
  // A template that writes nothing can do no harm, so every cluster gets it at once.
  if (isReadOnly(policy.template)) return outdated;
  const inTurn = new Set(nextBatch(placements, policy).eligible);
  return outdated.filter((placement) => inTurn.has(placement) || isReverting(placement));
}

function isReverting({ work, wasReady, spec }: Placement): boolean {
  return !!work && !!spec && isRevert({ work, wasReady }, spec);
}

/**
 * Whether the cluster has the template and has never been ready at it. An unreachable cluster does
 * not count, since it says nothing about the template: moving it to the end of the list lets the
 * rollout go on.
 */
function isActiveCanary({ phase, work, wasReady }: Placement): boolean {
  if (phase !== 'updating' || !work || work.metadata.deletionTimestamp) return false;
  return !workStateOf(work).unreachable && hasUnprovenContent({ work, wasReady });
}

/**
 * Whether a cluster need not wait for a canary that comes later in the order. That is so if it is
 * not ready anyway, or has been ready at this content before.
 */
function mayPassCanary({ work, wasReady, spec }: Placement): boolean {
  if (!work || !spec) return false;
  const isUnready = !isReadOnly(work.spec) && reportsUnready(workStateOf(work));
  return isUnready || readyHistoryOf({ work, wasReady }).includes(contentHashOf(spec));
}

function toRemove(
  placements: readonly Placement[],
  { template, maxUnavailable, mayRemove }: RolloutPolicy,
): Placement[] {
  const awaitingRemoval = placements.filter(inPhase('awaitingRemoval'));
  if (!mayRemove || (template.suspend && !keepsObjects(template))) return [];
  if (keepsObjects(template)) return awaitingRemoval;
  // Removals come last, so that an app which moves is ready in its new cluster before it leaves the
  // old one.
  if (!placements.filter(isChosen).every(inPhase('ready')) || placements.some(hasFailed)) return [];
  const room = stepSize(maxUnavailable, placements.length) - placements.filter(inPhase('removing')).length;
  return awaitingRemoval.slice(0, Math.max(room, 0));
}

function inPhase(phase: PlacementPhase): (placement: Placement) => boolean {
  return (placement) => placement.phase === phase;
}
