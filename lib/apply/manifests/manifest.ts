// From a Work's `spec.manifests` to the objects that a pass works on.
//
// This file unpacks lists and validates each manifest, and `server-fields.ts` strips what a cluster
// wrote into it. `plan.ts` then asks the cluster about each kind, and sorts the objects by
// `order.ts`. A broken manifest is never thrown: it stays in the list with its error, so that the
// others are still applied.
import * as z from 'zod';
import { API_VERSION, DNS_LABEL, type Draft, splitApiVersion } from '../../api/object.ts';
import { isJsonObject, type JsonObject } from '../../api/values/json.ts';
import { bounded, describeIssues } from '../../api/values/text.ts';
import { PermanentObjectError } from '../errors.ts';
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

/**
 * A manifest with one of these annotations is refused. Outrigger's first release refused only
 * Helm's hooks, so an Argo CD hook may already be in the cluster.
 */
const HOOKS = [
  { annotation: 'helm.sh/hook', reason: 'HelmHook', tool: 'Helm', title: 'a Helm hook', wasAccepted: false },
  {
    annotation: 'argocd.argoproj.io/hook',
    reason: 'ArgoHook',
    tool: 'Argo CD',
    title: 'an Argo CD hook',
    wasAccepted: true,
  },
] as const;

/**
 * One object of `spec.manifests`. Its namespace is as written, since only the cluster can say
 * whether its kind has one. A manifest with an error also has a `legacyDraft` if the first release
 * would have applied it.
 */
export type Manifest = {
  /** Where it stands in the spec, such as `spec.manifests[2].items[0]`. */
  place: string;
  identifier: Identifier;
} & (
  | { draft: Draft & { apiVersion: string }; error?: undefined }
  | { draft?: undefined; error: PermanentObjectError; legacyDraft?: Draft & { apiVersion: string } }
);

/**
 * Unpacks lists, validates each object, and removes what a server wrote. `placeOf` names an entry
 * in messages.
 */
export function readManifests(
  raw: readonly unknown[],
  placeOf: (index: number) => string = (index) => `spec.manifests[${index}]`,
): Manifest[] {
  return raw.flatMap((entry, index) => {
    const manifest = isJsonObject(entry) ? entry : {};
    const items = itemsOfList(manifest);
    return items
      ? readManifests(items, (item) => `${placeOf(index)}.items[${item}]`)
      : readManifest(manifest, placeOf(index));
  });
}

/** The objects that these manifests name, broken or not. */
export function identifiersIn(raw: readonly unknown[]): Identifier[] {
  return raw.filter(isJsonObject).flatMap((manifest) => {
    const items = itemsOfList(manifest);
    return items ? identifiersIn(items) : identify(manifest);
  });
}

/**
 * The items of a list, or undefined if the manifest is not one. A typed list from the API, such as
 * a `ConfigMapList`, omits its items' kind, so that is filled in. A custom resource whose kind ends
 * in `List` is told apart by having a name.
 */
export function itemsOfList(manifest: JsonObject): unknown[] | undefined {
  const { apiVersion, items = null } = manifest;
  const { kind, name } = identify(manifest);
  if (kind === 'List' && items === null) return [];
  if (!Array.isArray(items) || !(kind === 'List' || (kind.endsWith('List') && !name))) return undefined;
  const implied = kind === 'List' ? {} : { apiVersion, kind: kind.slice(0, -'List'.length) };
  return items.map((item) => (isJsonObject(item) ? { ...implied, ...item } : item));
}

function readManifest(raw: JsonObject, place: string): Manifest {
  const identifier = identify(raw);
  try {
    const cleaned = withoutServerFields(raw, identifier);
    const hook = findHook(cleaned);
    const parsed = (isSecret(identifier) ? secretSchema : manifestSchema).safeParse(cleaned);
    // A hook often has only a `generateName`. The error is about the hook, since giving it a name
    // would not help.
    if (!parsed.success)
      throw hook?.error ?? new PermanentObjectError('InvalidManifest', describeIssues(parsed.error.issues, place));
    if (hook && !hook.wasAccepted) throw hook.error;
    const valid = cleaned as Draft & { apiVersion: string };
    // This throws for a misspelt policy now, and not only when the object is to be deleted.
    propagationOf(valid.metadata, 'Background');
    const draft = isSecret(identifier) ? withoutStringData(valid) : valid;
    return hook ? { place, identifier, error: hook.error, legacyDraft: draft } : { place, identifier, draft };
  } catch (error) {
    if (error instanceof PermanentObjectError) return { place, identifier, error };
    throw error;
  }
}

function findHook(manifest: JsonObject): { error: PermanentObjectError; wasAccepted: boolean } | undefined {
  for (const { annotation, reason, tool, title, wasAccepted } of HOOKS) {
    const phase = valueAt(manifest, ['metadata', 'annotations', annotation]);
    if (phase === undefined) continue;
    // The message must not advise removing the annotation: a hook that cleans up after an uninstall
    // would then run at once.
    const error = new PermanentObjectError(
      reason,
      `it is ${title} (${bounded(String(phase), 100)}), which only ${tool} can run at the right moment. ` +
        'Leave it out of the manifests. If the app needs what it does, run it yourself at that moment: ' +
        'applied like any object, it would run now.',
    );
    return { error, wasAccepted };
  }
  return undefined;
}

/**
 * Moves a Secret's `stringData` into `data`. The server does not track who set a key of
 * `stringData`, so a key that the manifest drops would otherwise stay in the Secret. Line breaks in
 * base64 values are removed too, as the server removes them.
 */
function withoutStringData<Secret extends Draft>({ stringData, ...secret }: Secret): Secret {
  const plain = Object.entries(stringData ?? {}).map(([key, value]) => [
    key,
    Buffer.from(String(value)).toString('base64'),
  ]);
  const wrapped = Object.entries(secret.data ?? {}).map(([key, value]) => [key, String(value).replace(/[\r\n]/g, '')]);
  const data = [...wrapped, ...plain];
  return { ...secret, ...(data.length > 0 && { data: Object.fromEntries(data) }) } as Secret;
}

/** Names the object as far as possible, even if the manifest is broken. */
function identify({ apiVersion, kind, metadata }: Record<string, unknown>): Identifier {
  const textOf = (value: unknown): string => (typeof value === 'string' ? bounded(value, 300) : '');
  const { namespace, name } = (metadata ?? {}) as Record<string, unknown>;
  return {
    ...splitApiVersion(textOf(apiVersion)),
    kind: textOf(kind),
    namespace: textOf(namespace),
    name: textOf(name),
  };
}
