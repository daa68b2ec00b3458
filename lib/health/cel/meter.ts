// Limits what an expression may cost. The CEL library sets no limit on the work or the memory of an
// evaluation. So the expression is rewritten with calls that charge a budget: for each loop before
// it runs, and for each value before an operator or a function receives it. Unlike a time limit,
// the charge is the same on every machine, so a verdict does not depend on load.
import { RE2JS } from '@bufbuild/re2';
import { type ASTNode, type Environment, Optional } from '@marcbachmann/cel-js';

/** Enough for about 30,000 iterations of a simple loop, or for comparing a few megabytes of text. */
const BUDGET = 500_000;
const CHARACTERS_PER_UNIT = 8;
/** The prefix of the functions that the rewritten expression calls. */
export const METER_PREFIX = 'metered_';

const LOOPS = ['all', 'exists', 'exists_one', 'filter', 'map'];
const NAMESPACES = ['cel', 'optional'];

/**
 * Created only once. CEL's `||` and `exists` swallow errors, so this may be thrown many times, and
 * a new stack trace each time would be slow.
 */
const OVER_BUDGET = new Error('The expression is over its budget.');

export class Meter {
  #left = BUDGET;
  readonly #sizes = new WeakMap<object, number>();

  /** Adds the functions that a rewritten expression calls. */
  constructor(environment: Environment) {
    const register = (signature: string, handler: (...values: never[]) => unknown): void =>
      void environment.registerFunction(signature.replace('%', METER_PREFIX), handler as () => unknown);
    register('%value(dyn): dyn', (value: unknown) => this.#spend(this.#sizeOf(value), value));
    // The library compares optional values by identity. As lists, they are compared by what they hold.
    register('%comparable(dyn): dyn', (value: unknown) =>
      value instanceof Optional ? ['optional', ...(value.hasValue() ? [value.value()] : [])] : value,
    );
    register('%loop(dyn, int): dyn', (range: unknown, bodySize: bigint) =>
      this.#spend(lengthOf(range) * Math.abs(Number(bodySize)), range),
    );
    register('list.%join(string): string', (items: unknown[], separator: string) => {
      if (items.some((item) => typeof item !== 'string')) throw new Error('join() needs a list of strings');
      return this.#spend((items.length * separator.length) / CHARACTERS_PER_UNIT, items).join(separator);
    });
    // CEL specifies RE2, which never backtracks. The library would use JavaScript's engine, which does.
    register('string.%matches(string): bool', (text: string, pattern: string) => {
      this.#spend(10 * pattern.length + text.length * (1 + pattern.length / 64), undefined);
      return RE2JS.compile(pattern).test(text);
    });
  }

  /** Check this after every evaluation, even a successful one, because CEL can swallow the error. */
  get isOverBudget(): boolean {
    return this.#left < 0;
  }

  reset(): void {
    this.#left = BUDGET;
  }

  #spend<T>(cost: number, value: T): T {
    this.#left -= 1 + cost;
    if (this.isOverBudget) throw OVER_BUDGET;
    return value;
  }

  /**
   * The cost of a value. A part that occurs twice in it counts twice, as it would in a comparison,
   * but is measured only once.
   */
  #sizeOf(value: unknown): number {
    if (typeof value === 'string' || value instanceof Uint8Array) return value.length / CHARACTERS_PER_UNIT;
    if (typeof value !== 'object' || value === null) return 0;
    if (value instanceof Optional) return value.hasValue() ? this.#sizeOf(value.value()) : 0;
    const known = this.#sizes.get(value);
    if (known !== undefined) return known;
    const parts: unknown[] = value instanceof Map ? [...value.values()] : Object.values(value);
    const size = parts.reduce<number>((sum, part) => sum + 1 + this.#sizeOf(part), 0);
    this.#sizes.set(value, size);
    return size;
  }
}

function lengthOf(range: unknown): number {
  if (range instanceof Map) return range.size;
  return Array.isArray(range) ? range.length : Object.keys(range ?? {}).length;
}

/** Rewrites an expression into source that has the same meaning, and charges a `Meter` as it runs. */
export function metered(node: ASTNode): string {
  switch (node.op) {
    case 'value':
      return node.input.slice(node.start, node.end);
    case 'id':
      return node.args;
    case '.':
    case '.?':
      return `${metered(node.args[0])}${node.op}${node.args[1]}`;
    case '[]':
    case '[?]':
      return `${metered(node.args[0])}${node.op.slice(0, -1)}${meteredOperand(node.args[1])}]`;
    case 'list':
      return `[${node.args.map(metered).join(', ')}]`;
    case 'map':
      return `{${node.args.map(([key, value]) => `${meteredOperand(key)}: ${metered(value)}`).join(', ')}}`;
    case '!_':
    case '-_':
      return `(${node.op[0]}${metered(node.args)})`;
    case '?:':
      return `(${metered(node.args[0])} ? ${metered(node.args[1])} : ${metered(node.args[2])})`;
    case '&&':
    case '||':
      return `(${node.args.map(metered).join(` ${node.op} `)})`;
    case '==':
    case '!=':
      return `(${node.args.map(comparable).join(` ${node.op} `)})`;
    case 'call':
      return meteredFunction(...node.args);
    case 'rcall':
      return meteredMethod(...node.args);
    default:
      return `(${node.args.map(meteredOperand).join(` ${node.op} `)})`;
  }
}

/**
 * Charges for the size of an operand. A literal is left alone: it cannot be larger than the
 * expression, and wrapping it would hide its type from the type checker.
 */
function meteredOperand(node: ASTNode): string {
  return node.op === 'value' ? metered(node) : `${METER_PREFIX}value(${metered(node)})`;
}

function comparable(node: ASTNode): string {
  return node.op === 'value' ? metered(node) : `${METER_PREFIX}comparable(${meteredOperand(node)})`;
}

function meteredFunction(name: string, args: ASTNode[]): string {
  const [first, ...rest] = args;
  if (name === 'matches' && first) return meteredMethod(name, first, rest);
  // The library's `has` takes only a plain path, where CEL also allows `has(list[0].field)`.
  if (name === 'has' && first?.op === '.' && rest.length === 0)
    return `${metered(first.args[0])}.?${first.args[1]}.hasValue()`;
  return `${name}(${args.map(meteredOperand).join(', ')})`;
}

function meteredMethod(name: string, receiver: ASTNode, args: ASTNode[]): string {
  const call = (): string => `${name}(${args.map(metered).join(', ')})`;
  if (receiver.op === 'id' && NAMESPACES.includes(receiver.args)) return `${receiver.args}.${call()}`;
  if (['hasValue', 'value', 'or', 'orValue'].includes(name)) return `${metered(receiver)}.${call()}`;
  if (LOOPS.includes(name)) {
    const bodySize = args.reduce((sum, { start, end }) => sum + end - start, 0);
    return `${METER_PREFIX}loop(${metered(receiver)}, ${4 + Math.ceil(bodySize / 4)}).${call()}`;
  }
  const isReplaced = name === 'matches' || (name === 'join' && args.length === 1);
  return `${meteredOperand(receiver)}.${isReplaced ? METER_PREFIX : ''}${name}(${args.map(meteredOperand).join(', ')})`;
}
