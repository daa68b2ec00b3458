// Finds the fields that differ between two renders of the same input, such as a generated password. Pure.
import { isDeepStrictEqual } from 'node:util';
import { ConfigError } from '../../../api/errors.ts';
import { firstOf, oneLine } from '../../../api/values/text.ts';
import { describeIdentifier, identityOf } from '../../../apply/manifests/identity.ts';
import { type Path, pointerOf, valueAt } from '../../../apply/paths.ts';
import type { ValidManifest } from '../../input/manifests.ts';

/** The error names the fields, and never shows their values. */
export function refuseRandomFields(first: readonly ValidManifest[], second: readonly ValidManifest[]): void {
  const others = Map.groupBy(second, ({ identifier }) => identityOf(identifier));
  const lines = first.flatMap(({ identifier, draft }) => {
    const other = others.get(identityOf(identifier))?.shift();
    const paths = other ? differingPaths(draft, other.draft, []) : [['metadata', 'name']];
    return paths.map((path) => `  ${oneLine(`${describeIdentifier(identifier)}: ${pointerOf(path)}`)}`);
  });
  if (second.length > first.length) lines.push('  the number of objects');
  if (lines.length === 0) return;
  throw new ConfigError(
    `These fields differ from one render to the next, so every run of bind would change them in every cluster:\n${firstOf(lines, 20)}\n` +
      'Set them in the values, or have the chart use an existing Secret. If they are meant to change each time, add --allow-random.',
  );
}

function differingPaths(a: unknown, b: unknown, path: Path): Path[] {
  if (isDeepStrictEqual(a, b)) return [];
  if (typeof a !== 'object' || typeof b !== 'object' || !a || !b) return [path];
  return [...new Set([...Object.keys(a), ...Object.keys(b)])].flatMap((key) =>
    differingPaths(valueAt(a, [key]), valueAt(b, [key]), [...path, key]),
  );
}
