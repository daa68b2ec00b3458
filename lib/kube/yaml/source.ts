import { ConfigError } from '../../api/errors.ts';
import { oneLine } from '../../api/values/text.ts';
import { decodeText } from '../../files/decode.ts';

export type Warn = (message: string) => void;

const MAX_WARNINGS = 20;

/** One file's text, and the way to speak of a place in it. No message quotes a value: it may be a secret. */
export class SourceText {
  readonly name: string;
  readonly text: string;
  /** Whether some bytes were not text, and so stand as U+FFFD. */
  readonly isDamaged: boolean;
  readonly #onWarning: Warn;
  #warnings = 0;
  #counted = { offset: 0, line: 1 };

  constructor(name: string, content: string | Uint8Array, warn: Warn) {
    const text = typeof content === 'string' ? content : decodeText(content);
    this.name = name;
    // Files that were joined with `cat` have a byte order mark each.
    this.text = text.replace(/\r\n?/g, '\n').replace(/(?<=^|\n)\uFEFF+/g, '');
    this.isDamaged = typeof content !== 'string' && text.includes('\uFFFD') && !Buffer.from(content).includes('\uFFFD');
    this.#onWarning = warn;
  }

  /** `app.yaml, line 12`. It counts on from the last place asked for, so a walk through the file stays linear. */
  where(target: number): string {
    let { offset, line } = this.#counted;
    for (; offset < target; offset++) if (this.text[offset] === '\n') line++;
    for (; offset > target; offset--) if (this.text[offset - 1] === '\n') line--;
    this.#counted = { offset, line };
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

export interface Parsed {
  value: unknown;
  /** Where it begins in the text. */
  offset: number;
}

/** Far beyond any real object, and far short of the end of the stack. */
export const MAX_DEPTH = 200;
export const TOO_DEEP = `this is nested more than ${MAX_DEPTH} levels deep. Look for brackets that are not closed.`;
