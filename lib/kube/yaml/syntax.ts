// From text to the syntax trees of its documents.
import { Composer, type Document, type ErrorCode, isScalar, Lexer, Parser, visit } from 'yaml';
import { type SourceText, TOO_DEEP } from './source.ts';

/** Every scalar stays text, for `meaningOf` to read. */
const OPTIONS = { schema: 'failsafe', uniqueKeys: false, merge: false, resolveKnownTags: false } as const;

/** The parser takes about a second, and 70 MB, for each MiB of a document. */
const MAX_DOCUMENT = 4 * 1024 * 1024;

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

const SIGNS: [RegExp, string][] = [
  [/\{\{/, 'It looks like a template: render it first, as `helm template` does'],
  [/^\s*```/, 'Remove the ``` lines of Markdown'],
  [/^\s*\/[/*]/, 'Begin a comment with #'],
  [/[\u00A0\u2000-\u200B\u202F\u3000]/, 'It holds a special space, as web pages have them. Type a plain one'],
];

/** Parses a document only when it is asked for, so that a caller who has had too much can stop early. */
export function* treesOf(source: SourceText): Generator<{ tree: Document.Parsed; start: number }> {
  const { text } = source;
  // biome-ignore lint/suspicious/noControlCharactersInRegex: they are what it looks for
  const control = text.search(/[\0-\x08\x0b-\x1f]/);
  if (control >= 0) {
    throw source.error(control, 'this holds a control character. Save the file as UTF-8, without terminal colours.');
  }
  let start = 0;
  // Nothing in YAML may run across such a line.
  for (const part of text.split(/(?<=\n)(?=---(?:\s|$))/)) {
    if (part.length > MAX_DOCUMENT) {
      throw source.error(
        start,
        'this YAML document is larger than 4 MiB. Split it, or use JSON, as from kubectl get -o json.',
      );
    }
    // What stands before the first marker may be directives alone, which change nothing for kubectl.
    const isPreamble = start === 0 && part.split('\n').every((line) => /^(?:%|\s*(?:#|$))/.test(line));
    if (!isPreamble) for (const tree of parse(source, part, start)) yield { tree, start };
    start += part.length;
  }
}

function parse(source: SourceText, part: string, start: number): Document.Parsed[] {
  const strict = compose(part, new Lexer());
  const problem = problemOf(strict);
  if (!problem) return strict;
  const lenient = compose(part, lenientLexer());
  if (!problemOf(lenient)) return lenient;

  // The strict parser's complaint, because the lenient one runs far past a quote or bracket that was left open.
  const { code, pos, message } = problem;
  if (code === 'RESOURCE_EXHAUSTION') throw source.error(start + pos[0], TOO_DEEP);
  const opening = /^Missing closing|end with a [\]}]/.test(message) ? openingBefore(strict, pos[0]) : undefined;
  const offset = start + (opening ?? Math.min(pos[0], part.trimEnd().length));
  // The parser's own message may quote the line.
  const what = code.toLowerCase().replaceAll('_', ' ');
  const advice = adviceOnLine(source, offset) ?? ADVICE[code] ?? INDENTATION;
  throw source.error(offset, `this is not valid YAML (${what}). ${advice}.`);
}

/** Where the innermost quote or bracket that runs up to `end` was opened. */
function openingBefore(trees: Document.Parsed[], end: number): number | undefined {
  let opening: number | undefined;
  for (const tree of trees) {
    visit(tree, {
      Value(_, node) {
        const isEnclosed = isScalar(node) ? node.type?.startsWith('QUOTE') : node.flow;
        if (isEnclosed && node.range && node.range[0] < end && node.range[1] >= end) opening = node.range[0];
      },
    });
  }
  return opening;
}

/** For a faulty line that shows where it came from. */
export function adviceOnLine({ text }: SourceText, offset: number): string | undefined {
  const [line = ''] = text.slice(text.slice(0, offset).lastIndexOf('\n') + 1).split('\n', 1);
  return SIGNS.find(([sign]) => sign.test(line))?.[1];
}

function compose(text: string, lexer: Lexer): Document.Parsed[] {
  const parser = new Parser();
  const tokens = [];
  for (const lexeme of lexer.lex(text)) tokens.push(...parser.next(lexeme));
  return [...new Composer(OPTIONS).compose([...tokens, ...parser.end()])];
}

function problemOf(trees: Document.Parsed[]): Document.Parsed['errors'][number] | undefined {
  // kubectl takes a comment straight after a closing quote or bracket.
  return trees.flatMap(({ errors }) => errors).find(({ message }) => !message.startsWith('Comments must be separated'));
}

/**
 * kubectl lets the further lines of `[…]`, `{…}` and quoted text stand at any indentation, and published charts rely on
 * that. The library has no option for it, so its lexer is told, while it is within them, that no indentation is due.
 */
function lenientLexer(): Lexer {
  const lexer = new Lexer();
  const inner = lexer as unknown as { indentNext: number } & Record<`parse${string}`, () => Generator<string, unknown>>;
  for (const name of ['parseFlowCollection', 'parseQuotedScalar'] as const) {
    const original = inner[name];
    if (!original) continue;
    inner[name] = function* () {
      const due = inner.indentNext;
      inner.indentNext = 0;
      const next = yield* original.call(inner);
      inner.indentNext = due;
      return next;
    };
  }
  return lexer;
}
