import { expect, it } from 'vitest';
import { mergeProblems } from '../../lib/fleet/live/problems.ts';

const expired = (second, isStale) => ({
  type: 'forbidden',
  message: 'The login has expired.',
  since: `2030-01-01T00:00:0${second}Z`,
  isStale,
});

it('merges alike problems into the oldest, which is stale if any of them is', () => {
  // A kind whose CRD is absent was never listed, and its watch may be the first to fail.
  expect(mergeProblems([expired(2, true), expired(1, false)])).toEqual([expired(1, true)]);
  expect(mergeProblems([expired(2, false), expired(1, false)])).toEqual([expired(1, false)]);
});

it('does not call a problem stale for the sake of a different one', () => {
  const other = { ...expired(1, false), message: 'Works are forbidden.' };
  expect(mergeProblems([expired(2, true), other])).toEqual([other, expired(2, true)]);
});
