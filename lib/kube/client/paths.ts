// The URL paths of the Kubernetes API.

import { PermanentError } from '../../api/errors.ts';
import { API_VERSION, type Kind, type Ref } from '../../api/object.ts';

export function versionPath(apiVersion: string): string {
  if (!API_VERSION.test(apiVersion)) {
    throw new PermanentError('InvalidName', `${JSON.stringify(apiVersion)} is not an apiVersion like v1 or apps/v1.`);
  }
  return apiVersion.includes('/') ? `/apis/${apiVersion}` : `/api/${apiVersion}`;
}

export function collectionPath(kind: Kind<unknown>, namespace?: string): string {
  const scope = kind.namespaced && namespace !== undefined ? `/namespaces/${segment(namespace)}` : '';
  return `${versionPath(kind.apiVersion)}${scope}/${segment(kind.plural)}`;
}

export function objectPath(kind: Kind<unknown>, { namespace, name }: Ref, subresource?: string): string {
  if (kind.namespaced && !namespace) throw new PermanentError('InvalidName', `${kind.kind} ${name} needs a namespace.`);
  return `${collectionPath(kind, namespace)}/${segment(name)}${subresource ? `/${segment(subresource)}` : ''}`;
}

/**
 * Checks and escapes one segment of a path. Names come from users' specs: an empty one would
 * address the whole collection, and `..` a different resource altogether.
 */
function segment(name: string): string {
  if (typeof name !== 'string' || /^\.{0,2}$|[/%]/.test(name) || !name.isWellFormed()) {
    throw new PermanentError('InvalidName', `${JSON.stringify(name)} cannot be the name of a Kubernetes object.`);
  }
  return encodeURIComponent(name);
}
