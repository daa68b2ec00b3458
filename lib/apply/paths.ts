// Places within an object.
import { isJsonObject, type JsonObject } from '../api/values/json.ts';
import { compareText } from '../api/values/text.ts';

export type Path = readonly (string | number)[];

/** Own fields only: `constructor` is a good key in a ConfigMap. */
export function valueAt(root: unknown, path: Path): unknown {
  return path.reduce<unknown>(
    (value, step) =>
      value && typeof value === 'object' && Object.hasOwn(value, step) ? (value as JsonObject)[step] : undefined,
    root,
  );
}

/** A copy with that place set, or removed if `value` is undefined. */
export function withValue<T>(root: T, [step, ...rest]: Path, value: unknown): T {
  if (step === undefined) return value as T;
  if (value === undefined && valueAt(root, [step, ...rest]) === undefined) return root;
  const next = withValue(valueAt(root, [step]), rest, value);
  if (Array.isArray(root)) return root.toSpliced(Number(step), 1, ...(next === undefined ? [] : [next])) as T;
  const { [step]: _, ...others } = (root ?? {}) as JsonObject;
  return (next === undefined ? others : { ...others, [step]: next }) as T;
}

/** A copy without these places. Later items go first, since a removal moves those that follow it. */
export function withoutPaths<T>(root: T, places: readonly Path[]): T {
  const laterFirst = (a: Path, b: Path): number => {
    const depth = a.findIndex((step, index) => step !== b[index]);
    if (depth < 0 || depth >= b.length) return b.length - a.length;
    const [left, right] = [a[depth], b[depth]];
    return typeof left === 'number' ? Number(right) - left : compareText(String(right), String(left));
  };
  return places.toSorted(laterFirst).reduce((rest, place) => withValue(rest, place, undefined), root);
}

/** RFC 6901. */
export function pointerOf(path: Path): string {
  return `/${path.map((step) => String(step).replaceAll('~', '~0').replaceAll('/', '~1')).join('/')}`;
}

export function pathOf(pointer: string): string[] {
  const [, ...steps] = pointer.split('/');
  return steps.map((step) => step.replaceAll('~1', '/').replaceAll('~0', '~'));
}

export function isWithin(path: Path, outer: Path): boolean {
  return outer.length <= path.length && outer.every((step, index) => String(step) === String(path[index]));
}

/** What tells an item from the others in its list, if anything does. `field` is the name of the list. */
export function itemKey(field: unknown, item: unknown): string | undefined {
  if (!isJsonObject(item)) return undefined;
  const port = item.containerPort ?? item.port;
  if (field === 'ports' && port !== undefined) return `${port}/${item.protocol ?? 'TCP'}`;
  const key = field === 'volumeMounts' ? item.mountPath : item.name;
  return typeof key === 'string' ? key : undefined;
}

/**
 * The place in `to` that stands for a place in `from`, though their lists may be in different orders. Undefined if the
 * path leads through an item that only `from` has.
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
