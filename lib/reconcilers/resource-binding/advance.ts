import pMap from 'p-map';
import { type Context, type Instance, messageOf } from '../../api/index.ts';
import { sizeOf } from '../../apply/index.ts';
import { hasFields, patchWorkSpec, removeWork, writeWork } from '../owned-work/owned-work.ts';
import type { LiveWork } from '../owned-work/status.ts';
import { historyAnnotation, readyHistoryOf } from './history.ts';
import {
  type DesiredWork,
  immediateFieldsFor,
  type Placement,
  type PlacementProblem,
  placementsOf,
  seenReadyIn,
} from './placement.ts';
import type { BindingSpec, BindingStatus } from './resource.ts';
import { createSlimmer } from './slim.ts';
import { nextStep, type RolloutPolicy } from './steps.ts';
import { workFor } from './works.ts';

const CONCURRENT_WRITES = 8;
/** A write takes several times its Work's size in memory, so large Works are written fewer at a time. */
const CONCURRENT_BYTES = 2_000_000;

export interface AdvanceResult {
  /** Every cluster, as it stands after the writes. */
  placements: Placement[];
  /** The clusters whose Work could not be written. */
  unwritten: Placement[];
}

/**
 * Takes the next step of a rollout: creates, updates and deletes the Works that `nextStep` names. A
 * Work that need not change is not written. A write that fails is reported in the result and stops
 * no other write, so this throws only when the reconcile is aborted.
 */
export async function advanceRollout(
  binding: Instance<BindingSpec, BindingStatus>,
  { desired, works }: { desired: DesiredWork[]; works: LiveWork[] },
  policy: RolloutPolicy,
  context: Context,
): Promise<AdvanceResult> {
  const seenReady = seenReadyIn(binding.status);
  const before = placementsOf(desired, works, seenReady);
  const step = nextStep(before, policy);
  const [change, remove] = [new Set(step.change), new Set(step.remove)];

  const setImmediateFields = async (work: LiveWork, wasReady: boolean): Promise<LiveWork> => {
    const fields = immediateFieldsFor(policy.template, work);
    if (hasFields(work, fields)) return work;
    // The patch starts a new generation, to which `lastReady` in the binding's status no longer
    // applies. So the fact that the Work was ready moves into its annotation.
    const annotations = wasReady ? historyAnnotation(readyHistoryOf({ work, wasReady })) : undefined;
    return patchWorkSpec(context, work, fields, annotations);
  };

  const write = async ({ cluster, spec, work, wasReady }: Placement): Promise<LiveWork | undefined> => {
    if (spec && change.has(cluster)) {
      const annotations = historyAnnotation(work ? readyHistoryOf({ work, wasReady }) : []);
      return writeWork(context, binding, work, { ...workFor(context.key.name, cluster, spec), annotations });
    }
    if (!work) return undefined;
    const patched = await setImmediateFields(work, wasReady);
    return remove.has(cluster) || work.metadata.deletionTimestamp ? removeWork(context, patched) : patched;
  };

  const slim = createSlimmer(policy.template);
  const problems = new Map<string, PlacementProblem>();
  const tryWrite = (placement: Placement): Promise<LiveWork | undefined> =>
    write(placement)
      .then((work) => work && slim(work))
      .catch((error: unknown) => {
        context.signal.throwIfAborted();
        problems.set(placement.cluster, { reason: 'WorkNotWritten', message: messageOf(error) });
        return placement.work;
      });
  const concurrency = Math.min(Math.floor(CONCURRENT_BYTES / sizeOf(policy.template)) || 1, CONCURRENT_WRITES);
  const written = await pMap(before, tryWrite, { concurrency });

  const after = written.filter((work) => work !== undefined);
  const placements = placementsOf(desired, after, seenReady).map((placement) => ({
    ...placement,
    problem: problems.get(placement.cluster) ?? placement.problem,
  }));
  return { placements, unwritten: placements.filter(({ cluster }) => problems.has(cluster)) };
}
