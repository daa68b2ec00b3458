// Values that are written differently and mean the same.

import { isJsonObject } from '../../api/values/json.ts';
import { amountOf } from '../../api/values/quantity.ts';
import type { Path } from '../paths.ts';

/** What sort of object is being compared with the live one. */
export interface ComparisonMode {
  /** It is a manifest as it was written, and not as the server would store it. */
  raw: boolean;
  /** It is a custom resource, whose controller may write it back without its empty fields. */
  custom: boolean;
}

/** Maps whose keys and values are the user's own, and which the server never rewrites. */
const TEXT_MAPS = ['labels', 'annotations', 'data', 'binaryData', 'matchLabels', 'nodeSelector'];

/**
 * The server drops most empty, false and zero values. It keeps these, since their absence means
 * something else.
 */
const KEPT_WHEN_EMPTY = ['emptyDir', 'podSelector', 'namespaceSelector', 'labelSelector'];
const KEPT_WHEN_ZERO = [
  'allowPrivilegeEscalation',
  'automountServiceAccountToken',
  'fsGroup',
  'hostUsers',
  'runAsGroup',
  'runAsUser',
  'storageClassName',
];

export function isTextMap(path: Path): boolean {
  return TEXT_MAPS.includes(String(path.at(-1)));
}

/** Whether a value means the same as leaving the field out. */
export function meansAbsent(value: unknown, path: Path, reading: ComparisonMode): boolean {
  const field = path.at(-1);
  if (value === undefined || value === null) return true;
  if (typeof field === 'number') return false;
  if (Array.isArray(value)) return value.length === 0;
  if (isJsonObject(value)) {
    const isMeaningful =
      !reading.custom && !isTextMap(path) && (!reading.raw || KEPT_WHEN_EMPTY.includes(String(field)));
    return !isMeaningful && Object.entries(value).every(([name, each]) => meansAbsent(each, [...path, name], reading));
  }
  const serverDropsZero = reading.raw && !reading.custom && !isTextMap(path.slice(0, -1));
  return serverDropsZero && !value && !KEPT_WHEN_ZERO.includes(String(field));
}

const QUANTITY_MAPS =
  /^(limits|requests|hard|capacity|max|min|default|defaultRequest|maxLimitRequestRatio|overhead|podFixed)$/;
const QUANTITY_FIELDS = /^(sizeLimit|divisor|averageValue|cpu|memory|storage)$/;

/**
 * Whether two values are the same resource quantity, as `1000m` and `1` are. That holds only in the
 * fields that take a quantity: in an environment variable the two differ.
 */
export function isSameQuantity(a: unknown, b: unknown, path: Path): boolean {
  const [parent, field] = [String(path.at(-2)), String(path.at(-1))];
  const metricTarget = parent === 'target' && field === 'value';
  if (TEXT_MAPS.includes(parent) || !(QUANTITY_MAPS.test(parent) || QUANTITY_FIELDS.test(field) || metricTarget))
    return false;
  return amountOf(a) === amountOf(b);
}
