// `outrigger run`, which creates the Operation in a file and then follows it.
import { ConfigError, isStatus, messageOf } from '../../../api/errors.ts';
import type { Metadata } from '../../../api/object.ts';
import { isJsonObject, type JsonObject } from '../../../api/values/json.ts';
import { readDefaultNamespace } from '../../../kube/auth/kubeconfig.ts';
import { Operation, type OperationObject } from '../../../reconcilers/operation/resource.ts';
import { NO_OPERATIONS } from '../../../worker/worker.ts';
import { UsageError } from '../../arguments.ts';
import { type InputOptions, readInput } from '../../input/objects.ts';
import { connect, type FollowOptions, followCommand, followToVerdict } from './follow.ts';

export interface RunOptions extends FollowOptions, InputOptions {
  target?: string;
  name?: string;
}

type OperationDraft = { metadata: Metadata & { generateName?: string }; spec: JsonObject };

export async function run(options: RunOptions): Promise<void> {
  const draft = await readDraft(options);
  using connected = await connect(options);
  const { cluster } = connected;
  // A misspelt `always` or `timeout` must be refused, where our own kinds otherwise only warn.
  const created = await cluster
    .client()
    .create<unknown>(Operation, draft, { fieldValidation: 'Strict' })
    .catch(async (error: unknown) => {
      if (await cluster.provesUnserved(error, Operation, AbortSignal.timeout(30_000))) {
        throw new ConfigError(NO_OPERATIONS);
      }
      if (!isStatus(error, 409)) throw new Error(`The Operation could not be created: ${messageOf(error)}`);
      throw new ConfigError(
        `Operation ${draft.metadata.name} exists already, so nothing was started. To start another, give --name, or ` +
          `use metadata.generateName in the file. To see that one: ${followCommand(draft.metadata, options)}`,
      );
    });
  await followToVerdict(cluster, created as OperationObject, options);
}

async function readDraft(options: RunOptions): Promise<OperationDraft> {
  const [first, second] = await readInput(options);
  if (second) throw new ConfigError(`${second.where}: this is a second object. Give one Operation, and nothing else.`);
  if (first?.value.kind !== Operation.kind || first.value.apiVersion !== Operation.apiVersion) {
    throw new ConfigError(`${first?.where}: this is not an Operation of ${Operation.apiVersion}.`);
  }
  const { metadata: written, spec, status: _, ...rest } = first.value;
  if (!isJsonObject(spec)) throw new ConfigError(`${first.where}: this has no spec. Add its target and steps.`);
  // The file may be a saved copy of an earlier Operation, so what the server set there is left behind.
  const { name, generateName, namespace, labels, annotations, ownerReferences } = (written ?? {}) as Partial<
    OperationDraft['metadata']
  >;
  if (options.namespace && namespace && options.namespace !== namespace) {
    throw new UsageError(`The file names the namespace ${namespace}, and -n names ${options.namespace}. Drop one.`);
  }
  const metadata = {
    // The API server takes an empty name for none, and then uses `generateName`.
    name: options.name ?? name ?? '',
    generateName: generateName ?? (options.name || name ? undefined : 'operation-'),
    namespace: options.namespace ?? namespace ?? readDefaultNamespace(options),
    labels,
    annotations,
    ownerReferences,
  };
  return { ...rest, metadata, spec: { ...spec, target: options.target ?? spec.target } };
}
