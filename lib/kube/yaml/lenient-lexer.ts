// The only code that reaches into the private parts of the `yaml` package, and the reason that
// package.json pins its version. Before raising that version, check that the members named here still
// exist, and run test/kube/yaml.test.ts, which compares the result with kubectl's.

import { Lexer } from 'yaml';

interface LexerInternals {
  /** The least indentation that a line must have to continue the current value. */
  indentNext: number;
  parseFlowCollection(): Generator<string, unknown>;
  parseQuotedScalar(): Generator<string, unknown>;
}

/**
 * A lexer that lets the continuation lines of `[…]`, `{…}` and quoted text have any indentation. The YAML
 * standard forbids that, but kubectl allows it and published charts rely on it. The package has no option
 * for this, so the required indentation is set to zero while the lexer is inside such a value.
 */
export function createLenientLexer(): Lexer {
  const lexer = new Lexer();
  const internals = lexer as unknown as LexerInternals;
  for (const method of ['parseFlowCollection', 'parseQuotedScalar'] as const) {
    const original = internals[method];
    internals[method] = function* () {
      const required = internals.indentNext;
      internals.indentNext = 0;
      const nextState = yield* original.call(internals);
      internals.indentNext = required;
      return nextState;
    };
  }
  return lexer;
}
