import { ConfigError, messageOf } from '../../../api/errors.ts';
import { isJsonObject, toJson } from '../../../api/values/json.ts';
import { firstOf, oneLine } from '../../../api/values/text.ts';
import { describeIdentifier, type Identifier, identityOf, isSecret } from '../../../apply/manifests/identity.ts';
import { type Manifest, readManifests } from '../../../apply/manifests/manifest.ts';
import { BYTE_LIMIT, checkRoom, OBJECT_LIMIT, sizeOf } from '../../../apply/status/size-limit.ts';
import { shellWord } from '../../../core/shell.ts';
import type { Located, Warn } from '../../../kube/yaml/read.ts';
import { writeDocument } from '../../../kube/yaml/write.ts';
import { Work, type WorkSpec } from '../../../reconcilers/work/resource.ts';
import type { FileObject } from '../../input/objects.ts';
import { type InputOptions, readInput, warn } from '../../input/objects.ts';

const MAX_SECRETS = 100;
/** For the Work's metadata, and the defaults that the server adds to its spec. */
const OVERHEAD_BYTES = 4000;
/** Plain `kubectl apply` copies the object into an annotation, and those hold no more than this. */
const CLIENT_SIDE_BYTES = 256 * 1024;
/** `kubectl apply --server-side` sends these as they are, and the server's YAML reader refuses or alters them. */
const UNFIT_FOR_APPLY = /[\x7f-\x9f\uFFFE\uFFFF]/;
const MAX_APPLIED_KEY = 1022;

interface Wrapping {
  name: string;
  namespace?: string | undefined;
  cluster?: string | undefined;
  serviceAccount?: string | undefined;
  /** The names of Secrets to ship by `secretsFrom`. */
  secretFrom?: readonly string[] | undefined;
}

type Sound = Extract<Manifest, { draft: object }>;
type SecretSource = WorkSpec['secretsFrom'][number];

export async function work(
  name: string,
  options: InputOptions & Omit<Wrapping, 'name'> & { json?: boolean },
): Promise<void> {
  const wrapped = wrapAsWork(await readInput(options), { ...options, name }, warn);
  process.stdout.write(options.json ? `${toJson(wrapped, 2)}\n` : writeDocument(wrapped));
}

/** Refuses what the Work would fail on, so that the fault is found with its file and line. */
export function wrapAsWork(objects: Iterable<Located<FileObject>>, wrapping: Wrapping, warn: Warn): object {
  const { name, namespace, cluster, serviceAccount, secretFrom = [] } = wrapping;
  const manifests: object[] = [];
  const replaced: Identifier[] = [];
  for (const { value, where } of accepted(objects, namespace ?? '')) {
    const { identifier, draft } = value;
    if (isSecret(identifier) && secretFrom.includes(identifier.name)) {
      replaced.push(identifier);
      continue;
    }
    if (isSecret(identifier) && hasValues(draft)) warn(`${where}: ${exposureOf(identifier)}`);
    if (isUnfitForApply(draft)) {
      warn(
        `${where}: ${describeIdentifier(identifier)} holds a control character or a very long key, which kubectl apply ` +
          '--server-side refuses or alters. Send this Work with plain kubectl apply, or kubectl create or replace.',
      );
    }
    manifests.push(draft);
  }
  const secretsFrom = secretSources(replaced, wrapping);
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

/** Reports several faults at once, but stops reading as soon as the Work is sure to be too large. */
function accepted(objects: Iterable<Located<FileObject>>, home: string): Located<Sound>[] {
  const sound: Located<Sound>[] = [];
  const faults: string[] = [];
  const places = new Map<string, string>();
  const identifiers: Identifier[] = [];
  let used = OVERHEAD_BYTES;
  for (const { value, where } of manifestsAmong(objects)) {
    const title = oneLine(describeIdentifier(value.identifier));
    const identifier = { ...value.identifier, namespace: value.identifier.namespace || home };
    const earlier = places.get(identityOf(identifier));
    if (value.error) faults.push(`${where}: ${title}: ${oneLine(value.error.message.replaceAll('\n', '; '))}`);
    else if (earlier) faults.push(`${where}: ${title} is already at ${earlier}. Remove one of them.`);
    else {
      places.set(identityOf(identifier), where);
      sound.push({ value, where });
      used += sizeOf(value.draft) + 1;
    }
    if (identifiers.push(identifier) > OBJECT_LIMIT || used > BYTE_LIMIT) {
      refuseIfTooLarge(used, identifiers, `${where}: by here the Work is too large.`);
    }
  }
  if (faults.length > 0) throw new ConfigError(firstOf(faults, 10));
  refuseIfTooLarge(used, identifiers, 'The Work is too large.');
  return sound;
}

function refuseIfTooLarge(used: number, identifiers: readonly Identifier[], opening: string): void {
  try {
    checkRoom(used, identifiers);
  } catch (error) {
    throw new ConfigError(`${opening} ${messageOf(error)}`);
  }
}

/** A copy goes where the manifest that it replaces would have gone. */
function secretSources(replaced: Identifier[], { secretFrom, namespace, cluster }: Wrapping): SecretSource[] {
  const sources = [...new Set(secretFrom)].flatMap((name): SecretSource[] => {
    const targets = replaced.filter((each) => each.name === name).map((each) => each.namespace);
    return (targets.length > 0 ? targets : ['']).map((target) => ({
      name,
      ...(target && { targetNamespace: target }),
    }));
  });
  const own = sources.find(({ targetNamespace = namespace }) => targetNamespace === namespace);
  if (own && !cluster) {
    throw new ConfigError(
      `The Secret ${own.name} would be copied onto itself. Add --cluster, or leave it out of both the files and --secret-from.`,
    );
  }
  if (sources.length > MAX_SECRETS) throw new ConfigError('A Work copies at most 100 Secrets. Split it into several.');
  return sources;
}

/** Checked and slimmed by the Work's own code, which also moves a Secret's `stringData` into `data`. */
function* manifestsAmong(objects: Iterable<Located<FileObject>>): Generator<Located<Manifest>> {
  for (const { value, where } of objects) {
    for (const manifest of readManifests([value], () => '')) yield { value: manifest, where };
  }
}

function isUnfitForApply(value: unknown): boolean {
  if (typeof value === 'string') return UNFIT_FOR_APPLY.test(value);
  if (typeof value !== 'object' || value === null) return false;
  return Object.entries(value).some(
    ([key, each]) => key.length > MAX_APPLIED_KEY || isUnfitForApply(key) || isUnfitForApply(each),
  );
}

function hasValues({ data }: Record<string, unknown>): boolean {
  return isJsonObject(data) && Object.values(data).some(Boolean);
}

function exposureOf(secret: Identifier): string {
  return (
    `whoever may read the Work can read the values of ${describeIdentifier(secret)}. To ship it by secretsFrom instead, ` +
    `create it in the Work's namespace, and add --secret-from ${shellWord(secret.name)}.`
  );
}
