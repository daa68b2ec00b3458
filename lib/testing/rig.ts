// Sets up what one test needs: a namespace, the reconcilers' CRDs and roles, the fault proxy, and
// the simulation.

import { randomBytes } from 'node:crypto';
import { ConfigError, isStatus } from '../api/errors.ts';
import { Namespace } from '../api/kinds.ts';
import type { Kube } from '../api/kube.ts';
import type { Reconciler } from '../api/reconciler.ts';
import { parseDuration } from '../api/values/duration.ts';
import { describeIssues } from '../api/values/text.ts';
import { outlineOf } from '../core/outline.ts';
import { partsOf, reconcilePart } from '../core/rbac.ts';
import { type Settings, settingsSchema } from '../core/settings.ts';
import { eventSourcesOf } from '../events/rules.ts';
import { Cluster } from '../kube/cluster.ts';
import { Installation } from '../local/cluster/installation.ts';
import { until } from '../local/until.ts';
import type { ReconcileRequest } from '../queue/message.ts';
import { ChangeDetector } from './change-detector.ts';
import { FaultProxy } from './fault-proxy.ts';
import { Simulation } from './simulation.ts';
import { joinTestCluster } from './test-cluster.ts';

export interface TestOptions {
  /** More reconcilers to run, such as those of the kinds that this one owns. @default none */
  alongside?: readonly Reconciler[];
  /** Failures before an object is dead-lettered. @default 10 */
  maxAttempts?: number;
  /** The time-out of one invocation, in real time. @default '60s' */
  timeout?: string;
  /**
   * The clusters that `context.fleet` shows. The first is the hub, which holds the objects. All of
   * them are really the same API server.
   * @default [{ name: 'hub' }]
   */
  clusters?: readonly { name: string; labels?: Record<string, string>; variables?: Record<string, string> }[];
}

export interface Rig {
  cluster: string;
  namespace: string;
  kube: Kube;
  faultProxy: FaultProxy;
  simulation: Simulation;
  stop(): Promise<void>;
}

export async function startRig(underTest: Reconciler, options: TestOptions): Promise<Rig> {
  const reconcilers = [underTest, ...(options.alongside ?? [])];
  if (reconcilers.some((each) => typeof each?.reconcile !== 'function' || !each.resource))
    throw new ConfigError('startTest() takes what defineReconciler() returns: the default export of its file.');
  const settings = settingsOf(reconcilers, options);
  const timeoutMs = parseDuration(options.timeout ?? '60s');
  const { hub } = settings;

  await using cleanup = new AsyncDisposableStack();
  const credentials = await joinTestCluster(cleanup);
  const admin = cleanup.adopt(new Cluster(hub, credentials), ({ connection }) => connection.close());
  const kube = admin.client({ fieldManager: 'outrigger-test' });
  const namespace = `test-${randomBytes(4).toString('hex')}`;

  // Each test gets its own roles, since another may run the same reconciler with other rights at
  // the same time.
  const roles = partsOf(reconcilers)
    .filter(({ name }) => reconcilers.some((each) => reconcilePart(each) === name))
    .map((part) => ({ ...part, name: `${namespace}-${part.name}` }));
  const installation = new Installation(admin, roles);
  await installation.check(reconcilers);
  cleanup.defer(() => installation.revoke());
  await installation.install(reconcilers, undefined);
  await kube.create(Namespace, { metadata: { name: namespace } });
  cleanup.defer(() => clearNamespace(kube, namespace, reconcilers));

  const faultProxy = cleanup.use(new FaultProxy(await credentials()));
  const server = await faultProxy.listen();
  const functions = [];
  for (const [index, reconciler] of reconcilers.entries()) {
    const role = roles[index] ?? { name: '', rules: [] };
    const headers = { authorization: `Bearer ${await installation.token(role)}` };
    const connect = (name: string): Cluster =>
      cleanup.adopt(new Cluster(name, async () => ({ server, options: { headers } })), ({ connection }) =>
        connection.close(),
      );
    // The authorizer sees a new binding a moment after the API server has stored it.
    const probe = connect(hub).client();
    await until(
      `the role of ${reconciler.name}`,
      async () => !(await probe.get(reconciler.resource, { namespace, name: 'none' })),
    );
    functions.push({ reconciler, clusters: new Map(settings.clusters.map(({ name }) => [name, connect(name)])) });
  }

  const detector = new ChangeDetector(admin, eventSourcesOf(settings.reconcilers, { cluster: hub, hub }));
  const changes = async (): Promise<ReconcileRequest[]> => {
    const { requests, newest } = await detector.poll(namespace);
    simulation.catchUp(newest);
    return requests;
  };
  const simulation: Simulation = new Simulation({ settings, functions, changes, timeoutMs });
  const running = cleanup.move();
  return { cluster: hub, namespace, kube, faultProxy, simulation, stop: () => running.disposeAsync() };
}

/**
 * The sweep and the scheduled redrive are off, so that neither hides a reconcile that the
 * reconciler failed to request.
 */
function settingsOf(reconcilers: Reconciler[], { maxAttempts, clusters = [{ name: 'hub' }] }: TestOptions): Settings {
  const { data, error } = settingsSchema.safeParse({
    version: 1,
    name: 'test',
    queueBaseUrl: 'memory://queues',
    hub: clusters[0]?.name,
    clusters: clusters.map((cluster) => ({ ...cluster, access: { kubeconfig: '', context: cluster.name } })),
    reconcilers: reconcilers.map(outlineOf),
    maxAttempts,
    sweepEvery: 'off',
    redriveEvery: 'off',
  });
  if (error) throw new ConfigError(`startTest(): ${describeIssues(error.issues)}`);
  return data;
}

/**
 * Deletes the test's namespace. Finalizers are removed first: no reconciler is left to run them, so
 * they would keep the namespace for ever.
 */
async function clearNamespace(kube: Kube, namespace: string, reconcilers: Reconciler[]): Promise<void> {
  for (const { resource } of reconcilers) {
    for (const { metadata } of await kube.list(resource, { namespace })) {
      if (!metadata.finalizers?.length) continue;
      await kube.patch(resource, metadata, { metadata: { finalizers: null } }).catch((error: unknown) => {
        if (!isStatus(error, 404)) throw error;
      });
    }
  }
  await kube.delete(Namespace, { name: namespace });
}
