// What an apply would store, worked out here, for the objects that the server will not apply. Pure.
import type { Draft, Live } from '../../../api/object.ts';
import { isJsonObject } from '../../../api/values/json.ts';
import { changesBetween } from '../../diff/changes.ts';
import { UNION_FIELDS } from '../../diff/dropped.ts';
import { nonStatusEntriesOf } from '../../diff/field-owners.ts';
import { fieldsOfAll, type ListPlace, membersOf, mergeKeyOf } from '../../diff/managed-fields.ts';
import { type Path, valueAt, withoutPaths, withValue } from '../../paths.ts';

/** A disruption budget has one or the other. */
const RIVALS = [
  ['minAvailable', 'maxUnavailable'],
  ['maxUnavailable', 'minAvailable'],
] as const;

/** The live object without the dropped places, and with the manifest laid over it. What others have added stays. */
export function merged(live: Live, draft: Draft, dropped: readonly Path[], builtIn: boolean): Live {
  const overlay = (actual: unknown, wanted: unknown, known: unknown, path: Path): unknown => {
    if (isChangedChoice(actual, wanted, path, builtIn)) return wanted;
    if (Array.isArray(actual) && Array.isArray(wanted)) {
      const list = { field: path.at(-1), known, builtIn };
      return mergedList(actual, wanted, list, (item, over, key, index) =>
        overlay(item, over, valueAt(known, [key]), [...path, index]),
      );
    }
    if (!isJsonObject(actual) || !isJsonObject(wanted)) return wanted;
    const fields = Object.entries(wanted).filter(([, value]) => value !== undefined);
    // Managers hold a map such as a selector only as a whole.
    if (known && membersOf(known).length === 0 && fields.length > 0) return wanted;
    const laid = fields.map(([name, value]) => [
      name,
      overlay(valueAt(actual, [name]), value, valueAt(known, [`f:${name}`]), [...path, name]),
    ]);
    return { ...actual, ...Object.fromEntries(laid) };
  };
  const result = overlay(withoutPaths(live, dropped), draft, fieldsOfAll(nonStatusEntriesOf(live)), []) as Live;
  if (live.kind !== 'PodDisruptionBudget') return result;
  const rival = RIVALS.find(([field]) => valueAt(draft, ['spec', field]) !== undefined)?.[1];
  return rival && valueAt(draft, ['spec', rival]) === undefined
    ? withValue(result, ['spec', rival], undefined)
    : result;
}

function mergedList(
  actual: unknown[],
  wanted: unknown[],
  list: ListPlace,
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

/** A port that somebody has given another number keeps its name. Only a Service's one and only port may have none. */
function isSamePort(ours: unknown, theirs: unknown): boolean {
  const name = valueAt(ours, ['name']);
  return name === valueAt(theirs, ['name']) && (name !== undefined || valueAt(ours, ['port']) !== undefined);
}

/** Where one of several fields may be set, as `value` or `valueFrom`, the merge of ours and theirs would be invalid. */
function isChangedChoice(actual: unknown, wanted: unknown, path: Path, builtIn: boolean): boolean {
  const field = String(path.at(-1));
  const isItem = typeof path.at(-1) === 'number' && ['env', 'volumes'].includes(String(path.at(-2)));
  if (!isItem && !UNION_FIELDS.test(field)) return false;
  const rules = { raw: true, custom: !builtIn, additions: false, isMerged: (): undefined => undefined };
  return changesBetween({ [field]: wanted }, { [field]: actual }, rules).length > 0;
}
