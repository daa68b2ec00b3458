import { Document, visit } from 'yaml';
import { resolvePlainScalar } from './scalars.ts';

const OPTIONS = { compat: 'yaml-1.1', aliasDuplicateObjects: false } as const;
/**
 * Characters that the library leaves unescaped, but that kubectl refuses or reads as a line break,
 * or that a terminal would act on.
 */
const UNSAFE = /[\x7f-\x9f\u2028\u2029\uFEFF\uFFFE\uFFFF\p{Bidi_Control}]/gu;
/** Matches a double-quoted key, and captures the indentation and indicators before it. */
const QUOTED_KEY = /(?<=^|\n)((?:[-:]? )*)("(?:[^"\\\n]|\\.)*"):/g;
/** YAML allows a key at most 1,024 characters, unless it is marked as an explicit key with `? `. */
const MAX_IMPLICIT_KEY = 1000;

/**
 * Writes one YAML document from which kubectl reads exactly the same value. That takes extra
 * quotes, since to kubectl a bare `no` is a boolean and `0O17` a number.
 */
export function writeDocument(value: unknown): string {
  const document = new Document(value, OPTIONS);
  visit(document, {
    Scalar(_, node) {
      if (typeof node.value !== 'string') return;
      // kubectl refuses half of a surrogate pair in YAML. In JSON it replaces it by U+FFFD, so the
      // same is done here.
      node.value = node.value.toWellFormed();
      if (needsQuotes(node.value as string)) node.type = 'QUOTE_DOUBLE';
    },
  });
  const text = document.toString({ lineWidth: 0, doubleQuotedAsJSON: true });
  return escapeUnsafe(text.replace(QUOTED_KEY, markKeyIfLong));
}

/**
 * The library marks long keys as explicit itself, but it measures them before our escapes lengthen
 * them.
 */
function markKeyIfLong(line: string, lead: string, key: string): string {
  const isLong = key.search(UNSAFE) >= 0 && escapeUnsafe(key).length > MAX_IMPLICIT_KEY;
  return isLong ? `${lead}? ${key}\n${' '.repeat(lead.length)}:` : line;
}

function escapeUnsafe(text: string): string {
  return text.replace(UNSAFE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

function needsQuotes(text: string): boolean {
  // Parsers disagree on the indentation of a block that begins with white space.
  return resolvePlainScalar(text) !== text || text === '<<' || /^\s/.test(text) || text.search(UNSAFE) >= 0;
}
