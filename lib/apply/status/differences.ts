// Words differences for status and Events. This is where a Secret's values are hidden, so every
// difference that is shown must come through `differencesOf`.
import { toJson } from '../../api/values/json.ts';
import { bounded, compareText, listFirstFew } from '../../api/values/text.ts';
import type { Change } from '../diff/changes.ts';
import { type Identifier, isSecret } from '../manifests/identity.ts';
import { pointerOf } from '../paths.ts';
import type { Difference } from './schema.ts';

const VALUE_LIMIT = 256;
const PATH_LIMIT = 512;
/**
 * How many of the characters that two long values share are shown before the first that differs.
 */
const CONTEXT_LENGTH = 40;
const HIDDEN = '(hidden)';
const VISIBLE_IN_SECRET = /^\/(type|immutable|metadata\/labels)(\/|$)/;

export const MISSING_OBJECT: Difference = { path: '/', valueInHub: '(the whole object)' };

/** The changes as they are stored in status: as text of bounded length, and sorted by path. */
export function differencesOf(identifier: Identifier, changes: readonly Change[]): Difference[] {
  return changes
    .map(({ path, wanted, actual }) => {
      const pointer = pointerOf(path);
      // A Secret's annotations are hidden too, because tools such as kubectl copy its data into
      // one.
      const hidden = isSecret(identifier) && !VISIBLE_IN_SECRET.test(pointer);
      const show = (value: unknown): string | undefined => {
        if (value === undefined) return undefined;
        return hidden ? HIDDEN : textOf(value);
      };
      const [valueInHub, valueInMember] = shortenPair([show(wanted), show(actual)]);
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

/**
 * Shortens two values so that the point where they differ is visible. If only their beginnings were
 * kept, two long values might look the same.
 */
function shortenPair(texts: (string | undefined)[]): (string | undefined)[] {
  const [a = '', b = ''] = texts;
  let shared = 0;
  while (shared < a.length && a[shared] === b[shared]) shared++;
  const start =
    Math.max(a.length, b.length) > VALUE_LIMIT && shared > VALUE_LIMIT - CONTEXT_LENGTH ? shared - CONTEXT_LENGTH : 0;
  return texts.map((text) => text && bounded(start > 0 ? `…${text.slice(start)}` : text, VALUE_LIMIT));
}

/** Such as `/data/a, /data/b, /data/c and 3 more`. */
export function describePaths(differences: readonly Difference[]): string {
  return listFirstFew(differences.map(({ path }) => bounded(path, 120)));
}

/** Such as `/spec/replicas from "5" to "2"`. */
export function describeCorrections(differences: readonly Difference[]): string {
  const quoted = (value: string | undefined): string =>
    value === undefined ? 'absent' : JSON.stringify(bounded(value, 60));
  return listFirstFew(
    differences.map(
      (each) => `${bounded(each.path, 120)} from ${quoted(each.valueInMember)} to ${quoted(each.valueInHub)}`,
    ),
  );
}
