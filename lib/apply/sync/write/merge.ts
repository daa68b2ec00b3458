// Works out what a server-side apply would store, for the objects that the server refuses to apply.
// Pure.
import type { Draft, Live } from '../../../api/object.ts';
import { isJsonObject } from '../../../api/values/json.ts';
import { changesBetween } from '../../diff/changes.ts';
import { UNION_FIELDS } from '../../diff/dropped.ts';
import { fieldsOfAll, type ListInfo, membersOf, mergeKeyOf, nonStatusEntriesOf } from '../../diff/managed-fields.ts';
import { type Path, valueAt, withoutPaths, withValue } from '../../paths.ts';

/**
 * A PodDisruptionBudget may have only one of these fields. Each pair is a field and the one that it
 * excludes.
 */
const EXCLUSIVE_BUDGET_FIELDS = [
  ['minAvailable', 'maxUnavailable'],
  ['maxUnavailable', 'minAvailable'],
] as const;

/**
 * The live object without the dropped paths, and with the manifest laid over it. What others have
 * added stays.
 */
export function mergeLocally(live: Live, draft: Draft, dropped: readonly Path[], builtIn: boolean): Live {
  const overlay = (actual: unknown, wanted: unknown, known: unknown, path: Path): unknown => {
    if (isChangedUnion(actual, wanted, path, builtIn)) return wanted;
    if (Array.isArray(actual) && Array.isArray(wanted)) {
      const list = { field: path.at(-1), known, builtIn };
      return mergedList(actual, wanted, list, (item, over, key, index) =>
        overlay(item, over, valueAt(known, [key]), [...path, index]),
      );
    }
    if (!isJsonObject(actual) || !isJsonObject(wanted)) return wanted;
    const fields = Object.entries(wanted).filter(([, value]) => value !== undefined);
    // A map that is owned with no members listed is atomic, as a selector is, and is replaced
    // whole.
    if (known && membersOf(known).length === 0 && fields.length > 0) return wanted;
    const overlaid = fields.map(([name, value]) => [
      name,
      overlay(valueAt(actual, [name]), value, valueAt(known, [`f:${name}`]), [...path, name]),
    ]);
    return { ...actual, ...Object.fromEntries(overlaid) };
  };
  const result = overlay(withoutPaths(live, dropped), draft, fieldsOfAll(nonStatusEntriesOf(live)), []) as Live;
  if (live.kind !== 'PodDisruptionBudget') return result;
  const excluded = EXCLUSIVE_BUDGET_FIELDS.find(([field]) => valueAt(draft, ['spec', field]) !== undefined)?.[1];
  return excluded && valueAt(draft, ['spec', excluded]) === undefined
    ? withValue(result, ['spec', excluded], undefined)
    : result;
}

/**
 * Merges two lists by their merge keys, and keeps the items that only the live list has. A list
 * without merge keys is replaced, and so are the items of a repeated key.
 */
function mergedList(
  actual: unknown[],
  wanted: unknown[],
  list: ListInfo,
  overlay: (actual: unknown, wanted: unknown, key: string, index: number) => unknown,
): unknown[] {
  const keysOf = (items: unknown[]): (string | undefined)[] => items.map((item) => mergeKeyOf(item, list));
  const [theirs, ours] = [keysOf(actual), keysOf(wanted)];
  if (theirs.includes(undefined) || ours.includes(undefined)) return wanted;
  const isSingle = (key: string): boolean =>
    [theirs, ours].every((keys) => keys.indexOf(key) === keys.lastIndexOf(key));
  const result = wanted.map((item, index) => {
    const key = ours[index] ?? '';
    return isSingle(key) ? overlay(actual[theirs.indexOf(key)], item, key, index) : item;
  });
  for (const [index, key] of theirs.entries()) {
    const clashes = list.field === 'ports' && wanted.some((port) => isSamePort(port, actual[index]));
    if (!ours.includes(key) && !clashes) result.splice(index, 0, actual[index]);
  }
  return result;
}

/**
 * Whether a live port is the manifest's port, renumbered by somebody. Keeping both would repeat the
 * name, which is invalid. Two ports without a name match only in a Service, where an unnamed port
 * must be the only one.
 */
function isSamePort(ours: unknown, theirs: unknown): boolean {
  const name = valueAt(ours, ['name']);
  return name === valueAt(theirs, ['name']) && (name !== undefined || valueAt(ours, ['port']) !== undefined);
}

/**
 * Whether the value holds one of several alternatives, such as `value` or `valueFrom`, and differs
 * from the manifest. It is then replaced whole, since a merge could set two alternatives at once.
 */
function isChangedUnion(actual: unknown, wanted: unknown, path: Path, builtIn: boolean): boolean {
  const field = String(path.at(-1));
  const isItem = typeof path.at(-1) === 'number' && ['env', 'volumes'].includes(String(path.at(-2)));
  if (!isItem && !UNION_FIELDS.test(field)) return false;
  const rules = { raw: true, custom: !builtIn, additions: false, isMerged: (): undefined => undefined };
  return changesBetween({ [field]: wanted }, { [field]: actual }, rules).length > 0;
}
