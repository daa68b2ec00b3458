// Turns a syntax tree into the JSON value that kubectl would make of it.

import { type Alias, isAlias, isMap, isScalar, type ParsedNode, type Scalar, type YAMLMap } from 'yaml';
import { isInt64, isJsonObject } from '../../api/values/json.ts';
import { isRounded, resolvePlainScalar } from './scalars.ts';
import { MAX_DEPTH, type SourceText, TOO_DEEP } from './source.ts';
import { adviceOnLine } from './syntax.ts';

const NON_STRING_TAG = /^tag:yaml\.org,2002:(?:int|float|bool|null)$/;
/**
 * Limits how much aliases may repeat, because a few lines of nested aliases can expand to
 * gigabytes.
 */
const MAX_ALIASED_SIZE = 4 * 1024 * 1024;

/** Reads the documents of one file. Values that aliases repeat are shared, not copied. */
export class ValueReader {
  readonly #source: SourceText;
  readonly #anchors = new Map<string, { value: unknown; size: number }>();
  #start = 0;
  /**
   * Roughly how many characters the values so far would take if written out, and how many of them
   * aliases added.
   */
  #size = 0;
  #aliasedSize = 0;

  constructor(source: SourceText) {
    this.#source = source;
  }

  /**
   * Returns one document's value. `start` is the offset in the file from which the tree's ranges
   * count.
   */
  read(root: ParsedNode | null, start: number): unknown {
    this.#start = start;
    this.#anchors.clear();
    return this.#value(root, 0);
  }

  #value(node: ParsedNode | null, depth: number): unknown {
    if (node === null) return null;
    if (depth > MAX_DEPTH) throw this.#error(node, TOO_DEEP);
    if (isAlias(node)) return this.#alias(node);
    const before = this.#size++;
    if (node.anchor) this.#anchors.delete(node.anchor);
    let value: unknown;
    if (isScalar(node)) value = this.#scalar(node);
    else if (isMap(node)) value = this.#map(node, depth);
    else value = node.items.map((item) => this.#value(item, depth + 1));
    if (node.anchor) this.#anchors.set(node.anchor, { value, size: this.#size - before });
    return value;
  }

  #alias(node: Alias.Parsed): unknown {
    const anchor = this.#anchors.get(node.source);
    if (!anchor) {
      throw this.#error(node, 'this alias names no finished anchor of its document. If it is text, quote it.');
    }
    this.#size += anchor.size;
    this.#aliasedSize += anchor.size;
    if (this.#aliasedSize > MAX_ALIASED_SIZE) throw this.#error(node, 'its aliases repeat more than 4 MiB. Use fewer.');
    return anchor.value;
  }

  #scalar(node: Scalar.Parsed): unknown {
    const { source: text, tag, type } = node;
    this.#size += text.length;
    if (this.#source.hasInvalidBytes && text.includes('\uFFFD')) {
      const offset = this.#source.text.indexOf('\uFFFD', this.#offsetOf(node));
      throw this.#source.error(offset, 'this is not UTF-8, and a character would be lost. Save the file as UTF-8.');
    }
    if (tag === 'tag:yaml.org,2002:binary') return Buffer.from(text, 'base64').toString();
    if (tag ? !NON_STRING_TAG.test(tag) : type !== 'PLAIN') return text;
    const resolved = resolvePlainScalar(text);
    if (Number.isNaN(resolved)) throw this.#error(node, 'JSON has no infinity and no NaN. If it is text, quote it.');
    if (typeof resolved !== 'bigint') return resolved;
    if (isRounded(resolved)) this.#source.warnOfRounding(this.#offsetOf(node));
    return isInt64(resolved) && !Number.isSafeInteger(Number(resolved)) ? resolved : Number(resolved);
  }

  /**
   * A merge key (`<<`) overwrites the keys that come before it. That is kubectl's behaviour, not
   * the standard's.
   */
  #map(node: YAMLMap.Parsed, depth: number): object {
    const fields = new Map<string, unknown>();
    const written = new Set<string>();
    for (const { key, value } of node.items) {
      if (isScalar(key) && key.type === 'PLAIN' && key.source === '<<') {
        for (const merged of [this.#value(value, depth + 1)].flat().toReversed()) {
          if (!isJsonObject(merged))
            throw this.#error(key, '<< takes a mapping, or a list of them, like <<: *defaults.');
          for (const [name, each] of Object.entries(merged)) fields.set(name, each);
        }
        continue;
      }
      const name = this.#key(key ?? node, depth);
      if (written.has(name)) this.#source.warnOfRepeat(this.#offsetOf(key), name, depth);
      written.add(name);
      fields.set(name, this.#value(value, depth + 1));
    }
    return Object.fromEntries(fields);
  }

  #key(node: ParsedNode, depth: number): string {
    const key = this.#value(node, depth + 1);
    if (typeof key === 'object') {
      const advice = adviceOnLine(this.#source, this.#offsetOf(node)) ?? 'If it is meant so, quote it';
      throw this.#error(node, `a key must be text, not null, a list or a mapping. ${advice}.`);
    }
    if (isScalar(node) && node.type === 'PLAIN' && /^[\u00A0\u2000-\u200B\u202F\u3000]/.test(node.source)) {
      throw this.#error(node, 'this is indented with special spaces, as web pages have them. Indent with plain ones.');
    }
    return String(key);
  }

  #offsetOf(node: ParsedNode): number {
    return this.#start + node.range[0];
  }

  #error(node: ParsedNode, problem: string): Error {
    return this.#source.error(this.#offsetOf(node), problem);
  }
}
