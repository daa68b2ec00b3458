// Several Works may list one Namespace. The first owns it, and the others are its guests: they never delete it.

import { ApiError } from '../../api/errors.ts';
import { ownerOf } from '../../api/key.ts';
import type { Draft } from '../../api/object.ts';
import { type ApplyContext, sharedNamespaceManagerOf } from '../context.ts';
import { type DesiredAndLive, directChanges } from '../diff/compare.ts';
import { droppedPaths } from '../diff/dropped.ts';
import { ownersOf, splitOwnedFields } from '../diff/field-owners.ts';
import { subsetAt } from '../diff/managed-fields.ts';
import type { Path } from '../paths.ts';
import { describePaths, differencesOf } from '../status/differences.ts';
import type { Difference } from '../status/schema.ts';
import { areSiblings } from './ownership.ts';

export interface Visit {
  differences: Difference[];
  /** What to apply under the guest's own field manager, if anything. */
  draft?: Draft | undefined;
  error?: ApiError | undefined;
}

/** A guest of the owner's own tenant may add labels and annotations. No guest changes a value that is not its own. */
export function visitAsGuest(context: ApplyContext, pair: DesiredAndLive): Visit {
  const { identifier, live } = pair;
  const manager = sharedNamespaceManagerOf(context);
  const { labels, annotations } = pair.draft.metadata;
  // Ours would tell the owner what to do with the Namespace.
  const plain = (map: Record<string, string> = {}): Record<string, string> =>
    Object.fromEntries(Object.entries(map).filter(([name]) => !name.startsWith('outrigger.dev/')));
  const draft = { metadata: { name: identifier.name, labels: plain(labels), annotations: plain(annotations) } };
  const changes = directChanges({ ...pair, draft });
  const differences = differencesOf(identifier, changes);

  const owner = ownerOf(live.metadata);
  const isNeighbour = areSiblings(context.owner, owner);
  const isItsOwn = (path: Path): boolean =>
    ownersOf(live, path)
      .map((each) => each.manager)
      .join() === manager;
  const barred = changes.filter(({ path, actual }) => !isNeighbour || (actual !== undefined && !isItsOwn(path)));
  if (barred.length > 0) {
    const message =
      `it belongs to ${owner?.reconciler} ${owner?.namespace}/${owner?.name} on ${owner?.cluster}, and differs from ` +
      `the manifest at ${describePaths(differencesOf(identifier, barred))}. Several Works may list a Namespace as long as ` +
      'they agree. Make the two match, or leave those fields out of this manifest.';
    return { differences, error: new ApiError(message, { status: 409, reason: 'NotOwned' }) };
  }
  // It also claims what the owner has set alike, so that this stays if the owner drops it.
  const { ours } = splitOwnedFields(live, manager);
  const isUnclaimed = (['labels', 'annotations'] as const).some((map) =>
    Object.keys(draft.metadata[map]).some((name) => !subsetAt(ours, live, ['metadata', map, name])),
  );
  const isDue = changes.length > 0 || (isNeighbour && isUnclaimed) || droppedPaths(live, draft, manager).length > 0;
  return { differences, draft: isDue ? draft : undefined };
}
