// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these are the placeholders under test
import { describe, expect, it } from 'vitest';
import { DNS_SUBDOMAIN } from '../../../lib/api/index.ts';
import { chooseClusters } from '../../../lib/reconcilers/resource-binding/choose.ts';
import { contentHashOf } from '../../../lib/reconcilers/resource-binding/content.ts';
import { historyAnnotation } from '../../../lib/reconcilers/resource-binding/last-ready.ts';
import { emptyTemplateProblem, placementsOf } from '../../../lib/reconcilers/resource-binding/placement.ts';
import { nextStep, stepSize } from '../../../lib/reconcilers/resource-binding/steps.ts';
import { summarizeRollout } from '../../../lib/reconcilers/resource-binding/summary.ts';
import { workFor } from '../../../lib/reconcilers/resource-binding/works.ts';
import { substitute } from '../../../lib/reconcilers/work/substitute.ts';
import { templateOf, workIn } from '../../support/reconcilers/works.ts';

const SUSPENDED = { suspend: true };
const REPORTING = { applyStrategy: { type: 'ReportDiff' } };
const KEEPING = { deletionPolicy: 'Keep' };

/**
 * Builds clusters a, b, c… from one word each, of the form `HAS:STATE<EARLIER`.
 * - `HAS` is the template that its Work has: `new`, `old`, `other`, or `off` for `old` suspended.
 *   It can also be `none` for no Work, or `blocked` for a missing variable.
 * - `STATE` is the Work's state, as `workIn` takes it. The default is ready.
 * - `EARLIER` lists the templates at which it has been ready, the latest first. A Work without `<`
 *   has no record.
 * - A leading `-` means that the cluster is no longer chosen.
 */
function fleetOf(words, fields = {}) {
  const template = templateOf('v2', fields);
  const templates = { new: template, old: templateOf('v1'), other: templateOf('v0'), off: templateOf('v1', SUSPENDED) };
  const recorded = { ...templates, new: templateOf('v2') };
  const [desired, works] = [[], []];
  for (const [index, word] of words.split(' ').entries()) {
    const cluster = String.fromCharCode(97 + index);
    const [present, earlier] = word.replace('-', '').split('<');
    const [has, state] = present.split(':');
    const history = earlier?.match(/\w+/g)?.map((name) => contentHashOf({ ...recorded[name], cluster })) ?? [];
    const metadata = earlier === undefined ? {} : { annotations: historyAnnotation(history) };
    if (has === 'blocked') desired.push({ cluster, problem: { reason: 'MissingVariable', message: 'None.' } });
    else if (word[0] !== '-') desired.push({ cluster, spec: { ...template, cluster } });
    if (templates[has]) works.push(workIn(cluster, state, { template: templates[has], metadata }));
  }
  return { template, placements: placementsOf(desired, works) };
}

describe('the next step', () => {
  // The third column has the clusters that change and, after a `-`, those that are removed.
  it.each([
    ['starts with the first cluster', 'none none none', 'a'],
    ['updates the first cluster', 'old old old', 'a'],
    ['waits until it has reported on the new template', 'new:unobserved old old', ''],
    ['waits until it is ready', 'new:upgrading old old', ''],
    ['goes on once it is', 'new old old', 'b'],
    ['has nothing to do at the end', 'new new new', ''],
    ['halts at a failure', 'new new:timedOut old', ''],
    ['halts when an earlier cluster fails afterwards', 'new:down new old', ''],
    ['halts at a cluster that cannot be reached', 'new:unreachable old old', ''],
    ['goes on once that cluster is moved to the end', 'new old new:unreachable<old', 'b'],
    ['stays halted when a failed cluster is moved to the end', 'new old new:timedOut<old', ''],
    ['keeps a failed template from a new first cluster', 'none new:timedOut<old old', ''],
    ['is not held by a later cluster that was ready at this template', 'old old new:down<new', 'a'],
    ['is not held by a later cluster of which nothing is known', 'old old new:down', 'a'],
    ['updates a broken cluster without waiting for a later canary', 'old:down new:timedOut<', 'a'],
    ['reverts a cluster without waiting for a later one that was never ready', 'old<new new:timedOut<', 'a'],
    ['halts at a missing variable', 'new blocked old', ''],
    ['goes as far as a missing variable', 'old blocked old', 'a'],
    ['sends a fix to the canary first', 'old old:timedOut<other old', 'a'],
    ['sends it to the canary first although every cluster is broken', 'old:failing<old old:failing<old', 'a'],
    ['sends it to the canary first when no cluster has ever been ready', 'old:down< old:down<', 'a'],
    ['brings it to a broken cluster in its turn', 'new old:timedOut<other old:down', 'b'],
    ['reverts every broken cluster at once', 'old<new old:timedOut<new old<new old:failing<new', 'abd'],
    ['reverts one that has not reported on the bad template yet', 'new:down old:unobserved<new', 'b'],
    ['reverts one that cannot be reached', 'new:down old:unreachable<new', 'b'],
    [
      'counts a revert as one although its timeout differs',
      'old old:down<new',
      'ab',
      { fields: { timeout: '1m', checkInterval: '5s' } },
    ],
    [
      'does not count it as a revert if the service account differs',
      'old old:down<new',
      'a',
      { fields: { serviceAccountName: 'root' } },
    ],
    [
      'does not count it as a revert if secretsFrom differs',
      'old old:down<new',
      'a',
      { fields: { secretsFrom: [{ name: 'a' }] } },
    ],
    ['does not count content from before the last ready one as a revert', 'old old:down<other,new', 'a'],
    ['reverts a cluster that was ready, and then lost its workload', 'old old:down<old,new', 'ab'],
    ['lets one wait that was ready, and then lost a pod', 'old old:limping<old,new', 'a'],
    ['lets one wait that was ready, and then lost its permissions', 'old old:failing<old,new', 'a'],
    ['lets a broken cluster wait that has no record', 'old old:down', 'a'],
    ['changes nothing while the template is a mistake', 'old old:down<new', '', { mayChange: false }],
    ['reverts only what had changed', 'old:timedOut new new', 'a'],
    ['does not update a cluster out of turn because it has lost a pod', 'old old old:limping', 'a'],
    ['does not update a cluster out of turn because it is unreachable', 'old old:unreachable old:unreachable', 'a'],
    ['resumes in steps', 'off:starting<new off:starting<new off<new', 'a'],
    ['waits for a deleted Work to go before creating it again', 'new:deleting new new', ''],
    ['takes two at a time', 'old old old old old', 'ab', { maxUnavailable: 2 }],
    ['finishes a step that was cut short', 'new:unobserved old old old', 'b', { maxUnavailable: 2 }],
    ['waits for the whole step', 'new new:upgrading old old', '', { maxUnavailable: 2 }],
    ['takes a percentage', 'new new old old old', 'cd', { maxUnavailable: '50%' }],
    ['suspends everywhere at once', 'old:timedOut old none', 'abc', { fields: SUSPENDED }],
    ['reports diffs everywhere at once', 'none blocked old', 'ac', { fields: REPORTING }],
    ['removes one at a time', 'new -old -old', '-b'],
    ['waits for a removal to finish', 'new -old:deleting -old', ''],
    ['is not held by a removal that is stuck', 'old -old:undeletable', 'a'],
    ['removes only once the app is ready in its new place', 'new:starting -old', ''],
    ['halts at a removal that fails', '-old:undeletable -old -old', '', { maxUnavailable: 2 }],
    ['removes a cluster that is broken', 'new -old:failing', '-b'],
    ['removes nothing while the choice is a mistake', '-old -old', '', { mayRemove: false }],
    ['removes nothing while suspended', 'new -old', '', { fields: SUSPENDED }],
    ['removes all at once when their objects stay', 'new -old -old', '-bc', { fields: KEEPING }],
  ])('%s', (_, words, expected, { fields, ...policy } = {}) => {
    const { placements, template } = fleetOf(words, fields);
    const { change, remove } = nextStep(placements, {
      template,
      maxUnavailable: 1,
      mayChange: true,
      mayRemove: true,
      ...policy,
    });
    expect(change.join('') + (remove.length > 0 ? `-${remove.join('')}` : '')).toBe(expected);
  });

  it.each([
    ['25%', 10, 2],
    ['1%', 10, 1],
    ['100%', 7, 7],
    [3, 100, 3],
  ])('turns %s of %i clusters into batches of %i', (maxUnavailable, clusters, size) => {
    expect(stepSize(maxUnavailable, clusters)).toBe(size);
  });
});

it.each([
  ['new new', 'ready RolledOut', '2 of 2 clusters ready.'],
  ['new new:upgrading old', 'rolling RollingOut', '1 of 3 clusters ready. The rollout waits for b.\nb: Not up.'],
  ['old new:timedOut<old', 'failed RolloutHalted', 'halted at b'],
  ['new:upgrading old new:timedOut<new', 'failed ClustersFailing', 'The rollout waits for a.\na: Not up.\nc: Not up.'],
  ['new:stumbling old', 'rolling RollingOut', 'a: No.'],
  ['new:failing old', 'failed RolloutHalted', 'halted at a, with 1 cluster still to go.\na: No.'],
  ['new:timedOut old old', 'failed RolloutHalted', '2 clusters still to go'],
  ['new:unreachable old', 'failed RolloutHalted', 'a: No.'],
  ['new:upgrading old new:unreachable', 'failed ClustersFailing', 'c: No.'],
  ['new new:dead', 'failed ClustersFailing', 'b: No.'],
  ['new blocked', 'failed MissingVariable', 'b: None.'],
  ['new -old:deleting -old', 'rolling RollingOut', '2 clusters to remove.'],
])('sums up "%s" as %s', (words, expected, text) => {
  const { placements, template } = fleetOf(words);
  const { state, reason, message } = summarizeRollout(placements, { template, maxUnavailable: 1 });
  expect([`${state} ${reason}`, message]).toEqual([expected, expect.stringContaining(text)]);
});

it.each([
  ['no manifests', {}, 'none', 'NoManifests'],
  ['no manifests and allowEmpty', { allowEmpty: true }, 'old', undefined],
  ['only Secrets', { secretsFrom: [{ name: 'a' }] }, 'none', undefined],
  ['only Secrets, where there were manifests', { secretsFrom: [{ name: 'a' }] }, 'old', 'NoManifests'],
])('judges a template with %s', (_, fields, words, reason) => {
  const { template, placements } = fleetOf(words, { manifests: [], ...fields });
  expect(
    emptyTemplateProblem(
      template,
      placements.flatMap(({ work }) => work ?? []),
    )?.reason,
  ).toBe(reason);
});

describe('the choice of clusters', () => {
  const labels = { west: { tier: 'edge', zone: 'w' }, hub: {}, east: { tier: 'edge' } };
  const fleet = { hub: 'hub', clusters: Object.entries(labels).map(([name, labels]) => ({ name, labels })) };
  const where = (key, operator, ...values) => ({ clusterSelector: { matchExpressions: [{ key, operator, values }] } });

  it.each([
    [{ clusters: ['west', 'hub', 'west'] }, 'west hub'],
    [{ clusterSelector: {} }, 'east hub west'],
    [{ clusterSelector: { matchLabels: { tier: 'edge' } } }, 'east west'],
    [where('zone', 'In', 'w', 'x'), 'west'],
    [where('zone', 'NotIn', 'w'), 'east hub'],
    [where('tier', 'Exists'), 'east west'],
    [where('tier', 'DoesNotExist'), 'hub'],
    [where('constructor', 'Exists'), '', 'NoClusters'],
    [{}, '', 'NoClusters'],
    [{ clusters: [] }, '', 'NoClusters'],
    [{ clusters: ['east', 'wets'] }, 'east', 'UnknownCluster'],
    [{ clusters: ['east', 'west'] }, 'east', 'ClusterNotAllowed', 'east'],
  ])('given %j, is "%s"', (spec, names, reason = undefined, home = 'hub') => {
    const { chosen, problem } = chooseClusters(spec, fleet, home);
    expect([chosen.map(({ name }) => name).join(' '), problem?.reason]).toEqual([names, reason]);
  });
});

describe('substitution', () => {
  const variables = { zone: 'w', count: '3', empty: '', 'a.b': 'dot', odd: '"\n- ${cluster.name} $& $1' };
  const fill = (template) => substitute(template, { name: 'west', labels: {}, variables });

  it.each([
    ['${cluster.name}-${cluster.vars.zone}', 'west-w'],
    ['${cluster.vars.count}', '3'],
    ['${cluster.vars.empty}', ''],
    ['${cluster.vars.a.b}', 'dot'],
    ['${cluster.vars.odd}', variables.odd],
    ['echo ${HOME} $$ $(POD)', 'echo ${HOME} $$ $(POD)'],
    ['$${cluster.name}', '${cluster.name}'],
  ])('turns %j into %j, and changes nothing else', (text, filled) => {
    expect(fill({ list: [{ text, n: 1, none: null }] })).toEqual({ list: [{ text: filled, n: 1, none: null }] });
  });

  it.each([
    [['${cluster.vars.b}', '${cluster.vars.a}'], 'no variable "a" or "b"'],
    ['${cluster.vars.toString}', 'no variable "toString"'],
    ['${cluster.nmae}', 'is not a placeholder'],
    ['${cluster.name', 'is not a placeholder'],
    [{ '${cluster.name}': 'x' }, 'only values are filled in'],
  ])('refuses %j', (template, message) => {
    expect(() => fill(template)).toThrow(message);
  });
});

it('gives each Work a valid and unique name, however long the name of the binding is', () => {
  const long = `${'a'.repeat(51)}.${'b'.repeat(200)}`;
  const pairs = [
    ['a-b', 'c'],
    ['a', 'b-c'],
    [`${long}1`, 'edge'],
    [`${long}2`, 'edge'],
    [`${long}2`, 'e'.repeat(63)],
  ];
  const works = pairs.map(([binding, cluster]) => workFor(binding, cluster, {}));
  expect(works[0]).toMatchObject({ name: 'a-b.c', labels: { 'outrigger.dev/binding': 'a-b' } });
  expect(new Set(works.map(({ name }) => name)).size).toBe(pairs.length);
  expect(works.filter(({ name }) => name.length > 253 || !DNS_SUBDOMAIN.test(name))).toEqual([]);
  expect(works.filter(({ labels }) => labels['outrigger.dev/binding'].length > 63)).toEqual([]);
});
