// Encodes the body of a server-side apply. The API server parses it as YAML 1.1, of which JSON is
// nearly, but not quite, a subset.

import { toJson } from '../../api/values/json.ts';

/**
 * Characters that JSON leaves unescaped, but that YAML refuses, or folds into a space as line
 * breaks.
 */
const UNPRINTABLE = /[\x7f-\x9f\u2028\u2029\uFEFF\uFFFE\uFFFF]/g;
/**
 * Half of a surrogate pair, as `JSON.stringify` escapes it. An escaped backslash is matched too, so
 * that a `u` after it is not mistaken for the start of an escape.
 */
const LONE_SURROGATE = /\\(?:\\|ud[89a-f][\da-f]{2})/g;
const STRING = /"[^"\\]*(?:\\.[^"\\]*)*"(:?)/g;
/** YAML allows a key at most 1,024 characters, unless it is marked as an explicit key with `? `. */
const MAX_IMPLICIT_KEY_BYTES = 1000;

/**
 * Returns JSON, adjusted so that the server's YAML parser reads the same value as its JSON parser
 * would.
 */
export function toApplyYaml(value: unknown): string {
  return toJson(value)
    .replace(UNPRINTABLE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`)
    .replace(LONE_SURROGATE, (sequence) => (sequence === '\\\\' ? sequence : '\uFFFD'))
    .replace(STRING, (text, colon) => (colon && Buffer.byteLength(text) > MAX_IMPLICIT_KEY_BYTES ? `? ${text}` : text));
}
