// Reads files that are all JSON. The YAML parser could read a single JSON value, but `JSON.parse`
// is many times faster, and kubectl also accepts several values back to back, as `jq` prints them.

import { fromJson } from '../../api/values/json.ts';
import { isRounded } from './scalars.ts';
import { MAX_DEPTH, type ParsedValue, type SourceText, TOO_DEEP } from './source.ts';

/**
 * Returns the values of a file that holds only JSON objects or arrays. For any other file, invalid
 * JSON included, it returns undefined, and the YAML parser reads the file or reports the error.
 *
 * It scans the text for what `JSON.parse` cannot report: where each value ends, repeated keys, and
 * integers that lose digits.
 */
export function parseJson(source: SourceText): ParsedValue[] | undefined {
  const { text } = source;
  if (!/^\s*[{[]/.test(text) || source.hasInvalidBytes) return undefined;
  const values: ParsedValue[] = [];
  // Warnings are held back until the whole file has proved to be JSON, or the YAML parser would
  // repeat them.
  const warnings: (() => void)[] = [];
  // The keys seen so far in each object or array that is still open, outermost first.
  const open: Set<string>[] = [];
  // Matches a quote, a bracket, or an integer with enough digits to be rounded.
  const token = /["{}[\]]|(?<![\d.])-?\d{16,}(?![\d.eE])/g;
  const colon = /\s*:/y;
  let [start, end] = [0, 0];
  try {
    for (let match = token.exec(text); match; match = token.exec(text)) {
      const { 0: found, index } = match;
      if (found === '"') {
        token.lastIndex = colon.lastIndex = endOfString(text, index);
        if (!colon.test(text)) continue;
        const key: string = JSON.parse(text.slice(index, token.lastIndex));
        const depth = open.length - 1;
        if (open[depth]?.has(key)) warnings.push(() => source.warnOfRepeat(index, key, depth));
        open[depth]?.add(key);
      } else if (found === '{' || found === '[') {
        if (open.push(new Set()) === 1) start = index;
        if (open.length > MAX_DEPTH) throw source.error(index, TOO_DEEP);
      } else if (found === '}' || found === ']') {
        open.pop();
        if (open.length > 0) continue;
        values.push({ value: fromJson(text.slice(end, index + 1)), offset: start });
        end = index + 1;
      } else if (isRounded(BigInt(found))) {
        warnings.push(() => source.warnOfRounding(index));
      }
    }
  } catch (error) {
    if (error instanceof SyntaxError) return undefined;
    throw error;
  }
  if (text.slice(end).trim()) return undefined;
  for (const warn of warnings) warn();
  return values;
}

function endOfString(text: string, start: number): number {
  let index = start + 1;
  while (index < text.length && text[index] !== '"') index += text[index] === '\\' ? 2 : 1;
  return index + 1;
}
