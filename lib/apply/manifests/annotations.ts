// Annotations by which a manifest or a live object steers the engine. Those for health are with its rules.
import { PermanentError } from '../../api/errors.ts';
import type { DeleteOptions } from '../../api/kube.ts';
import type { Metadata } from '../../api/object.ts';
import { groupKindOf, type Identifier } from './identity.ts';

/** Written by us: which manifest was last applied. It tells a changed manifest from a changed object. */
export const HASH_ANNOTATION = 'outrigger.dev/manifest-hash';
/**
 * Written by us: the places that our last write left to others, as a JSON array of pointers. Everywhere else, a field
 * that we own is as the manifest had it. An object without this annotation was applied by the first release.
 */
export const SPARED_ANNOTATION = 'outrigger.dev/spared';
/** Written by us: its Work has dropped the object, and another Work of that namespace may take it as it is. */
export const RELEASED_ANNOTATION = 'outrigger.dev/released';
/** `"true"` lets a change to an immutable field delete the object and create it again. */
export const RECREATE = 'outrigger.dev/recreate';
export const DELETION_POLICY = 'outrigger.dev/deletion-policy';
export const PROPAGATION_POLICY = 'outrigger.dev/propagation-policy';

export type Propagation = NonNullable<DeleteOptions['propagationPolicy']>;
const PROPAGATIONS: Propagation[] = ['Background', 'Foreground', 'Orphan'];

/** Deleting one of these destroys more than itself. */
const KEPT_BY_DEFAULT = [
  'Namespace',
  'CustomResourceDefinition.apiextensions.k8s.io',
  'PersistentVolumeClaim',
  'PersistentVolume',
];

/** Any value but Delete keeps the object: a misspelt Keep must not destroy it. */
export function isDeletable(identifier: Identifier, metadata: Metadata): boolean {
  const usual = isKeptByAnotherTool(metadata) || KEPT_BY_DEFAULT.includes(groupKindOf(identifier)) ? 'Keep' : 'Delete';
  return (metadata.annotations?.[DELETION_POLICY] ?? usual) === 'Delete';
}

/** Helm's, Argo CD's and Flux's ways to say it. Nobody is asked here, so Argo CD's `confirm` keeps the object too. */
function isKeptByAnotherTool({ labels, annotations }: Metadata): boolean {
  const flux = [labels, annotations].map((map) => map?.['kustomize.toolkit.fluxcd.io/prune']);
  return (
    /^\s*keep\s*$/i.test(annotations?.['helm.sh/resource-policy'] ?? '') ||
    /(^|,)\s*(Prune|Delete)=(false|confirm)\s*(,|$)/i.test(annotations?.['argocd.argoproj.io/sync-options'] ?? '') ||
    flux.some((value) => value?.toLowerCase() === 'disabled')
  );
}

/** Undefined for an object that the first release applied. Anyone may edit it, so one that cannot be read is empty. */
export function sparedPointersIn({ annotations }: Metadata): string[] | undefined {
  const text = annotations?.[SPARED_ANNOTATION];
  if (text === undefined) return undefined;
  try {
    return [JSON.parse(text)].flat().map(String);
  } catch {
    return [];
  }
}

/** Throws for an unknown value, since a misspelt Orphan must not delete the dependents. */
export function propagationOf({ annotations }: Metadata, usual: Propagation): Propagation {
  const asked = annotations?.[PROPAGATION_POLICY] ?? usual;
  const policy = PROPAGATIONS.find((each) => each.toLowerCase() === asked.toLowerCase());
  if (policy) return policy;
  throw new PermanentError(
    'InvalidManifest',
    `its annotation ${PROPAGATION_POLICY} must be Background, Foreground or Orphan. Correct it.`,
  );
}
