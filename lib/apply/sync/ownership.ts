// Whether an object that we did not make may become ours.
import { ApiError } from '../../api/errors.ts';
import { type Key, OWNER_ANNOTATION, ownerOf } from '../../api/key.ts';
import { controllerOf, type Live } from '../../api/object.ts';
import type { ApplyPolicy } from '../context.ts';
import { DELETION_POLICY, RELEASED_ANNOTATION } from '../manifests/annotations.ts';
import { describePaths } from '../status/differences.ts';
import type { Difference } from '../status/schema.ts';

/** Whether the two are in one namespace of one cluster, and so belong to the same tenant. */
export function areSiblings(a: Key, b: Key | undefined): boolean {
  return a.reconciler === b?.reconciler && a.cluster === b.cluster && a.namespace === b.namespace;
}

/** Whether a neighbour has dropped the object, and left it in place for whichever of them lists it. */
export function isReleasedTo(heir: Key, { metadata }: Live): boolean {
  return metadata.annotations?.[RELEASED_ANNOTATION] === 'true' && areSiblings(heir, ownerOf(metadata));
}

/** Why it must be left as it is, if it must. */
export function takeoverRefusal(
  taker: Key,
  live: Live,
  differences: readonly Difference[],
  when: ApplyPolicy['applyStrategy']['whenToTakeOver'],
): ApiError | undefined {
  const refusal = (reason: string, message: string): ApiError => new ApiError(message, { status: 409, reason });
  const other = ownerOf(live.metadata);
  if (other) {
    const move = areSiblings(taker, other)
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

/** The cluster makes this in every new namespace, faster than we can, and it holds nothing that anyone could lose. */
function isBlankDefaultAccount({ apiVersion, kind, metadata, ...body }: Live): boolean {
  const blank = Object.keys({ ...body, ...metadata.labels, ...metadata.annotations }).length === 0;
  return blank && apiVersion === 'v1' && kind === 'ServiceAccount' && metadata.name === 'default';
}
