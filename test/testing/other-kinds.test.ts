// The kit, with kinds that are not a namespaced resource of one's own.
import { join } from 'node:path';
import { afterAll, beforeAll, expect, it, vi } from 'vitest';
import * as z from 'zod';
import {
  ConfigMap,
  defineController,
  defineReconciler,
  defineResource,
  failed,
  Namespace,
  ready,
} from '../../lib/api/index.ts';
import { Work } from '../../lib/reconcilers/work/resource.ts';
import { startTest } from '../../lib/testing/index.ts';
import { TEST_KUBECONFIG } from '../../lib/testing/test-cluster.ts';
import { sharedCluster } from '../support/cluster/cluster.ts';
import { root } from '../support/commands.ts';
import { configMap, grant } from '../support/objects.ts';

const real = sharedCluster();
beforeAll(() => void vi.stubEnv(TEST_KUBECONFIG, real.kubeconfig));
afterAll(() => void vi.unstubAllEnvs());

it("installs another's CRD, and wakes a controller on its status", async () => {
  const Gadget = { apiVersion: 'theirs.example.com/v1', kind: 'S3Gadget', plural: 's3gadgets', namespaced: false };
  const controller = defineController(Gadget, {
    name: 'gadgets',
    wakeOnStatus: true,
    reconcile: ({ status }) => (status?.phase === 'Broken' ? failed('It is broken.') : ready()),
  });
  await expect(startTest(controller)).rejects.toThrow("{ crds: ['crds.yaml'] }");
  const kit = await startTest(controller, { crds: [join(root, 'test/fixtures/gadgets.yaml')] });
  await kit.apply(Gadget, { name: 'a', spec: { size: 1 } });
  await kit.ready('a');
  await kit.kube.patch(Gadget, { name: 'a' }, { status: { phase: 'Broken' } }, 'status');
  await kit.settle();
  expect(await kit.failure('a')).toMatchObject({ message: 'It is broken.', attempts: 1 });
  await kit[Symbol.asyncDispose]();
  expect(await real.kube.list(Gadget)).toEqual([]);
});

it('runs a cluster-scoped resource that selects Namespaces, with Work alongside', async () => {
  const Squad = defineResource({
    apiVersion: 'test.outrigger.dev/v1',
    kind: 'Squad',
    scope: 'Cluster',
    spec: z.object({}),
    status: z.object({ namespaces: z.int() }),
  });
  const reconciler = defineReconciler(Squad, {
    owns: [Work],
    watches: [{ kind: Namespace, selector: ({ metadata }) => ({ squad: metadata.name }) }],
    async reconcile({ metadata }, { kube, children }) {
      const namespaces = await kube.list(Namespace, { labelSelector: `squad=${metadata.name}` });
      for (const {
        metadata: { name: namespace },
      } of namespaces) {
        await children.apply(Work, { namespace, name: 'base', spec: { manifests: [configMap('welcome')] } });
      }
      await children.prune();
      return ready({ namespaces: namespaces.length });
    },
  });
  await using kit = await startTest(reconciler, { alongside: ['work'] });
  const { namespace } = kit;
  await grant(kit.kube, { namespace, name: 'default' }, namespace);
  await kit.apply(namespace, {});
  expect((await kit.ready(namespace)).status.namespaces).toBe(0);

  await kit.apply(Namespace, { name: namespace, labels: { squad: namespace } });
  await kit.until(() => kit.get(ConfigMap, 'welcome'));
  await kit.apply(Namespace, { name: namespace });
  await kit.until(async () => !(await kit.get(ConfigMap, 'welcome')));
  expect((await kit.get(namespace)).status.namespaces).toBe(0);
});
