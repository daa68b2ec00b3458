import { expect, it } from 'vitest';
import { advanceRelease } from '../../../lib/reconcilers/environment-request/release.ts';
import { providerResultOf } from '../../../lib/reconcilers/environment-request/result.ts';
import { decideVerdict } from '../../../lib/reconcilers/environment-request/verdict.ts';

const jobOf = (type, reason?) => ({
  metadata: { namespace: 'lab', name: 'j' },
  status: { conditions: [{ type, status: 'True', reason }] },
});
const podOf = (exitCode, message, { second = 0, reason, ...status } = {}) => ({
  metadata: { name: `pod-${9 - second}`, creationTimestamp: `2030-01-01T00:00:0${second}Z` },
  status: {
    ...status,
    containerStatuses: [
      { name: 'mesh', state: { terminated: { exitCode: 0, message: 'not ours' } } },
      { name: 'provider', state: { terminated: { exitCode, message, reason } } },
    ],
  },
});
const json = (conclusion, description = 'Why.') => JSON.stringify({ conclusion, description });

it.each([
  [0, json('Successful'), 'Successful', /^Why\.$/],
  [0, json('Failed'), 'Failed', /^Why\.$/],
  [0, json('Aborted'), 'Aborted', /^Why\.$/],
  [1, json('TimedOut'), 'TimedOut', /^Why\.$/],
  [0, json('Inconclusive'), 'Inconclusive', /^Why\.$/],
  [0, `\uFEFF${json('Failed')}\r\n`, 'Failed', /^Why\.$/],
  [2, json('Successful'), 'Failed', /code 2.*had reported success/],
  [0, json('ok'), 'Inconclusive', /"ok" is none of Successful/],
  [0, json(null), 'Inconclusive', /null is none of/],
  [0, json('Failed', 'x'.repeat(5000)).slice(0, 4096), 'Inconclusive', /^Its message is not valid JSON.{900,1000}$/],
  [0, json('Failed', { code: 7 }), 'Failed', /^{"code":7}$/],
  [0, json('Failed', null), 'Failed', /gave no description/],
  [0, '{"Conclusion":"Failed","Description":"Why."}', 'Failed', /^Why\.$/],
  [0, "{'conclusion': 'Failed'}", 'Inconclusive', /not valid JSON/],
  [0, '{conclusion:Failed}', 'Inconclusive', /not valid JSON/],
  [0, 'In conclusion: board 12.', 'Successful', /^In conclusion/],
  [1, '{"description":"Why."}', 'Failed', /^Why\.$/],
  [0, 'Board 12.\n', 'Successful', /^Board 12\.$/],
  [1, 'No \u001b[31mboard.', 'Failed', /^No \uFFFD\[31mboard\.$/],
  [0, 'null', 'Successful', /^null$/],
  [1, '{"board":12}', 'Failed', /^{"board":12}$/],
  [0, '', 'Successful', /gave no description/],
  [7, '', 'Failed', /^It exited with code 7\. See: kubectl logs -n lab job\/j$/],
])('reads exit code %i with the message %#', (exitCode, message, conclusion, description) => {
  const observed = { job: jobOf(exitCode ? 'Failed' : 'Complete'), pods: [podOf(exitCode, message)] };
  expect(providerResultOf('j', observed)).toEqual({ conclusion, description: expect.stringMatching(description) });
});

it.each([
  ['the newest pod', [podOf(1, 'new', { second: 2 }), podOf(1, 'old', { second: 1 })], 'new'],
  ['the reason of its container', [podOf(137, '', { reason: 'OOMKilled' })], 'code 137 (OOMKilled)'],
  ['its node', [{ metadata: {}, status: { reason: 'Evicted', message: 'No disk.' } }], 'Evicted: No disk.'],
  ['the Job, when its pod is gone', [], 'Job j failed (BackoffLimitExceeded).'],
])('describes a failure by %s', (_, pods, description) => {
  expect(providerResultOf('j', { job: jobOf('Failed', 'BackoffLimitExceeded'), pods }).description).toContain(
    description,
  );
});

it('has no result while a Job is only about to end', () => {
  expect(providerResultOf('j', { job: jobOf('FailureTarget'), pods: [podOf(1, 'broke')] })).toBeUndefined();
});

it('names every failure within a bounded message, and cuts only the long ones', () => {
  const failures = Array.from({ length: 20 }, (_, index) => ({
    name: `p${index}`,
    conclusion: 'Failed',
    description: index % 2 ? 'x'.repeat(1000) : 'Two\nlines.',
  }));
  const { message } = decideVerdict(failures);
  expect(message.length).toBeLessThanOrEqual(1500);
  expect(message.length).toBeGreaterThan(1400);
  expect(message.split('\n')).toEqual(
    failures.map(({ name }, index) => (index % 2 ? expect.stringMatching(`^${name}: x+…$`) : `${name}: Two lines.`)),
  );
});

it('does not count an empty list of providers as success', () => {
  expect(decideVerdict([]).phase).toBe('Pending');
});

it("points to a failed release's logs by label, since the next attempt deletes its Job", () => {
  const job = {
    metadata: { namespace: 'lab', name: 'j' },
    status: { conditions: [{ type: 'Failed', status: 'True' }] },
  };
  const pod = {
    metadata: {},
    status: { containerStatuses: [{ name: 'provider', state: { terminated: { exitCode: 7 } } }] },
  };
  const entry = { name: 'device', job: 'j', attempt: 1, state: 'Running' };
  expect(advanceRelease({ metadata: { uid: 'u' } }, entry, { job, pods: [pod] }, 0).description).toContain(
    'kubectl logs -n lab --prefix -l outrigger.dev/request-uid=u,outrigger.dev/provider=device',
  );
});
