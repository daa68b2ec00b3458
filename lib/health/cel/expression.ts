// Compiles and evaluates one CEL expression. Import this file lazily, because it loads the CEL
// library.
import { createContext, Script } from 'node:vm';
import { Environment, type ParseResult } from '@marcbachmann/cel-js';
import { messageOf } from '../../api/errors.ts';
import { METER_PREFIX, Meter, metered } from './meter.ts';

/**
 * `missing` means that the expression reads a field which the object does not have. `broken` means
 * that it is invalid, or costs too much.
 */
export type ExpressionResult = { type: 'true' | 'false' } | { type: 'missing' | 'broken'; cause: string };

/**
 * A second limit, for work whose cost the meter underestimates, such as time zone look-ups. It is
 * generous, so that an ordinary rule does not reach it on a slow Lambda function.
 */
const TIME_LIMIT_MS = 1000;
const NOT_BOOLEAN = 'it must give true or false';
const TOO_COSTLY: ExpressionResult = {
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

/** Why an expression does not compile, or undefined if it does. */
export function compileErrorOf(expression: string): string | undefined {
  try {
    compile(expression);
    return undefined;
  } catch (error) {
    return causeOf(error);
  }
}

/** Evaluates expressions on one object. It never throws. */
export function evaluatorFor(object: object): (expression: string) => ExpressionResult {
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

/**
 * Converts JSON to the library's values. A whole number becomes an int, as in Kubernetes' CEL. An
 * object becomes a `Map`, so that a key such as `constructor` finds nothing inherited.
 */
function toCel(value: unknown): unknown {
  if (typeof value === 'number') return Number.isSafeInteger(value) ? BigInt(value) : value;
  if (Array.isArray(value)) return value.map(toCel);
  if (typeof value !== 'object' || value === null) return value;
  return new Map(Object.entries(value).map(([key, field]) => [key, toCel(field)]));
}

const timed = { context: createContext({}), script: new Script('run()') };

/**
 * `node:vm` is used only to interrupt synchronous code, and not as a sandbox. The code that it runs
 * is the library's, never a user's.
 */
function withinTimeLimit(run: () => unknown): unknown {
  const { stackTraceLimit } = Error;
  // A loop over missing fields creates an error in each iteration, and their stack traces would be
  // most of its cost.
  Error.stackTraceLimit = 0;
  timed.context.run = run;
  try {
    return timed.script.runInContext(timed.context, { timeout: TIME_LIMIT_MS });
  } finally {
    timed.context.run = undefined;
    Error.stackTraceLimit = stackTraceLimit;
  }
}

function resultOfError(error: unknown): ExpressionResult {
  const { code } = error as { code?: string };
  if (code === 'ERR_SCRIPT_EXECUTION_TIMEOUT') return TOO_COSTLY;
  const cause = causeOf(error);
  if (code === 'unknown_variable') return { type: 'missing', cause: cause.replace('Unknown variable', 'No such key') };
  // A null counts as missing too, because Go writes a nil slice or pointer as null.
  const isMissing = ['no_such_key', 'index_out_of_bounds', 'optional_value_missing'].includes(code ?? '');
  const meetsNull = (error as Error).name === 'EvaluationError' && /\bnull\b/.test(cause);
  return { type: isMissing || meetsNull ? 'missing' : 'broken', cause };
}

/**
 * Uses the error's summary, because its full message quotes the source as `meter.ts` has rewritten
 * it.
 */
function causeOf(error: unknown): string {
  return ((error as { summary?: string }).summary ?? messageOf(error)).replaceAll(METER_PREFIX, '');
}
