// Decides what unquoted text means to kubectl, which reads a dialect of its own: YAML 1.1 without
// dates and base-60 numbers, and with Go's number prefixes. The tests compare these rules with
// kubectl itself.

import { isInt64 } from '../../api/values/json.ts';

const TRUE = /^(?:y|Y|yes|Yes|YES|on|On|ON|true|True|TRUE)$/;
const FALSE = /^(?:n|N|no|No|NO|off|Off|OFF|false|False|FALSE)$/;
const NULL = /^(?:|~|null|Null|NULL)$/;
const NOT_FINITE = /^(?:[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN))$/;
const INTEGER = /^([-+]?)(?:(0x[\da-f]+|0o[0-7]+|0b[01]+|[1-9]\d*|0)|0([0-7]+))$/i;
const FLOAT = /^[-+]?(?:\.\d+|\d+(?:\.\d*)?)(?:e[-+]?\d+)?$/i;

/**
 * Returns the value of unquoted text. An integer comes as a `bigint`, so that the caller can tell
 * whether a `number` would hold it. Infinity and NaN, which JSON lacks, both come as NaN.
 */
export function resolvePlainScalar(plain: string): string | number | bigint | boolean | null {
  if (TRUE.test(plain)) return true;
  if (FALSE.test(plain)) return false;
  if (NULL.test(plain)) return null;
  if (NOT_FINITE.test(plain)) return Number.NaN;
  if (!/^[-+.\d]/.test(plain)) return plain;

  // In a number that starts with a point, an underscore must be between digits. In others it may be
  // anywhere.
  const bare = plain.startsWith('.') ? plain.replace(/(?<=\d)_(?=\d)/g, '') : plain.replaceAll('_', '');
  // kubectl also accepts a sign after the binary prefix, as in `0b-1`.
  const [, sign, digits, octal] = INTEGER.exec(bare.replace(/^0b([-+])(?=[01]+$)/, '$10b')) ?? [];
  if (sign !== undefined) {
    const integer = (sign === '-' ? -1n : 1n) * BigInt(digits ?? `0o${octal}`);
    if (integer >= -(2n ** 63n) && integer < 2n ** (sign ? 63n : 64n)) return integer;
  }
  // `+ 0` turns -0 into 0.
  return FLOAT.test(bare) && Number.isFinite(Number(bare)) ? Number(bare) + 0 : plain;
}

/**
 * Whether Kubernetes would lose digits of the integer: it fits neither an int64 nor, exactly, a
 * float.
 */
export function isRounded(integer: bigint): boolean {
  const float = Number(integer);
  return !isInt64(integer) && !(Number.isFinite(float) && BigInt(float) === integer);
}
