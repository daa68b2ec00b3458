// The sample app that the demo rolls out, and the RBAC that it needs.
import { ResourceBinding } from '../../reconcilers/resource-binding/resource.ts';

export const APP = 'web';
export const REPLICAS = 2;

export const ALARM = 'web-5xx';

/** The first cluster is the canary. The others, if there are any, wait for an approval. */
export function stagedRollout([canary = '', ...others]: string[], soak: string): object {
  const prod = { name: 'prod', clusters: others, maxUnavailable: 2, approval: 'Manual' };
  return {
    onFailure: 'Rollback',
    stages: [{ name: 'canary', clusters: [canary], soak, alarms: [ALARM] }, ...(others.length > 0 ? [prod] : [])],
  };
}

export function bindingOf(clusters: string[], greeting: string, rollout?: object): object {
  const labels = { app: APP };
  const template = {
    metadata: { labels },
    spec: { containers: [{ name: APP, image: 'registry.k8s.io/pause:3.10' }] },
  };
  return {
    apiVersion: ResourceBinding.apiVersion,
    kind: ResourceBinding.kind,
    metadata: { name: APP },
    spec: {
      clusters,
      rollout,
      template: {
        serviceAccountName: 'deployer',
        applyStrategy: { whenToApply: 'IfNotDrifted' },
        manifests: [
          { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: APP }, data: { greeting } },
          {
            apiVersion: 'apps/v1',
            kind: 'Deployment',
            metadata: { name: APP },
            spec: { replicas: REPLICAS, selector: { matchLabels: labels }, template },
          },
        ],
      },
    },
  };
}

/** A Role and a RoleBinding for the binding's service account. Each cluster needs its own. */
export function deployerRbac(namespace: string): object {
  const apiGroup = 'rbac.authorization.k8s.io';
  const head = { apiVersion: `${apiGroup}/v1`, metadata: { name: 'deployer' } };
  const verbs = ['get', 'create', 'patch', 'delete'];
  return {
    apiVersion: 'v1',
    kind: 'List',
    items: [
      { ...head, kind: 'Role', rules: [{ apiGroups: ['', 'apps'], resources: ['configmaps', 'deployments'], verbs }] },
      {
        ...head,
        kind: 'RoleBinding',
        roleRef: { apiGroup, kind: 'Role', name: 'deployer' },
        subjects: [{ kind: 'ServiceAccount', namespace, name: 'deployer' }],
      },
    ],
  };
}
