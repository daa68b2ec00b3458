// This folder is how things in AWS request reconciles. On AWS, EventBridge matches events against a
// reconciler's `awsEvents`. This file does the same for `outrigger emit` and the test kit, and finds
// a pattern that EventBridge would refuse before a deploy does. `rules.ts` turns an event into
// messages, and `wake.ts` lets another function name an object directly.
import { BlockList, isIP } from 'node:net';
import { isJsonObject } from '../../api/values/json.ts';

/** A pattern that EventBridge would refuse. */
export class PatternError extends Error {
  override readonly name = 'PatternError';
}

type Test = (value: unknown) => boolean;
/** One condition on the leaves at a path. An array's items are all leaves, and an absent field has none. */
interface FieldTest {
  path: string[];
  test(leaves: unknown[]): boolean;
}

/** The most combinations that the `$or` lists of one pattern may multiply to. */
const MAX_COMBINATIONS = 1000;

/** Returns a function that says whether an event matches. Throws `PatternError` for an invalid pattern. */
export function compilePattern(pattern: unknown): (event: object) => boolean {
  const alternatives = alternativesOf(pattern, []);
  return (event) => alternatives.some((fields) => matchesAll(fields, event));
}

/** The pattern with its `$or` lists multiplied out: it matches if all the fields of one alternative do. */
function alternativesOf(node: unknown, path: string[]): FieldTest[][] {
  if (!isJsonObject(node) || Object.keys(node).length === 0) {
    refuse(path, path.length > 0 ? 'must be a list of values, or an object with fields' : 'must have a field');
  }
  let alternatives: FieldTest[][] = [[]];
  for (const [key, value] of Object.entries(node)) {
    if (value === undefined) continue;
    const choices = choicesOf(key, value, path);
    if (alternatives.length * choices.length > MAX_COMBINATIONS) {
      refuse(path, `has more than ${MAX_COMBINATIONS} combinations of $or`);
    }
    alternatives = alternatives.flatMap((fields) => choices.map((choice) => [...fields, ...choice]));
  }
  return alternatives;
}

function choicesOf(key: string, value: unknown, parent: string[]): FieldTest[][] {
  // EventBridge joins the names on a path with dots, so `a.b` and `a: { b }` are the same field.
  const path = [...parent, ...key.split('.')];
  if (!Array.isArray(value)) return alternativesOf(value, path);
  if (key === '$or') {
    if (value.length < 2) refuse(path, 'must list at least two patterns');
    return value.flatMap((choice) => alternativesOf(choice, parent));
  }
  if (value.length === 0) refuse(path, 'must not be an empty list');
  const tests = value.map((condition): FieldTest['test'] => {
    if (isJsonObject(condition) && Object.keys(condition).join() === 'exists') {
      if (typeof condition.exists !== 'boolean') refuse(path, 'needs true or false for "exists"');
      return (leaves) => leaves.length > 0 === condition.exists;
    }
    const test = testOf(condition, path);
    return (leaves) => leaves.some(test);
  });
  return [[{ path, test: (leaves) => tests.some((test) => test(leaves)) }]];
}

/** Fields below an array of objects must all match in one of its items, and not each in another. */
function matchesAll(fields: readonly FieldTest[], node: unknown): boolean {
  const values = [node].flat(Infinity);
  const leaves = values.filter((value) => value !== undefined && !isJsonObject(value));
  const { here = [], below = [] } = Object.groupBy(fields, ({ path }) => (path.length === 0 ? 'here' : 'below'));
  if (!here.every(({ test }) => test(leaves))) return false;
  const objects = values.filter(isJsonObject);
  return (objects.length > 0 ? objects : [{}]).some((object) =>
    [...Map.groupBy(below, ({ path }) => path[0] as string)].every(([name, members]) =>
      matchesAll(
        members.map(({ path, test }) => ({ path: path.slice(1), test })),
        fieldOf(object, name),
      ),
    ),
  );
}

/** A field's value, together with the fields such as `name.rest` that an event has spelled with dots. */
function fieldOf(object: Record<string, unknown>, name: string): unknown {
  const own = Object.hasOwn(object, name) ? object[name] : undefined;
  const dotted = Object.entries(object).flatMap(([key, value]) =>
    key.startsWith(`${name}.`) ? [[key.slice(name.length + 1), value]] : [],
  );
  if (dotted.length === 0) return own;
  return isJsonObject(own) ? { ...own, ...Object.fromEntries(dotted) } : [own, Object.fromEntries(dotted)];
}

function testOf(condition: unknown, path: string[]): Test {
  if (Array.isArray(condition)) refuse(path, 'must not have a list within its list');
  if (!isJsonObject(condition)) return (value) => value === condition;
  const [[operator = '', operand] = [], ...others] = Object.entries(condition);
  if (others.length > 0) refuse(path, 'must have one operator in each object');
  if (operator === 'numeric') return numericTest(operand, path);
  if (operator === 'cidr') return cidrTest(operand, path);
  if (operator !== 'anything-but') return textTest(operator, operand, path);

  const [[inner, operands] = []] = isJsonObject(operand) ? Object.entries(operand) : [[undefined, operand] as const];
  const excluded = [operands].flat().map((each): Test => {
    if (inner !== undefined) return textTest(inner, each, path);
    if (!['string', 'number'].includes(typeof each) && each !== null) {
      refuse(path, 'needs strings or numbers for "anything-but"');
    }
    return (value) => value === each;
  });
  if (excluded.length === 0) refuse(path, 'needs a value for "anything-but"');
  return (value) => !excluded.some((test) => test(value));
}

function textTest(operator: string, operand: unknown, path: string[]): Test {
  const compare = new Map<string, (value: string, text: string) => boolean>([
    ['prefix', (value, text) => value.startsWith(text)],
    ['suffix', (value, text) => value.endsWith(text)],
    ['equals-ignore-case', (value, text) => value.toLowerCase() === text.toLowerCase()],
    ['wildcard', matchesWildcard],
  ]).get(operator);
  if (!compare) refuse(path, `has the unknown operator "${operator}"`);
  const ignoresCase = ['prefix', 'suffix'].includes(operator) && isJsonObject(operand);
  const text = ignoresCase ? operand['equals-ignore-case'] : operand;
  if (typeof text !== 'string') refuse(path, `needs a string for "${operator}"`);
  if (operator === 'wildcard' && /\*\*|\\/.test(text.replace(/\\[*\\]/g, '-'))) {
    refuse(path, 'must not have ** in a wildcard, nor a backslash before anything but * or a backslash');
  }
  const fold = (each: string): string => (ignoresCase ? each.toLowerCase() : each);
  return (value) => typeof value === 'string' && compare(fold(value), fold(text));
}

/** Finds the pieces between the stars in turn. A regular expression could take exponential time. */
function matchesWildcard(value: string, wildcard: string): boolean {
  const pieces = [''];
  for (const [token] of wildcard.matchAll(/\\?./gs)) {
    if (token === '*') pieces.push('');
    else pieces[pieces.length - 1] += token.slice(-1);
  }
  const [first = '', ...middle] = pieces;
  const last = middle.pop();
  if (last === undefined) return value === first;
  let end = first.length;
  for (const piece of middle) {
    const start = value.indexOf(piece, end);
    if (start < 0) return false;
    end = start + piece.length;
  }
  return value.startsWith(first) && value.slice(end).endsWith(last);
}

function numericTest(operand: unknown, path: string[]): Test {
  const [operator, bound, upperOperator, upperBound, ...rest] = Array.isArray(operand) ? operand : [];
  const isComparison = /^([<>]=?|=)$/.test(operator) && typeof bound === 'number' && upperOperator === undefined;
  const isRange =
    /^>=? <=?$/.test(`${operator} ${upperOperator}`) &&
    [bound, upperBound].every((each) => typeof each === 'number') &&
    bound < upperBound;
  if (rest.length > 0 || !(isComparison || isRange)) refuse(path, 'needs "numeric" to be like [">", 0, "<=", 5]');
  const holds = (value: number, sign: string, limit: number): boolean =>
    value === limit ? sign.endsWith('=') : sign.startsWith(value < limit ? '<' : '>');
  return (value) =>
    typeof value === 'number' && holds(value, operator, bound) && (!isRange || holds(value, upperOperator, upperBound));
}

function cidrTest(operand: unknown, path: string[]): Test {
  const [, network = '', bits] = /^(.+)\/(\d+)$/.exec(String(operand)) ?? [];
  const version = isIP(network);
  if (!version || Number(bits) > (version === 4 ? 32 : 128)) refuse(path, 'needs "cidr" to be like 10.0.0.0/24');
  const family = version === 4 ? 'ipv4' : 'ipv6';
  const block = new BlockList();
  block.addSubnet(network, Number(bits), family);
  return (value) => typeof value === 'string' && isIP(value) === version && block.check(value, family);
}

function refuse(path: readonly string[], problem: string): never {
  throw new PatternError(`${['pattern', ...path].join('.')} ${problem}.`);
}
