import pMap from 'p-map';
import { type Context, messageOf } from '../../api/index.ts';
import { sizeOf } from '../../apply/index.ts';
import { hasFields, patchWorkSpec, removeWork, writeWork } from '../owned-work/owned-work.ts';
import type { LiveWork } from '../owned-work/status.ts';
import { annotationsFor, historyAnnotation, readyHistoryOf } from './last-ready.ts';
import { immediateFieldsFor, type Placement, type PlacementProblem } from './placement.ts';
import type { BindingObject } from './resource.ts';
import type { RevisionRecord } from './revisions/record.ts';
import { createSlimmer } from './slim.ts';
import type { RolloutStep } from './steps.ts';
import { workFor } from './works.ts';

const CONCURRENT_WRITES = 8;
/** A write takes several times its Work's size in memory, so large Works are written fewer at a time. */
const CONCURRENT_BYTES = 2_000_000;

export interface AdvanceResult {
  /** The Works, as they stand after the writes. */
  works: LiveWork[];
  /** Why a cluster's Work could not be written, by cluster. */
  problems: Map<string, PlacementProblem>;
}

/**
 * Takes a step of a rollout: creates, updates and deletes the Works that it names. A Work that need
 * not change is not written. A write that fails is reported in the result and stops no other write,
 * so this throws only when the reconcile is aborted.
 */
export async function advanceRollout(
  binding: BindingObject,
  before: readonly Placement[],
  step: RolloutStep,
  revision: RevisionRecord | undefined,
  context: Context,
): Promise<AdvanceResult> {
  const { template } = binding.spec;
  const [change, remove] = [new Set(step.change), new Set(step.remove)];

  const setImmediateFields = async (work: LiveWork, wasReady: boolean): Promise<LiveWork> => {
    const fields = immediateFieldsFor(template, work);
    if (hasFields(work, fields)) return work;
    // The patch starts a new generation, to which `lastReady` in the binding's status no longer
    // applies. So the fact that the Work was ready moves into its annotation.
    const annotations = wasReady ? historyAnnotation(readyHistoryOf({ work, wasReady })) : undefined;
    return patchWorkSpec(context, work, fields, annotations);
  };

  const write = async (placement: Placement): Promise<LiveWork | undefined> => {
    const { cluster, spec, work, wasReady } = placement;
    if (spec && change.has(cluster)) {
      const annotations = annotationsFor({ ...placement, spec }, revision);
      return writeWork(context, binding, work, { ...workFor(context.key.name, cluster, spec), annotations });
    }
    if (!work) return undefined;
    const patched = await setImmediateFields(work, wasReady);
    return remove.has(cluster) || work.metadata.deletionTimestamp ? removeWork(context, patched) : patched;
  };

  const slim = createSlimmer(template);
  const problems = new Map<string, PlacementProblem>();
  const tryWrite = (placement: Placement): Promise<LiveWork | undefined> =>
    write(placement)
      .then((work) => work && slim(work))
      .catch((error: unknown) => {
        context.signal.throwIfAborted();
        problems.set(placement.cluster, { reason: 'WorkNotWritten', message: messageOf(error) });
        return placement.work;
      });
  const concurrency = Math.min(Math.floor(CONCURRENT_BYTES / sizeOf(template)) || 1, CONCURRENT_WRITES);
  const written = await pMap(before, tryWrite, { concurrency });
  return { works: written.filter((work) => work !== undefined), problems };
}
