import { bounded } from '../api/values/text.ts';
import { type Outputs, toOutputs } from '../reconcilers/operation/outputs.ts';
import { LINE_LENGTH, LOG_LINES, type StepStatus } from '../reconcilers/operation/resource.ts';

export type ProgressFields = Pick<StepStatus, 'log' | 'linesLogged' | 'outputs'>;

/** What an attempt has logged and saved, and how much of that has reached status. */
export class StepProgress {
  #fields: ProgressFields;
  #stored: ProgressFields;
  /** The calls of `save` that wait for their outputs to be stored, oldest first. */
  #saves: { outputs: Outputs; resolve(): void; reject(reason: unknown): void }[] = [];
  #closedBy: unknown;

  constructor(outputs: Outputs | undefined) {
    this.#fields = { log: [], outputs };
    this.#stored = this.#fields;
  }

  /** The fields to write. The object never changes, so it can be passed to `markStored` later. */
  get fields(): ProgressFields {
    return this.#fields;
  }

  get hasNewLines(): boolean {
    return this.#fields.log !== this.#stored.log;
  }

  get hasNewOutputs(): boolean {
    return this.#fields.outputs !== this.#stored.outputs;
  }

  log(text: string): void {
    const lines = text.replace(/\r?\n$/, '').split(/\r?\n/);
    const { log = [], linesLogged = 0 } = this.#fields;
    const kept = [...log, ...lines.slice(-LOG_LINES).map((line) => bounded(line, LINE_LENGTH))].slice(-LOG_LINES);
    this.#fields = { ...this.#fields, log: kept, linesLogged: linesLogged + lines.length };
  }

  /**
   * Resolves once the outputs are stored. Invalid ones throw at once, so that they fail the step even
   * if its handler does not wait for the promise.
   */
  save(values: unknown): Promise<void> {
    const outputs = toOutputs({ ...this.#fields.outputs, ...toOutputs(values) });
    this.#fields = { ...this.#fields, outputs };
    const stored = new Promise<void>((resolve, reject) => this.#saves.push({ outputs, resolve, reject }));
    // A rejection that nobody waits for would otherwise end the worker's process.
    stored.catch(() => {});
    if (this.#closedBy) this.close(this.#closedBy);
    return stored;
  }

  markStored(fields: ProgressFields): void {
    this.#stored = fields;
    const count = this.#saves.findIndex(({ outputs }) => outputs === fields.outputs) + 1;
    for (const { resolve } of this.#saves.splice(0, count)) resolve();
  }

  /** Rejects the saves that wait, and all later ones, since nothing more will be written. */
  close(reason: unknown): void {
    this.#closedBy ??= reason;
    for (const { reject } of this.#saves.splice(0)) reject(this.#closedBy);
  }
}
