// A pass may span invocations, so a failure has to be retried alike whether it is fresh or read from status.
import { expect, it } from 'vitest';
import { ApiError } from '../../lib/api/index.ts';
import { AllocationError, PERMANENT_REASONS, PermanentObjectError, retryFor } from '../../lib/apply/errors.ts';
import { SKIP_REASONS, statusEntryOf } from '../../lib/apply/status/entry.ts';
import { restoreObjectStatus } from '../../lib/apply/status/read-back.ts';

const identifier = { group: '', version: 'v1', kind: 'Service', namespace: 'team', name: 'a' };

function retryFromStatus(result, type = 'Apply') {
  const policy = { applyStrategy: { type }, timeout: '10m' };
  const entry = statusEntryOf({ identifier, ...result }, undefined, policy, { generation: 1, now: 0 });
  return restoreObjectStatus(entry).retry;
}

it.each([
  ...PERMANENT_REASONS.map((reason) => [reason, 'never', new PermanentObjectError(reason, 'no')]),
  ['a port that is in use', 'afterPruning', new AllocationError(new ApiError('no', { status: 422 }))],
  ['a denial by RBAC', 'withBackoff', new ApiError('no', { status: 403, reason: 'Forbidden' })],
  ['an unexpected error', 'withBackoff', new Error('no')],
])('retries %s in the same way (%s) once it is stored', (_, retry, error) => {
  expect([retryFor(error), retryFromStatus({ error }), retryFromStatus({ error }, 'ReportDiff')]).toEqual([
    retry,
    retry,
    retry,
  ]);
});

it.each(SKIP_REASONS)('does not take an object that was skipped as %s for a failure', (reason) => {
  expect(retryFromStatus({ skipped: { reason, message: '' } })).toBeUndefined();
});
