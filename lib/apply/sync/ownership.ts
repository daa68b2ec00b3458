// What a Work may do with an object that it did not create: take it over, or share it if it is
// another Work's Namespace. Pure.
import { ApiError } from '../../api/errors.ts';
import { type Key, OWNER_ANNOTATION, ownerOf } from '../../api/key.ts';
import { controllerOf, type Draft, type Live } from '../../api/object.ts';
import { type ApplyPolicy, sharedNamespaceManagerOf } from '../context.ts';
import { type DesiredAndLive, directChanges } from '../diff/compare.ts';
import { droppedPaths } from '../diff/dropped.ts';
import { ownersOf, splitOwnedFields, subsetAt } from '../diff/managed-fields.ts';
import { DELETION_POLICY, RELEASED_ANNOTATION } from '../manifests/annotations.ts';
import type { Path } from '../paths.ts';
import { describePaths, differencesOf } from '../status/differences.ts';
import type { Difference } from '../status/schema.ts';

/** Whether two Works are in one namespace of one cluster, and so belong to the same tenant. */
export function areSiblings(a: Key, b: Key | undefined): boolean {
  return a.reconciler === b?.reconciler && a.cluster === b.cluster && a.namespace === b.namespace;
}

/**
 * Whether a sibling Work has dropped the object, and left it in place for whichever sibling lists
 * it.
 */
export function isReleasedTo(successor: Key, { metadata }: Live): boolean {
  return metadata.annotations?.[RELEASED_ANNOTATION] === 'true' && areSiblings(successor, ownerOf(metadata));
}

/** Why the Work may not take the object over, or undefined if it may. */
export function takeoverRefusal(
  work: Key,
  live: Live,
  differences: readonly Difference[],
  when: ApplyPolicy['applyStrategy']['whenToTakeOver'],
): ApiError | undefined {
  const refusal = (reason: string, message: string): ApiError => new ApiError(message, { status: 409, reason });
  const other = ownerOf(live.metadata);
  if (other) {
    const move = areSiblings(work, other)
      ? 'To move it here, drop it from that one: it stays in place.'
      : `To move it here, first annotate it ${DELETION_POLICY}: Keep there, and then drop it from that one.`;
    return refusal(
      'NotOwned',
      `it belongs to ${other.reconciler} ${other.namespace}/${other.name} on ${other.cluster}. ${move} ` +
        `Otherwise drop it from this one. If that one is gone, remove the annotation ${OWNER_ANNOTATION}.`,
    );
  }
  const controller = controllerOf(live.metadata);
  if (controller)
    return refusal(
      'NotOwned',
      `it is controlled by ${controller.kind} ${controller.name}. Change that object instead.`,
    );
  if (when === 'Always' || isBlankDefaultAccount(live)) return undefined;
  if (when === 'Never')
    return refusal(
      'NotTakenOver',
      'it already exists, and whenToTakeOver is Never. Give the manifest another name, or set ' +
        'applyStrategy.whenToTakeOver to IfNoDiff.',
    );
  if (differences.length === 0) return undefined;
  return refusal(
    'NotTakenOver',
    `it already exists, and differs from the manifest at ${describePaths(differences)}. ` +
      'Make the two match, or set applyStrategy.whenToTakeOver to Always to overwrite it.',
  );
}

/**
 * Whether this is a namespace's untouched `default` ServiceAccount. The cluster creates it before
 * we can, and it holds nothing that anyone could lose, so it is always taken over.
 */
function isBlankDefaultAccount({ apiVersion, kind, metadata, ...body }: Live): boolean {
  const blank = Object.keys({ ...body, ...metadata.labels, ...metadata.annotations }).length === 0;
  return blank && apiVersion === 'v1' && kind === 'ServiceAccount' && metadata.name === 'default';
}

export interface SharedNamespacePlan {
  differences: Difference[];
  /** What to apply under `sharedNamespaceManagerOf`, if anything. */
  draft?: Draft | undefined;
  error?: ApiError | undefined;
}

/**
 * Several Works may list one Namespace. The first owns it, and the others share it and never delete
 * it. This works out what `work`, which is not the owner, is to write. A sibling of the owner may
 * add labels and annotations. Any other Work must find the Namespace as its manifest has it, and
 * none may change a value that another manager has set.
 */
export function planSharedNamespace(work: Key, pair: DesiredAndLive): SharedNamespacePlan {
  const { identifier, live } = pair;
  const manager = sharedNamespaceManagerOf({ owner: work });
  const { labels, annotations } = pair.draft.metadata;
  // Outrigger's own keys are left out. Only the owner may set them, since they say whose the
  // Namespace is and whether it may be deleted.
  const withoutOutriggerKeys = (map: Record<string, string> = {}): Record<string, string> =>
    Object.fromEntries(Object.entries(map).filter(([name]) => !name.startsWith('outrigger.dev/')));
  const draft = {
    metadata: {
      name: identifier.name,
      labels: withoutOutriggerKeys(labels),
      annotations: withoutOutriggerKeys(annotations),
    },
  };
  const changes = directChanges({ ...pair, draft });
  const differences = differencesOf(identifier, changes);

  const owner = ownerOf(live.metadata);
  const isSibling = areSiblings(work, owner);
  const isOursAlone = (path: Path): boolean =>
    ownersOf(live, path)
      .map((each) => each.manager)
      .join() === manager;
  const forbidden = changes.filter(({ path, actual }) => !isSibling || (actual !== undefined && !isOursAlone(path)));
  if (forbidden.length > 0) {
    const message =
      `it belongs to ${owner?.reconciler} ${owner?.namespace}/${owner?.name} on ${owner?.cluster}, and differs from ` +
      `the manifest at ${describePaths(differencesOf(identifier, forbidden))}. Several Works may list a Namespace as long as ` +
      'they agree. Make the two match, or leave those fields out of this manifest.';
    return { differences, error: new ApiError(message, { status: 409, reason: 'NotOwned' }) };
  }
  // A sibling also applies the values that the owner has already set, to become a co-owner of them.
  // They then stay if the owner drops them.
  const { ours } = splitOwnedFields(live, manager);
  const hasUnownedKeys = (['labels', 'annotations'] as const).some((map) =>
    Object.keys(draft.metadata[map]).some((name) => !subsetAt(ours, live, ['metadata', map, name])),
  );
  const needsWrite =
    changes.length > 0 || (isSibling && hasUnownedKeys) || droppedPaths(live, draft, manager).length > 0;
  return { differences, draft: needsWrite ? draft : undefined };
}
