// The server reads the body of an apply as YAML 1.1, of which JSON is very nearly, but not quite, a subset.
import { toJson } from '../../api/values/json.ts';

/** YAML refuses these, or takes them for line breaks and folds them into a space. JSON writes them as they are. */
const UNPRINTABLE = /[\x7f-\x9f\u2028\u2029\uFEFF\uFFFE\uFFFF]/g;
/** Half of a surrogate pair, as JSON escapes it. An escaped backslash is matched only so that it is passed over. */
const LONE_SURROGATE = /\\(?:\\|ud[89a-f][\da-f]{2})/g;
const STRING = /"[^"\\]*(?:\\.[^"\\]*)*"(:?)/g;
/** YAML looks no further than 1,024 characters for a key's colon, unless a question mark announces the key. */
const MAX_IMPLICIT_KEY_BYTES = 1000;

/** Text from which an apply reads the same value as a create reads from its JSON. */
export function toApplyYaml(value: unknown): string {
  return toJson(value)
    .replace(UNPRINTABLE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`)
    .replace(LONE_SURROGATE, (sequence) => (sequence === '\\\\' ? sequence : '\uFFFD'))
    .replace(STRING, (text, colon) => (colon && Buffer.byteLength(text) > MAX_IMPLICIT_KEY_BYTES ? `? ${text}` : text));
}
