// From a Work's `spec.manifests` to the objects that a pass works on.
//
// This file unpacks lists and validates each manifest, and `server-fields.ts` strips what a cluster
// wrote into it. `patches.ts` changes manifests before that, and `timing.ts` reads their waves and
// hooks. `plan.ts` then asks the cluster about each kind, and sorts the objects by wave and by
// `order.ts`. A broken manifest is never thrown: it stays in the list with its error, so that the
// others are still applied.
import * as z from 'zod';
import { API_VERSION, DNS_LABEL, type Draft, splitApiVersion } from '../../api/object.ts';
import { isJsonObject, type JsonObject } from '../../api/values/json.ts';
import { bounded, describeIssues } from '../../api/values/text.ts';
import { PermanentObjectError } from '../errors.ts';
import { valueAt, withValue } from '../paths.ts';
import { propagationOf } from './annotations.ts';
import { type Identifier, isSecret } from './identity.ts';
import { withoutServerFields } from './server-fields.ts';
import { hasHookAnnotation, type Timing, timingOf } from './timing.ts';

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

/** A manifest as it was written, which is not a list. */
export interface PlacedManifest {
  /** Where it stands in the spec, such as `spec.manifests[2].items[0]`. */
  place: string;
  raw: JsonObject;
}

/**
 * One object of a Work's content. Its namespace is as written, since only the cluster can say
 * whether its kind has one.
 */
export type Manifest = { place: string; identifier: Identifier } & (
  | ({ draft: Draft & { apiVersion: string }; error?: undefined } & Timing)
  | { draft?: undefined; error: PermanentObjectError; isHook: boolean }
);

/**
 * Unpacks lists, validates each object, and removes what a server wrote. `placeOf` names an entry
 * in messages.
 */
export function readManifests(raw: readonly unknown[], placeOf?: (index: number) => string): Manifest[] {
  return unpackLists(raw, placeOf).map(readManifest);
}

export function unpackLists(
  entries: readonly unknown[],
  placeOf: (index: number) => string = (index) => `spec.manifests[${index}]`,
): PlacedManifest[] {
  return entries.flatMap((entry, index) => {
    const raw = isJsonObject(entry) ? entry : {};
    const items = itemsOfList(raw);
    return items ? unpackLists(items, (item) => `${placeOf(index)}.items[${item}]`) : { place: placeOf(index), raw };
  });
}

/** The objects that these manifests name, broken or not. */
export function identifiersIn(entries: readonly unknown[]): Identifier[] {
  return unpackLists(entries.filter(isJsonObject)).map(({ raw }) => identify(raw));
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

export function readManifest({ raw, place }: PlacedManifest): Manifest {
  const identifier = identify(raw);
  const annotations = valueAt(raw, ['metadata', 'annotations']);
  const isHook = isJsonObject(annotations) && hasHookAnnotation(annotations);
  try {
    const cleaned = withoutServerFields(raw, identifier);
    // A hook may have only a `generateName`. It is given a name for each run.
    const prefix = isHook && !identifier.name ? valueAt(raw, ['metadata', 'generateName']) : undefined;
    const named = prefix ? withValue(cleaned, ['metadata', 'name'], prefix) : cleaned;
    const parsed = (isSecret(identifier) ? secretSchema : manifestSchema).safeParse(named);
    if (!parsed.success) throw new PermanentObjectError('InvalidManifest', describeIssues(parsed.error.issues, place));
    const valid = cleaned as Draft & { apiVersion: string };
    // This throws for a misspelt policy now, and not only when the object is to be deleted.
    propagationOf(valid.metadata, 'Background');
    const draft = isSecret(identifier) ? withoutStringData(valid) : valid;
    return { place, identifier: identify(named), draft, ...timingOf(valid.metadata.annotations) };
  } catch (error) {
    if (error instanceof PermanentObjectError) return { place, identifier, error, isHook };
    throw error;
  }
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
export function identify({ apiVersion, kind, metadata }: Record<string, unknown>): Identifier {
  const textOf = (value: unknown): string => (typeof value === 'string' ? bounded(value, 300) : '');
  const { namespace, name } = (metadata ?? {}) as Record<string, unknown>;
  return {
    ...splitApiVersion(textOf(apiVersion)),
    kind: textOf(kind),
    namespace: textOf(namespace),
    name: textOf(name),
  };
}
