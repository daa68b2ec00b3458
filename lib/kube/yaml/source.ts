import { ConfigError } from '../../api/errors.ts';
import { oneLine } from '../../api/values/text.ts';
import { decodeText } from '../../files/decode.ts';

export type Warn = (message: string) => void;

const MAX_WARNINGS = 20;

/**
 * One file's text, with the means to report an error or a warning at a place in it. No message
 * quotes a value, because it may be a secret.
 */
export class SourceText {
  readonly name: string;
  readonly text: string;
  /** Whether some bytes were not valid in the file's encoding, and were replaced by U+FFFD. */
  readonly hasInvalidBytes: boolean;
  readonly #onWarning: Warn;
  #warnings = 0;
  #lastPosition = { offset: 0, line: 1 };

  constructor(name: string, content: string | Uint8Array, warn: Warn) {
    const text = typeof content === 'string' ? content : decodeText(content);
    this.name = name;
    // Files that were joined with `cat` may each bring their own byte order mark.
    this.text = text.replace(/\r\n?/g, '\n').replace(/(?<=^|\n)\uFEFF+/g, '');
    this.hasInvalidBytes =
      typeof content !== 'string' && text.includes('\uFFFD') && !Buffer.from(content).includes('\uFFFD');
    this.#onWarning = warn;
  }

  /**
   * Describes an offset as `app.yaml, line 12`. Lines are counted from the offset of the previous
   * call, so that a pass through the whole file takes linear time.
   */
  where(target: number): string {
    let { offset, line } = this.#lastPosition;
    for (; offset < target; offset++) if (this.text[offset] === '\n') line++;
    for (; offset > target; offset--) if (this.text[offset - 1] === '\n') line--;
    this.#lastPosition = { offset, line };
    return `${this.name}, line ${line}`;
  }

  error(offset: number, problem: string): ConfigError {
    return new ConfigError(`${this.where(offset)}: ${problem}`);
  }

  warnOfRepeat(offset: number, key: string, depth: number): void {
    const hint =
      depth === 0 && ['apiVersion', 'kind'].includes(key) ? ' If a new object begins here, put --- before it.' : '';
    this.#warn(`${this.where(offset)}: the key "${oneLine(key, 100)}" is repeated, and its last value counts.${hint}`);
  }

  warnOfRounding(offset: number): void {
    this.#warn(`${this.where(offset)}: this integer is beyond 64 bits, and is rounded. If it is text, quote it.`);
  }

  #warn(message: string): void {
    if (++this.#warnings <= MAX_WARNINGS) this.#onWarning(message);
    else if (this.#warnings === MAX_WARNINGS + 1)
      this.#onWarning(`${this.name} has more warnings, which are not shown.`);
  }
}

export interface ParsedValue {
  value: unknown;
  /** The offset in the text at which the value begins. */
  offset: number;
}

/** Much deeper than any real object, and much too shallow to overflow the call stack. */
export const MAX_DEPTH = 200;
export const TOO_DEEP = `this is nested more than ${MAX_DEPTH} levels deep. Look for brackets that are not closed.`;
