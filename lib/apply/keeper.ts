import type { Account } from '../core/kube.ts';
import type { Live } from '../core/object.ts';
import { definedBy, groupKindOf, type Identifier, identityOf } from './identity.ts';

/** On an applied object: `Keep`, or `Delete`, which is needed for the kinds that are kept by default. */
const DELETION_POLICY = 'outrigger.dev/deletion-policy';

/** Deleting one of these destroys more than itself. */
const KEPT_BY_DEFAULT = [
  'Namespace',
  'CustomResourceDefinition.apiextensions.k8s.io',
  'PersistentVolumeClaim',
  'PersistentVolume',
];

interface Binding {
  roleRef?: { kind: string; name: string };
  subjects?: { kind: string; name: string; namespace?: string }[];
}

/** Says why an object that is no longer wanted must stay, if it must. Ask it about bindings before their roles. */
export type Keeper = (identifier: Identifier, live: Live) => string | undefined;

/** `wanted` is what stays applied, and must not go down with its namespace or its CRD. */
export function keeperOf(account: Account, wanted: readonly Identifier[]): Keeper {
  const ownRoles = new Set<string>();
  return (identifier, live) => {
    const { roleRef, subjects } = identifier.group === 'rbac.authorization.k8s.io' ? (live as Binding) : {};
    const bindsUs = subjects?.some(
      ({ kind, name, namespace = identifier.namespace }) =>
        kind === 'ServiceAccount' && name === account.name && namespace === account.namespace,
    );
    if (bindsUs && roleRef) {
      ownRoles.add(
        identityOf({ ...identifier, ...roleRef, namespace: roleRef.kind === 'Role' ? identifier.namespace : '' }),
      );
    }
    if (bindsUs || ownRoles.has(identityOf(identifier)))
      return "it gives the Work's account the rights that the deletion itself needs.";
    if (wanted.some((each) => holds(identifier, live, each)))
      return 'objects that are still in the manifests would go with it.';

    // Any value but Delete keeps the object: a misspelt Keep must not destroy it.
    const policy =
      live.metadata.annotations?.[DELETION_POLICY] ??
      (KEPT_BY_DEFAULT.includes(groupKindOf(identifier)) ? 'Keep' : 'Delete');
    return policy === 'Delete' ? undefined : `it is not annotated ${DELETION_POLICY}: Delete.`;
  };
}

function holds(container: Identifier, live: Live, object: Identifier): boolean {
  if (groupKindOf(container) === 'Namespace') return object.namespace === container.name;
  return definedBy(live) === groupKindOf(object);
}
