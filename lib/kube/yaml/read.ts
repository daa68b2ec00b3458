import { parseJson } from './json.ts';
import { SourceText, type Warn } from './source.ts';
import { treesOf } from './syntax.ts';
import { ValueReader } from './values.ts';

export type { Warn };

export interface Located<Value = unknown> {
  value: Value;
  /** For messages, like `app.yaml, line 12`. */
  where: string;
}

/**
 * The documents of a YAML or JSON file, but for the empty ones, with the values that kubectl would read.
 * An integer beyond 2^53 comes as a `bigint`.
 * A fault throws a `ConfigError` that names the file and the line, and never quotes a value.
 */
export function* readDocuments(name: string, content: string | Uint8Array, warn: Warn = () => {}): Generator<Located> {
  const source = new SourceText(name, content, warn);
  const json = parseJson(source);
  if (json) {
    for (const { value, offset } of json) yield { value, where: source.where(offset) };
    return;
  }
  const reader = new ValueReader(source);
  for (const { tree, start } of treesOf(source)) {
    const where = source.where(start + (tree.contents?.range[0] ?? 0));
    const value = reader.read(tree.contents, start);
    if (value !== null) yield { value, where };
  }
}
