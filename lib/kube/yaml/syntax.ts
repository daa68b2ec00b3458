// Parses text into one syntax tree for each document, and turns syntax errors into advice.

import { Composer, CST, type Document, type ErrorCode, Lexer, Parser, visit, type YAMLError } from 'yaml';
import { createLenientLexer } from './lenient-lexer.ts';
import { type SourceText, TOO_DEEP } from './source.ts';

/**
 * The failsafe schema leaves every scalar as text, for `scalars.ts` to interpret as kubectl does.
 * Repeated keys and merges are left to `values.ts`. The source tokens show which quotes and
 * brackets are unclosed.
 */
const OPTIONS = {
  schema: 'failsafe',
  uniqueKeys: false,
  merge: false,
  resolveKnownTags: false,
  keepSourceTokens: true,
} as const;

/** The parser takes about a second, and 70 MB, for each MiB of a document. */
const MAX_DOCUMENT_LENGTH = 4 * 1024 * 1024;

const INDENTATION = 'Check the indentation here and on the line before';
const ADVICE: Partial<Record<ErrorCode, string>> = {
  BAD_DQ_ESCAPE: 'Within double quotes write a backslash as \\\\, or use single quotes',
  BAD_INDENT: `${INDENTATION}, and that each [ and { is closed`,
  BAD_SCALAR_START: 'Quote a value that begins with this character',
  BLOCK_AS_IMPLICIT_KEY: `${INDENTATION}, and quote a value that holds ": "`,
  MISSING_CHAR: 'Look for a missing quote, bracket, comma, colon or dash, and check the indentation',
  MULTILINE_IMPLICIT_KEY: `${INDENTATION}, and that each key has ": " after it`,
  TAB_AS_INDENT: 'Indent with spaces',
};

const ADVICE_BY_LINE_CONTENT: [RegExp, string][] = [
  [/\{\{/, 'It looks like a template: render it first, as `helm template` does'],
  [/^\s*```/, 'Remove the ``` lines of Markdown'],
  [/^\s*\/[/*]/, 'Begin a comment with #'],
  [/[\u00A0\u2000-\u200B\u202F\u3000]/, 'It holds a special space, as web pages have them. Type a plain one'],
];

/**
 * Yields each document's tree, with the offset in the file from which the tree's ranges count. A
 * document is parsed only when it is asked for, so a caller that has reached a size limit can stop
 * early.
 */
export function* parseDocuments(source: SourceText): Generator<{ tree: Document.Parsed; start: number }> {
  const { text } = source;
  // biome-ignore lint/suspicious/noControlCharactersInRegex: they are what it looks for
  const control = text.search(/[\0-\x08\x0b-\x1f]/);
  if (control >= 0) {
    throw source.error(control, 'this holds a control character. Save the file as UTF-8, without terminal colours.');
  }
  let start = 0;
  // No YAML value can continue across a line that starts with `---`, so it is safe to split the
  // text there.
  for (const part of text.split(/(?<=\n)(?=---(?:\s|$))/)) {
    if (part.length > MAX_DOCUMENT_LENGTH) {
      throw source.error(
        start,
        'this YAML document is larger than 4 MiB. Split it, or use JSON, as from kubectl get -o json.',
      );
    }
    // The text before the first `---` may hold only directives and comments, which kubectl ignores.
    const isPreamble = start === 0 && part.split('\n').every((line) => /^(?:%|\s*(?:#|$))/.test(line));
    if (!isPreamble) for (const tree of parse(source, part, start)) yield { tree, start };
    start += part.length;
  }
}

/** Parses by the standard, and only if that fails by kubectl's looser rules for indentation. */
function parse(source: SourceText, part: string, start: number): Document.Parsed[] {
  const strict = compose(part, new Lexer());
  if (!strict.error) return strict.trees;
  const lenient = compose(part, createLenientLexer());
  if (!lenient.error) return lenient.trees;

  // Report the strict error, because the lenient lexer runs far past a quote or bracket that was left open.
  const { code, pos } = strict.error;
  if (code === 'RESOURCE_EXHAUSTION') throw source.error(start + pos[0], TOO_DEEP);
  const opening = findUnclosed(strict.trees, strict.error);
  const offset = start + (opening ?? Math.min(pos[0], part.trimEnd().length));
  // The parser's own message is not shown, because it may quote a secret from the line.
  const what = code.toLowerCase().replaceAll('_', ' ');
  const advice = adviceOnLine(source, offset) ?? ADVICE[code] ?? INDENTATION;
  throw source.error(offset, `this is not valid YAML (${what}). ${advice}.`);
}

/** Returns the documents of `text`, and the first error in them that kubectl would also refuse. */
function compose(text: string, lexer: Lexer): { trees: Document.Parsed[]; error: YAMLError | undefined } {
  const parser = new Parser();
  const tokens: CST.Token[] = [];
  const commentEnds = new Map<number, number>();
  for (const lexeme of lexer.lex(text)) {
    if (CST.tokenType(lexeme) === 'comment') commentEnds.set(parser.offset, parser.offset + lexeme.length);
    tokens.push(...parser.next(lexeme));
  }
  const trees = [...new Composer(OPTIONS).compose([...tokens, ...parser.end()])];
  // The standard wants a space between a closing quote or bracket and a comment, and kubectl does not.
  const isSpaceBeforeComment = ({ code, pos }: YAMLError): boolean =>
    code === 'MISSING_CHAR' && commentEnds.get(pos[0]) === pos[1];
  return { trees, error: trees.flatMap(({ errors }) => errors).find((error) => !isSpaceBeforeComment(error)) };
}

/**
 * If the error is about a quote or bracket that was never closed, returns where it was opened. The parser
 * reports the place where it gave up, which can be many lines later.
 */
function findUnclosed(trees: Document.Parsed[], { code, pos }: YAMLError): number | undefined {
  if (code !== 'MISSING_CHAR' && code !== 'BAD_INDENT') return undefined;
  let opening: number | undefined;
  for (const tree of trees) {
    // Parents are visited before their children, so the innermost value wins.
    visit(tree, {
      Value(_, { range, srcToken }) {
        if (range?.[1] === pos[0] && isUnclosed(srcToken)) opening = range[0];
      },
    });
  }
  return opening;
}

function isUnclosed(token: CST.Token | undefined): boolean {
  switch (token?.type) {
    case 'flow-collection':
      return token.end[0]?.source !== (token.start.source === '[' ? ']' : '}');
    case 'single-quoted-scalar':
    case 'double-quoted-scalar':
      return token.source.length === 1 || token.source.at(-1) !== token.source[0];
    default:
      return false;
  }
}

/** Returns advice if the line looks as if it came from a template, from Markdown or from a web page. */
export function adviceOnLine({ text }: SourceText, offset: number): string | undefined {
  const [line = ''] = text.slice(text.slice(0, offset).lastIndexOf('\n') + 1).split('\n', 1);
  return ADVICE_BY_LINE_CONTENT.find(([pattern]) => pattern.test(line))?.[1];
}
