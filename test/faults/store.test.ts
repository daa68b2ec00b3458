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

/**
 * The protocol test runs against a model of the API server, which this file compares with a real
 * one. This makes each kind of request that the protocol test makes, and resolves to a summary of
 * each response. Resource versions are renumbered from 0, so that two servers can be compared.
 */
async function collectResponses(kube, create, remove) {
  const [responses, versions] = [[], []];
  const record = async (request) => {
    const object = await request.catch(({ status }) => status);
    if (!object?.metadata) return responses.push(object);
    const { resourceVersion, generation, finalizers, annotations, deletionTimestamp } = object.metadata;
    if (!versions.includes(resourceVersion)) versions.push(resourceVersion);
    const version = versions.indexOf(resourceVersion);
    responses.push([version, generation, finalizers, annotations, !!deletionTimestamp, object.spec, object.status]);
  };
  const patch = (path, value, { subresource = undefined, version = versions.at(-1) } = {}) => {
    const guard = { op: 'replace', path: '/metadata/resourceVersion', value: version };
    return kube.patch(Widget, metadata, [guard, { op: 'add', path, value }], subresource);
  };
  const status = { subresource: 'status' };

  await record(kube.get(Widget, metadata));
  await create({ metadata, spec: { value: 1 } });
  await record(kube.get(Widget, metadata));
  await record(patch('/status', { observedGeneration: 1 }, status));
  await record(patch('/status', { observedGeneration: 1 }, status));
  await record(patch('/status', { observedGeneration: 2 }, { ...status, version: versions[0] }));
  await record(patch('/status', { observedGeneration: 3 }));
  await record(patch('/spec', { value: 2 }, status));
  await record(patch('/spec', { value: 3 }));
  await record(patch('/metadata/annotations', { note: 'x' }));
  await record(patch('/metadata/finalizers', ['example.com/one']));
  await remove();
  await record(kube.get(Widget, metadata));
  await patch('/metadata/finalizers', []);
  await record(kube.get(Widget, metadata));
  await record(patch('/status', { observedGeneration: 4 }, status));
  await create({ metadata, spec: { value: 1 } });
  await record(patch('/status', { observedGeneration: 5 }, status));
  await record(kube.get(Widget, metadata));
  return responses;
}

it('gets the same responses from the model of the API server as from a real one', async () => {
  const store = new ModelStore();
  const model = new KubeClient({ json: async (request) => store.serve(request) }, undefined, {});
  const expected = await collectResponses(
    real.kube,
    (object) => real.kube.create(Widget, object),
    () => real.kube.delete(Widget, metadata),
  );
  const modelled = await collectResponses(
    model,
    (object) => store.create(object),
    () => store.delete(metadata.name, Date.now()),
  );
  expect(modelled).toEqual(expected);
  expect(expected.filter(Number.isInteger)).toEqual([409, 404, 409]);
});
