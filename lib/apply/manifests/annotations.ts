// The annotations that the engine writes, and those by which a manifest or a live object steers it.
// The annotations about health are in `lib/health`.

import type { Metadata } from '../../api/object.ts';
import type { Propagation } from '../context.ts';
import { PermanentObjectError } from '../errors.ts';
import { groupKindOf, type Identifier } from './identity.ts';

/**
 * Written by us: a hash of the manifest that was last applied. With it, a changed manifest can be
 * told from a changed object.
 */
export const HASH_ANNOTATION = 'outrigger.dev/manifest-hash';
/**
 * Written by us: the spared paths, as a JSON array of pointers. These are the ignored fields and
 * filled placeholders, which our last write left as others had set them. Any other field that we
 * own was written as the manifest had it.
 *
 * An object without this annotation was applied by Outrigger's first release.
 */
export const SPARED_ANNOTATION = 'outrigger.dev/spared';
/**
 * Written by us: the object's Work has dropped it, and a sibling Work that lists it may take it
 * over as it is.
 */
export const RELEASED_ANNOTATION = 'outrigger.dev/released';
/** Written by us on a hook's object: the run and the phase for which it was created. */
export const HOOK_RUN_ANNOTATION = 'outrigger.dev/hook-run';
/** `"true"` lets a change to an immutable field delete the object and create it again. */
export const RECREATE = 'outrigger.dev/recreate';
/** `Keep` or `Delete`: what becomes of the object when it is pruned, or its Work is deleted. */
export const DELETION_POLICY = 'outrigger.dev/deletion-policy';
/** Overrides the Work's `spec.propagationPolicy` for one object. */
export const PROPAGATION_POLICY = 'outrigger.dev/propagation-policy';

const PROPAGATIONS: Propagation[] = ['Background', 'Foreground', 'Orphan'];

/** Deleting one of these destroys more than itself. */
const KEPT_BY_DEFAULT = [
  'Namespace',
  'CustomResourceDefinition.apiextensions.k8s.io',
  'PersistentVolumeClaim',
  'PersistentVolume',
];

/**
 * Whether the object's deletion policy lets it be deleted. Any value but `Delete` keeps it, so that
 * a misspelt `Keep` does not destroy it.
 */
export function isDeletable(identifier: Identifier, metadata: Metadata): boolean {
  const defaultPolicy =
    isKeptByAnotherTool(metadata) || KEPT_BY_DEFAULT.includes(groupKindOf(identifier)) ? 'Keep' : 'Delete';
  return (metadata.annotations?.[DELETION_POLICY] ?? defaultPolicy) === 'Delete';
}

/**
 * Whether the object is marked to be kept in the way of Helm, Argo CD or Flux. There is nobody to
 * ask for confirmation here, so Argo CD's `confirm` keeps the object too.
 */
function isKeptByAnotherTool({ labels, annotations }: Metadata): boolean {
  const flux = [labels, annotations].map((map) => map?.['kustomize.toolkit.fluxcd.io/prune']);
  return (
    /^\s*keep\s*$/i.test(annotations?.['helm.sh/resource-policy'] ?? '') ||
    /(^|,)\s*(Prune|Delete)=(false|confirm)\s*(,|$)/i.test(annotations?.['argocd.argoproj.io/sync-options'] ?? '') ||
    flux.some((value) => value?.toLowerCase() === 'disabled')
  );
}

/**
 * The spared paths, or undefined for an object that the first release applied. Anyone may edit the
 * annotation, so one that cannot be parsed counts as empty.
 */
export function sparedPointersIn({ annotations }: Metadata): string[] | undefined {
  const text = annotations?.[SPARED_ANNOTATION];
  if (text === undefined) return undefined;
  try {
    return [JSON.parse(text)].flat().map(String);
  } catch {
    return [];
  }
}

/**
 * The propagation policy with which to delete the object. It throws for an unknown value, since a
 * misspelt `Orphan` must not delete the dependents.
 */
export function propagationOf({ annotations }: Metadata, defaultPolicy: Propagation): Propagation {
  const asked = annotations?.[PROPAGATION_POLICY] ?? defaultPolicy;
  const policy = PROPAGATIONS.find((each) => each.toLowerCase() === asked.toLowerCase());
  if (policy) return policy;
  throw new PermanentObjectError(
    'InvalidManifest',
    `its annotation ${PROPAGATION_POLICY} must be Background, Foreground or Orphan. Correct it.`,
  );
}
