import { afterAll, beforeAll, describe, expect, it, vi } from 'vitest';
import * as z from 'zod';
import {
  ClusterRole,
  CustomResourceDefinition,
  crdOf,
  defineReconciler,
  defineResource,
  ready,
} from '../../lib/api/index.ts';
import { installCrd } from '../../lib/local/cluster/crds.ts';
import { startStack } from '../../lib/local/stack.ts';
import { until } from '../../lib/local/until.ts';
import { startTest } from '../../lib/testing/index.ts';
import { TEST_KUBECONFIG } from '../../lib/testing/test-cluster.ts';
import { startCluster } from '../support/cluster/cluster.ts';
import { foreignCrd } from '../support/cluster/foreign-crd.ts';
import { unique } from '../support/objects.ts';

let hub: Awaited<ReturnType<typeof startCluster>>;
beforeAll(async () => {
  hub = await startCluster();
  vi.stubEnv(TEST_KUBECONFIG, hub.kubeconfig);
});
afterAll(() => hub.stop());

const newGroup = () => `${unique('a')}.example.com`;
const resourceIn = (group, spec = {}) =>
  defineResource({ apiVersion: `${group}/v1`, kind: 'Cert', spec: z.object(spec) });
const reconcilerIn = (group, spec?) => defineReconciler(resourceIn(group, spec), { reconcile: () => ready() });
const specOf = async ({ metadata }) => (await hub.kube.get(CustomResourceDefinition, metadata)).spec;

async function applyAsAnotherTool(crd) {
  await hub.cluster.client({ fieldManager: 'theirs' }).apply(CustomResourceDefinition, crd);
  const { group, names, versions } = crd.spec;
  await until('the CRD', () => hub.kube.discover(`${group}/${versions[0].name}`, names.kind));
  return crd;
}

describe('the test kit', () => {
  it.each([
    ['name', 'Cert', {}],
    ['name, at another version', 'Cert', { version: 'v2' }],
    ['name, for another kind', 'Paper', { plural: 'certs' }],
    ['kind, under another name', 'Cert', { plural: 'papers' }],
  ])("refuses a resource with another CRD's %s", async (_, kind, options) => {
    const group = newGroup();
    const crd = await applyAsAnotherTool(foreignCrd(group, kind, options));
    await expect(startTest(reconcilerIn(group))).rejects.toThrow(`did not make the CRD ${crd.metadata.name}`);
    const inGroup = (await hub.kube.list(CustomResourceDefinition)).filter(({ spec }) => spec.group === group);
    expect(inGroup).toMatchObject([{ metadata: { generation: 1 }, spec: crd.spec }]);
  });

  it('refuses a CRD of ours that another tool has since overwritten', async () => {
    const group = newGroup();
    await installCrd(hub.kube, 'hub', resourceIn(group), undefined);
    await applyAsAnotherTool(foreignCrd(group, 'Cert'));
    await expect(startTest(reconcilerIn(group))).rejects.toThrow('did not make');
  });

  it('updates a CRD of ours, whoever applied it, and however many tests do so at once', async () => {
    const group = newGroup();
    const crd = await applyAsAnotherTool(crdOf(resourceIn(group)));
    const kits = await Promise.all([1, 2, 3].map(() => startTest(reconcilerIn(group, { size: z.int() }))));
    for (const kit of kits) await kit[Symbol.asyncDispose]();
    expect((await specOf(crd)).versions[0].schema.openAPIV3Schema.properties.spec.required).toEqual(['size']);
  });
});

it.each(['absent', 'ours'])('keeps a foreign CRD that is applied just after the CRD was found %s', async (before) => {
  const group = newGroup();
  const crd = foreignCrd(group, 'Cert');
  if (before === 'ours') await applyAsAnotherTool(crdOf(resourceIn(group)));
  const kube = hub.cluster.client();
  const apply = kube.apply.bind(kube);
  kube.apply = async (...write) => {
    await applyAsAnotherTool(crd);
    return apply(...write);
  };
  await expect(installCrd(kube, 'hub', resourceIn(group), undefined)).rejects.toThrow('did not make');
  expect(await specOf(crd)).toMatchObject(crd.spec);
});

it("does not start a stack on the user's cluster if a CRD there is not ours, and writes nothing", async () => {
  const crd = await applyAsAnotherTool(foreignCrd('outrigger.dev', 'Work'));
  const own = { kubeconfig: hub.kubeconfig, context: 'hub' };
  await expect(startStack({ own, builtIns: ['work'] })).rejects.toThrow('did not make the CRD works.outrigger.dev');
  expect(await specOf(crd)).toMatchObject(crd.spec);
  expect(await hub.kube.get(ClusterRole, { name: 'outrigger-dev-reconcile-work' })).toBeUndefined();
});
