// Outputs are the named values that an Operation's step, or an EnvironmentRequest's provider, hands
// to those that follow it. They are kept in status, and so are small and never secret.
import * as z from 'zod';
import { bounded, compareText, toJson } from '../../api/index.ts';
import { isJsonObject } from '../../api/values/json.ts';

export type Outputs = Record<string, string>;
/** The outputs of others, by the name of the step or provider that gave them. */
export type Inputs = Record<string, Outputs>;

/** The most that one set of outputs may take as JSON. Kubernetes gives a termination message as much. */
export const OUTPUT_BYTES = 4096;
const OUTPUT_NAME = /^[A-Za-z0-9][\w.-]{0,62}$/;

export const outputsSchema = z.record(z.string(), z.string().max(OUTPUT_BYTES));

/**
 * Turns reported values into outputs, or throws with a sentence that says why it cannot. A value that
 * is not text becomes JSON. Nothing is ever cut, since half an address is worse than none.
 */
export function toOutputs(values: unknown): Outputs {
  if (!isJsonObject(values)) {
    throw new Error('its outputs must be an object with named values, like {"address": "10.0.7.12"}.');
  }
  const entries = Object.entries(values)
    .filter(([, value]) => value !== undefined)
    .map(([name, value]): [string, string] => [name, typeof value === 'string' ? value : toJson(value)])
    .sort(([a], [b]) => compareText(a, b));
  for (const [name, value] of entries) {
    const title = `its output ${JSON.stringify(bounded(name, 70))}`;
    if (!OUTPUT_NAME.test(name)) {
      throw new Error(`${title} needs a name of 1 to 63 letters, digits, "_", "-" and ".", like boardId.`);
    }
    // An environment variable cannot hold a NUL, and JSON on its way to etcd loses a lone surrogate.
    if (typeof value !== 'string' || value.includes('\0') || !value.isWellFormed()) {
      throw new Error(`${title} is not text. Encode it, for example as base64.`);
    }
  }
  const outputs = Object.fromEntries(entries);
  const bytes = Buffer.byteLength(JSON.stringify(outputs));
  if (bytes <= OUTPUT_BYTES) return outputs;
  throw new Error(
    `its outputs take ${bytes} bytes, and the limit is ${OUTPUT_BYTES}. Store large data elsewhere, and output where it is.`,
  );
}

/** The outputs of those entries that have any. */
export function inputsFrom(entries: readonly { name: string; outputs?: Outputs | undefined }[]): Inputs {
  const giving = entries.filter(({ outputs = {} }) => Object.keys(outputs).length > 0);
  return Object.fromEntries(giving.map(({ name, outputs }) => [name, { ...outputs }]));
}

/**
 * An environment variable for each value, such as `OUTRIGGER_SAVED_BOARD_ID` for `board-id`. If two
 * names give the same variable, it is left out, so that nobody reads the wrong one's value.
 */
export function variablesOf(prefix: string, values: readonly [name: string, value: string][]): Record<string, string> {
  const named = values.map(([name, value]) => [`${prefix}_${name.toUpperCase().replace(/\W/g, '_')}`, value] as const);
  const counts = new Map<string, number>();
  for (const [name] of named) counts.set(name, (counts.get(name) ?? 0) + 1);
  return Object.fromEntries(named.filter(([name]) => counts.get(name) === 1));
}

/** Inputs as environment variables: all of them as JSON, and each as `OUTRIGGER_INPUT_GIVER_NAME`. */
export function inputVariablesOf(inputs: Inputs): Record<string, string> {
  const values = Object.entries(inputs).flatMap(([giver, outputs]) =>
    Object.entries(outputs).map(([name, value]): [string, string] => [`${giver}_${name}`, value]),
  );
  return { OUTRIGGER_INPUTS: JSON.stringify(inputs), ...variablesOf('OUTRIGGER_INPUT', values) };
}
