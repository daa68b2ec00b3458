// The marks that we leave on an object, and what they and our status say of it later. Pure.
import { isOwnedBy, marked, ownerOf } from '../../api/key.ts';
import type { Draft, Kind, Live } from '../../api/object.ts';
import { type ApplyContext, type ApplyPolicy, isReadOnly, managerOf } from '../context.ts';
import type { DesiredAndLive } from '../diff/compare.ts';
import { ownersOf } from '../diff/field-owners.ts';
import { ignoredPathsOf, preserveIgnored } from '../diff/ignore.ts';
import { filledPlaceholders } from '../diff/placeholders.ts';
import { HASH_ANNOTATION, SPARED_ANNOTATION, sparedPointersIn } from '../manifests/annotations.ts';
import { type DesiredObject, hashOf } from '../manifests/plan.ts';
import { type Path, pointerOf, withValue } from '../paths.ts';
import type { Corrections, Rollout } from '../status/schema.ts';
import { isJobWithTtl, type JobResult, jobResultOf, withoutTtl } from './job.ts';
import { isReleasedTo } from './ownership.ts';

const HASH_PATH = ['metadata', 'annotations', HASH_ANNOTATION];
const SPARED_PATH = ['metadata', 'annotations', SPARED_ANNOTATION];

/** What earlier passes have left in status about one object. */
export interface PreviousState {
  rollout?: Rollout | undefined;
  corrections?: Corrections | undefined;
  finished?: JobResult | undefined;
  /** Whether the first release left a change to it unapplied. */
  isPending?: boolean;
}

/** How an object stands to its manifest, as far as its marks and our status tell. */
export interface AppliedState {
  hash: string;
  /** What its hash annotation should be. A Job whose TTL is held back has a stamp of its own. */
  stamp: string;
  /** The manifest to apply now. */
  manifest: Draft;
  /** It carries our mark, or is ours all the same and has to get the mark. */
  ours: boolean;
  /** This very manifest is the last that was applied to it. */
  unchanged: boolean;
  finished: JobResult | undefined;
}

export function appliedStateOf(
  context: ApplyContext,
  policy: ApplyPolicy,
  wanted: DesiredObject,
  live: Live | undefined,
  previous: PreviousState,
): AppliedState {
  const { identifier, draft, roundedHash } = wanted;
  const written = live?.metadata.annotations?.[HASH_ANNOTATION];
  const stampsOf = (hash: string): (string | undefined)[] => [hash, hashOf(hash, 'running')];
  const byFirstRelease = live
    ? !sparedPointersIn(live.metadata) && stampsOf(roundedHash).includes(written)
    : previous.finished?.manifest === roundedHash;
  const hash = byFirstRelease ? roundedHash : wanted.hash;
  // `kubectl replace` takes the mark off, but the uid in the revision shows that it is the object that we applied.
  const stripped = live && !ownerOf(live.metadata) && previous.rollout?.revision.endsWith(uidSuffixOf(live.metadata));
  const inherited = live && !isReadOnly(policy) && isReleasedTo(context.owner, live);
  const ours = Boolean(live && (isOwnedBy(live.metadata, context.owner) || stripped || inherited));

  const stamped = ours && stampsOf(hash).includes(written);
  const recorded = previous.finished?.manifest === hash ? previous.finished : undefined;
  const temporary = isJobWithTtl(identifier, draft);
  const finished = temporary ? (live ? stamped && jobResultOf(live, hash) : recorded) || undefined : undefined;
  const holdsTtl = temporary && !finished && policy.applyStrategy.type === 'Apply';
  // `kubectl rollout undo` brings an old hash back. One that we did not write says nothing, and status is asked instead.
  const trusted = live && written && ownersOf(live, HASH_PATH).some(({ manager }) => manager === managerOf(context));
  const remembered = ours && live && !trusted && previous.rollout?.revision === revisionOf(hash, live);
  return {
    hash,
    stamp: holdsTtl ? hashOf(hash, 'running') : hash,
    manifest: holdsTtl ? withoutTtl(draft) : draft,
    ours,
    unchanged: Boolean(stamped || remembered),
    finished,
  };
}

/** `manifest` with our marks, and changed so that applying it leaves alone what is ignored, or filled in by others. */
export function pairOf(
  context: ApplyContext,
  policy: ApplyPolicy,
  wanted: DesiredObject,
  kind: Kind,
  standing: AppliedState,
  live: Live,
  alsoSpared: readonly Path[] = [],
): DesiredAndLive {
  const { identifier, autoscaled } = wanted;
  const { manifest, stamp, ours, unchanged } = standing;
  const before = sparedPointersIn(live.metadata);
  const ignored = [
    ...ignoredPathsOf(policy.ignore, identifier),
    ...filledPlaceholders(identifier, manifest, live, managerOf(context), [
      ...(before ?? []),
      ...alsoSpared.map(pointerOf),
    ]),
  ];
  // An object of the first release stays known as one until its manifest changes.
  const spared = unchanged && !before && live.metadata.annotations?.[HASH_ANNOTATION] ? undefined : ignored;
  const draft = withOwnership(context, preserveIgnored(manifest, live, ignored, managerOf(context)), stamp, spared);
  return { identifier, kind, draft, live, ignored, ours, autoscaled };
}

export function withOwnership(
  { owner }: ApplyContext,
  draft: Draft,
  stamp: string,
  spared: readonly Path[] | undefined,
): Draft {
  const stamped = withValue({ ...draft, metadata: marked(draft.metadata, owner) }, HASH_PATH, stamp);
  return withValue(stamped, SPARED_PATH, spared && JSON.stringify(spared.map(pointerOf)));
}

export function revisionOf(hash: string, { metadata }: Live): string {
  // One that is on its way out may be making room for this manifest, and then never had it.
  const had = (metadata.deletionTimestamp && metadata.annotations?.[HASH_ANNOTATION]) || hash;
  return had.slice(0, hash.length) + uidSuffixOf(metadata);
}

export function uidSuffixOf({ uid }: Live['metadata']): string {
  return `.${hashOf(uid).slice(0, 8)}`;
}
