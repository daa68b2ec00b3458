// Runs `decideRollout` on random fleets with random gates, while things are edited, relabelled and added,
// alarms fire, answers are lost, reconciles crash and the hub is restored. Every change is checked.
import assert from 'node:assert';
import * as fc from 'fast-check';
import { expect, it } from 'vitest';
import { parseDuration } from '../../../lib/api/index.ts';
import { isReadOnly } from '../../../lib/apply/index.ts';
import { decideRollout } from '../../../lib/reconcilers/resource-binding/decide.ts';
import { contentIn, StagedFleet } from '../../support/reconcilers/staged-model.ts';

const RUNS = { seed: Number(process.env.ROLLOUT_SEED ?? 14), numRuns: Number(process.env.ROLLOUT_RUNS ?? 150) };
const TIERS = ['canary', 'staging', 'prod'];
const MINUTE = 60_000;

const gates = fc.record({
  approval: fc.constantFrom('Automatic', 'Manual'),
  soak: fc.constantFrom(undefined, '10m', '30m'),
  alarms: fc.constantFrom([], ['5xx']),
  maxUnavailable: fc.constantFrom(1, 2),
});
const [index, tier] = [fc.nat(7), fc.constantFrom(...TIERS, 'other')];
const weighted = (weight, name, ...parts) => ({ weight, arbitrary: fc.tuple(fc.constant(name), ...parts) });
const event = fc.oneof(
  weighted(4, 'edit', fc.constantFrom('v0', 'v1', 'v2', 'v3', 'bad')),
  weighted(1, 'set', fc.constantFrom({}, {}, { timeout: '1m' }, { suspend: true })),
  weighted(12, 'run', fc.integer({ min: 1, max: 6 })),
  weighted(8, 'tick', fc.constantFrom(1, 6, 11, 31)),
  weighted(6, 'approve', fc.constantFrom(...TIERS)),
  weighted(2, 'crash', fc.nat(1)),
  weighted(1, 'lose'),
  weighted(2, 'blip', index),
  weighted(1, 'trouble', index, fc.constantFrom('down', 'unreachable', undefined, undefined)),
  weighted(2, 'alarm', fc.constantFrom('Firing', 'Unreadable', 'Quiet', 'Quiet')),
  weighted(2, 'flicker'),
  weighted(1, 'add', tier),
  weighted(1, 'relabel', index, tier),
  weighted(1, 'vary', index, fc.constantFrom('x', 'y')),
  weighted(1, 'regate', fc.nat(2), gates),
  weighted(1, 'restore'),
);
const scenario = fc.record({
  more: fc.array(tier, { maxLength: 3 }),
  gates: fc.tuple(gates, gates, gates),
  onFailure: fc.constantFrom('Halt', 'Rollback'),
  events: fc.array(event, { maxLength: 60, size: 'max' }),
});

const stageOf = (name, fields) => ({ name, clusterSelector: { matchLabels: { tier: name } }, ...fields });
const membersOf = (fleet, { name }) => [...fleet.clusters.values()].filter((cluster) => cluster.tier === name);
const isDone = (fleet, each) =>
  each.state === 'ready' && each.delivered === fleet.wantedOn(each) && !isReadOnly(each.work.spec);

/** Whether all of the stage's clusters have been ready at the wanted content for its soak, with its alarm quiet. */
function hasSoaked(fleet, stage, withAlarms = true) {
  const members = membersOf(fleet, stage);
  const hasAlarm = withAlarms && stage.alarms.length > 0;
  if (!members.every((each) => isDone(fleet, each)) || (hasAlarm && fleet.alarm.state !== 'Quiet')) return false;
  const since = Math.max(0, ...members.map(({ readySince }) => readySince), hasAlarm ? fleet.alarm.quietSince : 0);
  return fleet.now - since >= (stage.soak ? parseDuration(stage.soak) : 0);
}

function checker(counts) {
  const soaked = new Set();
  return (fleet, changing) => {
    const { stages } = fleet.rollout;
    const { number, result } = fleet.records.at(-1);
    const idOf = ({ name, soak, alarms }) => `${fleet.uid} ${number} ${name} ${soak} ${alarms}`;
    for (const stage of stages) if (hasSoaked(fleet, stage)) soaked.add(idOf(stage));

    for (const { cluster: name, spec } of changing) {
      const cluster = fleet.clusters.get(name);
      const content = contentIn(spec);
      const isKnown = cluster.delivered === content || cluster.wasReady.includes(content);
      assert(isKnown || result !== 'RolledBack', `${name} gets new content after a rollback`);
      if (isKnown || isReadOnly(spec)) continue;
      const own = TIERS.includes(cluster.tier) ? TIERS.indexOf(cluster.tier) : TIERS.length;
      for (const stage of stages.slice(0, own + 1).filter(({ approval }) => approval === 'Manual')) {
        const holds = ({ spec, seen }) =>
          spec.stage === stage.name &&
          spec.bindingUID === fleet.uid &&
          spec.revision === number &&
          (seen.get(name) ?? content) === content;
        assert(fleet.approvals.some(holds), `${name} goes without the approval of ${stage.name}`);
      }
      for (const stage of stages.slice(0, own)) {
        assert(
          membersOf(fleet, stage).every((each) => isDone(fleet, each)),
          `${name} goes while ${stage.name} is not ready`,
        );
        assert(soaked.has(idOf(stage)), `${name} goes before ${stage.name} has soaked`);
        if (stage.soak) counts.afterSoak++;
      }
      const hasBegun = fleet.status.stages?.slice(own).some(({ startedAt }) => startedAt);
      assert(
        own === 0 || hasBegun || hasSoaked(fleet, stages[own - 1], false),
        `${name} goes after a lapse in the soak`,
      );
      // Only a correction gets past an alarm, and only to a cluster whose last rollout never ended.
      const mayBeCause = fleet.alarm.state === 'Firing' && !cluster.delivered?.startsWith('installed');
      assert(!stages[own]?.alarms.length || fleet.alarm.state === 'Quiet' || mayBeCause, `${name} goes past its alarm`);
    }
    if (result === 'RolledBack' && changing.length > 0) counts.rolledBack++;
  };
}

async function play(decide, { more, gates, onFailure, events }, counts = {}) {
  const fleet = new StagedFleet();
  const check = checker(counts);
  const pick = (at) => [...fleet.clusters.values()][at % fleet.clusters.size];
  const pass = (options?) => fleet.pass(decide, check, options);
  const run = async (rounds) => {
    for (let round = 0; round < rounds; round++) {
      await pass();
      fleet.now += 1000;
      for (const cluster of fleet.clusters.values()) fleet.report(cluster);
    }
  };
  const later = (change) => {
    fleet.now += 1000;
    change();
  };
  const actions = {
    run,
    edit: (version) => Object.assign(fleet, { version }),
    set: (settings) => Object.assign(fleet, { settings }),
    tick: (minutes) => Object.assign(fleet, { now: fleet.now + minutes * MINUTE }),
    approve: (stage) => fleet.approve(stage),
    crash: (crashAfter) => pass({ crashAfter }),
    lose: () => pass({ losesAnswer: true }),
    trouble: (at, trouble) => later(() => fleet.report(Object.assign(pick(at), { trouble }))),
    blip: (at) => ['down', undefined].map((trouble) => actions.trouble(at, trouble)),
    alarm: (state) => later(() => fleet.setAlarm(state)),
    flicker: () => ['Firing', 'Quiet'].map(actions.alarm),
    add: (tier) => fleet.add(tier),
    relabel: (at, tier) => Object.assign(pick(at), { tier }),
    vary: (at, flavour) => Object.assign(pick(at), { flavour }),
    regate: (at, fields) => fleet.rollout.stages.splice(at, 1, stageOf(TIERS[at], fields)),
    restore: () => fleet.restore(),
  };
  for (const each of [...TIERS, ...more]) fleet.add(each);
  Object.assign(fleet, {
    version: 'installed',
    rollout: { stages: TIERS.map((name) => stageOf(name, { alarms: [] })) },
  });
  await run(fleet.clusters.size + 1);
  Object.assign(fleet, {
    version: 'v1',
    rollout: { onFailure, stages: TIERS.map((name, at) => stageOf(name, gates[at])) },
  });
  for (const [name, ...parts] of events) await actions[name](...parts);

  // Whatever has happened, an approved correction reaches every cluster once nothing is wrong any more.
  for (const [at, tier] of TIERS.entries()) actions.relabel(at, tier);
  for (const at of [...fleet.clusters.values()].keys()) actions.trouble(at, undefined);
  actions.alarm('Quiet');
  Object.assign(fleet, { version: 'fix', settings: {}, now: fleet.now + 1000 });
  await run(1);
  for (const stage of TIERS) fleet.approve(stage);
  for (let turns = 0; fleet.records.at(-1).result !== 'RolledOut'; turns++) {
    assert(turns < 4 * fleet.clusters.size, 'the rollout does not end');
    await run(3);
    actions.tick(31);
    await run(1);
  }
  assert(
    [...fleet.clusters.values()].every((each) => isDone(fleet, each)),
    'the correction does not reach every cluster',
  );
}

const OPEN = { approval: 'Automatic', alarms: [], maxUnavailable: 1 };
const example = (first, events) => [
  { more: [], gates: [{ ...OPEN, ...first }, OPEN, OPEN], onFailure: 'Rollback', events },
];
/** Stories that few seeds arrive at. */
const EXAMPLES = [
  // A pod is lost and replaced between two reconciles of the binding.
  example({ soak: '10m' }, [
    ['run', 2],
    ['tick', 6],
    ['blip', 0],
    ['tick', 6],
    ['run', 2],
  ]),
  // Bad content reaches every Work while the binding is suspended, and fails at the canary once it is resumed.
  example({}, [
    ['edit', 'bad'],
    ['set', { suspend: true }],
    ['run', 1],
    ['set', {}],
    ['run', 6],
  ]),
];

const propertyOf = (decide, counts?) => fc.asyncProperty(scenario, (each) => play(decide, each, counts));

it('lets no cluster pass a gate early, and brings every rollout to an end', { tags: ['slow'] }, async () => {
  const counts = { afterSoak: 0, rolledBack: 0 };
  await fc.assert(propertyOf(decideRollout, counts), { ...RUNS, examples: EXAMPLES });
  expect(counts.afterSoak).toBeGreaterThan(100);
  expect(counts.rolledBack).toBeGreaterThan(0);
});

const given = (alter) => (inputs) => decideRollout({ ...inputs, ...alter(inputs) });
const withStages = (alter) => given(({ policy }) => ({ policy: { ...policy, stages: policy.stages.map(alter) } }));
const withoutTransitions = ({ work, ...rest }) => {
  const conditions = work?.status?.conditions.map((each) => ({ ...each, lastTransitionTime: '2000-01-01T00:00:00Z' }));
  return { ...rest, work: work && { ...work, status: work.status && { ...work.status, conditions } } };
};

it.each([
  ['any stage counts as approved', given(() => ({ approved: new Set(TIERS) })), 'without the approval'],
  ['a soak is cut short', withStages((stage) => ({ ...stage, soak: stage.soak && '5m' })), /has soaked|a lapse/],
  ['alarms are not read', withStages((stage) => ({ ...stage, alarms: [] })), /past its alarm|has soaked/],
  [
    'a lapse between two reconciles is missed',
    given(({ placements }) => ({ placements: placements.map(withoutTransitions) })),
    /has soaked|a lapse/,
  ],
])('finds the fault if %s', async (_, broken, fault) => {
  await expect(
    fc.assert(propertyOf(broken), { ...RUNS, examples: EXAMPLES, endOnFailure: true }),
  ).rejects.toMatchObject({
    cause: { message: expect.stringMatching(fault) },
  });
});
