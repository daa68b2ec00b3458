// What the life cycles share. A life has `reconcilers`, of which the first is under test, the other `kinds` that make
// up its state, its `stages`, each an `act` of the user's and the state that it is `done` in, and a way to `abandon` it.
// `alwaysAbandonAt` names a write that every sample takes in: the one after which most could be lost.
import { ServiceAccount } from '../../../lib/api/index.ts';
import { until } from '../../../lib/local/until.ts';
import { conditionOf, grant } from '../../support/objects.ts';

/** Whether the condition holds for the object's present spec. */
export function has(object, type, expected = {}) {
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

/** Resolves once the default account may do anything in the namespace, and may run pods. */
export async function empower({ kube, namespace }) {
  await grant(kube, { namespace, name: 'default' }, namespace);
  const Review = { apiVersion: 'authorization.k8s.io/v1', kind: 'SubjectAccessReview', plural: 'subjectaccessreviews' };
  const spec = { user: `system:serviceaccount:${namespace}:default`, resourceAttributes: { namespace, verb: '*' } };
  await until('the binding', async () => (await kube.create(Review, { metadata: {}, spec })).status.allowed);
  await until('the account', () => kube.get(ServiceAccount, { namespace, name: 'default' }));
}
