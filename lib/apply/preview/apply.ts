// This folder says what a pass would do, and changes nothing. It makes the same decisions as `sync/`
// and `prune/`, and sends their writes as dry runs. This file previews a manifest, `prune.ts` the objects
// that are dropped, and `hooks.ts` the hooks.
import { isStatus, messageOf } from '../../api/errors.ts';
import type { Draft, Kind, Live } from '../../api/object.ts';
import { oneLine } from '../../api/values/text.ts';
import { type ApplyContext, type ApplyPolicy, managerOf } from '../context.ts';
import type { Change } from '../diff/changes.ts';
import { changesFromDryRun, type DesiredAndLive, directChanges } from '../diff/compare.ts';
import { ownersOf } from '../diff/managed-fields.ts';
import { MissingPrerequisiteError } from '../errors.ts';
import { groupKindOf, type Identifier, identityOf, isNamespace, kindDefinedBy } from '../manifests/identity.ts';
import type { DesiredObject, PlannedObject } from '../manifests/plan.ts';
import { BOOKKEEPING_PATHS } from '../manifests/server-fields.ts';
import { isWithin, type Path, valueAt } from '../paths.ts';
import { withCallOptions } from '../scheduling.ts';
import { differencesOf } from '../status/differences.ts';
import type { PreviousState } from '../sync/applied-state.ts';
import { type Decision, TERMINATING_SKIP } from '../sync/decide.ts';
import { dryRunApply, examineObject } from '../sync/examine.ts';
import { diagnose, unknownKindError } from '../sync/object-syncer.ts';
import { isConflict, mayBeSpecificToApply } from '../sync/write/fallback.ts';
import { managedFieldsAfterTakeover, type Removals } from '../sync/write/field-ownership.ts';
import {
  checkRecreation,
  describeImmutableFields,
  detectChangeFreeze,
  isImmutableError,
} from '../sync/write/immutable.ts';
import { findRemovals, withServiceDefaults } from '../sync/write/update.ts';
import type { ObjectPreview } from './schema.ts';

const DIFFERENCE_LIMIT = 50;
const NOTE_LIMIT = 1000;
const CONFLICT_RETRIES = 3;

/** What the object may need, and the cluster does not have yet. */
export interface Forthcoming {
  /** All the manifests. */
  objects: readonly PlannedObject[];
  /** The previews of those that come earlier. */
  earlier: readonly ObjectPreview[];
  /** Whether a dependency may bring any kind or namespace. */
  hasDependencies: boolean;
}

type Finding = Omit<ObjectPreview, keyof Identifier>;

/** In this context every write of the account is a dry run, whatever the code that makes it asks for. */
export function withoutWrites(context: ApplyContext): ApplyContext {
  return { ...withCallOptions(context, { dryRun: true }), event: () => {} };
}

export function previewOf({ group, version, kind, namespace, name }: Identifier, finding: Finding): ObjectPreview {
  return {
    group,
    version,
    kind,
    namespace,
    name,
    ...finding,
    ...(finding.note && { note: oneLine(finding.note, NOTE_LIMIT) }),
  };
}

/** Undefined if the object would stay as it is. Throws only if the cluster as a whole cannot be asked. */
export async function previewApply(
  passContext: ApplyContext,
  policy: ApplyPolicy,
  object: PlannedObject,
  previous: PreviousState,
  forthcoming: Forthcoming,
): Promise<ObjectPreview | undefined> {
  const { identifier } = object;
  if (object.error !== undefined) return previewOf(identifier, { action: 'fail', note: messageOf(object.error) });
  const context = withoutWrites(passContext);
  for (let conflicts = 0; ; conflicts++) {
    let decision: Decision | undefined;
    try {
      if (!object.kind) throw unknownKindError(context, object);
      decision = await examineObject(context, policy, object, object.kind, previous);
      const finding = await tryDecision(context, policy, decision);
      return finding && previewOf(identifier, finding);
    } catch (caught) {
      if (isConflict(caught) && conflicts < CONFLICT_RETRIES) continue;
      const error = await diagnose(context, identifier, caught);
      const awaited = findAwaited(object, error, forthcoming);
      if (!awaited) return previewOf(identifier, { action: 'fail', note: messageOf(error) });
      const unchecked = { validated: false, note: `${awaited} is yet to come.` };
      const pair = decision?.inputs?.pair;
      if (!pair) return previewOf(identifier, { action: 'create', ...unchecked });
      const changes = withRemovals(pair, directChanges(pair), await findRemovals(context, pair), pair.live);
      return previewOf(identifier, { action: 'change', ...listed(identifier, changes), ...unchecked });
    }
  }
}

async function tryDecision(
  context: ApplyContext,
  policy: ApplyPolicy,
  decision: Decision,
): Promise<Finding | undefined> {
  const { action, inputs, result } = decision;
  if (result.error !== undefined) throw result.error;
  if (result.skipped === TERMINATING_SKIP) return { action: 'recreate', note: TERMINATING_SKIP.message };
  if (!inputs || action === 'none' || action === 'annotate') return undefined;
  const { kind, fresh, pair: examined, comparison } = inputs;
  if (!examined) return tryCreate(context, kind, fresh);
  const { identifier } = examined;
  if (action === 'share') return changed(identifier, directChanges({ ...examined, draft: fresh }));
  if (action === 'correct') return changed(identifier, comparison?.changes ?? []);

  const inherit = policy.applyStrategy.whenToTakeOver === 'Always';
  const { live } = examined;
  const managedFields = action === 'takeOver' && managedFieldsAfterTakeover(context, live, inherit);
  const pair = managedFields ? inputs.pairWith({ ...live, metadata: { ...live.metadata, managedFields } }) : examined;
  const removals = await findRemovals(context, pair);
  try {
    const dryRun = await dryRunApply(context, { ...pair, draft: withServiceDefaults(pair, removals.dropped) });
    const changes = withRemovals(pair, changesFromDryRun(pair, dryRun, managerOf(context)), removals, dryRun);
    return action === 'takeOver' ? { action, ...listed(identifier, changes) } : changed(identifier, changes);
  } catch (error) {
    if (isConflict(error) || !isImmutableError(error, pair) || (await detectChangeFreeze(context, pair, error)))
      throw error;
    await checkRecreation(context, pair, fresh, error);
    await context.target.asAccount.delete(kind, identifier);
    const changes = withRemovals(pair, directChanges(pair), removals, live);
    return { action: 'recreate', ...listed(identifier, changes), note: `${describeImmutableFields(error)}.` };
  }
}

async function tryCreate({ target }: ApplyContext, kind: Kind, fresh: Draft): Promise<Finding> {
  await target.asAccount.apply(kind, fresh, { createOnly: true }).catch((error: unknown) => {
    if (!mayBeSpecificToApply(error)) throw error;
    return target.asAccount.create(kind, fresh);
  });
  return { action: 'create' };
}

/**
 * A real update edits `managedFields` first, which a dry run cannot build on. So a dropped field that
 * another manager shares is still in the `result`, and one that is handed to an autoscaler is not.
 */
function withRemovals(
  { live }: DesiredAndLive,
  changes: readonly Change[],
  { dropped, unowned, handedOver }: Removals,
  result: Live,
): Change[] {
  const isUnder = (path: Path, parents: readonly Path[]): boolean => parents.some((parent) => isWithin(path, parent));
  const removed = [...dropped.filter((path) => ownersOf(result, path).length > 0), ...unowned].filter(
    (path) =>
      !isUnder(path, [
        ...BOOKKEEPING_PATHS,
        ...changes.flatMap((each) => (each.wanted === undefined ? [each.path] : [])),
      ]),
  );
  return [
    ...changes.filter(({ path }) => !isUnder(path, [...handedOver, ...removed])),
    ...removed.map((path) => ({ path, origin: path, wanted: undefined, actual: valueAt(live, path) })),
  ];
}

function changed(identifier: Identifier, changes: readonly Change[]): Finding | undefined {
  return changes.length > 0 ? { action: 'change', ...listed(identifier, changes) } : undefined;
}

function listed(identifier: Identifier, changes: readonly Change[]): Pick<Finding, 'differences' | 'total'> {
  return { differences: differencesOf(identifier, changes).slice(0, DIFFERENCE_LIMIT), total: changes.length };
}

/** Names what explains the refusal, if it would have come by the time that the object is applied. */
function findAwaited(
  { identifier }: DesiredObject,
  error: unknown,
  { objects, earlier, hasDependencies }: Forthcoming,
): string | undefined {
  const planned = earlier.filter(({ action }) => action !== 'fail');
  const crd = objects.find((each) => each.error === undefined && kindDefinedBy(each.draft) === groupKindOf(identifier));
  const isCrdPlanned = crd && planned.some((each) => identityOf(each) === identityOf(crd.identifier));
  if (error instanceof MissingPrerequisiteError) {
    if (error.reason === 'UnknownKind') return isCrdPlanned || hasDependencies ? 'its CRD' : undefined;
    const isPlanned = planned.some((each) => isNamespace(each) && each.name === identifier.namespace);
    return isPlanned || hasDependencies ? 'its Namespace' : undefined;
  }
  if (isCrdPlanned && isStatus(error, 400, 422, 500)) return 'the change to its CRD';
  // A Pod needs its account and its PriorityClass, and a binding its role.
  const missing = planned.find(
    ({ action, name }) =>
      action === 'create' &&
      isStatus(error, 403, 404) &&
      [`"${name}" not found`, `name ${name} was found`].some((text) => error.message.includes(text)),
  );
  return missing && `the ${missing.kind} ${missing.name}`;
}
