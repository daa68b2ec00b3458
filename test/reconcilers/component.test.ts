import { expect, it } from 'vitest';
import { assessComponent } from '../../lib/reconcilers/component/assess.ts';
import { Component } from '../../lib/reconcilers/component/resource.ts';
import { configMap } from '../support/objects.ts';
import { condition, refused, SINCE, workIn } from '../support/reconcilers/works.ts';

const START = Date.parse(SINCE);
const specOf = (version, fields = {}) =>
  Component.spec.parse({ version, manifests: [configMap('app', { version })], ...fields });
const installed = assessComponent({ spec: specOf('1'), work: workIn('a'), now: START }).status;
const LETTERS = { true: 'T', false: 'F', Unknown: '?' };
const summaryOf = ({ conditions, status }) =>
  `${conditions.map((each) => LETTERS[each.status]).join('')} ${status.version ?? '-'}`;
const [unmanaged, removed] = ['Unmanaged', 'Removed'].map((managementState) => specOf('2', { managementState }));

// The last two columns are the expected status at once, and two minutes later if nothing has
// changed. Each has Available, Progressing and Degraded as T, F or ?, followed by status.version.
it.each([
  ['is being installed', specOf('1'), undefined, 'starting', 'FTF -', 'FTT -'],
  ['is installed', specOf('1'), undefined, 'ready', 'TFF 1', 'TFF 1'],
  ['has a new version that its Work has not seen', specOf('2'), installed, 'unobserved', '?TF 1', '?TT 1'],
  ['is being upgraded', specOf('2'), installed, 'upgrading', 'TTF 1', 'TTF 1'],
  ['cannot finish its upgrade', specOf('2'), installed, 'timedOut', 'TTF 1', 'TTT 1'],
  ['is upgraded', specOf('2'), installed, 'ready', 'TFF 2', 'TFF 2'],
  ['has lost one pod', specOf('1'), installed, 'limping', 'TFF 1', 'TFT 1'],
  ['has lost every pod', specOf('1'), installed, 'down', 'FFF 1', 'FFT 1'],
  ['cannot be applied', specOf('1'), installed, 'stumbling', 'FTF 1', 'FTT 1'],
  ['cannot be reached', specOf('1'), installed, 'unreachable', '?FF 1', '?FT 1'],
  ['has had its Work deleted', specOf('1'), installed, 'deleting', 'FTF 1', 'FTT 1'],
  ['is unmanaged', unmanaged, installed, 'failing', '??? 1', '??? 1'],
  ['is being removed', removed, installed, 'deleting', 'FTF 1', 'FTT 1'],
  ['is removed', removed, installed, undefined, 'FFF -', 'FFF -'],
])('reports on an add-on that %s', (_, spec, previous, state, atOnce, later) => {
  const work = state && workIn('a', state);
  const first = assessComponent({ spec, previous, work, now: START });
  const after = (ms) => summaryOf(assessComponent({ spec, previous: first.status, work, now: START + ms }));
  expect([summaryOf(first), after(119_999), after(120_000)]).toEqual([atOnce, atOnce, later]);
});

it('does not stay Available when its Work cannot be written', () => {
  expect(summaryOf(assessComponent({ spec: specOf('2'), previous: installed, error: 'No.', now: START }))).toBe(
    '??F 1',
  );
});

it('counts degradedAfter from the start again after a recovery', () => {
  const pass = (previous, state, seconds) =>
    assessComponent({ spec: specOf('1'), previous, work: workIn('a', state), now: START + seconds * 1000 });
  const recovered = pass(pass(installed, 'down', 0).status, 'ready', 100);
  expect(pass(recovered.status, 'down', 110).degradedAt).toBe(START + 230_000);
});

it.each([
  ['failing', 'Set applyStrategy.whenToTakeOver to Always.', 'Unmanaged before you delete the Component'],
  ['undeletable', 'To leave the objects, set spec.deletionPolicy to Keep.', 'Set that on the Work'],
])('says how to follow the advice of a Work that is %s', (state, advice, hint) => {
  const status = { conditions: [condition('Ready', false, 'Failed', advice)], manifestConditions: [] };
  expect(assessComponent({ spec: specOf('1'), work: workIn('a', state, { status }), now: START }).message).toContain(
    hint,
  );
});

it('reports a rollback as a rollout', () => {
  const upgrading = assessComponent({
    spec: specOf('2'),
    previous: installed,
    work: workIn('a', 'upgrading'),
    now: START,
  });
  const back = assessComponent({
    spec: specOf('1'),
    previous: upgrading.status,
    work: workIn('a', 'upgrading'),
    now: START,
  });
  expect(summaryOf(back)).toBe('TTF 1');
});

it.each([
  [8, 'ConfigMap shop/c7: long'],
  [40, 'And 15 more.'],
])('puts %i errors into one message that fits a condition', (count, last) => {
  const objects = Array.from({ length: count }, (_, n) => refused(`c${n}`, 'long '.repeat(200)));
  const work = workIn('a', 'failing', { objects });
  const { conditions } = assessComponent({
    spec: specOf('1'),
    previous: { troubledSince: SINCE },
    work,
    now: START + 120_000,
  });
  expect(conditions[2]).toMatchObject({ type: 'Degraded', status: true, message: expect.stringContaining(last) });
  expect(conditions[2].message.length).toBeLessThanOrEqual(2048);
});
