import { expect, it } from 'vitest';
import { planText } from '../../lib/cli/output/plan.ts';
import { exitCodeOfPlan } from '../../lib/fleet/plan/plan.ts';
import { verdictOn } from '../../lib/fleet/rollout/verdict.ts';
import { condition, workIn } from '../support/reconcilers/works.ts';

const object = (action, fields = {}) => ({ kind: 'ConfigMap', namespace: 'shop', name: 'app', action, ...fields });
const group = (cluster, fields = {}) => ({ clusters: [cluster], objects: [], hooks: [], ...fields });

it("prints a plan, with a cluster's text kept from the terminal", () => {
  const differences = [{ path: '/data/a', valueInMember: 'old' }];
  const groups = [
    group('a', {
      objects: [object('change', { differences, total: 3 }), object('create', { validated: false, note: '\x1b[2J' })],
    }),
    group('b', {
      removed: true,
      objects: [object('prune')],
      hooks: [{ kind: 'Job', namespace: 'shop', name: 'backup', phase: 'preDelete' }],
    }),
    group('c', { skipped: 'spec.hold lists it.' }),
    group('d', { error: 'No route.' }),
  ];
  expect(planText(groups).split('\n')).toEqual([
    'a: 1 to create, 1 to change.',
    '  change    ConfigMap shop/app',
    '      @@ /data/a @@',
    '      -old',
    '      And 2 more fields.',
    '  create    ConfigMap shop/app (not validated): \uFFFD[2J',
    '',
    'b, no longer chosen: 1 to prune, 1 hook to run.',
    '  prune     ConfigMap shop/app',
    '  hook      Job shop/backup, before anything is deleted',
    '',
    'c: not asked, since spec.hold lists it.',
    '',
    'd: could not be asked. No route.',
  ]);
});

it.each([
  ['nothing changes', [{}, { skipped: 'held' }], 0],
  ['only a hook would run', [{ hooks: [{}] }], 1],
  ['a cluster would be let go', [{ removed: true }], 1],
  ['one cluster changes, and another could not be asked', [{ objects: [object('change')] }, { error: '' }], 2],
  ['an object would fail', [{ objects: [object('change'), object('fail')] }], 2],
])('has plan exit as it should if %s', (_, groups, code) => {
  expect(exitCodeOfPlan(groups.map((fields) => group('a', fields)))).toBe(code);
});

const ours = (kind, generation, ...conditions) => ({
  apiVersion: 'outrigger.dev/v1alpha1',
  kind,
  metadata: { generation },
  status: { conditions },
});
const work = (state) => ({ ...workIn('a', state), apiVersion: 'outrigger.dev/v1alpha1' });

it.each([
  ['a Work that is ready', work('ready'), 'ready'],
  ['a Work that has failed once', work('stumbling'), 'pending'],
  ['a Work that has timed out', work('timedOut'), 'failed'],
  ['a Work that is being deleted', work('deleting'), 'failed'],
  ['a binding that was ready at an earlier spec', ours('ResourceBinding', 3, condition('Ready', true)), 'pending'],
  [
    'a binding that had halted at an earlier spec',
    ours('ResourceBinding', 3, condition('Ready', false), condition('Stalled', true)),
    'pending',
  ],
  [
    'a binding at a gate',
    ours('ResourceBinding', 2, condition('Ready', false, 'AwaitingApproval')),
    'awaitingApproval',
  ],
  [
    'a Component that is degraded',
    ours('Component', 2, condition('Ready', false), condition('Degraded', true)),
    'failed',
  ],
])('has wait take %s for what it is', (_, live, state) => {
  expect(verdictOn(live).state).toBe(state);
});
