// Crashes each built-in reconciler, and a controller, after each of its writes, by the method of Sieve
// (OSDI 2022). A scenario first runs cleanly, which lists its writes and records the state after each
// stage. It then runs twice for each write, with the invocation crashing just after that write. In one
// run the user carries on, and every state must match the clean run's. In the other the user abandons
// the scenario by deleting everything, and nothing may be left behind.
//
// In `crashes/`, `scenario` describes the form of the scenarios, which are in the files named after
// reconcilers. `run` drives one against a real API server and the embedded SQS. `crash-proxy` lists
// the writes and causes the crash, and `observer` stands in for the forwarder and takes snapshots.
import pMap from 'p-map';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { digest, MANAGED_LABEL } from '../../lib/api/key.ts';
import { partsOf, reconcilePart } from '../../lib/core/rbac.ts';
import { Installation } from '../../lib/local/cluster/installation.ts';
import { startKubelet } from '../../lib/testing/test-cluster.ts';
import { startCluster } from '../support/cluster/cluster.ts';
import { controller } from './crashes/controller.ts';
import { failing, provided, sidecar } from './crashes/environment-request.ts';
import { operations, retried } from './crashes/operation.ts';
import { runScenario } from './crashes/run.ts';
import { hooked, refused, workload } from './crashes/work.ts';
import { binding, component, staged } from './crashes/work-owners.ts';
import { isFull, report, seed } from './mode.ts';

const SCENARIOS = [
  workload,
  hooked,
  staged,
  failing,
  component,
  provided,
  binding,
  operations,
  retried,
  sidecar,
  refused,
  controller,
];
/** How many writes of each scenario are tried, except in a full run. */
const SAMPLE_SIZE = 1;

let hub, kubelet;
beforeAll(async () => {
  hub = { ...(await startCluster()), tokens: {} };
  kubelet = startKubelet(hub.kubeconfig);
  const reconcilers = [...new Set(SCENARIOS.flatMap((scenario) => scenario.reconcilers))];
  const parts = partsOf(reconcilers);
  const installation = new Installation(hub.cluster, parts);
  await installation.install(reconcilers, undefined);
  for (const each of reconcilers)
    hub.tokens[each.name] = await installation.token(parts.find(({ name }) => name === reconcilePart(each)));
});
afterAll(() => {
  kubelet?.[Symbol.dispose]();
  return hub?.stop();
});

/**
 * How often each object was created and deleted. Events are left out, since they are best effort.
 * Writes are counted by uid, since it is harmless to delete the same object twice.
 */
function countCreatesAndDeletes({ writes }) {
  const counted = writes.filter(({ verb, object }) => /creates|deletes/.test(verb) && !object.startsWith('events/'));
  const count = (list, wanted) => new Set(list.filter(({ verb }) => verb === wanted).map(({ uid }) => uid)).size;
  return Object.fromEntries(
    [...Map.groupBy(counted, ({ object }) => object)].map(([object, list]) => [
      object,
      { creates: count(list, 'creates'), deletes: count(list, 'deletes') },
    ]),
  );
}

/** A crash may lose an Event, but must not report what has not happened. */
function eventsOf({ writes }) {
  return new Set(
    writes.filter(({ object }) => object.startsWith('events/')).map(({ stage, object }) => `${stage}: ${object}`),
  );
}

/**
 * The writes to crash after: those that `FAULTS_WRITES` names, all of them, or the seed's sample.
 */
function chooseWrites(titles) {
  if (process.env.FAULTS_WRITES) return titles.filter((title) => title.includes(process.env.FAULTS_WRITES));
  const rank = (title) => digest(`${seed} ${title}`);
  return isFull ? titles : titles.toSorted((a, b) => rank(a).localeCompare(rank(b))).slice(0, SAMPLE_SIZE);
}

async function crashAndCompare(scenario, clean, crashAfter, abandon) {
  const run = await runScenario(hub, scenario, { crashAfter, abandon });
  expect(run.hasCrashed, 'the run reached that write').toBe(true);
  const [tally, cleanTally] = [countCreatesAndDeletes(run), countCreatesAndDeletes(clean)];
  scenario.check?.(tally);
  if (!abandon) {
    expect(tally).toEqual(cleanTally);
    expect([...eventsOf(run).difference(eventsOf(clean))], 'Events that the clean run lacks').toEqual([]);
    return expect(run.states).toEqual(clean.states);
  }
  const left = Object.entries(run.end).filter(
    ([id, { metadata }]) =>
      metadata.labels?.[MANAGED_LABEL] ||
      (run.writes.some(({ verb, uid }) => verb === 'creates' && uid === metadata.uid) &&
        !clean.end[id] &&
        !scenario.mayKeep?.(crashAfter)),
  );
  expect(
    left.map(([id]) => id),
    'left behind',
  ).toEqual([]);
  const repeated = Object.keys(tally).filter((object) => tally[object].creates > (cleanTally[object]?.creates ?? 0));
  expect(repeated, 'created more often than in the clean run').toEqual([]);
}

describe.concurrent.each(SCENARIOS)('$name', (scenario) => {
  it('ends as the clean run does, after a crash at a write', { timeout: isFull ? 3_600_000 : 240_000 }, async () => {
    const clean = await runScenario(hub, scenario);
    const points = clean.writes.filter(({ by }) => by === scenario.reconcilers[0].name || by === 'relay');
    const chosen = chooseWrites(points.map(({ title }) => title)).flatMap((title) =>
      [false, true].map((abandon) => ({ title, abandon })),
    );

    if (!isFull && scenario.alwaysAbandonAt) chosen.push({ title: scenario.alwaysAbandonAt, abandon: true });

    const failures = [];
    const tryCrash = ({ title, abandon }) =>
      crashAndCompare(scenario, clean, title, abandon).catch((error) => {
        error.message = `Crashed after "${title}"${abandon ? ', then abandoned' : ''}: ${error.message}`;
        failures.push(error);
      });
    await pMap(chosen, tryCrash, { concurrency: 2 });
    report(`${scenario.name}: ${points.length} writes, ${chosen.length} runs, ${failures.length} failed`);
    for (const { message } of failures) report(`  ${message.split('\n')[0]}`);
    if (failures.length > 0) throw failures[0];
    expect(points.length).toBeGreaterThan(scenario.stages.length);
  });
});
