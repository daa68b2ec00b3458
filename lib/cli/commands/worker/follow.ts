// `outrigger follow`, and the second half of `outrigger run`. It reads the Operation again and again,
// so that it needs no right but `get`, and carries on after the cluster has been away.
import { ConfigError, isStatus, messageOf } from '../../../api/errors.ts';
import type { Ref } from '../../../api/object.ts';
import { bounded, oneLine } from '../../../api/values/text.ts';
import { shellWord } from '../../../core/shell.ts';
import { fromKubeconfig, type KubeconfigChoice } from '../../../kube/auth/credentials.ts';
import { readDefaultNamespace } from '../../../kube/auth/kubeconfig.ts';
import { Cluster } from '../../../kube/cluster.ts';
import { sleepUnlessAborted } from '../../../kube/sleep.ts';
import { inputsFrom } from '../../../reconcilers/operation/outputs.ts';
import { isFinished } from '../../../reconcilers/operation/protocol.ts';
import type { OperationObject } from '../../../reconcilers/operation/resource.ts';
import type { OperationState } from '../../../reconcilers/operation/state.ts';
import { summarizeVerdict } from '../../../reconcilers/operation/summary.ts';
import { readOperation } from '../../../worker/claim.ts';
import { interruption } from '../../interruption.ts';
import { changesBetween } from './transcript.ts';

export interface FollowOptions extends KubeconfigChoice {
  namespace?: string;
  json?: boolean;
}

const POLL_MS = 500;
/** How long an Operation may go without any status before the user is told that something is wrong. */
const UNSEEN_MS = 20_000;

export async function follow(argument: string, options: FollowOptions): Promise<void> {
  const name = argument.replace(/^operations?(\.outrigger\.dev)?\//i, '');
  const namespace = options.namespace ?? readDefaultNamespace(options);
  using connected = await connect(options);
  const operation = await readOperation(connected.cluster.client(), { namespace, name });
  if (!operation) throw new ConfigError(`There is no Operation ${name} in ${namespace}. Check the name, and -n.`);
  await followToVerdict(connected.cluster, operation, options);
}

export async function connect(choice: KubeconfigChoice): Promise<{ cluster: Cluster } & Disposable> {
  const credentials = fromKubeconfig(choice);
  const cluster = new Cluster((await credentials()).server.host, credentials);
  return { cluster, [Symbol.dispose]: () => cluster.connection.close() };
}

/** Prints what happens to the Operation until it has a verdict, and sets the exit code. */
export async function followToVerdict(cluster: Cluster, first: OperationObject, options: FollowOptions): Promise<void> {
  const { metadata } = first;
  const signal = interruption();
  console.error(oneLine(`Following Operation ${metadata.name} in ${metadata.namespace}, on ${first.spec.target}.`));
  let last: OperationObject | undefined;
  for await (const operation of versionsOf(cluster, first, signal)) {
    for (const { type, text } of changesBetween(last, operation)) {
      (type === 'log' && !options.json ? console.log : console.error)(bounded(text, 2000));
    }
    if (isFinished(operation)) return reportVerdict(operation, options);
    last = operation;
  }
  const cancel = ['kubectl', 'patch', 'operation', metadata.name, ...placeOf(metadata, options)].map(shellWord);
  console.error(
    `The Operation goes on. To follow it again: ${followCommand(metadata, options)}\n` +
      `To cancel it: ${cancel.join(' ')} --type merge -p '{"spec":{"cancel":true}}'`,
  );
  process.exitCode = 130;
}

export function followCommand(ref: Ref, choice: KubeconfigChoice): string {
  return ['outrigger', 'follow', ref.name, ...placeOf(ref, choice)].map(shellWord).join(' ');
}

/** The flags that take a suggested command to the same cluster and namespace. */
function placeOf({ namespace = '' }: Ref, { kubeconfig, context }: KubeconfigChoice): string[] {
  const flags = Object.entries({ '-n': namespace, '--kubeconfig': kubeconfig, '--context': context });
  return flags.flatMap(([flag, value]) => (value ? [flag, value] : []));
}

/** Yields the Operation as it is now, until `signal` aborts. It throws if the Operation goes. */
async function* versionsOf(
  cluster: Cluster,
  first: OperationObject,
  signal: AbortSignal,
): AsyncGenerator<OperationObject> {
  const { metadata } = first;
  const kube = cluster.client({ signal });
  const startedAt = Date.now();
  let lastWarning = '';
  const warn = (text: string): void => {
    if (text && text !== lastWarning) console.error(`outrigger: warning: ${oneLine(text)}`);
    lastWarning = text;
  };
  yield first;
  for (;;) {
    await sleepUnlessAborted(POLL_MS, signal);
    let operation: OperationObject | undefined;
    try {
      operation = await readOperation(kube, metadata);
    } catch (error) {
      if (signal.aborted) return;
      if (isStatus(error, 401, 403)) throw new Error(`The Operation goes on, but cannot be read: ${messageOf(error)}`);
      warn(`Trying again after: ${messageOf(error)}`);
      continue;
    }
    if (operation?.metadata.uid !== metadata.uid) {
      throw new Error(`Operation ${metadata.name} was deleted before its verdict could be read.`);
    }
    const isUnseen = !operation.status?.conditions && Date.now() - startedAt > UNSEEN_MS;
    warn(isUnseen ? 'Outrigger has not reconciled this Operation yet. To see why, run: outrigger doctor' : '');
    yield operation;
  }
}

function reportVerdict({ metadata, spec, status }: OperationObject, { json }: FollowOptions): void {
  const { phase, steps = [] } = status as OperationState;
  const { reason, message } = summarizeVerdict({ phase, steps });
  console.error(bounded(`Operation ${metadata.name} ${phase.toLowerCase()}. ${message}`, 10_000));
  if (json) {
    const { namespace, name } = metadata;
    const verdict = { namespace, name, target: spec.target, phase, reason, message, outputs: inputsFrom(steps) };
    console.log(JSON.stringify(verdict, undefined, 2));
  }
  process.exitCode = phase === 'Succeeded' ? 0 : 1;
}
