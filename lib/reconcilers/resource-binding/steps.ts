// The rollout's one decision: which clusters change now, and which are removed. It is pure.
//
// The chosen clusters fall into fixed groups by their order. A group has its turn when every cluster before it is
// ready at the present template, so a pass that is cut short is finished by the next, with the same clusters.
// Out of turn, a cluster only goes back: from content at which it is not ready, to the last at which it was.
import { UNREACHABLE, workStateOf } from '../owned-work/status.ts';
import type { WorkTemplate } from '../work/resource.ts';
import { contentOf, historyOf, isOnTrial, isPassive, isWayBack } from './history.ts';
import { hasFailed, isChosen, type Placement, type Position } from './placement.ts';

export interface Step {
  /** Clusters that get the present template now. */
  change: string[];
  /** Clusters whose Work is deleted now. */
  remove: string[];
}

export interface Pace {
  template: WorkTemplate;
  maxUnavailable: number | string;
  /** False while the template looks like a mistake. */
  mayChange: boolean;
  /** False while the template or the choice of clusters looks like a mistake. */
  mayRemove: boolean;
}

/** The first group in which a cluster lacks the present template. */
export interface Turn {
  /** Those of its clusters that may have the template now. */
  going: Placement[];
  /** The clusters for which the others wait. */
  holders: Placement[];
}

/** How many of so many clusters make one step. */
export function stepSize(maxUnavailable: number | string, clusters: number): number {
  if (typeof maxUnavailable === 'number') return maxUnavailable;
  return Math.max(Math.floor((clusters * Number.parseInt(maxUnavailable, 10)) / 100), 1);
}

export function nextStep(placements: readonly Placement[], pace: Pace): Step {
  const names = (list: Placement[]): string[] => list.map(({ cluster }) => cluster);
  return { change: names(toChange(placements, pace)), remove: names(toRemove(placements, pace)) };
}

export function nextTurn(placements: readonly Placement[], { maxUnavailable }: Pick<Pace, 'maxUnavailable'>): Turn {
  const chosen = placements.filter(isChosen);
  const first = chosen.findIndex(at('due'));
  if (first < 0) return { going: [], holders: [] };
  const size = stepSize(maxUnavailable, chosen.length);
  const start = Math.floor(first / size) * size;
  const unfinished = chosen.slice(0, start).filter(({ position }) => position !== 'done');
  if (unfinished.length > 0) return { going: [], holders: unfinished };

  const due = chosen.slice(start, start + size).filter(at('due'));
  // A later cluster can be trying the template already, if the order has changed. It then is the canary still, or
  // moving a failed canary to the end would send the template on to the next cluster.
  const canaries = chosen.slice(start + size).filter(isTrying);
  const going = canaries.length > 0 ? due.filter(needsNoCanary) : due;
  return { going, holders: going.length < due.length ? canaries : [] };
}

function toChange(placements: readonly Placement[], pace: Pace): Placement[] {
  if (!pace.mayChange) return [];
  const due = placements.filter(at('due'));
  if (isPassive(pace.template)) return due;
  const inTurn = new Set(nextTurn(placements, pace).going);
  return due.filter((placement) => inTurn.has(placement) || goesBack(placement));
}

function goesBack({ work, wasReady, spec }: Placement): boolean {
  return !!work && !!spec && isWayBack({ work, wasReady }, spec);
}

/** Silence says nothing against the template, so moving a silent cluster to the end lets the rest go on. */
function isTrying({ position, work, wasReady }: Placement): boolean {
  if (position !== 'changing' || !work || work.metadata.deletionTimestamp) return false;
  return workStateOf(work).reason !== UNREACHABLE && isOnTrial({ work, wasReady });
}

/** A later cluster never keeps the template from one that is in trouble, or that has been ready at this content. */
function needsNoCanary({ work, wasReady, spec }: Placement): boolean {
  if (!work || !spec) return false;
  const troubled = !isPassive(work.spec) && ['progressing', 'failed'].includes(workStateOf(work).state);
  return troubled || historyOf({ work, wasReady }).includes(contentOf(spec));
}

function toRemove(placements: readonly Placement[], { template, maxUnavailable, mayRemove }: Pace): Placement[] {
  const leaving = placements.filter(at('leaving'));
  const keeps = template.deletionPolicy === 'Keep' || template.applyStrategy.type === 'ReportDiff';
  if (!mayRemove || (template.suspend && !keeps)) return [];
  if (keeps) return leaving;
  // Last, so that an app which moves is ready in its new place before it leaves the old one.
  if (!placements.filter(isChosen).every(at('done')) || placements.some(hasFailed)) return [];
  const room = stepSize(maxUnavailable, placements.length) - placements.filter(at('removing')).length;
  return leaving.slice(0, Math.max(room, 0));
}

function at(position: Position): (placement: Placement) => boolean {
  return (placement) => placement.position === position;
}
