// The file through which a command gives its outputs. It appends `NAME=VALUE` lines, and the worker
// saves each as it appears, so that it is kept even if the command or the worker is then killed.
import { accessSync, constants, mkdtempSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { decodeText } from '../../files/decode.ts';
import type { StepAttempt } from '../step.ts';

/** The file may be much larger than the outputs, since a later line replaces one of the same name. */
const FILE_LIMIT = 1024 * 1024;
const OUTPUT_LINE = /^([^=]+)=(.*)$/s;

/** Whether there is a place for the file. A worker's pod may have a read-only file system. */
export function canKeepOutputs(): boolean {
  try {
    accessSync(tmpdir(), constants.W_OK);
    return true;
  } catch {
    return false;
  }
}

export class OutputsFile implements Disposable {
  readonly folder: string = mkdtempSync(join(tmpdir(), 'outrigger-step-'));
  readonly path: string = join(this.folder, 'outputs');
  readonly #step: StepAttempt;
  #version = '';

  constructor(step: StepAttempt) {
    this.#step = step;
    writeFileSync(this.path, '');
  }

  /**
   * Saves what is new in the file, and throws if it is not valid. A last line without a line break
   * may be half written, and counts only if the file `isComplete`.
   */
  save(isComplete: boolean): void {
    const { size = 0, mtimeMs } = statSync(this.path, { throwIfNoEntry: false }) ?? {};
    const version = [size, mtimeMs, isComplete].join();
    if (size === 0 || version === this.#version) return;
    this.#version = version;
    if (size > FILE_LIMIT) throw new Error('it wrote over 1 MiB to $OUTRIGGER_OUTPUTS. Write only short values there.');
    const lines = decodeText(readFileSync(this.path)).split(/\r?\n/);
    if (!isComplete) lines.pop();
    const bad = lines.findIndex((line) => line.trim() && !OUTPUT_LINE.test(line));
    const matches = lines.slice(0, bad < 0 ? undefined : bad).map((line) => OUTPUT_LINE.exec(line) ?? []);
    const values = new Map(matches.flatMap(([, name, value]) => (name ? [[name, value]] : [])));
    // They are saved one at a time, so that those before a bad one are kept for a retry.
    for (const [name, value] of values) if (this.#step.saved[name] !== value) void this.#step.save({ [name]: value });
    if (bad < 0) return;
    // The line is not quoted, since it might be a secret.
    throw new Error(`line ${bad + 1} of $OUTRIGGER_OUTPUTS is not NAME=VALUE. Write each output on one line.`);
  }

  [Symbol.dispose](): void {
    rmSync(this.folder, { recursive: true, force: true });
  }
}
