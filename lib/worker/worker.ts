import { hostname } from 'node:os';
import { ConfigError, isStatus, messageOf } from '../api/errors.ts';
import { DNS_LABEL, type LiveMetadata } from '../api/object.ts';
import { bounded, compareText } from '../api/values/text.ts';
import { shellWord } from '../core/shell.ts';
import { fromKubeconfig, type KubeconfigChoice } from '../kube/auth/credentials.ts';
import { readDefaultNamespace } from '../kube/auth/kubeconfig.ts';
import { Cluster } from '../kube/cluster.ts';
import { sleepUnlessAborted } from '../kube/sleep.ts';
import { MetadataWatch } from '../kube/watch.ts';
import { UNSETTLED } from '../reconcilers/operation/protocol.ts';
import { Operation, STEP_KIND } from '../reconcilers/operation/resource.ts';
import { openStepOf, readOperation, StepClaim } from './claim.ts';
import { measureSkew } from './clock.ts';
import { StepRun } from './run.ts';
import type { AttemptHandler } from './step.ts';
import { matchesTarget } from './targets.ts';

export interface WorkerOptions extends KubeconfigChoice {
  /** The kind of step to claim, or several. */
  kind: string | readonly string[];
  /**
   * Claim steps only on the targets that match this pattern, or one of these. As in a shell, `*`, `?`,
   * `[1-4]` and `{a,b}` are special.
   * @default every target
   */
  target?: string | readonly string[] | undefined;
  /** How many steps to run at once. They are always of different Operations. @default 1 */
  concurrency?: number | undefined;
  /** The namespace of the Operations. @default that of the context, as for `kubectl` */
  namespace?: string | undefined;
  /** Shown in the status of its steps. @default the host's name and the process id */
  name?: string | undefined;
  /** Stops the worker. A step that is under way is told to stop, and fails. */
  signal?: AbortSignal | undefined;
  /**
   * Called with a line of text for each thing that the worker does, and each error that it recovers
   * from.
   */
  onMessage?: ((message: string) => void) | undefined;
}

export const NO_OPERATIONS =
  'This cluster has no Operations. Choose another context, or apply "outrigger manifests" to it.';

const IDLE_MS = 50;
const RETRY_MS = 2000;

/**
 * Claims steps and runs them until `signal` aborts. It waits for a cluster that is
 * down. It throws if the kubeconfig is unusable, the cluster has no Operation CRD, or a permission
 * is missing.
 * @example
 * await runWorker({ kind: 'inventory', signal }, async (step) => {
 *   const response = await fetch(`https://${step.target}/redfish/v1/Systems`, { signal: step.signal });
 *   step.log(`The controller answered ${response.status}.`);
 * });
 */
export async function runWorker(options: WorkerOptions, handler: AttemptHandler): Promise<void> {
  const { onMessage = () => {} } = options;
  const { kinds, targets, concurrency, namespace, name } = checkOptions(options);
  const stopping = new AbortController();
  const signal = AbortSignal.any([stopping.signal, ...(options.signal ? [options.signal] : [])]);
  const credentials = fromKubeconfig(options);
  const cluster = new Cluster((await credentials()).server.host, credentials);
  const kube = cluster.client({ signal });

  // By name: the latest resourceVersion of each unsettled Operation, and those that have changed
  // since the worker last checked them for an open step.
  const versions = new Map<string, string>();
  const changed = new Map<string, LiveMetadata>();
  // The uids of the Operations on other workers' targets. A target cannot change, so each is read once.
  const elsewhere = new Set<string>();
  // The steps that are under way, by the name of their Operation.
  const running = new Map<string, Promise<void>>();
  const watch = new MetadataWatch<LiveMetadata>(cluster, {
    kind: Operation,
    selector: { namespace, labelSelector: UNSETTLED },
    summarize: ({ name, uid, resourceVersion, creationTimestamp }) => ({
      name,
      uid,
      resourceVersion,
      creationTimestamp,
    }),
    observe(before, after) {
      if (after) {
        versions.set(after.name, after.resourceVersion);
        if (!elsewhere.has(after.uid)) changed.set(after.name, after);
      } else if (before) {
        versions.delete(before.name);
        changed.delete(before.name);
        elsewhere.delete(before.uid);
      }
    },
    onState(state) {
      if (state.phase === 'failing') onMessage(`Cannot watch for steps: ${state.error}`);
      if (state.phase !== 'watching') return;
      const on = targets.length > 0 ? ` on ${targets.join(', ')}` : '';
      onMessage(`Waiting for steps of kind ${kinds.join(', ')}${on} in ${namespace}.`);
    },
  });

  const startOpenStep = async (operationName: string): Promise<void> => {
    const operation = await readOperation(kube, { namespace, name: operationName });
    if (!operation) return;
    if (!matchesTarget(operation.spec.target, targets)) return void elsewhere.add(operation.metadata.uid);
    const index = openStepOf(operation, kinds);
    if (index === undefined) return;
    const title = `Operation ${operationName}, step ${operation.spec.steps[index]?.name}`;
    const skewMs = await measureSkew(cluster, namespace, signal);
    const run = new StepRun(new StepClaim(operation, index), {
      cluster,
      name,
      handler,
      signal,
      skewMs,
      seenVersion: () => versions.get(operationName),
      onMessage: (message) => onMessage(`${title}: ${message}`),
    });
    if (!(await run.claim())) return;
    const ended = run.run().finally(() => running.delete(operationName));
    running.set(operationName, ended);
  };

  let watching: Promise<void> | undefined;
  try {
    while (!signal.aborted) {
      // An Operation's next step or attempt waits until this worker has finished with the last one.
      const candidates = running.size < concurrency ? [...changed.values()] : [];
      const [next] = candidates
        .filter((candidate) => !running.has(candidate.name))
        .sort((a, b) => compareText(a.creationTimestamp ?? '', b.creationTimestamp ?? ''));
      try {
        if (watching === undefined) {
          // This request fails at once if the CRD or a permission is missing, where the watch would
          // only keep retrying.
          await measureSkew(cluster, namespace, signal);
          watching = watch.run(signal);
        } else if (next) {
          changed.delete(next.name);
          await startOpenStep(next.name);
        } else {
          await sleepUnlessAborted(IDLE_MS, signal);
        }
      } catch (error) {
        if (signal.aborted) return;
        throwIfFatal(error, namespace, watching === undefined);
        // The Operation goes to the back of the queue, so that one that cannot be claimed does not
        // keep the worker from the others.
        if (next && versions.has(next.name))
          changed.set(next.name, { ...next, creationTimestamp: new Date().toISOString() });
        onMessage(`Trying again after: ${messageOf(error)}`);
        await sleepUnlessAborted(RETRY_MS, signal);
      }
    }
  } finally {
    stopping.abort();
    await Promise.all([watching, ...running.values()]);
    cluster.connection.close();
  }
}

interface CheckedOptions {
  kinds: string[];
  targets: string[];
  concurrency: number;
  namespace: string;
  name: string;
}

function checkOptions(options: WorkerOptions): CheckedOptions {
  const kinds = [options.kind].flat();
  if (kinds.length === 0 || !kinds.every((kind) => typeof kind === 'string' && STEP_KIND.test(kind))) {
    throw new ConfigError(
      `${JSON.stringify(options.kind)} is not a valid kind of step. Write it as in spec.steps, like firmware.`,
    );
  }
  const { target, concurrency = 1 } = options;
  const targets = [target ?? []].flat();
  // An empty list must not come to mean every target.
  if (target !== undefined && (targets.length === 0 || !targets.every((each) => each && typeof each === 'string'))) {
    throw new ConfigError(`${JSON.stringify(target)} is not a pattern for targets. Write it like rack7-*.`);
  }
  if (!Number.isInteger(concurrency) || concurrency < 1) {
    throw new ConfigError(`A concurrency of ${concurrency} cannot work. Give a whole number, 1 or more.`);
  }
  const namespace = options.namespace ?? readDefaultNamespace(options);
  if (!DNS_LABEL.test(namespace)) throw new ConfigError(`${JSON.stringify(namespace)} is not the name of a namespace.`);
  return { kinds, targets, concurrency, namespace, name: bounded(options.name || `${hostname()}-${process.pid}`, 253) };
}

/**
 * Throws for an error that a retry cannot fix. A missing permission is always one. A missing CRD or
 * bad credentials count only at the start, since later they may be a passing fault of the cluster.
 */
function throwIfFatal(error: unknown, namespace: string, starting: boolean): void {
  const user = isStatus(error, 403) && /User "([^"]+)" cannot/.exec(error.message)?.[1];
  if (user) {
    const binding = `outrigger-worker:${user.replace(/[/%]/g, '-')}`;
    const words = [
      'create',
      'rolebinding',
      binding,
      '-n',
      namespace,
      '--clusterrole=outrigger-worker',
      `--user=${user}`,
    ];
    throw new ConfigError(
      `${messageOf(error)}\nBind it to the workers' role, which "outrigger manifests" prints:\n` +
        `kubectl ${words.map(shellWord).join(' ')}`,
    );
  }
  if (!starting) return;
  if (isStatus(error, 404)) throw new ConfigError(NO_OPERATIONS);
  if (isStatus(error, 401, 403) || error instanceof ConfigError) throw error;
}
