// Checks and evaluates one CEL expression. Import this lazily: it brings the CEL library with it.
import { createContext, Script } from 'node:vm';
import { Environment, type ParseResult } from '@marcbachmann/cel-js';
import { messageOf } from '../../api/errors.ts';
import { METER_PREFIX, Meter, metered } from './meter.ts';

/** `missing`: it reads a field that the object does not have. `broken`: it is wrong, or costs too much. */
export type Result = { type: 'true' | 'false' } | { type: 'missing' | 'broken'; cause: string };

/** For work that the meter underrates, such as time zones. It is long, so that a slow function does not reach it. */
const TIME_LIMIT_MS = 1000;
const NOT_BOOLEAN = 'it must give true or false';
const TOO_COSTLY: Result = {
  type: 'broken',
  cause: 'it costs too much on this object. Avoid nested loops, and patterns over long text.',
};

// The object's own fields are variables, as in Flux, so any name is allowed.
const environment = new Environment({
  unlistedVariablesAreDyn: true,
  homogeneousAggregateLiterals: false,
  enableOptionalTypes: true,
});
const meter = new Meter(environment);

/** Why an expression cannot work on any object. */
export function mistakeIn(expression: string): string | undefined {
  try {
    compile(expression);
    return undefined;
  } catch (error) {
    return causeOf(error);
  }
}

/** Evaluates expressions on one object. It never throws. */
export function evaluatorFor(object: object): (expression: string) => Result {
  let variables: Map<string, unknown> | undefined;
  return (expression) => {
    meter.reset();
    try {
      const program = compile(expression);
      variables ??= variablesOf(object);
      const value = withinTimeLimit(() => program(variables));
      if (meter.isOverBudget) return TOO_COSTLY;
      if (typeof value === 'boolean') return { type: value ? 'true' : 'false' };
      return value === null ? { type: 'missing', cause: 'it is null' } : { type: 'broken', cause: NOT_BOOLEAN };
    } catch (error) {
      return meter.isOverBudget ? TOO_COSTLY : resultOfError(error);
    }
  };
}

function compile(expression: string): ParseResult {
  const program = environment.parse(metered(environment.parse(expression).ast));
  const { error, type = '' } = program.check();
  if (error) throw error;
  if (type !== 'bool' && type !== 'dyn') throw new Error(`${NOT_BOOLEAN}, not ${type}`);
  return program;
}

function variablesOf(object: object): Map<string, unknown> {
  const self = toCel(object) as Map<string, unknown>;
  return new Map([...self, ['self', self], ['object', self]]);
}

/** A whole number is an int, as in Kubernetes' CEL. In a `Map`, a key such as `constructor` is a key like any other. */
function toCel(value: unknown): unknown {
  if (typeof value === 'number') return Number.isSafeInteger(value) ? BigInt(value) : value;
  if (Array.isArray(value)) return value.map(toCel);
  if (typeof value !== 'object' || value === null) return value;
  return new Map(Object.entries(value).map(([key, field]) => [key, toCel(field)]));
}

const timed = { context: createContext({}), script: new Script('run()') };

/** `node:vm` serves only as a way to interrupt synchronous code. What it runs is the library, never a user's text. */
function withinTimeLimit(run: () => unknown): unknown {
  const { stackTraceLimit } = Error;
  // A loop over missing fields makes an error on each turn, and their stack traces would be most of its cost.
  Error.stackTraceLimit = 0;
  timed.context.run = run;
  try {
    return timed.script.runInContext(timed.context, { timeout: TIME_LIMIT_MS });
  } finally {
    timed.context.run = undefined;
    Error.stackTraceLimit = stackTraceLimit;
  }
}

function resultOfError(error: unknown): Result {
  const { code } = error as { code?: string };
  if (code === 'ERR_SCRIPT_EXECUTION_TIMEOUT') return TOO_COSTLY;
  const cause = causeOf(error);
  if (code === 'unknown_variable') return { type: 'missing', cause: cause.replace('Unknown variable', 'No such key') };
  // Go writes an empty list or an unset pointer as null, which is as good as missing.
  const isMissing = ['no_such_key', 'index_out_of_bounds', 'optional_value_missing'].includes(code ?? '');
  const meetsNull = (error as Error).name === 'EvaluationError' && /\bnull\b/.test(cause);
  return { type: isMissing || meetsNull ? 'missing' : 'broken', cause };
}

/** The library's full message quotes the source, which here is the rewritten one. */
function causeOf(error: unknown): string {
  return ((error as { summary?: string }).summary ?? messageOf(error)).replaceAll(METER_PREFIX, '');
}
