// What we write on an object to recognize it later, and what that and the Work's status then tell
// us: whether the object is ours, and whether it has the current manifest. Pure.
import { isOwnedBy, type Key, marked, ownerOf } from '../../api/key.ts';
import type { Draft, Kind, Live } from '../../api/object.ts';
import { type ApplyPolicy, isReadOnly, managerOf } from '../context.ts';
import type { DesiredAndLive } from '../diff/compare.ts';
import { filledPlaceholders, ignoredPathsOf, preserveIgnored } from '../diff/ignore.ts';
import { ownersOf } from '../diff/managed-fields.ts';
import { HASH_ANNOTATION, SPARED_ANNOTATION, sparedPointersIn } from '../manifests/annotations.ts';
import { type DesiredObject, hashOf } from '../manifests/plan.ts';
import { type Path, pointerOf, withValue } from '../paths.ts';
import type { Skip } from '../status/entry.ts';
import type { Corrections, Rollout } from '../status/schema.ts';
import { isJobWithTtl, type JobResult, jobResultOf, withoutTtl } from './job.ts';
import { isReleasedTo } from './ownership.ts';

const HASH_PATH = ['metadata', 'annotations', HASH_ANNOTATION];
const SPARED_PATH = ['metadata', 'annotations', SPARED_ANNOTATION];

/** What earlier passes have left in the Work's status about one object, and what holds it back. */
export interface PreviousState {
  rollout?: Rollout | undefined;
  corrections?: Corrections | undefined;
  finished?: JobResult | undefined;
  /** What the server warned of when the manifest was last sent to it. */
  warnings?: readonly string[] | undefined;
  /** Whether its manifest is a change that Outrigger's first release failed to apply. */
  isPending?: boolean;
  /** Why a new or changed manifest may not be applied yet. Drift is corrected all the same. */
  hold?: Skip | undefined;
}

/** Everything that is known about one object once it has been read. */
export interface ObservedObject {
  /** The Work. */
  owner: Key;
  policy: ApplyPolicy;
  desired: DesiredObject;
  kind: Kind;
  /** Undefined if the object does not exist. */
  live: Live | undefined;
  previous: PreviousState;
  now: number;
}

/** How an object relates to its manifest, as far as can be told without comparing their fields. */
export interface AppliedState {
  /** The hash by which the manifest is known on this object. */
  hash: string;
  /**
   * What the object's hash annotation should be. It differs from `hash` while a Job's TTL is
   * withheld.
   */
  hashAnnotation: string;
  /** The manifest to apply now, which lacks a TTL that is withheld. */
  manifest: Draft;
  /**
   * It has our ownership annotation, or is ours all the same and has to be given the annotation.
   */
  ours: boolean;
  /** The current manifest is the last one that was applied to it. */
  unchanged: boolean;
  /** Set for a Job with a TTL that has run to its end with the current manifest. */
  finished: JobResult | undefined;
}

export function appliedStateOf(observed: ObservedObject): AppliedState {
  const { policy, desired, live, previous } = observed;
  const hash = wasAppliedByFirstRelease(observed) ? desired.roundedHash : desired.hash;
  const ours = live !== undefined && isOurs(observed, live);
  const hasCurrentHash = ours && isAnnotatedWith(live, hash);
  // `kubectl rollout undo` brings back the hash annotation of an older manifest. So a hash that we
  // did not write ourselves proves nothing, and the revision in status decides instead.
  const isCurrentInStatus =
    ours && !hasOurHash(observed, live) && previous.rollout?.revision === revisionOf(hash, live);

  const hasTtl = isJobWithTtl(desired.identifier, desired.draft);
  let finished: JobResult | undefined;
  if (hasTtl && hasCurrentHash) finished = jobResultOf(live, hash);
  if (hasTtl && !live && previous.finished?.manifest === hash) finished = previous.finished;
  const withholdsTtl = hasTtl && !finished && policy.applyStrategy.type === 'Apply';
  return {
    hash,
    hashAnnotation: withholdsTtl ? hashWithoutTtl(hash) : hash,
    manifest: withholdsTtl ? withoutTtl(desired.draft) : desired.draft,
    ours,
    unchanged: hasCurrentHash || isCurrentInStatus,
    finished,
  };
}

/**
 * The first release hashed a manifest with its large integers rounded. Keeping to that hash stops
 * an upgrade from looking like a changed manifest.
 */
function wasAppliedByFirstRelease({ desired: { roundedHash }, live, previous }: ObservedObject): boolean {
  if (!live) return previous.finished?.manifest === roundedHash;
  return !sparedPointersIn(live.metadata) && isAnnotatedWith(live, roundedHash);
}

function isOurs({ owner, policy, previous }: ObservedObject, live: Live): boolean {
  if (isOwnedBy(live.metadata, owner)) return true;
  // `kubectl replace` removes our annotations, but the uid in the stored revision shows that this
  // is still the object that we applied.
  if (!ownerOf(live.metadata) && previous.rollout?.revision.endsWith(uidSuffixOf(live.metadata))) return true;
  return !isReadOnly(policy) && isReleasedTo(owner, live);
}

function isAnnotatedWith({ metadata }: Live, hash: string): boolean {
  const annotation = metadata.annotations?.[HASH_ANNOTATION];
  return annotation === hash || annotation === hashWithoutTtl(hash);
}

function hasOurHash(observed: ObservedObject, live: Live): boolean {
  if (!live.metadata.annotations?.[HASH_ANNOTATION]) return false;
  return ownersOf(live, HASH_PATH).some(({ manager }) => manager === managerOf(observed));
}

/**
 * The hash annotation of a Job whose TTL is withheld. It differs, so that the TTL is known to be
 * due once the Job ends.
 */
function hashWithoutTtl(hash: string): string {
  return hashOf(hash, 'running');
}

/**
 * Pairs a live object with the draft to apply to it: the manifest with our label and annotations,
 * adjusted so that applying it leaves the ignored fields and the filled placeholders alone.
 * `alsoSpared` are paths that were found to be such earlier in this pass.
 */
export function pairOf(
  observed: ObservedObject,
  { manifest, hashAnnotation, ours, unchanged }: AppliedState,
  live: Live,
  alsoSpared: readonly Path[] = [],
): DesiredAndLive {
  const { owner, policy, kind } = observed;
  const { identifier, autoscaled } = observed.desired;
  const manager = managerOf(observed);
  const recorded = sparedPointersIn(live.metadata);
  const sparedBefore = [...(recorded ?? []), ...alsoSpared.map(pointerOf)];
  const ignored = [
    ...ignoredPathsOf(policy.ignore, identifier),
    ...filledPlaceholders(identifier, manifest, live, manager, sparedBefore),
  ];
  // An object that the first release applied is recognized by having no list of spared paths. It
  // must not get one until its manifest changes.
  const isFromFirstRelease = unchanged && !recorded && Boolean(live.metadata.annotations?.[HASH_ANNOTATION]);
  const preserving = preserveIgnored(manifest, live, ignored, manager);
  const draft = withOwnership(owner, preserving, hashAnnotation, isFromFirstRelease ? undefined : ignored);
  return { identifier, kind, draft, live, ignored, ours, autoscaled };
}

/**
 * The draft with the ownership label and annotation, the manifest's hash, and the list of spared
 * paths if there is one.
 */
export function withOwnership(
  owner: Key,
  draft: Draft,
  hashAnnotation: string,
  spared: readonly Path[] | undefined,
): Draft {
  const hashed = withValue({ ...draft, metadata: marked(draft.metadata, owner) }, HASH_PATH, hashAnnotation);
  return withValue(hashed, SPARED_PATH, spared && JSON.stringify(spared.map(pointerOf)));
}

/**
 * Names one manifest on one object. The revision changes when the manifest does, and when the
 * object is created again.
 */
export function revisionOf(hash: string, { metadata }: Live): string {
  // An object that is being deleted may be making way for this manifest, and then it never had it.
  // Its annotation says which one it did have.
  const applied = (metadata.deletionTimestamp && metadata.annotations?.[HASH_ANNOTATION]) || hash;
  return applied.slice(0, hash.length) + uidSuffixOf(metadata);
}

/** The part of a revision that names the object. */
export function uidSuffixOf({ uid }: Live['metadata']): string {
  return `.${hashOf(uid).slice(0, 8)}`;
}
