// Sets up what one test needs: a namespace, the reconcilers' CRDs and roles, the fault proxy, and
// the simulation.

import { randomBytes } from 'node:crypto';
import { fileURLToPath } from 'node:url';
import pMap from 'p-map';
import { type AnyReconciler, isController } from '../api/controller.ts';
import { ConfigError, messageOf } from '../api/errors.ts';
import { CustomResourceDefinition, Namespace } from '../api/kinds.ts';
import type { Kube } from '../api/kube.ts';
import { unknownOptionOf } from '../api/reconciler.ts';
import { parseDuration } from '../api/values/duration.ts';
import { describeIssues } from '../api/values/text.ts';
import { ControllerFailure } from '../core/failure-record.ts';
import { outlineOf } from '../core/outline.ts';
import { partsOf, reconcilePart } from '../core/rbac.ts';
import { type Settings, settingsSchema } from '../core/settings.ts';
import { checkAwsEvents } from '../events/aws/rules.ts';
import { eventSourcesOf } from '../events/rules.ts';
import { crdsIn } from '../input/crds.ts';
import { readFiles } from '../input/files.ts';
import { Cluster } from '../kube/cluster.ts';
import { untilServed } from '../local/cluster/crds.ts';
import { Installation } from '../local/cluster/installation.ts';
import { loadModules } from '../local/reconciler-set.ts';
import { until } from '../local/until.ts';
import type { ReconcileRequest } from '../queue/message.ts';
import { ChangeDetector } from './change-detector.ts';
import { FaultProxy } from './fault-proxy.ts';
import { TestScope } from './scope.ts';
import { Simulation } from './simulation.ts';
import { joinTestCluster } from './test-cluster.ts';

type BuiltInName = 'work' | 'resource-binding' | 'component' | 'operation' | 'environment-request';

export interface TestOptions {
  /**
   * More reconcilers to run, such as those of the kinds that this one owns. A built-in one is given by
   * its name, such as `work`.
   * @default none
   */
  alongside?: readonly (AnyReconciler | BuiltInName)[];
  /**
   * Files or folders with the CRDs of others' kinds, to install first. A path is relative to the
   * working directory.
   * @default none
   */
  crds?: readonly (string | URL)[];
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
  scope: TestScope;
  kube: Kube;
  faultProxy: FaultProxy;
  simulation: Simulation;
  stop(): Promise<void>;
}

export async function startRig(underTest: AnyReconciler, options: TestOptions): Promise<Rig> {
  const reconcilers = [underTest, ...(await Promise.all((options.alongside ?? []).map(loadIfBuiltIn)))];
  if (reconcilers.some((each) => typeof each?.reconcile !== 'function' || !each.resource)) {
    throw new ConfigError(
      'startTest() takes what defineReconciler() or defineController() returns: the default export of its file.',
    );
  }
  const unknown = !isController(underTest) && unknownOptionOf(underTest);
  if (unknown) process.emitWarning(unknown);
  const settings = settingsOf(reconcilers, options);
  for (const outline of settings.reconcilers) checkAwsEvents(outline);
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
  if (options.crds?.length) await installCrdFiles(kube, options.crds);
  await installation.install(reconcilers, undefined);
  for (const reconciler of reconcilers) await requireServed(kube, reconciler);
  await kube.create(Namespace, { metadata: { name: namespace } });
  const scope = new TestScope(namespace);
  cleanup.defer(() => clearTest(kube, scope, reconcilers));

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
      async () => !(await probe.get<unknown>(reconciler.resource, { namespace, name: 'none' })),
    );
    functions.push({ reconciler, clusters: new Map(settings.clusters.map(({ name }) => [name, connect(name)])) });
  }

  const detector = new ChangeDetector(admin, eventSourcesOf(settings.reconcilers, { cluster: hub, hub }));
  const changes = async (): Promise<ReconcileRequest[]> => {
    const { requests, newest } = await detector.poll(scope);
    simulation.catchUp(newest);
    return requests;
  };
  const simulation: Simulation = new Simulation({ settings, functions, scope, changes, timeoutMs });
  const running = cleanup.move();
  return { cluster: hub, scope, kube, faultProxy, simulation, stop: () => running.disposeAsync() };
}

/**
 * The sweep and the scheduled redrive are off, so that neither hides a reconcile that the
 * reconciler failed to request.
 */
function settingsOf(
  reconcilers: AnyReconciler[],
  { maxAttempts, clusters = [{ name: 'hub' }] }: TestOptions,
): Settings {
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

async function loadIfBuiltIn(reconciler: AnyReconciler | BuiltInName): Promise<AnyReconciler> {
  if (typeof reconciler !== 'string') return reconciler;
  const [module] = await loadModules({ builtIns: [reconciler] });
  if (module) return module.reconciler;
  const names = (await loadModules({})).map((each) => each.reconciler.name).join(', ');
  throw new ConfigError(`startTest(): there is no built-in reconciler "${reconciler}". Choose from: ${names}.`);
}

async function installCrdFiles(kube: Kube, files: readonly (string | URL)[]): Promise<void> {
  const paths = files.map((file) => (file instanceof URL ? fileURLToPath(file) : file));
  const warn = (message: string): void => process.emitWarning(message);
  const crds = crdsIn(await readFiles(paths, { recursive: true, warn }), warn);
  const install = async ({ value: { metadata, spec }, where }: (typeof crds)[number]): Promise<void> => {
    // A CRD that was saved from a cluster has a uid and a status, which must not be sent back.
    const { name, labels, annotations } = metadata ?? {};
    try {
      await kube.apply(CustomResourceDefinition, { metadata: { name, labels, annotations }, spec });
    } catch (error) {
      throw new ConfigError(`${where}: this CRD cannot be installed: ${messageOf(error)}`);
    }
    const version = spec.versions.find(({ served }) => served)?.name;
    if (version) await untilServed(kube, name, { apiVersion: `${spec.group}/${version}`, kind: spec.names.kind });
  };
  await pMap(crds, install, { concurrency: 4 });
}

async function requireServed(kube: Kube, { name, resource: { apiVersion, kind } }: AnyReconciler): Promise<void> {
  if (await kube.discover(apiVersion, kind)) return;
  throw new ConfigError(
    `"${name}" reconciles ${kind} of ${apiVersion}, which the cluster does not serve. ` +
      "Give its CRD to the test, as in startTest(controller, { crds: ['crds.yaml'] }).",
  );
}

/** Also deletes what no garbage collector will: the test's ControllerFailures. */
async function clearTest(kube: Kube, scope: TestScope, reconcilers: AnyReconciler[]): Promise<void> {
  await scope.clear(
    kube,
    reconcilers.map(({ resource }) => resource),
  );
  for (const { metadata, spec } of reconcilers.some(isController) ? await kube.list(ControllerFailure) : []) {
    if (scope.has(spec.subject)) await kube.delete(ControllerFailure, metadata);
  }
}
