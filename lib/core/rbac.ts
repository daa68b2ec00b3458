// The least rights that each part of a deployment needs in a cluster. A part is the forwarder, the
// sweep, or one reconciler's function, and each has a ClusterRole of its own.

import { type AnyReconciler, isController } from '../api/controller.ts';
import { ConfigMap, Lease } from '../api/kinds.ts';
import { type Draft, groupOf, type Kind } from '../api/object.ts';
import type { Rule } from '../api/options.ts';
import { ControllerFailure } from './failure-record.ts';
import { outlineOf, type ReconcilerOutline } from './outline.ts';
import { ADMISSION_PROBE, DOCTOR_PROBE, HEARTBEAT_LEASE } from './settings.ts';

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

/** The name of a reconciler's part, which its function and its role are named after. */
export function reconcilePart({ name }: { name: string }): string {
  return `reconcile-${name}`;
}

/** Every part that needs rights in a cluster, with its rules. */
export function partsOf(reconcilers: readonly AnyReconciler[]): PartRules[] {
  const outlines = reconcilers.map(outlineOf);
  const watched = outlines.flatMap(({ resource, children, watches }) => [
    resource,
    ...children,
    ...watches.map(({ kind }) => kind),
  ]);
  return [
    { name: 'forwarder', rules: allow(['list', 'watch'], watched) },
    { name: 'sweep', rules: sweepRulesOf(outlines) },
    ...reconcilers.map((reconciler) => ({ name: reconcilePart(reconciler), rules: rulesOf(reconciler) })),
  ];
}

/** For a controller, the sweep also lists what an object that is no longer selected may have left. */
export function sweepRulesOf(outlines: readonly ReconcilerOutline[]): Rule[] {
  const listed = outlines.flatMap(({ resource, controller, children }): Kind<unknown>[] =>
    controller ? [resource, ControllerFailure, ...children] : [resource],
  );
  return [...allow(['list'], listed), ...allow(['patch'], [Lease], ADMISSION_PROBE)];
}

/** The rules of one reconciler's function. */
export function rulesOf(reconciler: AnyReconciler): Rule[] {
  const { resource, owns, reach, watches, rules, impersonates, finalize } = reconciler;
  // The runtime patches the object itself only for a finalizer or the references annotation.
  const annotates = !isController(reconciler) && watches.some((watch) => 'reference' in watch);
  // It lists its objects for a lookup, and to queue them again after a pause or an outage.
  const verbs = ['get', 'list', ...(finalize || reach || annotates ? ['patch'] : [])];
  return [
    ...allow(verbs, [resource]),
    ...(isController(reconciler)
      ? allow(['get', 'list', 'create', 'patch', 'delete'], [ControllerFailure])
      : allow(['patch'], [{ ...resource, plural: `${resource.plural}/status` }])),
    { apiGroups: [''], resources: ['events'], verbs: ['get', 'create', 'patch'] },
    ...allow(['get', 'list', 'create', 'patch', 'delete'], owns),
    ...allow(
      ['get', 'list'],
      watches.map(({ kind }) => kind),
    ),
    // RBAC cannot limit a plain create by name. But a server-side apply that creates is authorized
    // with the name, so these rules give no rights on any other Lease or ConfigMap.
    ...allow(['get', 'create', 'patch'], [Lease], HEARTBEAT_LEASE),
    ...allow(['get', 'create', 'patch'], [ConfigMap], DOCTOR_PROBE),
    ...(impersonates ? [{ apiGroups: [''], resources: ['serviceaccounts'], verbs: ['impersonate'] }] : []),
    ...rules,
  ];
}

/** One rule for each API group among the kinds. `only` limits the rules to the object of that name. */
function allow(verbs: string[], kinds: readonly Kind<unknown>[], only?: { name: string }): Rule[] {
  return [...Map.groupBy(kinds, groupOf)].map(([group, members]) => ({
    apiGroups: [group],
    resources: [...new Set(members.map(({ plural }) => plural))].sort(),
    verbs,
    ...(only && { resourceNames: [only.name] }),
  }));
}

/** A ClusterRole and its binding, both with the given name. */
export function rbacOf(name: string, rules: Rule[], subject: RoleSubject): [role: Draft, binding: Draft] {
  const apiGroup = 'rbac.authorization.k8s.io';
  const head = { apiVersion: `${apiGroup}/v1`, metadata: { name } };
  return [
    { ...head, kind: 'ClusterRole', rules },
    { ...head, kind: 'ClusterRoleBinding', roleRef: { apiGroup, kind: 'ClusterRole', name }, subjects: [subject] },
  ];
}
