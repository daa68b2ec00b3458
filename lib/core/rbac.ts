// The narrowest rights for each part of a deployment. Each part has a role of its own.
import { type Draft, groupOf, type Kind } from './object.ts';
import { outlineOf, type Reconciler, type Rule } from './reconciler.ts';

export interface Part {
  /** `forwarder`, `sweep`, or `reconcile-` and a reconciler's name. */
  name: string;
  rules: Rule[];
}

/** Who a role is bound to. */
export interface Subject {
  kind: 'ServiceAccount' | 'Group' | 'User';
  name: string;
  namespace?: string;
}

export function reconcilePart({ name }: { name: string }): string {
  return `reconcile-${name}`;
}

export function partsOf(reconcilers: readonly Reconciler[]): Part[] {
  const watched = reconcilers.map(outlineOf).flatMap(({ resource, children }) => [resource, ...children]);
  return [
    { name: 'forwarder', rules: allow(['list', 'watch'], watched) },
    {
      name: 'sweep',
      rules: allow(
        ['list'],
        reconcilers.map(({ resource }) => resource),
      ),
    },
    ...reconcilers.map((reconciler) => ({ name: reconcilePart(reconciler), rules: rulesOf(reconciler) })),
  ];
}

function rulesOf({ resource, owns, rules, impersonates, finalize }: Reconciler): Rule[] {
  return [
    ...allow(finalize ? ['get', 'patch'] : ['get'], [resource]),
    ...allow(['patch'], [{ ...resource, plural: `${resource.plural}/status` }]),
    { apiGroups: [''], resources: ['events'], verbs: ['get', 'create', 'patch'] },
    ...allow(['get', 'list', 'create', 'patch', 'delete'], owns),
    ...(impersonates ? [{ apiGroups: [''], resources: ['serviceaccounts'], verbs: ['impersonate'] }] : []),
    ...rules,
  ];
}

function allow(verbs: string[], kinds: readonly Kind<unknown>[]): Rule[] {
  return [...Map.groupBy(kinds, groupOf)].map(([group, members]) => ({
    apiGroups: [group],
    resources: [...new Set(members.map(({ plural }) => plural))].sort(),
    verbs,
  }));
}

/** A ClusterRole and its binding, both of that name. */
export function rbacOf(name: string, rules: Rule[], subject: Subject): [role: Draft, binding: Draft] {
  const apiGroup = 'rbac.authorization.k8s.io';
  const head = { apiVersion: `${apiGroup}/v1`, metadata: { name } };
  return [
    { ...head, kind: 'ClusterRole', rules },
    { ...head, kind: 'ClusterRoleBinding', roleRef: { apiGroup, kind: 'ClusterRole', name }, subjects: [subject] },
  ];
}
