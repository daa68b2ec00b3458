import { ConfigError } from '../errors.ts';

const UNITS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000 };

/**
 * Matches a duration. This is the subset of Go's syntax that both `parseDuration` and CEL's
 * `duration()` read.
 */
export const DURATION: RegExp = /^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$/;

/**
 * The milliseconds in a duration such as `30s`, `10m` or `1h30m`. Throws a `ConfigError` for other
 * text.
 * @example parseDuration('1m30s') // 90000
 */
export function parseDuration(text: string): number {
  if (!DURATION.test(text)) {
    throw new ConfigError(`${JSON.stringify(text)} is not a duration. Write it like 30s, 10m or 1h30m.`);
  }
  let total = 0;
  for (const [, amount, unit = ''] of text.matchAll(/([\d.]+)(ms|s|m|h)/g)) {
    total += Number(amount) * (UNITS[unit] ?? 0);
  }
  return Math.round(total);
}
