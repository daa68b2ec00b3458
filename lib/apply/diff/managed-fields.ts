// Reads and builds `metadata.managedFields`, the server's record of which field manager set which
// field.
//
// Each entry holds a field set: a tree whose keys name a field (`f:replicas`), a list item by its
// merge keys (`k:{"name":"web"}`) or a list item by its value (`v:"a"`). The key `.` stands for the
// node itself, and the other keys are called its members here.

import { isDeepStrictEqual } from 'node:util';
import type { Live, ManagedFields } from '../../api/object.ts';
import { fromJson, isJsonObject, type JsonObject, toJson } from '../../api/values/json.ts';
import { type Path, valueAt } from '../paths.ts';

export type FieldSet = JsonObject;

/** The lists of built-in kinds that are merged by the items' names. */
const MERGED_BY_NAME = /^(containers|initContainers|env|volumes|imagePullSecrets|secrets|webhooks|resourceClaims)$/;

/** The keys of what the set holds below its own node. */
export function membersOf(set: unknown): string[] {
  return isJsonObject(set) ? Object.keys(set).filter((key) => key !== '.') : [];
}

/**
 * The field name or list indexes in `value` that a member's key refers to. There are several if a
 * list repeats the merge key, and none if `value` lacks the member.
 */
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

/** The part of the set for a path in `value`, or undefined if the set does not hold that path. */
export function subsetAt(set: unknown, value: unknown, [step, ...rest]: Path): FieldSet | undefined {
  if (step === undefined) return isJsonObject(set) ? set : undefined;
  const key = memberKeyOf(set, value, step);
  return key === undefined ? undefined : subsetAt(valueAt(set, [key]), valueAt(value, [step]), rest);
}

/**
 * The set without a path in `value` and everything below it. It returns the same object if the set
 * never held the path.
 */
export function withoutField(set: FieldSet, value: unknown, [step, ...rest]: Path): FieldSet {
  const key = step === undefined ? undefined : memberKeyOf(set, value, step);
  if (step === undefined || key === undefined) return set;
  const { [key]: inner, ...others } = set;
  const left = rest.length > 0 ? withoutField(inner as FieldSet, valueAt(value, [step]), rest) : {};
  if (left === inner) return set;
  // A node with no members would mean owning its whole value, so it is removed too.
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
export interface ListInfo {
  field: unknown;
  /**
   * The field set that all managers together hold for this list. Its keys show how the list is
   * merged.
   */
  known: unknown;
  builtIn: boolean;
}

/**
 * The key of an item in a list that the server merges item by item. Undefined if it replaces the
 * list whole.
 */
export function mergeKeyOf(item: unknown, { field, known, builtIn }: ListInfo): string | undefined {
  const [sample] = membersOf(known);
  if (sample?.startsWith('v:') || field === 'finalizers') return `v:${toJson(item)}`;
  let names: string[] | undefined;
  if (sample) names = Object.keys(fromJson<JsonObject>(sample.slice(2)));
  else if (!known && builtIn) names = builtInMergeKeys(field, item);
  if (!names) return undefined;
  const keys = names.map((name) => [name, valueAt(item, [name]) ?? (name === 'protocol' ? 'TCP' : undefined)]);
  return `k:${toJson(Object.fromEntries(keys))}`;
}

function builtInMergeKeys(field: unknown, item: unknown): string[] | undefined {
  if (field === 'volumeMounts') return ['mountPath'];
  if (field === 'ports' && valueAt(item, ['containerPort'])) return ['containerPort', 'protocol'];
  return MERGED_BY_NAME.test(String(field)) ? ['name'] : undefined;
}

/**
 * The set that an apply of `value` would have been recorded with. `known` is what all managers hold
 * at present.
 */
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

export interface FieldOwner {
  manager: string;
  /** The manager owns an enclosing value that the server only replaces whole. */
  atomic: boolean;
  /** The value at the path is a list that the server merges item by item. */
  merged: boolean;
}

/**
 * The managers under which people write by hand, and the one that the server makes up for an object
 * that had no `managedFields`.
 */
export const MANUAL_TOOLS = /^(kubectl(-.*)?|helm|before-first-apply)$/i;

/** The managers that own the path, something below it, or an atomic value that encloses it. */
export function ownersOf(object: Live, path: Path): FieldOwner[] {
  return nonStatusEntriesOf(object).flatMap(({ manager = '', fieldsV1 = {} }) => {
    let node: unknown = fieldsV1;
    for (const [depth, step] of path.entries()) {
      if (!isJsonObject(node)) return [];
      if (depth > 0 && Object.keys(node).length === 0) return { manager, atomic: true, merged: false };
      const key = memberKeyOf(node, valueAt(object, path.slice(0, depth)), step);
      node = key === undefined ? undefined : node[key];
    }
    if (!isJsonObject(node)) return [];
    return { manager, atomic: false, merged: membersOf(node).some((key) => !key.startsWith('f:')) };
  });
}

/** The entries of `managedFields`, without those of the status subresource. */
export function nonStatusEntriesOf({ metadata }: Live): ManagedFields[] {
  return (metadata.managedFields ?? []).filter(({ subresource }) => subresource !== 'status');
}

/** What one manager holds, and what all the others hold. */
export function splitOwnedFields(object: Live, manager: string): { ours: FieldSet; theirs: FieldSet } {
  const { ours = [], theirs = [] } = Object.groupBy(nonStatusEntriesOf(object), (entry) =>
    entry.manager === manager ? 'ours' : 'theirs',
  );
  return { ours: fieldsOfAll(ours), theirs: fieldsOfAll(theirs) };
}
