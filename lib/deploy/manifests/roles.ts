// The RBAC of a cluster: for the functions, for the config's deployers, and the roles that
// administrators bind to their own users.

import { type AnyReconciler, isController } from '../../api/controller.ts';
import { ClusterRole, Secret, ServiceAccount } from '../../api/kinds.ts';
import { type Draft, groupOf, type Kind, resourceName } from '../../api/object.ts';
import type { Rule } from '../../api/options.ts';
import { recordsOf } from '../../api/reconciler.ts';
import { partsOf, type RoleSubject, rbacOf } from '../../core/rbac.ts';
import { type Settings, SYSTEM_NAMESPACE } from '../../core/settings.ts';
import { Operation, WORKER_RULES } from '../../reconcilers/operation/resource.ts';
import { ResourceBinding } from '../../reconcilers/resource-binding/resource.ts';
import { Revision } from '../../reconcilers/resource-binding/revisions/resource.ts';
import { Approval } from '../../reconcilers/resource-binding/stages/approval.ts';
import type { Deployer } from '../config/schema.ts';
import { partName } from '../names.ts';
import { manifest } from './objects.ts';

/** The functions' service account outside EKS, and the Secret that holds its token. */
export const FUNCTIONS_ACCOUNT = { namespace: SYSTEM_NAMESPACE, name: 'outrigger-functions' } as const;

/**
 * Each function's role and binding. On EKS each function is in a group of its own. Elsewhere they
 * all share one service account, because the cluster's kubeconfig holds one identity.
 */
export function functionRoles(reconcilers: readonly AnyReconciler[], settings: Settings, isEks: boolean): Draft[] {
  const subjectOf = (part: string): RoleSubject =>
    isEks ? { kind: 'Group', name: partName(settings.name, part) } : { kind: 'ServiceAccount', ...FUNCTIONS_ACCOUNT };
  const roles = partsOf(reconcilers)
    .filter(({ name }) => name !== 'forwarder')
    .flatMap(({ name, rules }) => rbacOf(`outrigger-${name}`, limitImpersonation(rules, settings), subjectOf(name)));
  if (isEks) return roles;
  const annotations = { 'kubernetes.io/service-account.name': FUNCTIONS_ACCOUNT.name };
  return [
    manifest(ServiceAccount, FUNCTIONS_ACCOUNT, { automountServiceAccountToken: false }),
    manifest(Secret, { ...FUNCTIONS_ACCOUNT, annotations }, { type: 'kubernetes.io/service-account-token' }),
    ...roles,
  ];
}

/**
 * Limits impersonation to the service accounts that the config lists, so that the API server
 * enforces the list too. If the list is empty the rule is dropped, because RBAC takes empty
 * `resourceNames` to mean any name.
 */
function limitImpersonation(rules: Rule[], { impersonation: { serviceAccounts } }: Settings): Rule[] {
  return rules.flatMap((rule) => {
    if (!serviceAccounts || !rule.verbs.includes('impersonate') || !rule.resources.includes('serviceaccounts'))
      return rule;
    return serviceAccounts.length > 0 ? { ...rule, resourceNames: serviceAccounts } : [];
  });
}

/**
 * Binds each deployer's service account to its roles. The bindings are cluster-wide, because a
 * RoleBinding would be deleted with its namespace, and leave a Work unable to clean up.
 */
export function deployerRoles(deployers: readonly Deployer[]): Draft[] {
  const accounts = Map.groupBy(deployers, ({ namespace, serviceAccount }) => `${namespace}:${serviceAccount}`);
  return [...accounts].flatMap(([account, entries]) => {
    const [namespace = '', name = ''] = account.split(':');
    const subject: RoleSubject = { kind: 'ServiceAccount', namespace, name };
    const rules = entries.flatMap((entry) => entry.rules ?? []);
    // A binding's `roleRef` is immutable, so the role is part of the binding's name.
    const bindings = [...new Set(entries.flatMap(({ clusterRole }) => clusterRole ?? []))].map((role) => {
      const [, binding] = rbacOf(role, [], subject);
      return { ...binding, metadata: { name: `outrigger-deployer:${account}:${role}` } };
    });
    return [...(rules.length > 0 ? rbacOf(`outrigger-deployer:${account}`, rules, subject) : []), ...bindings];
  });
}

/**
 * Roles for administrators to bind to their users. They are not aggregated into `edit` or `view`,
 * because a Work in the hub reaches every cluster, and its manifests may hold secrets. The view and
 * edit roles leave out `/status`, since we rely on the inventories and verdicts that it holds. They
 * give no rights on a controller's kind, which is not ours to give, or on its ControllerFailures.
 * Neither may write records, such as Revisions and Approvals: approving has a role of its own.
 */
export function tenantRoles(reconcilers: readonly AnyReconciler[]): Draft[] {
  const resources = reconcilers.filter((each) => !isController(each)).map(({ resource }) => resource);
  const records = reconcilers.flatMap(recordsOf);
  const allow = (verbs: string[], kinds: readonly Kind<unknown>[]): Rule[] =>
    kinds.map((kind) => ({ apiGroups: [groupOf(kind)], resources: [kind.plural], verbs }));
  const role = (name: string, rules: Rule[]): Draft => manifest(ClusterRole, { name }, { rules });
  const has = (kind: Kind<unknown>): boolean => resources.some((each) => resourceName(each) === resourceName(kind));
  const read = ['get', 'list', 'watch'];
  const write = ['create', 'update', 'patch', 'delete', 'deletecollection'];
  const approve = [...allow(read, [ResourceBinding, Revision]), ...allow([...read, 'create', 'delete'], [Approval])];
  return [
    role('outrigger-view', allow(read, [...resources, ...records])),
    role('outrigger-edit', [...allow([...read, ...write], resources), ...allow(read, records)]),
    ...(has(ResourceBinding) ? [role('outrigger-approve', approve)] : []),
    ...(has(Operation) ? [role('outrigger-worker', WORKER_RULES)] : []),
  ];
}
