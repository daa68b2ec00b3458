// Runs `nextStep` on random fleets, with random failures, edits and crashes. Every step of every
// run is checked.
import assert from 'node:assert';
import { isDeepStrictEqual } from 'node:util';
import * as fc from 'fast-check';
import { expect, it } from 'vitest';
import { workStateOf } from '../../../lib/reconcilers/owned-work/status.ts';
import { nextStep, stepSize } from '../../../lib/reconcilers/resource-binding/steps.ts';
import { contentIn, Fleet, writes } from '../../support/reconcilers/rollout-model.ts';

const RUNS = { seed: Number(process.env.ROLLOUT_SEED ?? 14), numRuns: Number(process.env.ROLLOUT_RUNS ?? 200) };

const index = fc.nat(7);
const version = fc.constantFrom('v0', 'v1', 'v2', 'bad');
const settings = fc.oneof(
  { weight: 4, arbitrary: fc.constant({}) },
  fc.constantFrom(
    { timeout: '1m' },
    { checkInterval: '5s' },
    { deletionPolicy: 'Keep' },
    { serviceAccountName: 'other' },
    { suspend: true },
    { applyStrategy: { type: 'ReportDiff' } },
  ),
);
const trouble = fc.constantFrom('down', 'limping', 'failing', 'unreachable', 'timedOut', undefined, undefined);
const weighted = (weight, name, ...parts) => ({ weight, arbitrary: fc.tuple(fc.constant(name), ...parts) });
const event = fc.oneof(
  weighted(6, 'edit', version, settings),
  weighted(3, 'revert'),
  weighted(8, 'run', fc.integer({ min: 1, max: 6 })),
  weighted(4, 'pass'),
  weighted(2, 'crash', fc.nat(2)),
  weighted(3, 'report', index, fc.constantFrom(undefined, 'starting')),
  weighted(4, 'trouble', index, trouble),
  weighted(1, 'add', index),
  weighted(1, 'move', index, index),
  weighted(1, 'drop', index),
  weighted(1, 'forget', fc.boolean()),
);
const scenario = fc.record({
  size: fc.integer({ min: 1, max: 6 }),
  installed: fc.boolean(),
  maxUnavailable: fc.constantFrom(1, 1, 2, 3, '50%'),
  events: fc.array(event, { maxLength: 40, size: 'max' }),
});

const chosenOf = (fleet) => fleet.order.map((name) => fleet.clusters.get(name));
const isDeleting = ({ work }) => Boolean(work?.metadata.deletionTimestamp);
const hasTemplate = (fleet, { name, work }) => isDeepStrictEqual(work?.spec, { ...fleet.template, cluster: name });
const isDone = (fleet, cluster) => hasTemplate(fleet, cluster) && cluster.state === 'ready' && !isDeleting(cluster);

function checkStep(fleet, { change, remove }) {
  const { template } = fleet;
  const chosen = chosenOf(fleet);
  const size = stepSize(fleet.maxUnavailable, chosen.length);
  const target = contentIn(template);
  for (const [place, cluster] of chosen.entries()) {
    const { name, work, state, wasReady, recordIsComplete } = cluster;
    const changes = change.includes(name);
    if (hasTemplate(fleet, cluster) || isDeleting(cluster)) {
      assert(!changes, `${name} is written for nothing`);
      continue;
    }
    if (!writes(template)) {
      assert(changes, `${name} is not held back at once`);
      continue;
    }
    const inTurn = chosen.slice(0, place - (place % size)).every((earlier) => isDone(fleet, earlier));
    const present = work && contentIn(work.spec);
    const unready = work && writes(work.spec) && state !== 'ready';
    const lastReady = wasReady.findLast((content) => content !== present);

    if (changes && !inTurn) {
      assert(unready && present !== target && wasReady.includes(target), `${name} goes out of turn, and not back`);
      assert(!recordIsComplete || target === lastReady, `${name} goes back past its last ready content`);
    }
    if (unready && recordIsComplete && target === lastReady && (wasReady.at(-1) !== present || state === 'down')) {
      assert(changes, `${name} is broken, and does not get the revert at once`);
    }
    const triedLater = chosen.slice(place + 1).some((later) => hasTemplate(fleet, later));
    if (inTurn && (!triedLater || (unready && state !== 'unobserved'))) {
      assert(changes, `${name} has its turn, and is kept waiting`);
    }
  }
  if (remove.length > 0 && writes(template) && template.deletionPolicy === 'Delete') {
    assert(
      chosen.every((cluster) => isDone(fleet, cluster)),
      'a cluster is removed before the chosen ones are ready',
    );
  }
}

function play(decide, { size, installed, maxUnavailable, events }) {
  const fleet = new Fleet(size, maxUnavailable);
  fleet.bad = new Set(['bad as default', 'bad as other']);
  const pick = (at) => [...fleet.clusters.values()][at % fleet.clusters.size];
  const take = (at) => fleet.order.splice(at % fleet.order.length, 1);
  const run = (rounds) => {
    for (let round = 0; round < rounds; round++) {
      fleet.pass(decide, checkStep);
      for (const cluster of fleet.clusters.values()) fleet.report(cluster);
    }
    fleet.pass(decide, checkStep);
  };
  const earlier = [];
  const actions = {
    run,
    edit: (name, fields) => {
      earlier.push(fleet.template);
      fleet.edit(name, fields);
    },
    revert: () => {
      fleet.template = earlier.pop() ?? fleet.template;
      fleet.pass(decide, checkStep);
    },
    pass: () => fleet.pass(decide, checkStep),
    crash: (after) => fleet.pass(decide, checkStep, after),
    report: (at, state) => fleet.report(pick(at), state),
    trouble: (at, state) => fleet.report(Object.assign(pick(at), { trouble: state })),
    add: (at) => fleet.add(at),
    move: (from, to) => fleet.order.splice(to, 0, ...take(from)),
    drop: (at) => fleet.order.length > 1 && take(at),
    forget: (annotationsToo) => fleet.forget(annotationsToo),
  };
  if (installed) run(size);
  for (const [name, ...parts] of events) actions[name](...parts);

  // Whatever has happened, a fix must reach every cluster although the last is broken. Once that
  // one recovers too, the rollout must end.
  const rounds = 2 * fleet.clusters.size + 2;
  const chosen = chosenOf(fleet);
  for (const cluster of chosen) fleet.report(Object.assign(cluster, { trouble: undefined }));
  chosen.at(-1).trouble = 'down';
  fleet.edit('fix');
  run(rounds);
  assert(
    chosen.every((cluster) => hasTemplate(fleet, cluster)),
    'the fix does not reach every cluster',
  );
  for (const cluster of fleet.clusters.values()) cluster.trouble = undefined;
  run(rounds);
  const left = [...fleet.clusters.values()].filter(({ work }) => work);
  assert(left.length === chosen.length && left.every((cluster) => isDone(fleet, cluster)), 'the rollout does not end');
}

const propertyOf = (decide) => fc.property(scenario, (each) => play(decide, each));

it('keeps a rollout in order, and brings it to an end', () => fc.assert(propertyOf(nextStep), RUNS));

const isUnready = ({ work }) => work && workStateOf(work).state !== 'ready';
const outdated = (placements) => placements.filter(({ phase }) => phase === 'outdated');
const withChange = (alter) => (placements, policy) => {
  const step = nextStep(placements, policy);
  return writes(policy.template) ? { ...step, change: alter(step.change, placements, policy) } : step;
};
const andAlso = (isAdded) =>
  withChange((change, placements) => [
    ...change,
    ...outdated(placements)
      .filter(isAdded)
      .map(({ cluster }) => cluster),
  ]);

it.each([
  ['every unready cluster gets the template at once', andAlso(isUnready), 'out of turn'],
  ['suspended clusters resume together', andAlso(({ work }) => work?.spec.suspend), 'out of turn'],
  [
    'no cluster remembers where it was ready',
    (placements, policy) =>
      nextStep(
        placements.map(({ work, ...rest }) => ({
          ...rest,
          work: work && { ...work, metadata: { ...work.metadata, annotations: {} } },
        })),
        policy,
      ),
    'does not get the revert',
  ],
  [
    'a broken cluster holds those before it',
    withChange((change, placements) =>
      isUnready(placements.at(-1)) ? change.filter((name) => name === placements.at(-1).cluster) : change,
    ),
    /kept waiting|does not get the revert/,
  ],
])('finds the fault if %s', async (_, broken, fault) => {
  await expect(fc.assert(propertyOf(broken), { ...RUNS, endOnFailure: true })).rejects.toMatchObject({
    cause: { message: expect.stringMatching(fault) },
  });
});
