// Differences as people read them, in status and in Events. A Secret's values go no further than here.
import { toJson } from '../../api/values/json.ts';
import { bounded, compareText } from '../../api/values/text.ts';
import type { Change } from '../diff/changes.ts';
import { type Identifier, isSecret } from '../manifests/identity.ts';
import { pointerOf } from '../paths.ts';
import type { Difference } from './schema.ts';

const VALUE_LIMIT = 256;
const PATH_LIMIT = 512;
/** How much that two long values share is shown before they part. */
const LEAD = 40;
const HIDDEN = '(hidden)';
const OPEN_IN_SECRET = /^\/(type|immutable|metadata\/labels)(\/|$)/;

export const MISSING_OBJECT: Difference = { path: '/', valueInHub: '(the whole object)' };

/** Sorted by path. */
export function differencesOf(identifier: Identifier, changes: readonly Change[]): Difference[] {
  return changes
    .map(({ path, wanted, actual }) => {
      const pointer = pointerOf(path);
      // An annotation is hidden too: tools copy the data into one.
      const hidden = isSecret(identifier) && !OPEN_IN_SECRET.test(pointer);
      const texts = [wanted, actual].map((value) =>
        value === undefined ? undefined : hidden ? HIDDEN : textOf(value),
      );
      const [valueInHub, valueInMember] = cut(texts);
      return {
        path: bounded(pointer, PATH_LIMIT),
        ...(valueInHub !== undefined && { valueInHub }),
        ...(valueInMember !== undefined && { valueInMember }),
      };
    })
    .sort((a, b) => compareText(a.path, b.path));
}

function textOf(value: unknown): string {
  return typeof value === 'string' ? value : toJson(value);
}

/** Cut from the start, two long values that differ late would look the same. */
function cut(texts: (string | undefined)[]): (string | undefined)[] {
  const [a = '', b = ''] = texts;
  let shared = 0;
  while (shared < a.length && a[shared] === b[shared]) shared++;
  const start = Math.max(a.length, b.length) > VALUE_LIMIT && shared > VALUE_LIMIT - LEAD ? shared - LEAD : 0;
  return texts.map((text) => text && bounded(start > 0 ? `…${text.slice(start)}` : text, VALUE_LIMIT));
}

/** `/data/a, /data/b and 3 more`. */
export function describePaths(differences: readonly Difference[]): string {
  return some(differences.map(({ path }) => bounded(path, 120)));
}

/** `/spec/replicas from "5" to "2"`. */
export function describeCorrections(differences: readonly Difference[]): string {
  const quoted = (value: string | undefined): string =>
    value === undefined ? 'absent' : JSON.stringify(bounded(value, 60));
  return some(
    differences.map(
      (each) => `${bounded(each.path, 120)} from ${quoted(each.valueInMember)} to ${quoted(each.valueInHub)}`,
    ),
  );
}

function some(items: readonly string[]): string {
  return `${items.slice(0, 3).join(', ')}${items.length > 3 ? ` and ${items.length - 3} more` : ''}`;
}
