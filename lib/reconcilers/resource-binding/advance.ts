import { type Context, type Instance, messageOf } from '../../api/index.ts';
import { amendWork, hasFields, writeWork } from '../owned-work/owned-work.ts';
import { removeWork } from '../owned-work/release.ts';
import type { LiveWork } from '../owned-work/status.ts';
import { historyOf, recordOf } from './history.ts';
import { type Placement, type Problem, placementsOf, restraintsFor, type Wish } from './placement.ts';
import type { BindingSpec, BindingStatus } from './resource.ts';
import { nextStep, type Pace } from './steps.ts';
import { workFor } from './works.ts';

const WRITES_AT_ONCE = 8;

export interface Advance {
  /** As they stand after the writes. */
  placements: Placement[];
  /** Those whose Work could not be written. */
  unwritten: Placement[];
}

/** Takes the next step of a rollout. Only a Work that has to change is written, and one refusal stops no other write. */
export async function advance(
  binding: Instance<BindingSpec, BindingStatus>,
  { wishes, works }: { wishes: Wish[]; works: LiveWork[] },
  pace: Pace,
  context: Context,
): Promise<Advance> {
  const seenReady = new Set(binding.status?.clusters?.flatMap(({ lastReady }) => lastReady ?? []));
  const before = placementsOf(wishes, works, seenReady);
  const step = nextStep(before, pace);
  const [change, remove] = [new Set(step.change), new Set(step.remove)];

  const restrain = (work: LiveWork, wasReady: boolean): Promise<LiveWork> | LiveWork => {
    const restraints = restraintsFor(pace.template, work);
    if (hasFields(work, restraints)) return work;
    return amendWork(context, work, restraints, wasReady ? recordOf(historyOf({ work, wasReady })) : undefined);
  };

  const write = async ({ cluster, spec, work, wasReady }: Placement): Promise<LiveWork | undefined> => {
    if (spec && change.has(cluster)) {
      const annotations = recordOf(work ? historyOf({ work, wasReady }) : []);
      return writeWork(context, binding, work, { ...workFor(context.key.name, cluster, spec), annotations });
    }
    if (!work) return undefined;
    const restrained = await restrain(work, wasReady);
    return remove.has(cluster) || work.metadata.deletionTimestamp ? removeWork(context, restrained) : restrained;
  };

  const after: (LiveWork | undefined)[] = [];
  const problems = new Map<string, Problem>();
  const queue = before.values();
  const writer = async (): Promise<void> => {
    for (const placement of queue) {
      try {
        after.push(await write(placement));
      } catch (error) {
        context.signal.throwIfAborted();
        after.push(placement.work);
        problems.set(placement.cluster, { reason: 'WorkNotWritten', message: messageOf(error) });
      }
    }
  };
  await Promise.all(Array.from({ length: WRITES_AT_ONCE }, writer));

  const placements = placementsOf(
    wishes,
    after.filter((work) => work !== undefined),
    seenReady,
  ).map((placement) => ({ ...placement, problem: problems.get(placement.cluster) ?? placement.problem }));
  return { placements, unwritten: placements.filter(({ cluster }) => problems.has(cluster)) };
}
