// The writes behind `execute.ts`. This file writes a manifest over an existing object by
// server-side apply. Before that, `field-ownership.ts` makes sure that the apply removes what the
// manifest has dropped. If the server refuses the apply, `fallback.ts` and `merge.ts` patch
// instead. `immutable.ts` and `allocation.ts` deal with the changes that need an object to be
// deleted first.
import { ApiError, isStatus } from '../../../api/errors.ts';
import { HorizontalPodAutoscaler } from '../../../api/kinds.ts';
import type { Draft, Live } from '../../../api/object.ts';
import { type ApplyContext, managerOf } from '../../context.ts';
import type { Change } from '../../diff/changes.ts';
import type { DesiredAndLive } from '../../diff/compare.ts';
import { droppedPaths, staleAliases, stalePolicyTypes } from '../../diff/dropped.ts';
import { pendingChangeError } from '../../errors.ts';
import { groupKindOf, isBuiltIn } from '../../manifests/identity.ts';
import { isAutoscalerFor } from '../../manifests/plan.ts';
import { isWithin, type Path, pointerOf, valueAt, withoutPaths, withValue } from '../../paths.ts';
import { mayBeSpecificToApply, patchInstead, replaceObject } from './fallback.ts';
import { prepareRemovals, type Removals } from './field-ownership.ts';

const REPLICAS = ['spec', 'replicas'];
const NO_REMOVALS: Removals = { dropped: [], unowned: [], handedOver: [] };

export interface UpdateOptions {
  /** Whether the manifest differs from the one that was last applied. */
  changed: boolean;
  /**
   * Whether the first release failed to apply this change. See `pendingChangeError`. @default false
   */
  isPending?: boolean;
}

/**
 * Fails with a conflict if the object has been replaced. If any path is ignored, the draft may hold
 * live values, so it also fails if the object has changed at all.
 */
export async function update(
  context: ApplyContext,
  examined: DesiredAndLive,
  { changed, isPending }: UpdateOptions,
): Promise<Live> {
  const removals = changed ? await findRemovals(context, examined) : NO_REMOVALS;
  const pair = { ...examined, draft: withServiceDefaults(examined, removals.dropped) };
  const { kind, draft, ignored } = pair;
  let latest = pair.live;
  const apply = (): Promise<Live> => {
    const { uid, resourceVersion } = latest.metadata;
    const metadata = { ...draft.metadata, uid, ...(ignored.length > 0 && { resourceVersion }) };
    return context.target.asAccount.apply(kind, { ...draft, metadata });
  };
  try {
    latest = await prepareRemovals(context, kind, latest, removals);
    return await apply();
  } catch (error) {
    if (!mayBeSpecificToApply(error, pair)) throw error;
    if (isPending) throw pendingChangeError(error);
    latest = await patchInstead(context, { ...pair, live: latest }, [...removals.dropped, ...removals.unowned], error);
  }
  if (latest.metadata.managedFields) return latest;
  // The server forgets all managers when the old object did not fit its schema. An apply records
  // our fields again.
  return apply().catch((error: unknown) => {
    if (!mayBeSpecificToApply(error, pair)) throw error;
    return latest;
  });
}

/**
 * Reverts these changes and no others. It is for where an apply would also undo what admission did,
 * or drift that is tolerated.
 */
export function revertChanges(
  context: ApplyContext,
  { kind, live }: DesiredAndLive,
  changes: readonly Change[],
): Promise<Live> {
  const outermost = changes.filter(
    (change) => !changes.some((each) => each !== change && isWithin(change.path, each.path)),
  );
  const {
    missing = [],
    surplus = [],
    edited = [],
  } = Object.groupBy(outermost, ({ path, wanted, actual }) => {
    if (wanted === undefined) return 'surplus';
    return actual === undefined && typeof path.at(-1) === 'number' ? 'missing' : 'edited';
  });
  const corrected = edited.reduce((object, { path, wanted }) => withValue(object, path, wanted), live);
  const trimmed = withoutPaths(
    corrected,
    surplus.map(({ path }) => path),
  );
  // Items are inserted into the innermost lists first, since an insertion shifts the indexes after
  // it.
  const complete = missing
    .toSorted((a, b) => b.path.length - a.path.length)
    .reduce((object, { path, wanted }) => {
      const list = valueAt(object, path.slice(0, -1)) as unknown[];
      return withValue(object, path.slice(0, -1), list.toSpliced(Number(path.at(-1)), 0, wanted));
    }, trimmed);
  return replaceObject(context, kind, complete);
}

/**
 * What a changed manifest has dropped. A dropped `spec.replicas` stays if an autoscaler has taken
 * charge of it.
 */
export async function findRemovals(context: ApplyContext, pair: DesiredAndLive): Promise<Removals> {
  const { identifier, draft, live, ignored } = pair;
  const isNotIgnored = (place: Path): boolean => !ignored.some((each) => isWithin(place, each));
  const places = droppedPaths(live, draft, managerOf(context)).filter(isNotIgnored);
  const derived = [...staleAliases(live, draft, managerOf(context)), ...stalePolicyTypes(live, draft)];
  const unowned = isBuiltIn(identifier) ? derived.filter(isNotIgnored) : [];
  const others = places.filter((place) => pointerOf(place) !== pointerOf(REPLICAS));
  const handsOver = others.length < places.length && (pair.autoscaled || (await mayHaveAutoscaler(context, pair)));
  return {
    unowned,
    ...(handsOver ? { dropped: others, handedOver: [REPLICAS] } : { dropped: places, handedOver: [] }),
  };
}

/**
 * Looks for an autoscaler that is not among the manifests. Without the right to list them it
 * assumes that there is one, since scaling a workload down by mistake does more harm than leaving
 * its count.
 */
async function mayHaveAutoscaler({ target }: ApplyContext, { identifier }: DesiredAndLive): Promise<boolean> {
  if (!identifier.namespace) return false;
  try {
    const autoscalers = await target.asController.list(HorizontalPodAutoscaler, { namespace: identifier.namespace });
    return autoscalers.some((autoscaler) => isAutoscalerFor(autoscaler, identifier));
  } catch (error) {
    if (isStatus(error, 403)) return true;
    throw error;
  }
}

/**
 * On an update, the server keeps a Service's old value for some fields that are left out. For an
 * address or a node port that is harmless, since the server might as well have chosen it. For two
 * fields it is not: a dropped `clusterIP: None` is reported as a change to an immutable field, and
 * a dropped `ipFamilyPolicy` is set to its default.
 */
export function withServiceDefaults({ identifier, draft, live }: DesiredAndLive, dropped: readonly Path[]): Draft {
  if (groupKindOf(identifier) !== 'Service') return draft;
  const drops = (field: string): boolean => dropped.some((place) => pointerOf(place) === `/spec/${field}`);
  const isHeadless = valueAt(live, ['spec', 'clusterIP']) === 'None';
  const staysHeadless = valueAt(draft, ['spec', 'clusterIP']) ?? valueAt(draft, ['spec', 'clusterIPs']);
  const needsAddress = !staysHeadless && valueAt(draft, ['spec', 'type']) !== 'ExternalName';
  if (isHeadless && needsAddress && (drops('clusterIP') || drops('clusterIPs'))) {
    const cause = { field: 'spec.clusterIP', message: 'may not change once set' };
    throw new ApiError(`${cause.field} ${cause.message}`, { status: 422, details: { causes: [cause] } });
  }
  const resets = drops('ipFamilyPolicy') && valueAt(draft, ['spec', 'type']) !== 'ExternalName';
  return resets ? withValue(draft, ['spec', 'ipFamilyPolicy'], 'SingleStack') : draft;
}
