import { isDeepStrictEqual } from 'node:util';
import { ApiError } from '../core/errors.ts';
import { isOwnedBy, marked, ownerOf } from '../core/key.ts';
import { controllerOf, type Draft, type Kind, type Live } from '../core/object.ts';
import { type Site, terminatingError } from './site.ts';

/**
 * The live object, if we may write over it, or undefined if there is none. An object that somebody else made is taken
 * over only if it has no other owner and applying would change nothing but our mark.
 */
export async function claim(site: Site, kind: Kind, draft: Draft): Promise<Live | undefined> {
  const { asAccount } = site.target;
  const live = await asAccount.get(kind, draft.metadata);
  if (!live) return undefined;
  const { metadata } = live;
  if (kind.apiVersion === 'v1' && kind.kind === 'Namespace' && metadata.deletionTimestamp)
    throw terminatingError(metadata.name);
  if (isOwnedBy(metadata, site.owner)) return live;

  const refuse = (message: string): never => {
    throw new ApiError(message, { status: 409, reason: 'NotOwned' });
  };
  const other = ownerOf(metadata);
  if (other)
    refuse(
      `it belongs to ${other.reconciler} ${other.namespace}/${other.name} on ${other.cluster}. Remove it from one of the two.`,
    );
  const controller = controllerOf(metadata);
  if (controller) refuse(`it is controlled by ${controller.kind} ${controller.name}. Change that object instead.`);

  if (isBlankDefaultAccount(live)) return live;

  const wouldBe = await asAccount.apply(kind, draft, { dryRun: true });
  if (!isDeepStrictEqual(substance(wouldBe), substance({ ...live, metadata: marked(metadata, site.owner) }))) {
    refuse('it already exists, and differs from the manifest. To take it over, make the two match, or delete it.');
  }
  return live;
}

/** The cluster makes this in every new namespace, faster than we can, and it holds nothing that anyone could lose. */
function isBlankDefaultAccount({ apiVersion, kind, metadata, ...body }: Live): boolean {
  const blank = Object.keys({ ...body, ...metadata.labels, ...metadata.annotations }).length === 0;
  return blank && apiVersion === 'v1' && kind === 'ServiceAccount' && metadata.name === 'default';
}

function substance({ status: _, metadata, ...body }: Live): object {
  return {
    ...body,
    metadata: { ...metadata, managedFields: undefined, resourceVersion: undefined, generation: undefined },
  };
}
