// Looks at one object, and decides what to do about it. Nothing here writes.
import { isOwnedBy, MANAGED_LABEL, ownerOf } from '../../api/key.ts';
import type { Draft, Kind, Live } from '../../api/object.ts';
import { type ApplyContext, type ApplyPolicy, isReadOnly, managerOf, terminatingError } from '../context.ts';
import { type Comparison, compare, type DesiredAndLive, sortOut } from '../diff/compare.ts';
import { ownersOf } from '../diff/field-owners.ts';
import { HASH_ANNOTATION, RELEASED_ANNOTATION } from '../manifests/annotations.ts';
import { groupKindOf } from '../manifests/identity.ts';
import type { DesiredObject } from '../manifests/plan.ts';
import { differencesOf, MISSING_OBJECT } from '../status/differences.ts';
import type { ObjectResult } from '../status/entry.ts';
import { appliedStateOf, type PreviousState, pairOf, revisionOf, uidSuffixOf, withOwnership } from './applied-state.ts';
import { backoffEndOf, UNKNOWN_MANAGER } from './conflict-backoff.ts';
import type { JobResult } from './job.ts';
import { takeoverRefusal } from './ownership.ts';
import { visitAsGuest } from './shared-namespace.ts';

export interface Decision {
  /** `mark` writes only our own label and annotations, and a finished Job's TTL. `join` is for a shared Namespace. */
  step: 'leave' | 'create' | 'takeOver' | 'update' | 'correct' | 'mark' | 'join';
  /** What to report if the step is not taken, or fails. */
  finding: ObjectResult;
  /** Whether it is ours, or is about to be, and so belongs in the inventory. */
  claimed: boolean;
  finished?: JobResult | undefined;
  /** Set for every step but `leave`. */
  means?: WriteInputs;
}

export interface WriteInputs {
  kind: Kind;
  /** The hash by which the manifest is known on this object. */
  hash: string;
  /** The manifest for a new object, or what a guest adds to a Namespace. */
  fresh: Draft;
  /** Undefined if there is no object yet. */
  pair: DesiredAndLive | undefined;
  /** The manifest for that object, as it may stand after a write. */
  pairWith(live: Live): DesiredAndLive;
  comparison?: Comparison;
  /** Who made the drift. */
  culprit?: string;
}

const SUSPENDED = { reason: 'Suspended', message: 'it is not applied while spec.suspend is true.' };
export const GOING = { reason: 'Terminating', message: 'it is being deleted, and is created again once it has gone.' };

/** What a Work that may not write says of an object that is not there. */
export function absent({ identifier }: DesiredObject): Decision {
  return {
    step: 'leave',
    claimed: false,
    finding: { identifier, hold: SUSPENDED, diff: { differences: [MISSING_OBJECT] } },
  };
}

export async function examineObject(
  context: ApplyContext,
  policy: ApplyPolicy,
  wanted: DesiredObject,
  kind: Kind,
  previous: PreviousState,
): Promise<Decision> {
  const { identifier } = wanted;
  const { type, comparisonOption, whenToTakeOver } = policy.applyStrategy;
  const live = await context.target.asAccount.get(kind, identifier);
  const standing = appliedStateOf(context, policy, wanted, live, previous);
  const { hash, stamp, ours, unchanged, finished } = standing;
  if (wanted.refusal && !unchanged && !finished) throw wanted.refusal;

  const pair = live && pairOf(context, policy, wanted, kind, standing, live);
  const pairWith = (object: Live): DesiredAndLive =>
    pairOf(context, policy, wanted, kind, standing, object, pair?.ignored);
  const fresh = withOwnership(context, standing.manifest, stamp, []);
  const means: WriteInputs = { kind, hash, fresh, pair, pairWith };
  const decided = (
    step: Decision['step'],
    finding: Omit<ObjectResult, 'identifier'>,
    more?: Partial<WriteInputs>,
  ): Decision => ({
    step,
    finished,
    claimed: ours || (step !== 'leave' && step !== 'join') || Boolean(finished),
    finding: { identifier, corrections: previous.corrections, ...finding },
    means: { ...means, ...more },
  });
  const fighting =
    previous.corrections && context.now() < backoffEndOf(previous.corrections) ? previous.corrections : undefined;

  if (!live || !pair) {
    if (finished) {
      const health = finished.failure
        ? ({ health: 'Failed', message: finished.failure } as const)
        : ({ health: 'Ready', message: '' } as const);
      return decided('leave', { health, revision: previous.rollout?.revision ?? hash });
    }
    if (isReadOnly(policy)) return absent(wanted);
    if (!fighting || !previous.rollout) return decided('create', {});
    const health = { health: 'Progressing', message: 'it keeps being deleted' } as const;
    return decided('leave', {
      health,
      revision: previous.rollout.revision,
      drift: { differences: [MISSING_OBJECT], contested: true },
    });
  }

  const isNamespace = groupKindOf(identifier) === 'Namespace';
  if (live.metadata.deletionTimestamp && !isReadOnly(policy) && !finished) {
    if (isNamespace) throw terminatingError(identifier.name);
    return decided('leave', { hold: GOING, health: await context.judge(live), revision: revisionOf(hash, live) });
  }
  if (isNamespace && !ours && ownerOf(live.metadata) && type === 'Apply') {
    const { differences, draft, error } = visitAsGuest(context, pair);
    if (policy.suspend && (error || draft)) return decided('leave', { diff: { differences }, hold: SUSPENDED });
    if (error) return decided('leave', { diff: { differences }, error });
    // A guest's revision has no uid in it. When the owner lets go, the guest takes over and inherits none of its fields.
    const finding = { health: await context.judge(live), revision: hash };
    return draft ? decided('join', finding, { fresh: draft }) : decided('leave', finding);
  }
  if (ours && !unchanged && !isReadOnly(policy)) return decided('update', {});
  const { labels, annotations } = live.metadata;
  const isMarked =
    isOwnedBy(live.metadata, context.owner) &&
    annotations?.[HASH_ANNOTATION] === stamp &&
    annotations[RELEASED_ANNOTATION] === undefined &&
    labels?.[MANAGED_LABEL] === context.owner.reconciler;
  const revision = unchanged ? revisionOf(hash, live) : (previous.rollout?.revision ?? uidSuffixOf(live.metadata));
  if (finished && !isMarked && !isReadOnly(policy))
    return decided('mark', { health: await context.judge(live), revision });

  // A Job that somebody else made has the TTL that we would hold back.
  const compared = ours ? pair : pairOf(context, policy, wanted, kind, { ...standing, manifest: wanted.draft }, live);
  const found = await compare(context, compared, comparisonOption === 'FullComparison');
  const comparison = unchanged ? sortOut(context, compared, found) : found;
  const { changes, additions, tolerated = [] } = comparison;
  const differences = differencesOf(identifier, [...changes, ...additions, ...tolerated]);
  const seen = { differences, direct: comparison.direct, tolerated: tolerated.length > 0 };
  if (type === 'ReportDiff') return decided('leave', { diff: seen });
  if (!ours) {
    const wasGuest = isNamespace && previous.rollout?.revision === hash;
    const error = takeoverRefusal(context.owner, live, differences, wasGuest ? 'Always' : whenToTakeOver);
    if (policy.suspend) return decided('leave', { diff: seen, hold: SUSPENDED });
    return decided(error ? 'leave' : 'takeOver', { diff: seen, error });
  }

  const finding = { drift: seen, health: await context.judge(live), revision };
  if (policy.suspend) return decided('leave', { ...finding, ...(!unchanged && { hold: SUSPENDED }) });
  const idle = isMarked ? 'leave' : 'mark';
  if (changes.length === 0 || policy.applyStrategy.whenToApply === 'IfNotDrifted') return decided(idle, finding);
  if (fighting) return decided(idle, { ...finding, drift: { ...seen, contested: true } });
  return decided('correct', finding, { comparison, culprit: culpritOf(context, live, comparison) });
}

/** Whoever changes a field becomes its owner. */
function culpritOf(context: ApplyContext, live: Live, { changes }: Comparison): string {
  const owners = changes.flatMap(({ path, actual }) => (actual === undefined ? [] : ownersOf(live, path)));
  const managers = new Set(owners.map(({ manager }) => manager).filter((manager) => manager !== managerOf(context)));
  return [...managers].sort().slice(0, 3).join(', ') || UNKNOWN_MANAGER;
}
