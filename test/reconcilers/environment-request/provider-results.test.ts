import { expect, it } from 'vitest';
import { advanceRelease, hasNeverStarted } from '../../../lib/reconcilers/environment-request/release-state.ts';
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
const FAILED_INIT = {
  metadata: {},
  status: {
    phase: 'Failed',
    initContainerStatuses: [{ name: 'vault', state: { terminated: { exitCode: 2 } } }],
    containerStatuses: [{ name: 'provider', state: { waiting: { reason: 'PodInitializing' } } }],
  },
};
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
  ['an injected init container', [FAILED_INIT], 'Its init container vault exited with code 2.'],
  ['the Job, when its pod is gone', [], 'Job j failed (BackoffLimitExceeded).'],
])('describes a failure by %s', (_, pods, description) => {
  expect(providerResultOf('j', { job: jobOf('Failed', 'BackoffLimitExceeded'), pods }).description).toContain(
    description,
  );
});

const RUNNING = { metadata: { namespace: 'lab', name: 'j' }, status: {} };
const at = (second) => `2030-01-01T00:00:${second}Z`;
const exited = (message, metadata = {}) => ({
  metadata,
  status: {
    containerStatuses: [{ name: 'provider', state: { terminated: { exitCode: 0, message, finishedAt: at(20) } } }],
  },
});
const deleted = (second, grace = 0) => ({ deletionTimestamp: at(second), deletionGracePeriodSeconds: grace });
const running = (metadata) => ({
  metadata,
  status: { containerStatuses: [{ name: 'provider', state: { running: {} } }] },
});

it.each([
  ['a complete Job whose pod is gone', jobOf('Complete'), undefined, 'Inconclusive'],
  ['a failed Job whose pod is gone', jobOf('Failed'), undefined, 'Inconclusive'],
  ['a Job past its deadline', jobOf('Failed', 'DeadlineExceeded'), running(deleted(40, 30)), 'TimedOut'],
  ['a pod that has outlived its Job', undefined, exited(json('Failed'), deleted(30)), 'Failed'],
  ['a pod whose sidecar runs on', RUNNING, exited(''), 'Successful'],
  ['a pod whose sidecar has failed its Job', jobOf('Failed'), exited(''), 'Successful'],
  ['a pod that was collected in the second of its exit', jobOf('Complete'), exited('', deleted(20)), 'Successful'],
  ['a pod that exited with 0 on SIGTERM', RUNNING, exited('', deleted(40, 30)), 'Inconclusive'],
  ['a pod that did so at once', jobOf('FailureTarget'), exited('', deleted(20)), 'Inconclusive'],
  ['a pod that finished its work despite SIGTERM', RUNNING, exited(json('Successful'), deleted(10)), 'Successful'],
  ['a pod that is still stopping', jobOf('FailureTarget'), running(deleted(40, 30)), undefined],
  ['a pod that was deleted by force', jobOf('FailureTarget'), running(deleted(10)), 'Inconclusive'],
])('concludes for %s', (_, job, pod, conclusion) => {
  expect(providerResultOf('j', { job, pods: pod ? [pod] : [] })?.conclusion).toBe(conclusion);
});

it.each([
  [
    '{"outputs":{"ip":"a","port":22,"id":9007199254740993}}',
    'Successful',
    { ip: 'a', port: '22', id: '9007199254740993' },
  ],
  ['{"conclusion":"Failed","Outputs":{"board":"12"}}', 'Failed', { board: '12' }],
  ['{"outputs":null}', 'Successful', undefined],
  ['{"outputs":["a"]}', 'Inconclusive', undefined],
  ['{"conclusion":"Successful","outputs":{"a b":""}}', 'Inconclusive', undefined],
  ['{"conclusion":"Failed","outputs":7}', 'Failed', undefined],
  ['{"outputs":{"key":"cut at 4 Ki', 'Inconclusive', undefined],
])('reads the outputs in %s', (message, conclusion, outputs) => {
  const result = providerResultOf('j', { job: RUNNING, pods: [exited(message)] });
  expect([result.conclusion, result.outputs]).toEqual([conclusion, outputs]);
});

it.each([
  ['exceeded quota: q, requested: pods=1, used: pods=0, limited: pods=0', true],
  ['exceeded quota: q, requested: pods=1, used: pods=1, limited: pods=1', false],
  ['exceeded quota: q, requested: cpu=500m, used: cpu=600m, limited: cpu=1', false],
  ['exceeded quota: q, requested: cpu=1,memory=1Gi, used: cpu=1,memory=0, limited: cpu=1,memory=1G', true],
  ['exceeded quota: q, requested: memory=1000Ki, used: memory=1Mi, limited: memory=1Mi', false],
  ['failed quota: q: must specify limits.cpu for: provider', true],
  ['status unknown for quota: q, resources: pods', false],
  ['maximum cpu usage per Container is 1, but limit is 2', true],
  ['admission webhook "images.example.com" denied the request: unsigned', true],
  ['Internal error occurred: failed calling webhook "mesh.example.com": connection refused', false],
  ['error looking up service account lab/a: serviceaccount "a" not found', false],
])('takes the refusal "%s" to be lasting: %s', (refusal, isLasting) => {
  const failure = { conclusion: 'Failed', description: `Its pod was refused: ${refusal}` };
  expect(providerResultOf('j', { job: RUNNING, pods: [], refusal })).toEqual(isLasting ? failure : undefined);
});

const waiting = (finalizers, state = { waiting: { reason: 'ImagePullBackOff' } }) => ({
  metadata: { finalizers },
  status: { containerStatuses: [{ name: 'provider', state }] },
});
const KEPT = ['outrigger.dev/result'];
const NOTED = { neverStarted: ['a'] };

it.each([
  ['has never had a pod', {}, RUNNING, undefined, true],
  ['has counted a pod that is gone', {}, { ...RUNNING, status: { failed: 1 } }, undefined, false],
  ['is being deleted, and so counts no pods', {}, { metadata: deleted(10) }, undefined, false],
  ['is gone', {}, undefined, undefined, false],
  ['is gone since that was noted', NOTED, undefined, undefined, true],
  ['cannot pull its image', {}, RUNNING, waiting(KEPT), true],
  ['cannot pull its image, in a pod that could start and vanish unseen', {}, RUNNING, waiting([]), false],
  ['was stopped before it could start', NOTED, undefined, waiting(KEPT, { terminated: { exitCode: 137 } }), true],
  ['failed in an injected init container', {}, RUNNING, FAILED_INIT, true],
  ['has started after all', NOTED, undefined, waiting(KEPT, { terminated: { startedAt: at(10) } }), false],
  ['was found to owe one before', { releases: [{ name: 'a' }] }, RUNNING, undefined, false],
])('spares the release of a provider whose Job %s: %#', (_, status, job, pod, isSpared) => {
  expect(hasNeverStarted({ status }, 'a', { job, pods: pod ? [pod] : [] })).toBe(isSpared);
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
