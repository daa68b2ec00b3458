// The narrowest rights for each part of a deployment. Each part has a role of its own.
import { ConfigMap, Lease } from '../api/kinds.ts';
import { type Draft, groupOf, type Kind } from '../api/object.ts';
import type { Reconciler, Rule } from '../api/reconciler.ts';
import { outlineOf } from './outline.ts';
import { ADMISSION_PROBE, HEARTBEAT_LEASE, PROBE } from './settings.ts';

export interface PartRules {
  /** `forwarder`, `sweep`, or `reconcile-` and a reconciler's name. */
  name: string;
  rules: Rule[];
}

/** Who a role is bound to. */
export interface RoleSubject {
  kind: 'ServiceAccount' | 'Group' | 'User';
  name: string;
  namespace?: string;
}

export function reconcilePart({ name }: { name: string }): string {
  return `reconcile-${name}`;
}

export function partsOf(reconcilers: readonly Reconciler[]): PartRules[] {
  const watched = reconcilers
    .map(outlineOf)
    .flatMap(({ resource, children, watches }) => [resource, ...children, ...watches.map(({ kind }) => kind)]);
  return [
    { name: 'forwarder', rules: allow(['list', 'watch'], watched) },
    { name: 'sweep', rules: sweepRulesOf(reconcilers) },
    ...reconcilers.map((reconciler) => ({ name: reconcilePart(reconciler), rules: rulesOf(reconciler) })),
  ];
}

export function sweepRulesOf(reconcilers: readonly { resource: Kind<unknown> }[]): Rule[] {
  return [
    ...allow(
      ['list'],
      reconcilers.map(({ resource }) => resource),
    ),
    ...allow(['patch'], [Lease], ADMISSION_PROBE),
  ];
}

export function rulesOf({ resource, owns, watches, rules, impersonates, finalize }: Reconciler): Rule[] {
  const writesMetadata = finalize || watches.some((watch) => 'reference' in watch);
  return [
    ...allow(writesMetadata ? ['get', 'patch'] : ['get'], [resource]),
    ...allow(['patch'], [{ ...resource, plural: `${resource.plural}/status` }]),
    { apiGroups: [''], resources: ['events'], verbs: ['get', 'create', 'patch'] },
    ...allow(['get', 'list', 'create', 'patch', 'delete'], owns),
    ...allow(
      ['get', 'list'],
      watches.map(({ kind }) => kind),
    ),
    // An apply that creates is checked by name too, so these reach no other object.
    ...allow(['get', 'create', 'patch'], [Lease], HEARTBEAT_LEASE),
    ...allow(['get', 'create', 'patch'], [ConfigMap], PROBE),
    ...(impersonates ? [{ apiGroups: [''], resources: ['serviceaccounts'], verbs: ['impersonate'] }] : []),
    ...rules,
  ];
}

function allow(verbs: string[], kinds: readonly Kind<unknown>[], only?: { name: string }): Rule[] {
  return [...Map.groupBy(kinds, groupOf)].map(([group, members]) => ({
    apiGroups: [group],
    resources: [...new Set(members.map(({ plural }) => plural))].sort(),
    verbs,
    ...(only && { resourceNames: [only.name] }),
  }));
}

/** A ClusterRole and its binding, both of that name. */
export function rbacOf(name: string, rules: Rule[], subject: RoleSubject): [role: Draft, binding: Draft] {
  const apiGroup = 'rbac.authorization.k8s.io';
  const head = { apiVersion: `${apiGroup}/v1`, metadata: { name } };
  return [
    { ...head, kind: 'ClusterRole', rules },
    { ...head, kind: 'ClusterRoleBinding', roleRef: { apiGroup, kind: 'ClusterRole', name }, subjects: [subject] },
  ];
}
