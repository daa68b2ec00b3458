import * as z from 'zod';
import { PermanentError } from '../../api/errors.ts';
import { API_VERSION, DNS_LABEL, type Draft, splitApiVersion } from '../../api/object.ts';
import { isJsonObject, type JsonObject } from '../../api/values/json.ts';
import { bounded, describeIssues } from '../../api/values/text.ts';
import { valueAt } from '../paths.ts';
import { propagationOf } from './annotations.ts';
import { type Identifier, isSecret } from './identity.ts';
import { withoutServerFields } from './server-fields.ts';

const text = z.string({
  error: ({ input }) => (input === undefined || input === null ? 'is missing' : 'must be a string; quote it'),
});
const strings = z.record(z.string(), text).nullish();

const manifestSchema = z.looseObject({
  apiVersion: text.max(300).regex(API_VERSION, 'must be like v1 or apps/v1'),
  kind: text.max(63).regex(/^[A-Za-z][A-Za-z0-9-]*$/, 'must be one word, like Deployment'),
  metadata: z.looseObject(
    {
      name: text.max(253).regex(/^(?!\.{1,2}$)[^/%]+$/, 'is not a valid name'),
      namespace: text
        .max(63)
        .refine((name) => name === '' || DNS_LABEL.test(name), 'is not a valid namespace')
        .nullish(),
      labels: strings,
      annotations: strings,
    },
    { error: 'is missing' },
  ),
});

const secretSchema = manifestSchema.extend({ data: strings, stringData: strings });

const HOOKS = [
  { annotation: 'helm.sh/hook', reason: 'HelmHook', tool: 'Helm', title: 'a Helm hook' },
  { annotation: 'argocd.argoproj.io/hook', reason: 'ArgoHook', tool: 'Argo CD', title: 'an Argo CD hook' },
];

/** One object of `spec.manifests`. Its namespace is as written: whether it needs one is for the cluster to say. */
export type Manifest = {
  /** Such as `spec.manifests[2].items[0]`. */
  place: string;
  identifier: Identifier;
} & (
  | { draft: Draft & { apiVersion: string }; error?: undefined }
  | { draft?: undefined; error: PermanentError; tolerated?: Draft & { apiVersion: string } }
);

/** Unpacks lists, checks each object, and takes out what a server wrote. `placeOf` names an entry in messages. */
export function readManifests(
  raw: readonly unknown[],
  placeOf: (index: number) => string = (index) => `spec.manifests[${index}]`,
): Manifest[] {
  return raw.flatMap((entry, index) => {
    const manifest = isJsonObject(entry) ? entry : {};
    const items = itemsOfList(manifest);
    return items ? readManifests(items, (item) => `${placeOf(index)}.items[${item}]`) : read(manifest, placeOf(index));
  });
}

/** The objects that these manifests name, broken or not. */
export function identifiersIn(raw: readonly unknown[]): Identifier[] {
  return raw.filter(isJsonObject).flatMap((manifest) => {
    const items = itemsOfList(manifest);
    return items ? identifiersIn(items) : identify(manifest);
  });
}

/** A `ConfigMapList` from the API leaves its items' kind out. A custom kind that ends in List has a name. */
export function itemsOfList(manifest: JsonObject): unknown[] | undefined {
  const { apiVersion, items = null } = manifest;
  const { kind, name } = identify(manifest);
  if (kind === 'List' && items === null) return [];
  if (!Array.isArray(items) || !(kind === 'List' || (kind.endsWith('List') && !name))) return undefined;
  const implied = kind === 'List' ? {} : { apiVersion, kind: kind.slice(0, -'List'.length) };
  return items.map((item) => (isJsonObject(item) ? { ...implied, ...item } : item));
}

function read(raw: JsonObject, place: string): Manifest {
  const identifier = identify(raw);
  try {
    const slim = withoutServerFields(raw, identifier);
    const hook = refusalOfHook(slim);
    const parsed = (isSecret(identifier) ? secretSchema : manifestSchema).safeParse(slim);
    // A hook often has only a `generateName`, and giving it a name would not help.
    if (!parsed.success)
      throw hook ?? new PermanentError('InvalidManifest', describeIssues(parsed.error.issues, place));
    if (hook?.reason === 'HelmHook') throw hook;
    const draft = slim as Draft & { apiVersion: string };
    propagationOf(draft.metadata, 'Background');
    const sound = isSecret(identifier) ? withoutStringData(draft) : draft;
    return hook ? { place, identifier, error: hook, tolerated: sound } : { place, identifier, draft: sound };
  } catch (error) {
    if (error instanceof PermanentError) return { place, identifier, error };
    throw error;
  }
}

function refusalOfHook(manifest: JsonObject): PermanentError | undefined {
  for (const { annotation, reason, tool, title } of HOOKS) {
    const phase = valueAt(manifest, ['metadata', 'annotations', annotation]);
    if (phase === undefined) continue;
    // Removing the annotation is no way out: a hook that cleans up after a deletion would run at once.
    return new PermanentError(
      reason,
      `it is ${title} (${bounded(String(phase), 100)}), which only ${tool} can run at the right moment. ` +
        'Leave it out of the manifests. If the app needs what it does, run it yourself at that moment: ' +
        'applied like any object, it would run now.',
    );
  }
  return undefined;
}

/** The server does not track who set a key of `stringData`, so one that is dropped would stay in the Secret. */
function withoutStringData<Secret extends Draft>({ stringData, ...secret }: Secret): Secret {
  const plain = Object.entries(stringData ?? {}).map(([key, value]) => [
    key,
    Buffer.from(String(value)).toString('base64'),
  ]);
  const wrapped = Object.entries(secret.data ?? {}).map(([key, value]) => [key, String(value).replace(/[\r\n]/g, '')]);
  const data = [...wrapped, ...plain];
  return { ...secret, ...(data.length > 0 && { data: Object.fromEntries(data) }) } as Secret;
}

/** As much as can be told, even of a broken manifest. */
function identify({ apiVersion, kind, metadata }: Record<string, unknown>): Identifier {
  const word = (value: unknown): string => (typeof value === 'string' ? bounded(value, 300) : '');
  const { namespace, name } = (metadata ?? {}) as Record<string, unknown>;
  return { ...splitApiVersion(word(apiVersion)), kind: word(kind), namespace: word(namespace), name: word(name) };
}
