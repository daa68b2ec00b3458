// Helpers for writing scenarios. A scenario is the life cycle of some objects, and has these
// fields:
//
// - `reconcilers`: those that run. The first is under test.
// - `kinds`: the other kinds whose objects are part of the state that is compared.
// - `isSettled`, optional: by kind, whether Kubernetes has finished with an object, given all objects.
// - `stages`: each has what the user does (`act`), and a test of whether it is over (`done`), which is
//   given the objects and the writes so far.
// - `abandon`: deletes everything that the user has created.
// - `isAbandoned`, optional: whether that is over. By default, once no object of our own kinds is left.
// - `alwaysAbandonAt`, optional: the write after which most could be lost. Every sample includes it.
// - `check`, optional: further assertions on how often each object was created and deleted.
// - `mayKeep`, optional: whether objects may remain if it is abandoned after a given write.
import { ServiceAccount } from '../../../lib/api/index.ts';
import { until } from '../../../lib/local/until.ts';
import { conditionOf, grant } from '../../support/objects.ts';

/** Whether the condition is true, or as `expected`, for the object's current generation. */
export function hasCondition(object, type, expected = {}) {
  const condition = conditionOf(object, type);
  const wanted = { status: 'True', observedGeneration: object?.metadata.generation, ...expected };
  return Object.entries(wanted).every(([field, value]) => condition?.[field] === value);
}

export const noneOf = (kind) => (objects) => !Object.values(objects).some((object) => object.kind === kind.kind);

export const deleteAll =
  (kind) =>
  async ({ kube, namespace }) => {
    for (const { metadata } of await kube.list(kind, { namespace })) await kube.delete(kind, metadata);
  };

/**
 * Lets the default service account do anything in the namespace. Resolves once that has taken
 * effect and the account exists, which pods need.
 */
export async function authorizeDefaultAccount({ kube, namespace }) {
  await grant(kube, { namespace, name: 'default' }, namespace);
  const Review = { apiVersion: 'authorization.k8s.io/v1', kind: 'SubjectAccessReview', plural: 'subjectaccessreviews' };
  const spec = { user: `system:serviceaccount:${namespace}:default`, resourceAttributes: { namespace, verb: '*' } };
  await until('the binding', async () => (await kube.create(Review, { metadata: {}, spec })).status.allowed);
  await until('the account', () => kube.get(ServiceAccount, { namespace, name: 'default' }));
}
