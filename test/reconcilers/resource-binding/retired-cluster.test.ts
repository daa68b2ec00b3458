import { beforeAll, expect, it } from 'vitest';
import { ConfigMap } from '../../../lib/api/index.ts';
import { Cluster } from '../../../lib/kube/cluster.ts';
import component from '../../../lib/reconcilers/component/reconciler.ts';
import binding from '../../../lib/reconcilers/resource-binding/reconciler.ts';
import work from '../../../lib/reconcilers/work/reconciler.ts';
import { installCrd, sharedCluster } from '../../support/cluster/cluster.ts';
import { configMap, grant, newNamespace } from '../../support/objects.ts';
import { startRuntime } from '../../support/runtime.ts';

let c;
beforeAll(async () => {
  c = sharedCluster();
  await Promise.all([work, binding, component].map(({ resource }) => installCrd(c.kube, resource)));
});

const manifests = [configMap('a')];

it.each([
  ['binding', binding, { clusters: ['edge'], template: { manifests } }],
  ['Component', component, { cluster: 'edge', manifests }],
])('deletes a %s whose cluster has left the config, and keeps its objects', async (_, owner, spec) => {
  const { kube } = c;
  const metadata = { namespace: await newNamespace(kube), name: 'app' };
  await grant(kube, { ...metadata, name: 'default' }, metadata.namespace);
  await kube.create(owner.resource, { metadata, spec });
  /**
   * Starts a deployment with these clusters. The function that it returns reconciles each object
   * once, and resolves to how many there were.
   */
  const deploy = async (...names) => {
    const clusters = names.map((name) => new Cluster(name, c.credentials));
    const settings = { clusters: names.map((name) => ({ name, access: { kubeconfig: '', context: name } })) };
    const runtimes = await Promise.all([owner, work].map((each) => startRuntime(each, clusters, settings)));
    return async () => {
      let count = 0;
      for (const [index, { resource }] of [owner, work].entries()) {
        const objects = await kube.list(resource, metadata);
        await runtimes[index].deliver(...objects.map(runtimes[index].requestAbout));
        count += objects.length;
      }
      return count;
    };
  };
  const placed = async () => (await kube.list(ConfigMap, metadata)).length;

  const before = await deploy('hub', 'edge');
  await expect.poll(() => before().then(placed)).toBe(1);
  await kube.delete(owner.resource, metadata);
  await expect.poll(await deploy('hub'), { timeout: 10_000 }).toBe(0);
  expect(await placed()).toBe(1);
});
