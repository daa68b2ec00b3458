// The method of Sieve (OSDI 2022): a clean run is the oracle for runs that crash after each of its writes.
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { digest, MANAGED_LABEL } from '../../lib/api/key.ts';
import { partsOf, reconcilePart } from '../../lib/core/rbac.ts';
import { Installation } from '../../lib/local/cluster/installation.ts';
import { startKubelet } from '../../lib/testing/test-cluster.ts';
import { startCluster } from '../support/cluster/cluster.ts';
import { failing, provided } from './crashes/environment-request.ts';
import { operations } from './crashes/operation.ts';
import { binding, component } from './crashes/work-owners.ts';
import { live } from './crashes/run.ts';
import { refused, workload } from './crashes/work.ts';
import { isFull, report, seed } from './mode.ts';

const LIVES = [workload, failing, component, provided, binding, operations, refused];
/** Of each life, unless all are run. */
const SAMPLE = 1;

let site, kubelet;
beforeAll(async () => {
  site = { ...(await startCluster()), tokens: {} };
  kubelet = startKubelet(site.kubeconfig);
  const reconcilers = [...new Set(LIVES.flatMap((life) => life.reconcilers))];
  const parts = partsOf(reconcilers);
  const installation = new Installation(site.cluster, parts);
  await installation.install(reconcilers, undefined);
  for (const each of reconcilers)
    site.tokens[each.name] = await installation.token(parts.find(({ name }) => name === reconcilePart(each)));
});
afterAll(() => {
  kubelet?.[Symbol.dispose]();
  return site?.stop();
});

/** How often each object was created and deleted. Events are best effort, and deleting what is already going is free. */
function tallyOf({ writes }) {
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

function choose(titles) {
  if (process.env.FAULTS_WRITES) return titles.filter((title) => title.includes(process.env.FAULTS_WRITES));
  const lot = (title) => digest(`${seed} ${title}`);
  return isFull ? titles : titles.toSorted((a, b) => lot(a).localeCompare(lot(b))).slice(0, SAMPLE);
}

async function crashAndCompare(life, clean, cutAfter, abandon) {
  const crashed = await live(site, life, { cutAfter, abandon });
  expect(crashed.tripped, 'the run came to that write').toBe(true);
  const [tally, cleanTally] = [tallyOf(crashed), tallyOf(clean)];
  life.check?.(tally);
  if (!abandon) {
    expect(tally).toEqual(cleanTally);
    expect([...eventsOf(crashed).difference(eventsOf(clean))], 'Events that the clean run lacks').toEqual([]);
    return expect(crashed.states).toEqual(clean.states);
  }
  const left = Object.entries(crashed.end).filter(
    ([id, { metadata }]) =>
      metadata.labels?.[MANAGED_LABEL] ||
      (crashed.writes.some(({ verb, uid }) => verb === 'creates' && uid === metadata.uid) &&
        !clean.end[id] &&
        !life.mayKeep?.(cutAfter)),
  );
  expect(
    left.map(([id]) => id),
    'left behind',
  ).toEqual([]);
  const repeated = Object.keys(tally).filter((object) => tally[object].creates > (cleanTally[object]?.creates ?? 0));
  expect(repeated, 'created more often than in the clean run').toEqual([]);
}

describe.concurrent.each(LIVES)('$name', (life) => {
  it('ends as the clean run does, after a crash at a write', { timeout: isFull ? 3_600_000 : 240_000 }, async () => {
    const clean = await live(site, life);
    const points = clean.writes.filter(({ by }) => by === life.reconcilers[0].name || by === 'relay');
    const chosen = choose(points.map(({ title }) => title)).flatMap((title) =>
      [false, true].map((abandon) => ({ title, abandon })),
    );

    if (!isFull && life.alwaysAbandonAt) chosen.push({ title: life.alwaysAbandonAt, abandon: true });

    const failures = [];
    const waiting = chosen.values();
    const worker = async () => {
      for (const { title, abandon } of waiting) {
        await crashAndCompare(life, clean, title, abandon).catch((error) => {
          error.message = `Cut off after "${title}"${abandon ? ', then abandoned' : ''}: ${error.message}`;
          failures.push(error);
        });
      }
    };
    await Promise.all(Array.from({ length: 2 }, worker));
    report(`${life.name}: ${points.length} writes, ${chosen.length} runs, ${failures.length} failed`);
    for (const { message } of failures) report(`  ${message.split('\n')[0]}`);
    if (failures.length > 0) throw failures[0];
    expect(points.length).toBeGreaterThan(life.stages.length);
  });
});
