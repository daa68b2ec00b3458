// The notation of `metadata.managedFields`. A set is a tree whose keys name a field (`f:replicas`), a list item by its
// merge keys (`k:{"name":"web"}`) or a list item by its value (`v:"a"`). The key `.` stands for the node itself.
import { isDeepStrictEqual } from 'node:util';
import type { ManagedFields } from '../../api/object.ts';
import { fromJson, isJsonObject, type JsonObject, toJson } from '../../api/values/json.ts';
import { type Path, valueAt } from '../paths.ts';

export type FieldSet = JsonObject;

/** The lists of built-in kinds that are merged by the items' names. */
const MERGED_BY_NAME = /^(containers|initContainers|env|volumes|imagePullSecrets|secrets|webhooks|resourceClaims)$/;

/** The keys of what the set holds below its own node. */
export function membersOf(set: unknown): string[] {
  return isJsonObject(set) ? Object.keys(set).filter((key) => key !== '.') : [];
}

/** Where in `value` the member is. A key that the list repeats has several places, and one that it lacks has none. */
export function stepsOf(key: string, value: unknown): (string | number)[] {
  const name = key.slice(2);
  if (key.startsWith('f:')) return isJsonObject(value) && valueAt(value, [name]) !== undefined ? [name] : [];
  if (!Array.isArray(value)) return [];
  const named = fromJson(name);
  return value.flatMap((item, index) =>
    (key.startsWith('v:') ? isDeepStrictEqual(named, item) : hasKeys(item, named as JsonObject)) ? index : [],
  );
}

/** A manifest may leave out a merge key that the server fills in, such as a port's protocol. */
function hasKeys(item: unknown, keys: JsonObject): boolean {
  return Object.entries(keys).every(
    ([name, value]) => (valueAt(item, [name]) ?? (name === 'protocol' ? 'TCP' : value)) === value,
  );
}

/** The key under which the set holds that field or item of `value`, if it does. */
export function memberKeyOf(set: unknown, value: unknown, step: string | number): string | undefined {
  if (!Array.isArray(value)) return valueAt(set, [`f:${step}`]) ? `f:${step}` : undefined;
  const item = value[Number(step)];
  return item === undefined ? undefined : membersOf(set).find((key) => stepsOf(key, [item]).length > 0);
}

/** The part of the set for a place in `value`. */
export function subsetAt(set: unknown, value: unknown, [step, ...rest]: Path): FieldSet | undefined {
  if (step === undefined) return isJsonObject(set) ? set : undefined;
  const key = memberKeyOf(set, value, step);
  return key === undefined ? undefined : subsetAt(valueAt(set, [key]), valueAt(value, [step]), rest);
}

/** The set without a place in `value` and all that is below it. It is the same object if it never had the place. */
export function withoutField(set: FieldSet, value: unknown, [step, ...rest]: Path): FieldSet {
  const key = step === undefined ? undefined : memberKeyOf(set, value, step);
  if (step === undefined || key === undefined) return set;
  const { [key]: inner, ...others } = set;
  const left = rest.length > 0 ? withoutField(inner as FieldSet, valueAt(value, [step]), rest) : {};
  if (left === inner) return set;
  // A node that is left with no members would read as a claim on its whole value.
  return membersOf(left).length > 0 ? { ...others, [key]: left } : others;
}

/** All the fields of these entries, as one set. */
export function fieldsOfAll(entries: readonly Pick<ManagedFields, 'fieldsV1'>[]): FieldSet {
  const union = (a: JsonObject, b: JsonObject): JsonObject => {
    const both = { ...a, ...b };
    for (const key of Object.keys(a)) {
      const [left, right] = [a[key], b[key]];
      if (!isJsonObject(left) || !isJsonObject(right)) continue;
      // An empty set stands for the field itself, which beside children is written as a dot.
      const lone = [left, right].filter((set) => Object.keys(set).length === 0).length === 1;
      both[key] = { ...union(left, right), ...(lone && { '.': {} }) };
    }
    return both;
  };
  return entries.reduce<JsonObject>((all, { fieldsV1 = {} }) => union(all, fieldsV1), {});
}

/** A list, and what is known of how the server merges it. */
export interface ListPlace {
  field: unknown;
  /** What any manager holds of this list. */
  known: unknown;
  builtIn: boolean;
}

/** The key of an item in a list that the server merges item by item. Undefined if it replaces the list whole. */
export function mergeKeyOf(item: unknown, { field, known, builtIn }: ListPlace): string | undefined {
  const [sample] = membersOf(known);
  if (sample?.startsWith('v:') || field === 'finalizers') return `v:${toJson(item)}`;
  const names = sample
    ? Object.keys(fromJson<JsonObject>(sample.slice(2)))
    : !known && builtIn && usualKeys(field, item);
  if (!names) return undefined;
  const keys = names.map((name) => [name, valueAt(item, [name]) ?? (name === 'protocol' ? 'TCP' : undefined)]);
  return `k:${toJson(Object.fromEntries(keys))}`;
}

function usualKeys(field: unknown, item: unknown): string[] | undefined {
  if (field === 'volumeMounts') return ['mountPath'];
  if (field === 'ports' && valueAt(item, ['containerPort'])) return ['containerPort', 'protocol'];
  return MERGED_BY_NAME.test(String(field)) ? ['name'] : undefined;
}

/** The set that an apply of `value` would have been recorded with. `known` is what all managers hold at present. */
export function fieldSetOf(value: unknown, known: unknown, builtIn: boolean, field?: unknown): FieldSet {
  const member = (key: string, inner: unknown, name?: string): FieldSet =>
    fieldSetOf(inner, valueAt(known, [key]), builtIn, name);
  if (isJsonObject(value)) {
    const present = Object.entries(value).filter(([, inner]) => inner !== undefined);
    return Object.fromEntries(present.map(([name, inner]) => [`f:${name}`, member(`f:${name}`, inner, name)]));
  }
  const items = (Array.isArray(value) ? value : []).flatMap((item) => {
    const key = mergeKeyOf(item, { field, known, builtIn });
    return key === undefined ? [] : [[key, key.startsWith('k:') ? { '.': {}, ...member(key, item) } : {}]];
  });
  return Object.fromEntries(items);
}
