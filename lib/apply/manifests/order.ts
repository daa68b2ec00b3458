import { groupKindOf, type Identifier, isBuiltIn } from './identity.ts';

const RBAC = 'rbac.authorization.k8s.io';

/** What other objects need in order to be created at all: their place, their kind, and the right to make them. */
const PREREQUISITES = [
  ['Namespace'],
  ['CustomResourceDefinition.apiextensions.k8s.io'],
  ['ServiceAccount', `ClusterRole.${RBAC}`, `Role.${RBAC}`],
  [`ClusterRoleBinding.${RBAC}`, `RoleBinding.${RBAC}`],
];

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
  // A pod learns of a Service through its environment only if the Service is there first.
  ['Secret', 'ConfigMap', 'PersistentVolumeClaim', 'Service'],
  ['built-in'],
  ['custom'],
  // Last, because they make the API server depend on pods that may not be running yet.
  [
    'APIService.apiregistration.k8s.io',
    'MutatingWebhookConfiguration.admissionregistration.k8s.io',
    'ValidatingWebhookConfiguration.admissionregistration.k8s.io',
  ],
];

const RANK_OF = new Map(RANKS.flatMap((kinds, rank) => kinds.map((kind) => [kind, rank])));

export function rankOf(identifier: Identifier): number {
  return RANK_OF.get(groupKindOf(identifier)) ?? RANK_OF.get(isBuiltIn(identifier) ? 'built-in' : 'custom') ?? 0;
}

/** Whether other objects may be out of reach until this one has been applied. */
export function isPrerequisite(identifier: Identifier): boolean {
  return rankOf(identifier) < PREREQUISITES.length;
}

/** In dependency order. Items of one rank keep the order they were given in. */
export function inApplyOrder<T>(items: readonly T[], identify: (item: T) => Identifier): T[] {
  return items.toSorted((a, b) => rankOf(identify(a)) - rankOf(identify(b)));
}

/** A workload that runs until it is deleted. */
export function mayBeOperator(identifier: Identifier): boolean {
  return /^(Deployment|StatefulSet|DaemonSet|ReplicaSet)\.apps$/.test(groupKindOf(identifier));
}

export function isWorkload(identifier: Identifier): boolean {
  return mayBeOperator(identifier) || identifier.group === 'batch';
}

/**
 * For deleting. Each stage must have gone before the next begins: a finalizer needs its operator, and every deletion
 * needs the account's rights. `awaitsOperator` picks out the built-in objects whose deletion needs one too.
 */
export function inDeletionStages<T extends Identifier>(
  entries: readonly T[],
  awaitsOperator: (entry: T) => boolean = () => false,
): T[][] {
  const stageOf = (entry: T): number => {
    if (rankOf(entry) >= (RANK_OF.get('custom') ?? 0)) return 0;
    if (awaitsOperator(entry)) return isPrerequisite(entry) ? 2 : 1;
    if (!isPrerequisite(entry)) return 3;
    return entry.group === RBAC ? 5 : 4;
  };
  const reversed = inApplyOrder(entries, (entry) => entry).toReversed();
  return [...Map.groupBy(reversed, stageOf)].sort(([a], [b]) => a - b).map(([, stage]) => stage);
}
