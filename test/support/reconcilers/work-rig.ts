import { expect } from 'vitest';
import { Event } from '../../../lib/api/index.ts';
import { until } from '../../../lib/local/until.ts';
import reconciler from '../../../lib/reconcilers/work/reconciler.ts';
import { Work } from '../../../lib/reconcilers/work/resource.ts';
import { conditionOf, grant, newNamespace } from '../objects.ts';
import { recordOf, startRuntime } from '../runtime.ts';

/** Work's reconciler on a real API server, one pass at a time, for one Work in a namespace of its own. */
export async function startWork(
  c,
  manifests,
  spec = {},
  { clusters = [c.cluster], rights = true, namespace = '', name = 'app' } = {},
) {
  const { kube } = c;
  const names = clusters.map(({ name }) => ({ name, access: { kubeconfig: '', context: name } }));
  const runtime = await startRuntime(reconciler, clusters, { sweepEvery: 'off', clusters: names });
  const metadata = { namespace: namespace || (await newNamespace(kube)), name };
  const account = { namespace: metadata.namespace, name: 'default' };
  if (rights) {
    await grant(kube, account);
    await until('the binding', () => c.cluster.client({ as: account }).list(Event, metadata));
  }
  await kube.create(Work, { metadata, spec: { manifests, ...spec } });
  const fresh = () => kube.get(Work, metadata);
  const pass = async (remainingMs?) => {
    await runtime.handle([recordOf(runtime.requestAbout({ metadata }))], remainingMs);
    return fresh();
  };
  const ref = (name) => ({ namespace: metadata.namespace, name });
  return {
    ...runtime,
    namespace: metadata.namespace,
    account,
    fresh,
    pass,
    ref,
    get: (kind, name) => kube.get(kind, ref(name)),
    /** Changes an object as another manager. */
    tamper: (kind, name, patch, fieldManager = 'kubectl-edit') =>
      c.cluster.client({ fieldManager }).patch(kind, ref(name), patch),
    async edit(change) {
      await kube.patch(Work, metadata, { spec: change });
      return pass();
    },
    async remove() {
      await kube.delete(Work, metadata);
      return pass();
    },
    events: async (reason) =>
      (await kube.list(Event, metadata)).filter((event) => event.reason === reason).map(({ message }) => message),
  };
}

/** `True/Reconciled`. */
export const stateOf = (object, type = 'Ready') =>
  `${conditionOf(object, type)?.status}/${conditionOf(object, type)?.reason}`;
export const messageOf = (object, type = 'Ready') => conditionOf(object, type)?.message;
export const driftsOf = ({ status }) =>
  status.manifestConditions.flatMap((each) => each.driftDetails?.observedDrifts ?? []);
export const diffsOf = ({ status }) =>
  status.manifestConditions.flatMap((each) => each.diffDetails?.observedDiffs ?? []);

export function expectApplied(work) {
  expect(stateOf(work, 'Applied'), messageOf(work)).toBe('True/Applied');
  return work;
}
