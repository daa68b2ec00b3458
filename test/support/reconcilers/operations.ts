import { until } from '../../../lib/local/until.ts';
import { Operation } from '../../../lib/reconcilers/operation/resource.ts';

export const createOperation = (kube, namespace, name, spec = {}, metadata = {}) =>
  kube.create(Operation, {
    metadata: { namespace, name, ...metadata },
    spec: { target: 'server', steps: [{ name: 'flash', kind: 'firmware' }], ...spec },
  });

/** Waits until the object passes the check, and returns it. */
export function whenObject(kube, kind, { metadata }, check) {
  const ask = async () => {
    const object = await kube.get(kind, metadata);
    if (check(object)) return object ?? true;
    throw new Error(JSON.stringify(object?.status));
  };
  return until(`${metadata.name} to pass ${check}`, ask);
}
