import { beforeAll, expect, it } from 'vitest';
import { KubeClient } from '../../lib/kube/client/client.ts';
import { installCrd, sharedCluster } from '../support/cluster/cluster.ts';
import { ModelStore } from './protocol/store.ts';
import { NAMESPACE, Widget } from './protocol/widget.ts';

let real;
beforeAll(async () => {
  real = sharedCluster();
  await installCrd(real.kube, Widget);
});

const metadata = { namespace: NAMESPACE, name: 'a' };

/** What is answered to each kind of request that the protocol's runs make, with versions numbered from 0. */
async function answersOf(kube, create, remove) {
  const [answers, versions] = [[], []];
  const hear = async (asking) => {
    const object = await asking.catch(({ status }) => status);
    if (!object?.metadata) return answers.push(object);
    const { resourceVersion, generation, finalizers, annotations, deletionTimestamp } = object.metadata;
    if (!versions.includes(resourceVersion)) versions.push(resourceVersion);
    const version = versions.indexOf(resourceVersion);
    answers.push([version, generation, finalizers, annotations, !!deletionTimestamp, object.spec, object.status]);
  };
  const patch = (path, value, { subresource = undefined, version = versions.at(-1) } = {}) => {
    const guard = { op: 'replace', path: '/metadata/resourceVersion', value: version };
    return kube.patch(Widget, metadata, [guard, { op: 'add', path, value }], subresource);
  };
  const status = { subresource: 'status' };

  await hear(kube.get(Widget, metadata));
  await create({ metadata, spec: { value: 1 } });
  await hear(kube.get(Widget, metadata));
  await hear(patch('/status', { observedGeneration: 1 }, status));
  await hear(patch('/status', { observedGeneration: 1 }, status));
  await hear(patch('/status', { observedGeneration: 2 }, { ...status, version: versions[0] }));
  await hear(patch('/status', { observedGeneration: 3 }));
  await hear(patch('/spec', { value: 2 }, status));
  await hear(patch('/spec', { value: 3 }));
  await hear(patch('/metadata/annotations', { note: 'x' }));
  await hear(patch('/metadata/finalizers', ['example.com/one']));
  await remove();
  await hear(kube.get(Widget, metadata));
  await patch('/metadata/finalizers', []);
  await hear(kube.get(Widget, metadata));
  await hear(patch('/status', { observedGeneration: 4 }, status));
  await create({ metadata, spec: { value: 1 } });
  await hear(patch('/status', { observedGeneration: 5 }, status));
  await hear(kube.get(Widget, metadata));
  return answers;
}

it("answers as the API server does, in the protocol's model of it", async () => {
  const store = new ModelStore();
  const model = new KubeClient({ json: async (request) => store.serve(request) }, undefined, {});
  const expected = await answersOf(
    real.kube,
    (object) => real.kube.create(Widget, object),
    () => real.kube.delete(Widget, metadata),
  );
  const modelled = await answersOf(
    model,
    (object) => store.create(object),
    () => store.delete(metadata.name, Date.now()),
  );
  expect(modelled).toEqual(expected);
  expect(expected.filter(Number.isInteger)).toEqual([409, 404, 409]);
});
