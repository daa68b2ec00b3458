import { randomBytes } from 'node:crypto';
import { ClusterRoleBinding, findCondition, Namespace, RoleBinding } from '../../lib/api/index.ts';

/** One run makes thousands of names on one API server, so the suffix is long enough that no two are ever equal. */
export const unique = (prefix) => `${prefix}-${randomBytes(6).toString('hex')}`;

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

/** A Deployment with no replicas, and these fields in its container, its pod and its spec. */
export function app(container = {}, pod = {}, spec = {}) {
  const manifest = deployment('web', { replicas: 0, ...spec });
  Object.assign(manifest.spec.template.spec.containers[0], container);
  Object.assign(manifest.spec.template.spec, pod);
  return manifest;
}

export const service = (name, spec = {}, metadata = {}) => ({
  apiVersion: 'v1',
  kind: 'Service',
  metadata: { name, ...metadata },
  spec: { ports: [{ port: 80 }], ...spec },
});

/** A CRD of a group of its own, as a team would write it by hand, and a way to make its objects. */
export function customKind() {
  const group = `${unique('g')}.example.com`;
  const status = { type: 'object', 'x-kubernetes-preserve-unknown-fields': true };
  const version = (properties, name = 'v1', more = {}) => ({
    name,
    served: true,
    storage: true,
    subresources: { status: {} },
    schema: { openAPIV3Schema: { type: 'object', properties: { status, spec: { type: 'object', properties } } } },
    ...more,
  });
  return {
    version,
    kind: (at = 'v1') => ({ apiVersion: `${group}/${at}`, kind: 'Thing', plural: 'things', namespaced: true }),
    thing: (spec, at = 'v1') => ({ apiVersion: `${group}/${at}`, kind: 'Thing', metadata: { name: 't' }, spec }),
    crd: (...versions) => ({
      apiVersion: 'apiextensions.k8s.io/v1',
      kind: 'CustomResourceDefinition',
      metadata: { name: `things.${group}` },
      spec: { group, scope: 'Namespaced', names: { kind: 'Thing', plural: 'things' }, versions },
    }),
  };
}
