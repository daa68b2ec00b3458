// Who may do what in a cluster: the functions, the config's deployers, and the roles that people bind themselves.
import { ClusterRole, Secret, ServiceAccount } from '../../api/kinds.ts';
import { type Draft, groupOf, resourceName } from '../../api/object.ts';
import type { Reconciler, Rule } from '../../api/reconciler.ts';
import { partsOf, type RoleSubject, rbacOf } from '../../core/rbac.ts';
import { type Settings, SYSTEM_NAMESPACE } from '../../core/settings.ts';
import { Operation, WORKER_RULES } from '../../reconcilers/operation/resource.ts';
import type { Deployer } from '../config/schema.ts';
import { partName } from '../names.ts';
import { manifest } from './objects.ts';

/** The functions' service account outside EKS, and the Secret that holds its token. */
export const FUNCTIONS_ACCOUNT = { namespace: SYSTEM_NAMESPACE, name: 'outrigger-functions' } as const;

/** On EKS each function is in a group of its own. Elsewhere they share the one identity that a kubeconfig holds. */
export function functionRoles(reconcilers: readonly Reconciler[], settings: Settings, isEks: boolean): Draft[] {
  const subjectOf = (part: string): RoleSubject =>
    isEks ? { kind: 'Group', name: partName(settings.name, part) } : { kind: 'ServiceAccount', ...FUNCTIONS_ACCOUNT };
  const roles = partsOf(reconcilers)
    .filter(({ name }) => name !== 'forwarder')
    .flatMap(({ name, rules }) => rbacOf(`outrigger-${name}`, narrowed(rules, settings), subjectOf(name)));
  if (isEks) return roles;
  const annotations = { 'kubernetes.io/service-account.name': FUNCTIONS_ACCOUNT.name };
  return [
    manifest(ServiceAccount, FUNCTIONS_ACCOUNT, { automountServiceAccountToken: false }),
    manifest(Secret, { ...FUNCTIONS_ACCOUNT, annotations }, { type: 'kubernetes.io/service-account-token' }),
    ...roles,
  ];
}

/** Has the API server enforce the config's list of accounts too. To RBAC, an empty list of names means any name. */
function narrowed(rules: Rule[], { impersonation: { serviceAccounts } }: Settings): Rule[] {
  return rules.flatMap((rule) => {
    if (!serviceAccounts || !rule.verbs.includes('impersonate') || !rule.resources.includes('serviceaccounts'))
      return rule;
    return serviceAccounts.length > 0 ? { ...rule, resourceNames: serviceAccounts } : [];
  });
}

/** Cluster-wide, since a binding in a namespace would go with it, and leave a Work unable to clean up. */
export function deployerRoles(deployers: readonly Deployer[]): Draft[] {
  const accounts = Map.groupBy(deployers, ({ namespace, serviceAccount }) => `${namespace}:${serviceAccount}`);
  return [...accounts].flatMap(([account, entries]) => {
    const [namespace = '', name = ''] = account.split(':');
    const subject: RoleSubject = { kind: 'ServiceAccount', namespace, name };
    const rules = entries.flatMap((entry) => entry.rules ?? []);
    // A binding's role cannot be changed, so the role is part of its name.
    const bindings = [...new Set(entries.flatMap(({ clusterRole }) => clusterRole ?? []))].map((role) => {
      const [, binding] = rbacOf(role, [], subject);
      return { ...binding, metadata: { name: `outrigger-deployer:${account}:${role}` } };
    });
    return [...(rules.length > 0 ? rbacOf(`outrigger-deployer:${account}`, rules, subject) : []), ...bindings];
  });
}

/**
 * Bound to nobody, and not aggregated into `edit` or `view`: a Work in the hub reaches every cluster, and its manifests
 * may hold secrets. Tenants get no `/status`, which holds the inventory and the verdicts.
 */
export function tenantRoles(reconcilers: readonly Reconciler[]): Draft[] {
  const role = (name: string, verbs: string[]): Draft => {
    const rules = reconcilers.map(({ resource }) => ({
      apiGroups: [groupOf(resource)],
      resources: [resource.plural],
      verbs,
    }));
    return manifest(ClusterRole, { name }, { rules });
  };
  const read = ['get', 'list', 'watch'];
  const hasWorkers = reconcilers.some(({ resource }) => resourceName(resource) === resourceName(Operation));
  return [
    role('outrigger-view', read),
    role('outrigger-edit', [...read, 'create', 'update', 'patch', 'delete', 'deletecollection']),
    ...(hasWorkers ? [manifest(ClusterRole, { name: 'outrigger-worker' }, { rules: WORKER_RULES })] : []),
  ];
}
