import { describe, expect, it } from 'vitest';
import { statusText } from '../../lib/cli/commands/fleet/status.ts';
import { diffText } from '../../lib/cli/output/diff.ts';
import { diffsOf, exitCodeOf } from '../../lib/fleet/differences.ts';
import { hubObjectsOf, withoutOwnedWorks } from '../../lib/fleet/hub.ts';
import { rowOf } from '../../lib/fleet/rows.ts';
import { placementsOf } from '../../lib/reconcilers/resource-binding/placement.ts';
import { rollUp } from '../../lib/reconcilers/resource-binding/roll-up.ts';
import { condition, drifted, entry, SINCE, templateOf, workIn } from '../support/reconcilers/works.ts';

const totals = (counts) => ({ totals: { objects: 1, failed: 0, drifted: 0, diffed: 0, ...counts } });
const drifting = (cluster, count = 1) =>
  workIn(cluster, 'ready', { objects: [drifted('app', 'theirs')], status: totals({ drifted: count }) });

/** A binding over these Works, and Works that stand alone. */
function subjects(owned, alone = [], generation = 2) {
  const wishes = owned.map(({ spec: { cluster } }) => ({ cluster, spec: { ...templateOf('v1'), cluster } }));
  const conditions = [condition('Ready', false, 'RollingOut', 'Some are ready.\nb: No.')];
  const binding = {
    kind: 'ResourceBinding',
    metadata: { namespace: 'shop', name: 'app', uid: 'binding', generation },
    spec: {},
    status: { observedGeneration: 2, conditions, ...rollUp(placementsOf(wishes, owned)) },
  };
  const ownerReferences = [{ uid: 'binding', controller: true }];
  const works = owned.map((work) => ({ ...work, metadata: { ...work.metadata, ownerReferences } }));
  return withoutOwnedWorks(hubObjectsOf([binding], [...works, ...alone], 'hub'));
}

describe('status', () => {
  const rows = subjects(
    [drifting('a'), workIn('b', 'failing', { status: totals({ failed: 1 }) }), workIn('c', 'failing')],
    [workIn('d', 'dead')],
  ).map(rowOf);
  const textOf = (width, shown = rows) => statusText(shown, { width, withNamespaces: false, now: Date.parse(SINCE) });

  it('has a row for each cluster and a column for each object, and gives each cause once', () => {
    expect(textOf(120)).toBe(`CLUSTER   resourcebinding/app             work/app.d
a         Ready, 1 drifted                -
b         Forbidden, 1 failed, retrying   -
c         Forbidden, retrying             -
d         -                               Forbidden, dead letter

resourcebinding/app
  Some are ready.
  b, c: No.
    3 attempts so far. The next is due in 8 s.
  a: differs. See: outrigger diff -n shop resourcebinding/app

work/app.d
  d: No.
    Dead-lettered after 10 attempts. Once the cause is fixed: outrigger dlq redrive`);
  });

  it('continues in a second table where the terminal is too narrow', () => {
    expect(textOf(50).match(/^CLUSTER.*/gm)).toEqual(['CLUSTER   resourcebinding/app', 'CLUSTER   work/app.d']);
  });

  it('keeps control characters in a status message from the terminal', () => {
    const status = { conditions: [condition('Ready', false, 'Bad\x1b[2J', 'so \x1b]0;title\x07')] };
    const text = textOf(120, subjects([workIn('a', 'failing', { status })]).map(rowOf));
    expect([text.includes('\x1b'), text.includes('so \ufffd]0;title')]).toEqual([false, true]);
  });
});

describe('diff', () => {
  it.each([
    ['nothing differs', [workIn('a'), workIn('b', 'starting')], 0],
    ['one cluster differs', [workIn('a'), drifting('b')], 1],
    ['one differs and another is silent', [workIn('a', 'unreachable'), drifting('b')], 1],
    ['one is silent', [workIn('a'), workIn('b', 'unreachable')], 2],
    ['one has not reported', [workIn('a', 'unobserved')], 2],
    ['one still has an earlier template', [workIn('a', 'ready', { template: templateOf('v0') })], 2],
    ['the binding is newer than its status', [workIn('a')], 2, 3],
    ['there is no cluster', [], 2],
  ])('when %s', (_, works, code, generation = 2) => {
    expect(exitCodeOf(diffsOf(subjects(works, [], generation)[0]))).toBe(code);
  });

  it.each([
    ['2', '3', ['-2', '+3']],
    [undefined, 'added', ['+added']],
    ['removed', undefined, ['-removed']],
    ['a\nb\nc', 'a\nB\nc', [' a', '-b', '+B', ' c']],
    ['a\nb\nc', 'A\nb\nC', ['-a', '+A', ' b', '-c', '+C']],
    ['(hidden)', '(hidden)', ['-(hidden)', '+(hidden)']],
    ['a\n', 'a\r\n', ['-"a\\n"', '+"a\\r\\n"']],
    ['a', '\x1b[2J', ['-"a"', '+"\\u001b[2J"']],
  ])('shows %j against %j', (valueInHub, valueInMember, lines) => {
    const observedDrifts = [{ path: '/data/k', valueInHub, valueInMember }];
    const objects = [entry('app', { driftDetails: { firstDriftedObservedTime: SINCE, observedDrifts, total: 1 } })];
    expect(diffText(diffsOf(subjects([workIn('a', 'ready', { objects })])[0])).split('\n')).toEqual([
      '--- ConfigMap shop/app, as its manifest has it',
      `+++ ConfigMap shop/app on a, drifted since ${SINCE}`,
      '@@ /data/k @@',
      ...lines,
    ]);
  });

  it('says how much a Work had no room for', () => {
    expect(diffText(diffsOf(subjects([drifting('a', 5)])[0]))).toContain('a: the Work has no room for 4 more objects.');
  });
});
