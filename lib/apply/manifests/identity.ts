// How the engine names an object, in status and in messages.
import * as z from 'zod';
import { type Draft, groupKindOf, groupOf, isBuiltIn, titleOf } from '../../api/object.ts';
import { compareText } from '../../api/values/text.ts';
import { valueAt } from '../paths.ts';

export const identifierSchema = z.object({
  group: z.string().describe('The API group; empty for the core group.'),
  version: z.string().describe('The API version at which it was applied.'),
  kind: z.string().describe('The kind.'),
  namespace: z.string().describe('The namespace; empty for a cluster-scoped object.'),
  name: z.string().describe('The name.'),
});

/** Names an object in a cluster. */
export type Identifier = z.infer<typeof identifierSchema>;

/**
 * A key that is equal for the same object. It leaves the version out, since an object is served at
 * every version of its kind.
 */
export function identityOf({ group, kind, namespace, name }: Identifier): string {
  return `${group}/${kind}/${namespace}/${name}`;
}

export { groupKindOf, isBuiltIn };

export function isSecret(identifier: Pick<Identifier, 'group' | 'kind'>): boolean {
  return groupKindOf(identifier) === 'Secret';
}

export function isNamespace(identifier: Pick<Identifier, 'group' | 'kind'>): boolean {
  return groupKindOf(identifier) === 'Namespace';
}

export function isCrd(identifier: Pick<Identifier, 'group' | 'kind'>): boolean {
  return groupKindOf(identifier) === 'CustomResourceDefinition.apiextensions.k8s.io';
}

/** If the object is a CRD, the kind that it defines, in the form of `groupKindOf`. */
export function kindDefinedBy(object: Draft & { apiVersion: string }): string | undefined {
  if (object.kind !== 'CustomResourceDefinition' || groupOf(object) !== 'apiextensions.k8s.io') return undefined;
  return `${valueAt(object, ['spec', 'names', 'kind'])}.${valueAt(object, ['spec', 'group'])}`;
}

export function describeIdentifier(identifier: Identifier): string {
  return titleOf(identifier.kind, identifier);
}

export function compareByIdentity(a: Identifier, b: Identifier): number {
  return compareText(identityOf(a), identityOf(b));
}

/** Lists each object once, sorted. Of two entries for one object, the later wins. */
export function inventoryOf<Entry extends Identifier>(identifiers: readonly Entry[]): Entry[] {
  return [...new Map(identifiers.map((each) => [identityOf(each), each])).values()].sort(compareByIdentity);
}
