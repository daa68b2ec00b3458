// From the Works to the binding's status. It reads no clock, so the same facts give the same result.

import { bounded, compareText } from '../../api/index.ts';
import { identityOf, type ManifestCondition } from '../../apply/index.ts';
import { shortened } from '../owned-work/messages.ts';
import { currentStatusOf, failureOf, objectsOf, UNREACHABLE, workStateOf } from '../owned-work/status.ts';
import { specIdOf } from './history.ts';
import { isChosen, type Placement, type Problem } from './placement.ts';
import { type BindingStatus, CLUSTER_LIMIT } from './resource.ts';

const LIST_LIMIT = 100;
const MESSAGE_LIMIT = 400;
/** The first few clusters in the order of the rollout are those that hold it, so their messages are not cut. */
const TOLD_IN_FULL = 5;
const FULL_MESSAGE_LIMIT = 2048;
/** For the differences of both lists together. It leaves most of etcd's 1.5 MB to the template. */
const DIFFERENCE_BYTES = 150_000;
const DIFFERENCES_EACH = [100, 50, 20, 10, 5, 2, 1, 0];

export function rollUp(placements: readonly Placement[]): BindingStatus {
  const sorted = placements.toSorted((a, b) => compareText(a.cluster, b.cluster));
  const reports = sorted.map(findingsOf);
  const [failed, drifted, diffed] = [
    reports.flatMap((report) => report.failed).slice(0, LIST_LIMIT),
    reports.flatMap((report) => report.drifted).slice(0, LIST_LIMIT),
    reports.flatMap((report) => report.diffed).slice(0, LIST_LIMIT),
  ];
  const lists = [...drifted.map((each) => each.observedDrifts), ...diffed.map((each) => each.observedDiffs)];
  const fits = (count: number): boolean =>
    Buffer.byteLength(JSON.stringify(lists.map((list) => list.slice(0, count)))) <= DIFFERENCE_BYTES;
  const shown = DIFFERENCES_EACH.find(fits);
  const total = (list: 'failed' | 'drifted' | 'diffed'): number =>
    reports.reduce((sum, report) => sum + Math.max(report[list].length, report.totals?.[list] ?? 0), 0);
  const troubled = placements.filter((placement) => placement.position !== 'done' && stateOf(placement).message);
  const limits = new Map(
    troubled
      .slice(0, LIST_LIMIT)
      .map((each, index) => [each, index < TOLD_IN_FULL ? FULL_MESSAGE_LIMIT : MESSAGE_LIMIT]),
  );
  return {
    clusters: sorted.slice(0, CLUSTER_LIMIT).map((placement) => {
      const { cluster, position, work, wasReady } = placement;
      const { reason, message } = stateOf(placement);
      const limit = limits.get(placement);
      return {
        name: cluster,
        ready: position === 'done',
        reason,
        ...(limit && { message: shortened(message, limit) }),
        ...(work && wasReady && { lastReady: specIdOf(work) }),
      };
    }),
    failedPlacements: failed,
    driftedPlacements: drifted.map((each) => ({ ...each, observedDrifts: each.observedDrifts.slice(0, shown) })),
    diffedPlacements: diffed.map((each) => ({ ...each, observedDiffs: each.observedDiffs.slice(0, shown) })),
    totals: {
      clusters: sorted.filter(isChosen).length,
      ready: sorted.filter(({ position }) => position === 'done').length,
      failed: total('failed'),
      drifted: total('drifted'),
      diffed: total('diffed'),
    },
  };
}

/** Why a cluster is where it is. */
export function stateOf({ position, work, problem }: Placement): Problem {
  if (problem) return problem;
  const standing = work && workStateOf(work);
  if (standing?.reason === UNREACHABLE) return standing;
  if (position === 'leaving') return { reason: 'AwaitingRemoval', message: '' };
  if (!standing || position === 'due') {
    const troubled = standing?.state === 'progressing' || standing?.state === 'failed';
    const message = troubled
      ? `It waits for its turn, and is not ready at an earlier template: ${standing.message}`
      : '';
    return { reason: 'AwaitingRollout', message };
  }
  const going = work.metadata.deletionTimestamp && standing.state !== 'failed';
  return going ? { reason: 'Removing', message: standing.state === 'progressing' ? standing.message : '' } : standing;
}

interface Findings {
  failed: BindingStatus['failedPlacements'];
  drifted: BindingStatus['driftedPlacements'];
  diffed: BindingStatus['diffedPlacements'];
  /** The Work's own counts, since it cuts its lists too. */
  totals?: Partial<Record<'failed' | 'drifted' | 'diffed', number>> | undefined;
}

function findingsOf({ cluster, work }: Placement): Findings {
  if (!work) return { failed: [], drifted: [], diffed: [] };
  const objects = objectsOf(work).sort((a, b) => compareText(identityOf(a.identifier), identityOf(b.identifier)));
  const each = <T extends object>(pick: (object: ManifestCondition) => T | undefined) =>
    objects.flatMap((object) => {
      const details = pick(object);
      return details ? [{ cluster, ...object.identifier, ...details }] : [];
    });
  // Every object of a silent cluster fails alike, and would crowd the other clusters out of the list.
  const silent = workStateOf(work).reason === UNREACHABLE;
  const totals = objects.length > 0 ? currentStatusOf(work)?.totals : undefined;
  return {
    failed: each((object) => {
      const condition = silent ? undefined : failureOf(object);
      if (!condition) return undefined;
      // The generation is the Work's, and would be mistaken for the binding's.
      const { observedGeneration: _, ...rest } = condition;
      return { condition: { ...rest, message: bounded(condition.message, MESSAGE_LIMIT) } };
    }),
    drifted: each(({ driftDetails }) => driftDetails),
    diffed: each(({ diffDetails }) => diffDetails),
    totals: totals && { ...totals, ...(silent && { failed: 0 }) },
  };
}
