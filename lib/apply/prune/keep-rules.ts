// The reasons to keep a dropped object that can be told without a further request.
import type { Account } from '../../api/kube.ts';
import type { Live } from '../../api/object.ts';
import { DELETION_POLICY, isDeletable } from '../manifests/annotations.ts';
import { groupKindOf, type Identifier, identityOf, isNamespace, kindDefinedBy } from '../manifests/identity.ts';

interface Binding {
  roleRef?: { kind: string; name: string };
  subjects?: { kind: string; name: string; namespace?: string }[];
}

/**
 * Says why an object that is no longer wanted must stay, if it must. Call it for bindings before
 * their roles: it remembers which roles are bound to the Work's account.
 */
export type KeepRule = (identifier: Identifier, live: Live) => string | undefined;

/**
 * `wanted` are the objects that stay applied, and so must not be deleted along with their namespace
 * or their CRD.
 */
export function createKeepRule(account: Account, wanted: readonly Identifier[]): KeepRule {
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
    if (wanted.some((each) => contains(identifier, live, each)))
      return 'objects that are still in the manifests would go with it.';

    return isDeletable(identifier, live.metadata) ? undefined : `it is not annotated ${DELETION_POLICY}: Delete.`;
  };
}

/** Whether deleting the container, a Namespace or a CRD, would take the object with it. */
export function contains(container: Identifier, live: Live, object: Identifier): boolean {
  if (isNamespace(container)) return object.namespace === container.name;
  return kindDefinedBy(live) === groupKindOf(object);
}
