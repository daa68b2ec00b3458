import { onTestFinished } from 'vitest';
import { ControllerFailure, failureMetadataOf } from '../../lib/core/failure-record.ts';
import { partsOf, reconcilePart } from '../../lib/core/rbac.ts';
import { Cluster } from '../../lib/kube/cluster.ts';
import { Installation } from '../../lib/local/cluster/installation.ts';
import { until } from '../../lib/local/until.ts';
import { startProxy } from './cluster/proxy.ts';
import { newNamespace } from './objects.ts';
import { startRuntime } from './runtime.ts';

/**
 * The runtime with no more rights than the reconciler's generated role. It has the clusters `hub` and
 * `edge`, which are one API server behind two proxies. The reconciler's name must be unique.
 */
export async function startWithOwnRole({ cluster, credentials, kube }, reconciler, settings = {}) {
  const part = partsOf([reconciler]).find(({ name }) => name === reconcilePart(reconciler));
  const installation = new Installation(cluster, [part]);
  await installation.install([reconciler], undefined);
  const headers = { authorization: `Bearer ${await installation.token(part)}` };
  const { server, options } = await credentials();
  const connect = async (name) => {
    const proxy = await startProxy(async () => ({ server, options: { ...options, headers } }));
    onTestFinished(() => proxy[Symbol.dispose]());
    const url = new URL(`http://127.0.0.1:${proxy.server.address().port}`);
    return Object.assign(proxy, { cluster: new Cluster(name, async () => ({ server: url, options: {} })) });
  };
  const [hub, edge] = [await connect('hub'), await connect('edge')];
  const absent = { namespace: 'default', name: 'absent' };
  await until('the role', async () => !(await hub.cluster.client().get(reconciler.resource, absent)));
  const runtime = await startRuntime(reconciler, [hub.cluster, edge.cluster], settings);
  const requestAbout = ({ metadata: { namespace = '', name } }) =>
    runtime.requestAbout({ metadata: { namespace, name } });
  return {
    ...runtime,
    hub,
    edge,
    requestAbout,
    namespace: await newNamespace(kube),
    reconcile: (object) => runtime.deliver(requestAbout(object)),
    failureOf: (object) => kube.get(ControllerFailure, failureMetadataOf(requestAbout(object))),
    /** The reconcile requests that the runtime has put on its own work queue. */
    requested: () => runtime.sent.filter(({ queue }) => queue === `test-${reconciler.name}.fifo`),
  };
}
