// Reads and writes YAML and JSON so that every value means what it means to kubectl, whose dialect
// differs from the YAML standard. `source.ts` holds a file's text and words its messages. `json.ts`
// is a fast path for files that are all JSON. For the others, `syntax.ts` parses the text into
// trees and `values.ts` turns those into values, with `scalars.ts` deciding what unquoted text
// means. `write.ts` goes the other way.

import { parseJson } from './json.ts';
import { SourceText, type Warn } from './source.ts';
import { parseDocuments } from './syntax.ts';
import { ValueReader } from './values.ts';

export type { Warn };

export interface Located<Value = unknown> {
  value: Value;
  /** Where the value begins, for use in messages, such as `app.yaml, line 12`. */
  where: string;
}

/**
 * Yields the documents of a YAML or JSON file, except the empty ones, with the values that kubectl
 * would read. An integer beyond 2^53 comes as a `bigint`. Invalid input throws a `ConfigError` that
 * names the file and the line, and never quotes a value.
 */
export function* readDocuments(name: string, content: string | Uint8Array, warn: Warn = () => {}): Generator<Located> {
  const source = new SourceText(name, content, warn);
  const json = parseJson(source);
  if (json) {
    for (const { value, offset } of json) yield { value, where: source.where(offset) };
    return;
  }
  const reader = new ValueReader(source);
  for (const { tree, start } of parseDocuments(source)) {
    const where = source.where(start + (tree.contents?.range[0] ?? 0));
    const value = reader.read(tree.contents, start);
    if (value !== null) yield { value, where };
  }
}
