// Makes the requests that a decision about one object needs, and only those: a read, dry runs to
// compare the object with its manifest unless it is plainly intact, and whatever judging its health
// takes. Nothing here changes the cluster.
import { type ApiError, isStatus } from '../../api/errors.ts';
import type { Kind, Live } from '../../api/object.ts';
import { type ApplyContext, type ApplyPolicy, managerOf } from '../context.ts';
import type { Change } from '../diff/changes.ts';
import {
  additionsIn,
  type Comparison,
  changesFromDryRun,
  type DesiredAndLive,
  directChanges,
  manifestAlone,
} from '../diff/compare.ts';
import { droppedPaths } from '../diff/dropped.ts';
import { isIntact } from '../diff/intact.ts';
import type { DesiredObject } from '../manifests/plan.ts';
import { isWithin } from '../paths.ts';
import type { PreviousState } from './applied-state.ts';
import { type Decision, decideFromComparison, decideFromObject } from './decide.ts';
import { mayBeSpecificToApply, patchInstead, replaceObject } from './write/fallback.ts';
import { isImmutableError } from './write/immutable.ts';

/**
 * Throws if a request fails, or if the manifest cannot be applied at all. `listed` is the object as a
 * recent list had it, which saves the read if it is intact.
 */
export async function examineObject(
  context: ApplyContext,
  policy: ApplyPolicy,
  desired: DesiredObject,
  kind: Kind,
  previous: PreviousState,
  listed?: Live,
): Promise<Decision> {
  const live = listed ?? (await context.target.asAccount.get(kind, desired.identifier));
  const first = decideFromObject({ owner: context.owner, policy, desired, kind, live, previous, now: context.now() });
  const intact = first.action === 'compare' && first.basis.state.unchanged && isIntact(first.pair, managerOf(context));
  if (listed && !intact) return examineObject(context, policy, desired, kind, previous);
  if (first.action === 'reject') throw first.error;

  let decision: Decision;
  if (first.action === 'compare') {
    const compare = intact ? compareIntact : compareByDryRun;
    decision = { ...decideFromComparison(first, await compare(context, first.pair, first.full)), intact };
  } else decision = first;
  if (!decision.needsHealth || !live) return decision;
  return { ...decision, result: { ...decision.result, health: await context.judge(live) } };
}

async function compareIntact(context: ApplyContext, pair: DesiredAndLive, full: boolean): Promise<Comparison> {
  const additions = full ? await findAdditions(context, pair, { mayDryRun: true }) : [];
  return { changes: [], additions, isInvalid: false, wanted: pair.draft };
}

/** If the server refuses the dry run, the manifest is compared directly with the live object. */
async function compareByDryRun(context: ApplyContext, pair: DesiredAndLive, full: boolean): Promise<Comparison> {
  const { result: dryRun, refusal } = await orRefusal(dryRunApply(context, pair));
  const changes = dryRun ? changesFromDryRun(pair, dryRun, managerOf(context)) : directChanges(pair);
  const added = full ? await findAdditions(context, pair, { mayDryRun: Boolean(dryRun) }) : [];
  const overlapsChange = ({ path }: Change): boolean =>
    changes.some((change) => isWithin(path, change.path) || isWithin(change.path, path));
  return {
    changes,
    additions: added.filter((addition) => !overlapsChange(addition)),
    noDryRunBecause: refusal && (refusal.status === 403 ? 'forbids a dry run' : 'calls a dry run invalid'),
    isInvalid: refusal?.status === 422 && refusal.reason !== 'AdmissionDenied' && !isImmutableError(refusal, pair),
    wanted: dryRun ?? pair.draft,
  };
}

/** The fields that other managers have added to the object. It costs a dry run of its own. */
export async function findAdditions(
  context: ApplyContext,
  pair: DesiredAndLive,
  { mayDryRun }: { mayDryRun: boolean },
): Promise<Change[]> {
  const answer = mayDryRun
    ? await orRefusal(replaceObject(context, pair.kind, manifestAlone(pair), { dryRun: true }))
    : undefined;
  return additionsIn(pair, answer?.result, managerOf(context));
}

/**
 * What the server would store. Like a real update, it falls back on a patch if server-side apply is
 * refused.
 */
export async function dryRunApply(context: ApplyContext, pair: DesiredAndLive): Promise<Live> {
  const { kind, draft, live, ours } = pair;
  try {
    return await context.target.asAccount.apply(kind, draft, { dryRun: true });
  } catch (error) {
    if (!mayBeSpecificToApply(error, pair)) throw error;
    const dropped = ours ? droppedPaths(live, draft, managerOf(context)) : [];
    return patchInstead(context, pair, dropped, error, { dryRun: true });
  }
}

/** Returns a refusal of the dry run as a value. Any other failure is thrown. */
async function orRefusal(answer: Promise<Live>): Promise<{ result?: Live; refusal?: ApiError }> {
  try {
    return { result: await answer };
  } catch (error) {
    if (!isStatus(error, 400, 403, 422)) throw error;
    return { refusal: error };
  }
}
