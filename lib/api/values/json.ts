// JSON in which an integer keeps every digit. Kubernetes has 64-bit integers, and a JavaScript
// `number` rounds those beyond 2^53.

const { rawJSON } = JSON as unknown as { rawJSON(text: string): unknown };

/** An integer beyond 2^53 has at least 16 digits. Text without one is parsed without the slow reviver. */
const LONG_NUMBER = /(?:^|[\s:,[])-?\d{16}/;
const INTEGER = /^-?\d+$/;

/** Exactly like `JSON.stringify`, except that a `bigint` is written as its digits. */
export function toJson(value: unknown, indent?: number): string {
  try {
    return JSON.stringify(value, undefined, indent);
  } catch (error) {
    // A replacer is several times slower, so it is used only after a `bigint` has made the first
    // try throw.
    if (!(error instanceof TypeError)) throw error;
    return JSON.stringify(value, (_, each) => (typeof each === 'bigint' ? rawJSON(String(each)) : each), indent);
  }
}

/**
 * Like `JSON.parse`, except that a 64-bit integer beyond 2^53 is read as a `bigint`. Every other
 * number stays a `number`, even a still larger integer, since Kubernetes treats that as a float.
 */
export function fromJson<Value = unknown>(text: string): Value {
  if (!LONG_NUMBER.test(text)) return JSON.parse(text);
  return JSON.parse(text, (_, value, { source = '' }: { source?: string } = {}) => {
    if (typeof value !== 'number' || Number.isSafeInteger(value) || !INTEGER.test(source)) return value;
    return isInt64(BigInt(source)) ? BigInt(source) : value;
  });
}

/** Whether an integer fits in 64 bits. Kubernetes stores those exactly, and any other as a float. */
export function isInt64(integer: bigint): boolean {
  return BigInt.asIntN(64, integer) === integer;
}

export type JsonObject = Record<string, unknown>;

/** Whether a parsed value is an object with named fields, as opposed to a list, a scalar or null. */
export function isJsonObject(value: unknown): value is JsonObject {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}
