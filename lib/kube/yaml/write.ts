import { Document, visit } from 'yaml';
import { meaningOf } from './scalars.ts';

const OPTIONS = { compat: 'yaml-1.1', aliasDuplicateObjects: false } as const;
/** What kubectl refuses or takes for a line break, or a terminal obeys, and the library writes as it is. */
const UNSAFE = /[\x7f-\x9f\u2028\u2029\uFEFF\uFFFE\uFFFF\p{Bidi_Control}]/gu;
/** A key in double quotes, and what stands before it on its line. */
const QUOTED_KEY = /(?<=^|\n)((?:[-:]? )*)("(?:[^"\\\n]|\\.)*"):/g;
/** YAML looks no further than 1,024 characters for a key's colon, unless a question mark announces the key. */
const MAX_IMPLICIT_KEY = 1000;

/** One document, from which kubectl reads the very same value. To it, a bare `no` is a boolean and `0O17` a number. */
export function writeDocument(value: unknown): string {
  const document = new Document(value, OPTIONS);
  visit(document, {
    Scalar(_, node) {
      if (typeof node.value !== 'string') return;
      // kubectl refuses half of a surrogate pair in YAML, and makes this same U+FFFD of it in JSON.
      node.value = node.value.toWellFormed();
      if (needsQuotes(node.value as string)) node.type = 'QUOTE_DOUBLE';
    },
  });
  const text = document.toString({ lineWidth: 0, doubleQuotedAsJSON: true });
  return escaped(text.replace(QUOTED_KEY, announceIfLong));
}

/** The library announces a long key itself, but measures it before our escapes have lengthened it. */
function announceIfLong(line: string, lead: string, key: string): string {
  const isLong = key.search(UNSAFE) >= 0 && escaped(key).length > MAX_IMPLICIT_KEY;
  return isLong ? `${lead}? ${key}\n${' '.repeat(lead.length)}:` : line;
}

function escaped(text: string): string {
  return text.replace(UNSAFE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

function needsQuotes(text: string): boolean {
  // Parsers disagree on the indentation of a block that begins with white space.
  return meaningOf(text) !== text || text === '<<' || /^\s/.test(text) || text.search(UNSAFE) >= 0;
}
