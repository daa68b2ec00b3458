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
import type { StepHandler } from './step.ts';

export interface WorkerOptions extends KubeconfigChoice {
  /** The kind of step to claim, or several. */
  kind: string | readonly string[];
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

const IDLE_MS = 50;
const RETRY_MS = 2000;

/**
 * Claims steps and runs them, one at a time, until `signal` aborts. It waits for a cluster that is
 * down. It throws if the kubeconfig is unusable, the cluster has no Operation CRD, or a permission
 * is missing.
 * @example
 * await runWorker({ kind: 'inventory', signal }, async (step) => {
 *   const response = await fetch(`https://${step.target}/redfish/v1/Systems`, { signal: step.signal });
 *   step.log(`The controller answered ${response.status}.`);
 * });
 */
export async function runWorker(options: WorkerOptions, handler: StepHandler): Promise<void> {
  const { signal = new AbortController().signal, onMessage = () => {} } = options;
  const { kinds, namespace, name } = identityOf(options);
  const credentials = fromKubeconfig(options);
  const cluster = new Cluster((await credentials()).server.host, credentials);
  const kube = cluster.client({ signal });

  // By name: the latest resourceVersion of each unsettled Operation, and those that have changed
  // since the worker last checked them for an open step.
  const versions = new Map<string, string>();
  const changed = new Map<string, LiveMetadata>();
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
        changed.set(after.name, after);
      } else if (before) {
        versions.delete(before.name);
        changed.delete(before.name);
      }
    },
    onState(state) {
      if (state.phase === 'failing') onMessage(`Cannot watch for steps: ${state.error}`);
      if (state.phase === 'watching') onMessage(`Waiting for steps of kind ${kinds.join(', ')} in ${namespace}.`);
    },
  });

  const runOpenStep = async (operationName: string): Promise<void> => {
    const operation = await readOperation(kube, { namespace, name: operationName });
    const index = operation && openStepOf(operation, kinds);
    if (!operation || index === undefined) return;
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
    await run.run();
  };

  const stopping = new AbortController();
  let watching: Promise<void> | undefined;
  try {
    while (!signal.aborted) {
      const [next] = [...changed.values()].sort((a, b) =>
        compareText(a.creationTimestamp ?? '', b.creationTimestamp ?? ''),
      );
      try {
        if (watching === undefined) {
          // This request fails at once if the CRD or a permission is missing, where the watch would
          // only keep retrying.
          await measureSkew(cluster, namespace, signal);
          watching = watch.run(stopping.signal);
        } else if (next) {
          changed.delete(next.name);
          await runOpenStep(next.name);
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
    await watching;
    cluster.connection.close();
  }
}

function identityOf(options: WorkerOptions): { kinds: string[]; namespace: string; name: string } {
  const kinds = [options.kind].flat();
  if (kinds.length === 0 || !kinds.every((kind) => typeof kind === 'string' && STEP_KIND.test(kind))) {
    throw new ConfigError(
      `${JSON.stringify(options.kind)} is not a valid kind of step. Write it as in spec.steps, like firmware.`,
    );
  }
  const namespace = options.namespace ?? readDefaultNamespace(options);
  if (!DNS_LABEL.test(namespace)) throw new ConfigError(`${JSON.stringify(namespace)} is not the name of a namespace.`);
  return { kinds, namespace, name: bounded(options.name || `${hostname()}-${process.pid}`, 253) };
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
  if (isStatus(error, 404)) {
    throw new ConfigError(
      'This cluster has no Operations. Choose another context, or apply "outrigger manifests" to it.',
    );
  }
  if (isStatus(error, 401, 403) || error instanceof ConfigError) throw error;
}
