// JSON in which an integer keeps every digit. Kubernetes has 64-bit integers, and a `number` rounds those beyond 2^53.

const { rawJSON } = JSON as unknown as { rawJSON(text: string): unknown };

/** No integer of fewer digits is beyond 2^53. Text without such a run is spared the reviver, which is slow. */
const LONG_NUMBER = /(?:^|[\s:,[])-?\d{16}/;
const INTEGER = /^-?\d+$/;

/** As `JSON.stringify`, to the letter, but a `bigint` is written as its digits. */
export function toJson(value: unknown, indent?: number): string {
  try {
    return JSON.stringify(value, undefined, indent);
  } catch (error) {
    // A replacer makes it several times as slow, so it is kept for the rare value that needs one.
    if (!(error instanceof TypeError)) throw error;
    return JSON.stringify(value, (_, each) => (typeof each === 'bigint' ? rawJSON(String(each)) : each), indent);
  }
}

/**
 * As `JSON.parse`, but a 64-bit integer beyond 2^53 comes as a `bigint`. Every other number stays a `number`: to
 * Kubernetes, a still larger integer is a float.
 */
export function fromJson<Value = unknown>(text: string): Value {
  if (!LONG_NUMBER.test(text)) return JSON.parse(text);
  return JSON.parse(text, (_, value, { source = '' }: { source?: string } = {}) => {
    if (typeof value !== 'number' || Number.isSafeInteger(value) || !INTEGER.test(source)) return value;
    return isInt64(BigInt(source)) ? BigInt(source) : value;
  });
}

/** Kubernetes keeps such an integer exactly, and makes a float of any other. */
export function isInt64(integer: bigint): boolean {
  return BigInt.asIntN(64, integer) === integer;
}

export type JsonObject = Record<string, unknown>;

/** Whether a parsed value is an object with named fields, as opposed to a list, a scalar or null. */
export function isJsonObject(value: unknown): value is JsonObject {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}
