// Finds where two objects differ, pairing the items of their lists by key or by content.

import { isJsonObject } from '../../api/values/json.ts';
import { itemKey, type Path, pointerOf, valueAt } from '../paths.ts';
import { type ComparisonMode, isSameQuantity, isTextMap, meansAbsent } from './equivalence.ts';

interface Position {
  /**
   * The path in the live object. A list item that the live object lacks has its index in the wanted
   * one.
   */
  path: Path;
  /** The path in the wanted object, whose lists may be in another order. */
  origin: Path;
}

/** One difference. `wanted` or `actual` is undefined if that side lacks the value. */
export interface Change extends Position {
  wanted: unknown;
  actual: unknown;
  /**
   * Set if a list's items are in another order, and it is a list whose order the first release
   * ignored.
   */
  reordered?: true;
}

export interface DiffRules extends ComparisonMode {
  /** Whether a field that only the live object has is a difference. */
  additions: boolean;
  /** Whether the server merges the list at this path item by item, if that is known. */
  isMerged(path: Path): boolean | undefined;
}

/** The lists of built-in kinds in which every item's position matters. */
const ORDERED_LISTS = ['args', 'command', 'envFrom', 'initContainers'];

/**
 * Lists whose items are tried or run in order. They are recognized by their path, with the indexes
 * left out.
 */
const ORDER_SENSITIVE_PATHS =
  /(^\/spec\/(rules|variables|mutations)|\/http\/paths|\/podFailurePolicy\/rules|\/dnsConfig\/(nameservers|searches)|^\/webhooks)$/;

export function changesBetween(wanted: unknown, actual: unknown, rules: DiffRules): Change[] {
  return compare(wanted, actual, { path: [], origin: [] }, rules);
}

function compare(wanted: unknown, actual: unknown, position: Position, rules: DiffRules): Change[] {
  if (wanted === actual) return [];
  const { path, origin } = position;
  if (Array.isArray(wanted) && Array.isArray(actual)) return compareLists(wanted, actual, position, rules);
  // These maps are compared key by key even if one side lacks the whole map.
  const byField = isTextMap(path) || path.at(-1) === 'metadata';
  const [left, right] = byField ? [wanted ?? {}, actual ?? {}] : [wanted, actual];
  if (isJsonObject(left) && isJsonObject(right)) {
    return Object.keys(rules.additions ? { ...left, ...right } : left).flatMap((name) =>
      compare(
        valueAt(left, [name]),
        valueAt(right, [name]),
        { path: [...path, name], origin: [...origin, name] },
        rules,
      ),
    );
  }
  if (meansAbsent(wanted, path, rules) && meansAbsent(actual, path, rules)) return [];
  // The server fills in a default for an empty string, as it does for an absent one.
  const isLeftToServer =
    (wanted === null || wanted === '') && meansAbsent(wanted, path, rules) && path.at(-1) !== 'value';
  if (rules.raw && !rules.additions && isLeftToServer) return [];
  return isSameQuantity(wanted, actual, path) ? [] : [{ ...position, wanted, actual }];
}

/**
 * Pairs the items of two lists, and compares each pair. A list of scalars is reported as a whole,
 * unless it is ordered and of the same length.
 */
function compareLists(wanted: unknown[], actual: unknown[], position: Position, rules: DiffRules): Change[] {
  const { path, origin } = position;
  const field = path.at(-1);
  const whole = [{ ...position, wanted, actual }];
  const compareItems = (from: number, to: number): Change[] =>
    compare(wanted[from], actual[to], { path: [...path, to], origin: [...origin, from] }, rules);
  const keys = [wanted, actual].map((list) => list.map((item) => itemKey(field, item)));
  const keyed = keys.every((list) => !list.includes(undefined) && new Set(list).size === list.length);
  const merged = rules.isMerged(path) ?? (keyed || field === 'finalizers');
  const ordered = ORDERED_LISTS.includes(String(field)) || (rules.custom && !merged);
  const hasOnlyScalars = ![...wanted, ...actual].some(isJsonObject);
  if (ordered && hasOnlyScalars)
    return wanted.length === actual.length ? wanted.flatMap((_, index) => compareItems(index, index)) : whole;

  const unmatched = new Set(actual.keys());
  const take = (index: number | undefined): number | undefined =>
    index !== undefined && unmatched.delete(index) ? index : undefined;
  // For each wanted item, the index of the live item with the same key, or else of an equal one.
  const partners = wanted
    .map((_, from) => {
      if (keyed) return take(keys[1]?.indexOf(keys[0]?.[from]));
      return take([from, ...unmatched].find((to) => unmatched.has(to) && compareItems(from, to).length === 0));
    })
    // An object with no key and no equal is taken to have been edited into the first live item that
    // is still unmatched.
    .map((to) => to ?? (keyed || hasOnlyScalars ? undefined : take([...unmatched][0])));
  // An apply leaves the extra items of a merged list in place, and removes those of a list that it
  // replaces whole.
  const extra = rules.additions || !merged ? [...unmatched] : [];
  const found = partners.filter((to) => to !== undefined);
  const shuffled = found.some((to, index) => to < (found[index - 1] ?? 0));
  const reordered: Change[] =
    shuffled && orderMatters(path, wanted, partners, rules) ? [{ ...position, wanted, actual, reordered: true }] : [];
  if (hasOnlyScalars) return partners.includes(undefined) || extra.length > 0 ? whole : reordered;

  if (ordered && shuffled) return whole;
  const positionOf = (index: number): Position => ({ path: [...path, index], origin: [...origin, index] });
  return [
    ...reordered,
    ...partners.flatMap((to, from) =>
      to === undefined ? { ...positionOf(from), wanted: wanted[from], actual: undefined } : compareItems(from, to),
    ),
    ...extra.map((to) => ({ ...positionOf(to), wanted: undefined, actual: actual[to] })),
  ];
}

/**
 * Whether the reordering changes the list's meaning. `partners` holds, for each wanted item, its
 * index in the live list.
 */
function orderMatters(path: Path, wanted: unknown[], partners: (number | undefined)[], { custom }: DiffRules): boolean {
  if (path.at(-1) !== 'env')
    return !custom && ORDER_SENSITIVE_PATHS.test(pointerOf(path.filter((step) => typeof step === 'string')));
  // `$(NAME)` sees only the variables before it, and of two with one name the last wins. Any others
  // may change places.
  const [names, values] = ['name', 'value'].map((field) => wanted.map((item) => String(valueAt(item, [field]))));
  const uses = (a: number, b: number): boolean => Boolean(values?.[a]?.includes(`$(${names?.[b]})`));
  const areRelated = (a: number, b: number): boolean => names?.[a] === names?.[b] || uses(a, b) || uses(b, a);
  return partners.some((to, later) =>
    partners.slice(0, later).some((before, earlier) => (before ?? -1) > (to ?? Infinity) && areRelated(earlier, later)),
  );
}
