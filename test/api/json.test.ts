import * as fc from 'fast-check';
import { expect, it } from 'vitest';
import { fromJson, toJson } from '../../lib/api/index.ts';

it('writes everything but a bigint exactly as JSON.stringify does', async () => {
  for (const value of await fc.sample(fc.jsonValue({ stringUnit: 'binary' }), { numRuns: 300, seed: 1 })) {
    const holder = { value, date: new Date(0), gone: undefined };
    expect(toJson(holder)).toBe(JSON.stringify(holder));
    expect(toJson([holder, -12n])).toBe(`[${JSON.stringify(holder)},-12]`);
  }
});

it('reads a bigint only where a number would lose digits of a 64-bit integer', () => {
  const text = '[9007199254740991,-9007199254740993,"9007199254740993",1e18,9007199254740993.5,100000000000000000000]';
  expect(fromJson(text)).toEqual([2 ** 53 - 1, -9007199254740993n, '9007199254740993', 1e18, 2 ** 53 + 2, 1e20]);
});
