// Turns the state of a rollout into the binding's outcome.
import { type Check, type Context, failed, failedForGood, type Outcome, ready, waiting } from '../../api/index.ts';
import type { WorkTemplate } from '../work/resource.ts';
import type { RolloutObstacle } from './obstacles.ts';
import type { Placement, PlacementProblem } from './placement.ts';
import type { BindingStatus } from './resource.ts';
import { explainPlacement, rollUp } from './roll-up.ts';
import { conditionsOf, describeClusters, type RolloutSummary } from './summary.ts';

export interface RolloutState {
  /** Every cluster, as it stands after the writes. */
  placements: Placement[];
  summary: RolloutSummary;
  template: WorkTemplate;
  /** Why a cluster's Work could not be written, by cluster. */
  unwritten: ReadonlyMap<string, PlacementProblem>;
  /** It is reported in place of any failing cluster. */
  problem?: RolloutObstacle | undefined;
  /** When to look again if nothing happens. @default every 30 s while it is not ready */
  check?: Check;
}

export function withWriteProblems(
  placements: Placement[],
  problems: ReadonlyMap<string, PlacementProblem>,
): Placement[] {
  return placements.map((each) => ({ ...each, problem: problems.get(each.cluster) ?? each.problem }));
}

export function outcomeOf(
  { placements, summary: { state, reason, message }, template, unwritten, problem, check }: RolloutState,
  context: Context,
): Outcome<BindingStatus> {
  const status = rollUp(placements);
  const active = placements.filter(({ phase }) => phase !== 'held');
  const details = { status, conditions: conditionsOf(active, template), reason };
  if (state === 'failed' && !problem) context.alert(reason, message);

  if (unwritten.size > 0) {
    const clusters = placements.filter(({ cluster }) => unwritten.has(cluster));
    return failed(describeClusters(clusters, explainPlacement), { ...details, reason: 'WorkNotWritten' });
  }
  if (problem) {
    const { isTemporary, message, ...ownCheck } = problem;
    return (isTemporary ? waiting : failedForGood)(message, { ...details, ...ownCheck });
  }
  // The alert above has raised an alarm, and `expected` keeps this outcome from raising a second
  // one.
  if (state === 'failed') return failedForGood(message, { ...details, ...check, expected: true });
  // A rollout may take any time without being overdue, because each Work has a timeout of its own,
  // and waiting at a gate is no failure.
  if (state === 'rolling') return waiting(message, { ...details, ...check, overdue: false });
  return ready(status, { ...details, message });
}
