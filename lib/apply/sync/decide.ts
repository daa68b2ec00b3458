// Decides what to do about one object. Pure.
//
// There are two stages, because comparing an object with its manifest costs a dry run, which many
// decisions do not need. `decideFromObject` either decides or asks for a comparison, and
// `decideFromComparison` then decides from that. No decision depends on an object's health, so a
// decision only says whether to report it.
import { isOwnedBy, MANAGED_LABEL, ownerOf } from '../../api/key.ts';
import type { Draft, Kind, Live } from '../../api/object.ts';
import type { Health } from '../../health/health.ts';
import { isReadOnly, managerOf } from '../context.ts';
import { classifyChanges } from '../diff/authorship.ts';
import type { Comparison, DesiredAndLive } from '../diff/compare.ts';
import { ownersOf } from '../diff/managed-fields.ts';
import { terminatingError } from '../errors.ts';
import { HASH_ANNOTATION, RELEASED_ANNOTATION } from '../manifests/annotations.ts';
import { type Identifier, isNamespace } from '../manifests/identity.ts';
import { differencesOf, MISSING_OBJECT } from '../status/differences.ts';
import { type ObjectResult, type Skip, UNKNOWN_MANAGER } from '../status/entry.ts';
import {
  type AppliedState,
  appliedStateOf,
  type ObservedObject,
  pairOf,
  revisionOf,
  uidSuffixOf,
  withOwnership,
} from './applied-state.ts';
import { backoffEndOf } from './conflict-backoff.ts';
import type { JobResult } from './job.ts';
import { planSharedNamespace, takeoverRefusal } from './ownership.ts';

export type Action =
  | 'none'
  | 'create'
  /** Make an object ours that somebody else created. */
  | 'takeOver'
  /** Apply a changed manifest. */
  | 'update'
  /** Undo drift from an unchanged manifest. */
  | 'correct'
  /** Write only our own label and annotations, and the TTL of a finished Job. */
  | 'annotate'
  /** Add labels and annotations to a Namespace that another Work owns. */
  | 'share';

export interface Decision {
  action: Action;
  /** What to report if the action changes nothing of substance, or fails. */
  result: ObjectResult;
  /** Whether the health of the live object is to be judged, and added to `result`. */
  needsHealth?: boolean;
  /** Whether it was seen to match its manifest without a dry run of that. */
  intact?: boolean;
  /** Whether the object is ours or is about to be, and so belongs in the inventory. */
  inInventory: boolean;
  finished?: JobResult | undefined;
  /** Always set, unless the action is `none`. */
  inputs?: WriteInputs;
}

/** What it takes to carry out an action. */
export interface WriteInputs {
  kind: Kind;
  /** The hash by which the manifest is known on this object. */
  hash: string;
  /** The draft from which to create the object. For `share`, what to add to the Namespace. */
  fresh: Draft;
  /** Undefined if there is no object yet. */
  pair: DesiredAndLive | undefined;
  /** Works `pair` out again, for the object as a write has returned it. */
  pairWith(live: Live): DesiredAndLive;
  /** For `correct`: the drift to undo. */
  comparison?: Comparison;
  /** For `correct`: the field managers that made the drift. */
  changedBy?: string;
}

/** The manifest cannot be applied at all. */
export interface Rejection {
  action: 'reject';
  error: unknown;
}

/** The decision depends on how the two objects of `pair` differ. */
export interface ComparisonRequest {
  action: 'compare';
  pair: DesiredAndLive;
  /** Whether to look for fields that others have added, too. */
  full: boolean;
  basis: DecisionBasis;
}

/** What was observed, and what both stages derive from it. */
interface DecisionBasis extends ObservedObject {
  state: AppliedState;
  inputs: WriteInputs;
}

const SUSPENDED: Skip = { reason: 'Suspended', message: 'it is not applied while spec.suspend is true.' };
export const TERMINATING_SKIP: Skip = {
  reason: 'Terminating',
  message: 'it is being deleted, and is created again once it has gone.',
};

/** The first stage, which needs only the live object. */
export function decideFromObject(observed: ObservedObject): Decision | Rejection | ComparisonRequest {
  const { owner, kind, live } = observed;
  const state = appliedStateOf(observed);
  const pair = live && pairOf(observed, state, live);
  const inputs: WriteInputs = {
    kind,
    hash: state.hash,
    fresh: withOwnership(owner, state.manifest, state.hashAnnotation, []),
    pair,
    pairWith: (object) => pairOf(observed, state, object, pair?.ignored),
  };
  const basis = { ...observed, state, inputs };
  return pair ? decideForExisting(basis, pair) : decideForMissing(basis);
}

/** The second stage. `found` is the comparison that `request` asked for. */
export function decideFromComparison(request: ComparisonRequest, found: Comparison): Decision {
  const { basis, pair } = request;
  const { owner, policy, state, previous } = basis;
  const { identifier, live } = pair;
  const { type, whenToApply, whenToTakeOver } = policy.applyStrategy;
  const comparison = state.unchanged ? classifyChanges(pair, found, managerOf(basis)) : found;
  const { changes, additions, tolerated = [], noDryRunBecause } = comparison;
  const differences = differencesOf(identifier, [...changes, ...additions, ...tolerated]);
  const seen = { differences, noDryRunBecause, tolerated: tolerated.length > 0 };
  if (type === 'ReportDiff') return decision(basis, 'none', { diff: seen });

  if (!state.ours) {
    if (policy.suspend) return decision(basis, 'none', { diff: seen, skipped: SUSPENDED });
    // A Work that has been sharing a Namespace takes it over when its owner lets go, whatever
    // `whenToTakeOver` says.
    const wasShared = isNamespace(identifier) && previous.rollout?.revision === state.hash;
    const error = takeoverRefusal(owner, live, differences, wasShared ? 'Always' : whenToTakeOver);
    return decision(basis, error ? 'none' : 'takeOver', { diff: seen, error });
  }

  const result = { drift: seen, revision: currentRevision(basis, live) };
  if (policy.suspend)
    return withHealth(decision(basis, 'none', state.unchanged ? result : { ...result, skipped: SUSPENDED }));
  const withoutCorrecting = hasCurrentAnnotations(basis, live) ? 'none' : 'annotate';
  if (changes.length === 0 || whenToApply === 'IfNotDrifted')
    return withHealth(decision(basis, withoutCorrecting, result));
  if (isBackingOff(basis))
    return withHealth(decision(basis, withoutCorrecting, { ...result, drift: { ...seen, contested: true } }));
  const changedBy = managersBehind(comparison, live, managerOf(basis));
  return withHealth(decision(basis, 'correct', result, { comparison, changedBy }));
}

/** For a missing object that the Work may not create, because it is suspended or only compares. */
export function reportMissing(identifier: Identifier): Decision {
  const result = { identifier, skipped: SUSPENDED, diff: { differences: [MISSING_OBJECT] } };
  return { action: 'none', inInventory: false, result };
}

function decideForMissing(basis: DecisionBasis): Decision {
  const { policy, desired, previous, state } = basis;
  // The TTL controller has removed a finished Job, which must not run again.
  if (state.finished) {
    const { failure } = state.finished;
    const health: Health = failure ? { health: 'Failed', message: failure } : { health: 'Ready', message: '' };
    return decision(basis, 'none', { health, revision: previous.rollout?.revision ?? state.hash });
  }
  if (isReadOnly(policy)) return reportMissing(desired.identifier);
  if (previous.hold && !previous.rollout?.revision.startsWith(state.hash))
    return decision(basis, 'none', { skipped: previous.hold });
  if (!isBackingOff(basis) || !previous.rollout) return decision(basis, 'create');
  return decision(basis, 'none', {
    health: { health: 'Progressing', message: 'it keeps being deleted' },
    revision: previous.rollout.revision,
    drift: { differences: [MISSING_OBJECT], contested: true },
  });
}

function decideForExisting(basis: DecisionBasis, pair: DesiredAndLive): Decision | Rejection | ComparisonRequest {
  const { policy, desired, previous, state } = basis;
  const { identifier, live } = pair;
  const { type, comparisonOption } = policy.applyStrategy;
  const mayWrite = !isReadOnly(policy);

  if (live.metadata.deletionTimestamp && mayWrite && !state.finished) {
    if (isNamespace(identifier)) return { action: 'reject', error: terminatingError(identifier.name) };
    return withHealth(decision(basis, 'none', { skipped: TERMINATING_SKIP, revision: revisionOf(state.hash, live) }));
  }
  if (isNamespace(identifier) && !state.ours && ownerOf(live.metadata) && type === 'Apply')
    return decideForSharedNamespace(basis, pair);
  if (previous.hold && !state.unchanged) {
    const skipped = previous.hold;
    if (!state.ours) return decision(basis, 'none', { skipped });
    return withHealth(decision(basis, 'none', { skipped, revision: currentRevision(basis, live) }));
  }
  if (state.ours && !state.unchanged && mayWrite) return decision(basis, 'update');
  if (state.finished && !hasCurrentAnnotations(basis, live) && mayWrite)
    return withHealth(decision(basis, 'annotate', { revision: currentRevision(basis, live) }));

  // A Job that somebody else created already has its TTL, so it is compared with the whole
  // manifest, and not with the one from which the TTL is withheld.
  const compared = state.ours ? pair : pairOf(basis, { ...state, manifest: desired.draft }, live);
  return { action: 'compare', pair: compared, full: comparisonOption === 'FullComparison', basis };
}

function decideForSharedNamespace(basis: DecisionBasis, pair: DesiredAndLive): Decision {
  const { differences, draft, error } = planSharedNamespace(basis.owner, pair);
  if (basis.policy.suspend && (error || draft))
    return decision(basis, 'none', { diff: { differences }, skipped: SUSPENDED });
  if (basis.previous.hold && draft) return decision(basis, 'none', { skipped: basis.previous.hold });
  if (error) return decision(basis, 'none', { diff: { differences }, error });
  // This revision has no uid in it. With one, the Namespace would count as ours as soon as its
  // owner lets go, and we would skip the takeover, which keeps us from inheriting the owner's
  // fields.
  const result = { revision: basis.state.hash };
  return withHealth(draft ? decision(basis, 'share', result, { fresh: draft }) : decision(basis, 'none', result));
}

function decision(
  { desired, previous, state, inputs }: DecisionBasis,
  action: Action,
  result: Omit<ObjectResult, 'identifier'> = {},
  moreInputs: Partial<WriteInputs> = {},
): Decision {
  const becomesOurs = action !== 'none' && action !== 'share';
  return {
    action,
    result: { identifier: desired.identifier, corrections: previous.corrections, ...result },
    inInventory: state.ours || becomesOurs || Boolean(state.finished),
    finished: state.finished,
    inputs: { ...inputs, ...moreInputs },
  };
}

function withHealth(decided: Decision): Decision {
  return { ...decided, needsHealth: true };
}

/** Whether corrections are paused, because another manager keeps undoing them. */
function isBackingOff({ previous: { corrections }, now }: DecisionBasis): boolean {
  return corrections !== undefined && now < backoffEndOf(corrections);
}

/** Whether our label and annotations are on the object as a write would leave them. */
function hasCurrentAnnotations({ owner, state }: DecisionBasis, { metadata }: Live): boolean {
  return (
    isOwnedBy(metadata, owner) &&
    metadata.annotations?.[HASH_ANNOTATION] === state.hashAnnotation &&
    metadata.annotations[RELEASED_ANNOTATION] === undefined &&
    metadata.labels?.[MANAGED_LABEL] === owner.reconciler
  );
}

/**
 * The revision that the object has now, which is an earlier one while a changed manifest is not
 * applied.
 */
function currentRevision({ state, previous }: DecisionBasis, live: Live): string {
  if (state.unchanged) return revisionOf(state.hash, live);
  return previous.rollout?.revision ?? uidSuffixOf(live.metadata);
}

/** Names who made the changes. Whoever changes a field becomes its owner in `managedFields`. */
function managersBehind({ changes }: Comparison, live: Live, ourManager: string): string {
  const owners = changes.flatMap(({ path, actual }) => (actual === undefined ? [] : ownersOf(live, path)));
  const managers = new Set(owners.map(({ manager }) => manager).filter((manager) => manager !== ourManager));
  return [...managers].sort().slice(0, 3).join(', ') || UNKNOWN_MANAGER;
}
