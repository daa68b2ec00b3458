import { randomBytes } from 'node:crypto';
import { ClusterRoleBinding, findCondition, Namespace, RoleBinding } from '../../lib/index.ts';

export const unique = (prefix) => `${prefix}-${randomBytes(3).toString('hex')}`;

export async function newNamespace(kube, name = unique('test')) {
  await kube.create(Namespace, { metadata: { name } });
  return name;
}

/** Gives an account every right, in one namespace or everywhere. */
export function grant(kube, account, namespace?) {
  return kube.create(namespace ? RoleBinding : ClusterRoleBinding, {
    metadata: { name: unique('grant'), namespace },
    roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: 'cluster-admin' },
    subjects: [{ kind: 'ServiceAccount', ...account }],
  });
}

export const conditionOf = (object, type) => findCondition(object?.status?.conditions, type);

export const configMap = (name, data = {}, metadata = {}) => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name, ...metadata },
  data,
});

export const deployment = (name, spec = {}) => ({
  apiVersion: 'apps/v1',
  kind: 'Deployment',
  metadata: { name },
  spec: {
    selector: { matchLabels: { app: name } },
    template: { metadata: { labels: { app: name } }, spec: { containers: [{ name: 'app', image: 'app:1' }] } },
    ...spec,
  },
});
