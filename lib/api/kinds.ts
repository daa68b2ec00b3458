// The common built-in kinds, to pass to `Kube` and `children`, or to list in `owns` and `watches`.
// Their fields are typed by @kubernetes/client-node. Only its types are imported, so it is never
// loaded.
import type * as k8s from '@kubernetes/client-node';
import type { Kind } from './object.ts';
import type { Wire } from './wire-names.ts';

type BuiltIn<Model> = Kind<Wire<Omit<Model, 'apiVersion' | 'kind' | 'metadata'>>>;

function namespaced(apiVersion: string, kind: string, plural: string = `${kind.toLowerCase()}s`): Kind<never> {
  return { apiVersion, kind, plural, namespaced: true };
}

function clusterWide(apiVersion: string, kind: string): Kind<never> {
  return { ...namespaced(apiVersion, kind), namespaced: false };
}

const RBAC = 'rbac.authorization.k8s.io/v1';

export const ClusterRole: BuiltIn<k8s.V1ClusterRole> = clusterWide(RBAC, 'ClusterRole');
export const ClusterRoleBinding: BuiltIn<k8s.V1ClusterRoleBinding> = clusterWide(RBAC, 'ClusterRoleBinding');
export const ConfigMap: BuiltIn<k8s.V1ConfigMap> = namespaced('v1', 'ConfigMap');
export const CronJob: BuiltIn<k8s.V1CronJob> = namespaced('batch/v1', 'CronJob');
export const CustomResourceDefinition: BuiltIn<k8s.V1CustomResourceDefinition> = clusterWide(
  'apiextensions.k8s.io/v1',
  'CustomResourceDefinition',
);
export const DaemonSet: BuiltIn<k8s.V1DaemonSet> = namespaced('apps/v1', 'DaemonSet');
export const Deployment: BuiltIn<k8s.V1Deployment> = namespaced('apps/v1', 'Deployment');
export const Event: BuiltIn<k8s.CoreV1Event> = namespaced('v1', 'Event');
export const HorizontalPodAutoscaler: BuiltIn<k8s.V2HorizontalPodAutoscaler> = namespaced(
  'autoscaling/v2',
  'HorizontalPodAutoscaler',
);
export const Ingress: BuiltIn<k8s.V1Ingress> = namespaced('networking.k8s.io/v1', 'Ingress', 'ingresses');
export const Job: BuiltIn<k8s.V1Job> = namespaced('batch/v1', 'Job');
export const Lease: BuiltIn<k8s.V1Lease> = namespaced('coordination.k8s.io/v1', 'Lease');
export const LimitRange: BuiltIn<k8s.V1LimitRange> = namespaced('v1', 'LimitRange');
export const Namespace: BuiltIn<k8s.V1Namespace> = clusterWide('v1', 'Namespace');
export const NetworkPolicy: BuiltIn<k8s.V1NetworkPolicy> = namespaced(
  'networking.k8s.io/v1',
  'NetworkPolicy',
  'networkpolicies',
);
export const Node: BuiltIn<k8s.V1Node> = clusterWide('v1', 'Node');
export const PersistentVolumeClaim: BuiltIn<k8s.V1PersistentVolumeClaim> = namespaced('v1', 'PersistentVolumeClaim');
export const Pod: BuiltIn<k8s.V1Pod> = namespaced('v1', 'Pod');
export const PodDisruptionBudget: BuiltIn<k8s.V1PodDisruptionBudget> = namespaced('policy/v1', 'PodDisruptionBudget');
export const ReplicaSet: BuiltIn<k8s.V1ReplicaSet> = namespaced('apps/v1', 'ReplicaSet');
export const ResourceQuota: BuiltIn<k8s.V1ResourceQuota> = namespaced('v1', 'ResourceQuota');
export const Role: BuiltIn<k8s.V1Role> = namespaced(RBAC, 'Role');
export const RoleBinding: BuiltIn<k8s.V1RoleBinding> = namespaced(RBAC, 'RoleBinding');
export const Secret: BuiltIn<k8s.V1Secret> = namespaced('v1', 'Secret');
export const Service: BuiltIn<k8s.V1Service> = namespaced('v1', 'Service');
export const ServiceAccount: BuiltIn<k8s.V1ServiceAccount> = namespaced('v1', 'ServiceAccount');
export const StatefulSet: BuiltIn<k8s.V1StatefulSet> = namespaced('apps/v1', 'StatefulSet');
