// `outrigger work`: from the objects in some files to a Work that holds them.
import { ConfigError, messageOf } from '../../../api/errors.ts';
import { isJsonObject, toJson } from '../../../api/values/json.ts';
import { describeIdentifier, type Identifier, isSecret } from '../../../apply/manifests/identity.ts';
import { BYTE_LIMIT, checkRoom, OBJECT_LIMIT, sizeOf } from '../../../apply/status/size-limit.ts';
import { shellWord } from '../../../core/shell.ts';
import type { FileObject } from '../../../input/objects.ts';
import type { Located, Warn } from '../../../kube/yaml/read.ts';
import { writeDocument } from '../../../kube/yaml/write.ts';
import { Work, type WorkSpec } from '../../../reconcilers/work/resource.ts';
import { checkManifests, type ValidManifest } from '../../input/manifests.ts';
import { type InputOptions, readInput, warn } from '../../input/objects.ts';

const MAX_SECRETS = 100;
/** Room for the Work's metadata, and for the defaults that the API server adds to its spec. */
const OVERHEAD_BYTES = 4000;
/** Plain `kubectl apply` copies the object into an annotation, and annotations hold this much. */
const CLIENT_SIDE_BYTES = 256 * 1024;
/**
 * `kubectl apply --server-side` sends these characters unescaped, and the API server's YAML parser
 * refuses or alters them.
 */
const UNSAFE_FOR_SERVER_SIDE_APPLY = /[\x7f-\x9f\uFFFE\uFFFF]/;
/** That parser also limits a key to 1,024 characters, including its quotes. */
const MAX_APPLIED_KEY = 1022;

interface WorkChoices {
  name: string;
  namespace?: string | undefined;
  cluster?: string | undefined;
  serviceAccount?: string | undefined;
  /** The Secrets that the Work should copy with `secretsFrom`, and not hold as manifests. */
  secretFrom?: readonly string[] | undefined;
}

type SecretSource = WorkSpec['secretsFrom'][number];

export async function work(
  name: string,
  options: InputOptions & Omit<WorkChoices, 'name'> & { json?: boolean },
): Promise<void> {
  const wrapped = wrapAsWork(await readInput(options), { ...options, name }, warn);
  process.stdout.write(options.json ? `${toJson(wrapped, 2)}\n` : writeDocument(wrapped));
}

/**
 * Builds the Work. Manifests that it would fail on in the cluster are refused here, where the error
 * can name their file and line.
 */
export function wrapAsWork(objects: Iterable<Located<FileObject>>, choices: WorkChoices, warn: Warn): object {
  const { name, namespace, cluster, serviceAccount, secretFrom = [] } = choices;
  const manifests: object[] = [];
  const replaced: Identifier[] = [];
  for (const { value, where } of validManifests(objects, namespace ?? '')) {
    const { identifier, draft } = value;
    if (isSecret(identifier) && secretFrom.includes(identifier.name)) {
      replaced.push(identifier);
      continue;
    }
    if (isSecret(identifier) && hasValues(draft)) warn(`${where}: ${exposureWarning(identifier)}`);
    if (breaksServerSideApply(draft)) {
      warn(
        `${where}: ${describeIdentifier(identifier)} holds a control character or a very long key, which kubectl apply ` +
          '--server-side refuses or alters. Send this Work with plain kubectl apply, or kubectl create or replace.',
      );
    }
    manifests.push(draft);
  }
  const secretsFrom = secretSources(replaced, choices);
  const work = {
    apiVersion: Work.apiVersion,
    kind: Work.kind,
    metadata: { name, namespace },
    spec: { cluster, serviceAccountName: serviceAccount, ...(secretsFrom.length > 0 && { secretsFrom }), manifests },
  };
  if (sizeOf(work) + OVERHEAD_BYTES > CLIENT_SIDE_BYTES) {
    warn('This Work is too large for plain kubectl apply. Use kubectl apply --server-side.');
  }
  return work;
}

/** Stops reading as soon as the Work is sure to be too large. */
function validManifests(objects: Iterable<Located<FileObject>>, defaultNamespace: string): Located<ValidManifest>[] {
  const identifiers: Identifier[] = [];
  let usedBytes = OVERHEAD_BYTES;
  const valid = checkManifests(objects, defaultNamespace, (identifier, draft, where) => {
    if (draft) usedBytes += sizeOf(draft) + 1;
    if (identifiers.push(identifier) > OBJECT_LIMIT || usedBytes > BYTE_LIMIT) {
      refuseIfTooLarge(usedBytes, identifiers, `${where}: by here the Work is too large.`);
    }
  });
  refuseIfTooLarge(usedBytes, identifiers, 'The Work is too large.');
  return valid;
}

function refuseIfTooLarge(usedBytes: number, identifiers: readonly Identifier[], opening: string): void {
  try {
    checkRoom(usedBytes, identifiers);
  } catch (error) {
    throw new ConfigError(`${opening} ${messageOf(error)}`);
  }
}

/** The entries of `secretsFrom`. Each copy goes to the namespace of the manifest that it replaces. */
function secretSources(replaced: Identifier[], { secretFrom, namespace, cluster }: WorkChoices): SecretSource[] {
  const sources = [...new Set(secretFrom)].flatMap((name): SecretSource[] => {
    const targets = replaced.filter((each) => each.name === name).map((each) => each.namespace);
    return (targets.length > 0 ? targets : ['']).map((target) => ({
      name,
      ...(target && { targetNamespace: target }),
    }));
  });
  const ontoItself = sources.find(({ targetNamespace = namespace }) => targetNamespace === namespace);
  if (ontoItself && !cluster) {
    throw new ConfigError(
      `The Secret ${ontoItself.name} would be copied onto itself. Add --cluster, or leave it out of both the files and --secret-from.`,
    );
  }
  if (sources.length > MAX_SECRETS) throw new ConfigError('A Work copies at most 100 Secrets. Split it into several.');
  return sources;
}

function breaksServerSideApply(value: unknown): boolean {
  if (typeof value === 'string') return UNSAFE_FOR_SERVER_SIDE_APPLY.test(value);
  if (typeof value !== 'object' || value === null) return false;
  return Object.entries(value).some(
    ([key, each]) => key.length > MAX_APPLIED_KEY || breaksServerSideApply(key) || breaksServerSideApply(each),
  );
}

function hasValues({ data }: Record<string, unknown>): boolean {
  return isJsonObject(data) && Object.values(data).some(Boolean);
}

function exposureWarning(secret: Identifier): string {
  return (
    `whoever may read the Work can read the values of ${describeIdentifier(secret)}. To copy it with secretsFrom instead, ` +
    `create it in the Work's namespace, and add --secret-from ${shellWord(secret.name)}.`
  );
}
