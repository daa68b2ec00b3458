// The order in which objects are applied and deleted, which depends on their kinds.
import { groupKindOf, type Identifier, isBuiltIn } from './identity.ts';

const RBAC = 'rbac.authorization.k8s.io';

/**
 * What other objects need in order to be created at all: their namespace, their kind, and the right
 * to create them.
 */
const PREREQUISITES = [
  ['Namespace'],
  ['CustomResourceDefinition.apiextensions.k8s.io'],
  ['ServiceAccount', `ClusterRole.${RBAC}`, `Role.${RBAC}`],
  [`ClusterRoleBinding.${RBAC}`, `RoleBinding.${RBAC}`],
];

/**
 * The kinds, in the order of applying. `built-in` and `custom` stand for all the kinds that are not
 * listed.
 */
const RANKS = [
  ...PREREQUISITES,
  [
    'ResourceQuota',
    'LimitRange',
    'NetworkPolicy.networking.k8s.io',
    'PriorityClass.scheduling.k8s.io',
    'RuntimeClass.node.k8s.io',
  ],
  ['StorageClass.storage.k8s.io', 'IngressClass.networking.k8s.io', 'PersistentVolume'],
  // A pod gets the environment variables for a Service only if the Service exists first.
  ['Secret', 'ConfigMap', 'PersistentVolumeClaim', 'Service'],
  ['built-in'],
  ['custom'],
  // These come last, because they make the API server depend on pods that may not be running yet.
  [
    'APIService.apiregistration.k8s.io',
    'MutatingWebhookConfiguration.admissionregistration.k8s.io',
    'ValidatingWebhookConfiguration.admissionregistration.k8s.io',
  ],
];

const RANK_OF = new Map(RANKS.flatMap((kinds, rank) => kinds.map((kind) => [kind, rank])));

/**
 * An object is applied after those of a lower rank. Objects of one rank may be applied
 * concurrently.
 */
export function rankOf(identifier: Identifier): number {
  return RANK_OF.get(groupKindOf(identifier)) ?? RANK_OF.get(isBuiltIn(identifier) ? 'built-in' : 'custom') ?? 0;
}

/** Whether other objects may be impossible to read or create until this one has been applied. */
export function isPrerequisite(identifier: Identifier): boolean {
  return rankOf(identifier) < PREREQUISITES.length;
}

/** In dependency order. Items of one rank keep the order they were given in. */
export function inApplyOrder<T>(items: readonly T[], identify: (item: T) => Identifier): T[] {
  return items.toSorted((a, b) => rankOf(identify(a)) - rankOf(identify(b)));
}

/** Whether it is a workload that runs until it is deleted, as an operator does. */
export function mayBeOperator(identifier: Identifier): boolean {
  return /^(Deployment|StatefulSet|DaemonSet|ReplicaSet)\.apps$/.test(groupKindOf(identifier));
}

export function isWorkload(identifier: Identifier): boolean {
  return mayBeOperator(identifier) || identifier.group === 'batch';
}

/**
 * Groups objects into stages of deletion. Each stage must have gone before the next begins, because
 * a finalizer needs its operator, and every deletion needs the account's rights.
 *
 * 0. Webhook configurations, APIServices and custom resources.
 * 1. The built-in objects whose deletion needs an operator, as `needsOperator` tells.
 * 2. The prerequisites of which that is true, such as CRDs.
 * 3. The other built-in objects, among them the operators.
 * 4. Service accounts, CRDs and Namespaces.
 * 5. Roles and bindings.
 */
export function inDeletionStages<T extends Identifier>(
  entries: readonly T[],
  needsOperator: (entry: T) => boolean = () => false,
): T[][] {
  const stageOf = (entry: T): number => {
    if (rankOf(entry) >= (RANK_OF.get('custom') ?? 0)) return 0;
    if (needsOperator(entry)) return isPrerequisite(entry) ? 2 : 1;
    if (!isPrerequisite(entry)) return 3;
    return entry.group === RBAC ? 5 : 4;
  };
  const reversed = inApplyOrder(entries, (entry) => entry).toReversed();
  return [...Map.groupBy(reversed, stageOf)].sort(([a], [b]) => a - b).map(([, stage]) => stage);
}
