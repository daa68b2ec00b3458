// Where two objects differ. Pure.

import { isJsonObject } from '../../api/values/json.ts';
import { itemKey, type Path, pointerOf, valueAt } from '../paths.ts';
import { type ComparisonMode, isSameQuantity, isTextMap, meansAbsent } from './equivalence.ts';

interface Place {
  /** In the live object. An item that it lacks has its place in the wanted one. */
  path: Path;
  /** In the wanted object, whose lists may be in another order. */
  origin: Path;
}

export interface Change extends Place {
  wanted: unknown;
  actual: unknown;
  /** The items of a list are in another order, where the first release did not look at it. */
  reordered?: true;
}

export interface DiffRules extends ComparisonMode {
  /** Whether a field that only the live object has is a difference. */
  additions: boolean;
  /** Whether the server merges the list at this place item by item, if that is known. */
  isMerged(path: Path): boolean | undefined;
}

/** The lists of built-in kinds in which every item's place counts. */
const ORDERED = ['args', 'command', 'envFrom', 'initContainers'];

/** Lists whose items are tried or run in their order. They are known by the end of their path, without indexes. */
const IN_TURN =
  /(^\/spec\/(rules|variables|mutations)|\/http\/paths|\/podFailurePolicy\/rules|\/dnsConfig\/(nameservers|searches)|^\/webhooks)$/;

export function changesBetween(wanted: unknown, actual: unknown, rules: DiffRules): Change[] {
  return compare(wanted, actual, { path: [], origin: [] }, rules);
}

function compare(wanted: unknown, actual: unknown, place: Place, rules: DiffRules): Change[] {
  if (wanted === actual) return [];
  const { path, origin } = place;
  if (Array.isArray(wanted) && Array.isArray(actual)) return compareLists(wanted, actual, place, rules);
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
  if (
    rules.raw &&
    !rules.additions &&
    (wanted === null || wanted === '') &&
    meansAbsent(wanted, path, rules) &&
    path.at(-1) !== 'value'
  )
    return [];
  return isSameQuantity(wanted, actual, path) ? [] : [{ ...place, wanted, actual }];
}

function compareLists(wanted: unknown[], actual: unknown[], place: Place, rules: DiffRules): Change[] {
  const { path, origin } = place;
  const field = path.at(-1);
  const whole = [{ ...place, wanted, actual }];
  const at = (from: number, to: number): Change[] =>
    compare(wanted[from], actual[to], { path: [...path, to], origin: [...origin, from] }, rules);
  const keys = [wanted, actual].map((list) => list.map((item) => itemKey(field, item)));
  const keyed = keys.every((list) => !list.includes(undefined) && new Set(list).size === list.length);
  const merged = rules.isMerged(path) ?? (keyed || field === 'finalizers');
  const ordered = ORDERED.includes(String(field)) || (rules.custom && !merged);
  const plain = ![...wanted, ...actual].some(isJsonObject);
  if (ordered && plain) return wanted.length === actual.length ? wanted.flatMap((_, index) => at(index, index)) : whole;

  const free = new Set(actual.keys());
  const take = (index: number | undefined): number | undefined =>
    index !== undefined && free.delete(index) ? index : undefined;
  const partners = wanted
    .map((_, from) => {
      if (keyed) return take(keys[1]?.indexOf(keys[0]?.[from]));
      return take([from, ...free].find((to) => free.has(to) && at(from, to).length === 0));
    })
    // What has no equal is taken for an edit of the first that is left.
    .map((to) => to ?? (keyed || plain ? undefined : take([...free][0])));
  const extra = rules.additions || !merged ? [...free] : [];
  const found = partners.filter((to) => to !== undefined);
  const shuffled = found.some((to, index) => to < (found[index - 1] ?? 0));
  const reordered: Change[] =
    shuffled && orderMatters(path, wanted, partners, rules) ? [{ ...place, wanted, actual, reordered: true }] : [];
  if (plain) return partners.includes(undefined) || extra.length > 0 ? whole : reordered;

  if (ordered && shuffled) return whole;
  const lone = (index: number): Place => ({ path: [...path, index], origin: [...origin, index] });
  return [
    ...reordered,
    ...partners.flatMap((to, from) =>
      to === undefined ? { ...lone(from), wanted: wanted[from], actual: undefined } : at(from, to),
    ),
    ...extra.map((to) => ({ ...lone(to), wanted: undefined, actual: actual[to] })),
  ];
}

/** `partners` holds, for each wanted item, its index in the live list. */
function orderMatters(path: Path, wanted: unknown[], partners: (number | undefined)[], { custom }: DiffRules): boolean {
  if (path.at(-1) !== 'env') return !custom && IN_TURN.test(pointerOf(path.filter((step) => typeof step === 'string')));
  // `$(NAME)` sees only the variables before it, and of two with one name the last wins. Any others may change places.
  const [names, values] = ['name', 'value'].map((field) => wanted.map((item) => String(valueAt(item, [field]))));
  const uses = (a: number, b: number): boolean => Boolean(values?.[a]?.includes(`$(${names?.[b]})`));
  const areRelated = (a: number, b: number): boolean => names?.[a] === names?.[b] || uses(a, b) || uses(b, a);
  return partners.some((to, later) =>
    partners.slice(0, later).some((before, earlier) => (before ?? -1) > (to ?? Infinity) && areRelated(earlier, later)),
  );
}
