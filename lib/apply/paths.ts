// Paths to values within a Kubernetes object, and reading and changing the values there. Nothing
// here mutates its arguments.
import { isJsonObject, type JsonObject } from '../api/values/json.ts';
import { compareText } from '../api/values/text.ts';

/** Field names and list indexes, from the object's root. */
export type Path = readonly (string | number)[];

/**
 * The value at a path, or undefined. Inherited properties do not count, since `constructor` is a
 * valid key in a ConfigMap.
 */
export function valueAt(root: unknown, path: Path): unknown {
  return path.reduce<unknown>(
    (value, step) =>
      value && typeof value === 'object' && Object.hasOwn(value, step) ? (value as JsonObject)[step] : undefined,
    root,
  );
}

/** A copy with the value at that path set, or removed if `value` is undefined. */
export function withValue<T>(root: T, [step, ...rest]: Path, value: unknown): T {
  if (step === undefined) return value as T;
  if (value === undefined && valueAt(root, [step, ...rest]) === undefined) return root;
  const next = withValue(valueAt(root, [step]), rest, value);
  if (Array.isArray(root)) return root.toSpliced(Number(step), 1, ...(next === undefined ? [] : [next])) as T;
  const { [step]: _, ...others } = (root ?? {}) as JsonObject;
  return (next === undefined ? others : { ...others, [step]: next }) as T;
}

/**
 * A copy without the values at these paths. Later list items are removed first, since a removal
 * shifts the indexes after it.
 */
export function withoutPaths<T>(root: T, places: readonly Path[]): T {
  const laterFirst = (a: Path, b: Path): number => {
    const depth = a.findIndex((step, index) => step !== b[index]);
    if (depth < 0 || depth >= b.length) return b.length - a.length;
    const [left, right] = [a[depth], b[depth]];
    return typeof left === 'number' ? Number(right) - left : compareText(String(right), String(left));
  };
  return places.toSorted(laterFirst).reduce((rest, place) => withValue(rest, place, undefined), root);
}

/** The path as a JSON Pointer (RFC 6901). */
export function pointerOf(path: Path): string {
  return `/${path.map((step) => String(step).replaceAll('~', '~0').replaceAll('/', '~1')).join('/')}`;
}

/** The reverse of `pointerOf`. List indexes stay strings. */
export function pathOf(pointer: string): string[] {
  const [, ...steps] = pointer.split('/');
  return steps.map((step) => step.replaceAll('~1', '/').replaceAll('~0', '~'));
}

/** Whether `path` is `outer` itself, or lies below it. */
export function isWithin(path: Path, outer: Path): boolean {
  return outer.length <= path.length && outer.every((step, index) => String(step) === String(path[index]));
}

/**
 * What tells an item from the others in its list, if anything does. `field` is the name of the
 * list.
 */
export function itemKey(field: unknown, item: unknown): string | undefined {
  if (!isJsonObject(item)) return undefined;
  const port = item.containerPort ?? item.port;
  if (field === 'ports' && port !== undefined) return `${port}/${item.protocol ?? 'TCP'}`;
  const key = field === 'volumeMounts' ? item.mountPath : item.name;
  return typeof key === 'string' ? key : undefined;
}

/**
 * The path in `to` that corresponds to a path in `from`, even if their lists are in different
 * orders. Undefined if the path leads through a list item that only `from` has.
 */
export function correspondingPath(path: Path, from: unknown, to: unknown): Path | undefined {
  const found: (string | number)[] = [];
  for (const [depth, step] of path.entries()) {
    const [source, list] = [valueAt(from, path.slice(0, depth)), valueAt(to, found)];
    if (!Array.isArray(source) && !Array.isArray(list)) {
      found.push(step);
      continue;
    }
    if (!Array.isArray(list) || !/^\d+$/.test(String(step))) return undefined;
    const key = itemKey(path[depth - 1], valueAt(source, [step]));
    const index = key === undefined ? Number(step) : list.findIndex((item) => itemKey(path[depth - 1], item) === key);
    if (index < 0 || index >= list.length) return undefined;
    found.push(index);
  }
  return found;
}

/** For a hash that must not depend on whether its input came from the API server, from zod or from a file. */
export function withSortedKeys(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(withSortedKeys);
  if (typeof value !== 'object' || value === null) return value;
  const entries = Object.entries(value).sort(([a], [b]) => compareText(a, b));
  return Object.fromEntries(entries.map(([key, field]) => [key, withSortedKeys(field)]));
}
