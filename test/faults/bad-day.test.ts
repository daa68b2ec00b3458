// The whole embedded stack, with the sweep and the scheduled redrive off, through every kind of trouble at once.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { ConfigMap, Job, Lease } from '../../lib/api/index.ts';
import { HEARTBEAT_LEASE } from '../../lib/core/settings.ts';
import { eventSourcesOf } from '../../lib/events/rules.ts';
import { Processes } from '../../lib/local/process/processes.ts';
import { reconcileAllObjects } from '../../lib/local/reconcile-all.ts';
import { startStack } from '../../lib/local/stack.ts';
import { until } from '../../lib/local/until.ts';
import { timerQueues, workQueues } from '../../lib/queue/names.ts';
import { Outbox } from '../../lib/queue/outbox.ts';
import { startKubelet } from '../../lib/testing/test-cluster.ts';
import { runWorker } from '../../lib/worker/index.ts';
import { startCluster } from '../support/cluster/cluster.ts';
import { newNamespace } from '../support/objects.ts';
import { assemble, EDITED, KINDS } from './bad-day/groups.ts';
import { startFront } from './bad-day/proxy.ts';
import { EVENTS, meddlerOf } from './bad-day/faults.ts';
import { empower, has } from './crashes/scenario.ts';
import { isFull, report, seed } from './mode.ts';

const CREWS = Object.keys(EVENTS);
const PATIENCE = { timeoutMs: 180_000 };
const RAN_OUT_OF_TIME = /"reason":"(Resuming|OutOfTime)"|"cursor":\{/;

async function startDay(cleanup) {
  // Without its cache, the server answers from etcd, and compaction makes a real 410 within seconds.
  const site = await startCluster({ apiServerFlags: ['--watch-cache=false', '--etcd-compaction-interval=1s'] });
  cleanup.defer(site.stop);
  cleanup.use(startKubelet(site.kubeconfig));
  const front = cleanup.use(await startFront(site));
  const stack = cleanup.use(
    await startStack({
      own: { kubeconfig: front.kubeconfig, context: 'hub' },
      events: 'none',
      settings: { sweepEvery: 'off', redriveEvery: 'off' },
      // So that SQS delivers again after 30 s.
      timeoutSeconds: 5,
      maxConcurrency: 2,
      onLine: (line) => line.includes('"Reconciled"') && day.reconciles++,
    }),
  );
  front.writes.length = 0;
  const processes = cleanup.use(new Processes([]));
  const logFile = join(site.directory, 'forwarder.log');
  const watches = eventSourcesOf(stack.settings.reconcilers, { cluster: 'hub', hub: 'hub' }).length;
  const day = {
    ...site,
    front,
    stack,
    namespace: await newNamespace(site.kube),
    reconciles: 0,
    steps: [],
    hits: {},
    hit: (crew) => (day.hits[crew] = (day.hits[crew] ?? 0) + 1),
    forwarderLog: () => readFileSync(logFile, 'utf8'),
    watching: () => until('every watch to be open', () => front.watches.size >= watches),
    startForwarder() {
      const script = join(import.meta.dirname, 'bad-day/forwarder.ts');
      day.forwarder = processes.start(process.execPath, [script], logFile, {
        ...stack.env,
        POWERTOOLS_LOG_LEVEL: 'INFO',
      });
      return day.watching();
    },
  };
  await Promise.all([day.startForwarder(), empower(day)]);

  const stopping = new AbortController();
  const options = { kind: 'chore', kubeconfig: site.kubeconfig, namespace: day.namespace, signal: stopping.signal };
  const working = runWorker(options, async ({ target, name }) => void day.steps.push(`${target} ${name}`));
  cleanup.defer(() => Promise.all([stopping.abort(), working]));
  return day;
}

const listAll = async ({ kube, namespace }, ...kinds) =>
  (await Promise.all(kinds.map((kind) => kube.list(kind, { namespace })))).flat();

/** Every object is ready at its present spec, and each ConfigMap that is wanted, and no other, has the value. */
async function expectConverged(day, roles, value) {
  const unready = (await listAll(day, ...KINDS)).filter(
    (each) => !has(each, 'Ready') || each.metadata.deletionTimestamp || each.status.cursor,
  );
  if (unready.length > 0)
    throw new Error(unready.map((each) => `\n${each.metadata.name} ${JSON.stringify(each.status)}`).join(''));
  const found = (await listAll(day, ConfigMap, Lease)).map(({ metadata, data }) => `${metadata.name} ${data?.value}`);
  expect(found.sort()).toEqual(CREWS.flatMap((crew) => roles.map((role) => `${crew}-${role} ${value}`)).sort());
  return true;
}

async function messagesIn({ sqs, settings }, which) {
  const lanes = settings.reconcilers.map(({ name }) => workQueues(settings.name, name));
  if (which === 'deadLetters') lanes.push(timerQueues(settings.name));
  const states = await Promise.all(lanes.map((lane) => sqs.readState(lane[which])));
  return states.reduce((count, { visible, inFlight }) => count + visible + inFlight, 0);
}

const idle = ({ stack }) =>
  until('the work queues to empty', async () => (await messagesIn(stack, 'queue')) === 0, PATIENCE);

/** Reconciles every object once more, and resolves to what that has written. */
async function reconcileAll(day, objects) {
  const { front, stack } = day;
  await idle(day);
  const [writes, reconciles] = [front.writes.length, day.reconciles];
  await reconcileAllObjects(
    stack.modules.map(({ reconciler }) => reconciler),
    stack.members,
    new Outbox(stack.sqs, stack.settings.name),
  );
  await until('every object to be reconciled again', () => day.reconciles >= reconciles + objects);
  await idle(day);
  // The forwarder's heartbeat and the renewal of the stack's tokens go by the clock, whatever is reconciled.
  const isPeriodic = ({ name, subresource }) => name === HEARTBEAT_LEASE.name || subresource === 'token';
  return front.writes.slice(writes).filter((write) => !isPeriodic(write));
}

it.each(isFull ? [seed, seed + 1, seed + 2] : [seed])(
  'converges after a bad day, and then writes nothing (seed %i)',
  { timeout: 600_000 },
  async (daySeed) => {
    await using cleanup = new AsyncDisposableStack();
    const day = await startDay(cleanup);
    const { front, stack } = day;
    await Promise.all(CREWS.map((crew) => assemble(day, crew)));
    await until('the morning', () => expectConverged(day, [...EDITED, 'doomed'], 'old'), PATIENCE);

    const startedAt = Date.now();
    const meddle = meddlerOf(day, daySeed);
    for (const [crew, happen] of Object.entries(EVENTS)) {
      await happen(day);
      if (crew !== 'killed') continue;
      await idle(day);
      front.meddle = meddle;
    }
    front.meddle = undefined;
    const calmAt = Date.now();
    await until('everything to converge', () => expectConverged(day, EDITED, 'new'), PATIENCE);
    const convergedAt = Date.now();

    expect(Object.keys(day.hits).sort()).toEqual(CREWS.toSorted());
    expect(day.steps.sort(), 'each step ran once').toEqual(CREWS.map((crew) => `${crew}-operation new`).sort());
    const jobs = (await listAll(day, Job)).map(
      ({ metadata, spec }) => `${metadata.name.split('-')[0]} ${spec.template.spec.containers[0].image}`,
    );
    const providers = ['reborn provider:lost', ...CREWS.map((crew) => `${crew} provider:new`)];
    expect(jobs.sort(), 'each provider ran once').toEqual(providers.sort());
    // The reborn owners' Works go with the old ones.
    const created = front.writes.filter(({ status, title }) => status === 201 && !/reborn/.test(title));
    const titles = created.map(({ plural, name }) => `${plural}/${name}`);
    expect(
      titles.filter((title, index) => titles.indexOf(title) < index),
      'created twice',
    ).toEqual([]);

    // On a busy machine a reconcile may meet the short deadline, and rightly says so. The round is then repeated.
    const objects = (await listAll(day, ...KINDS)).length;
    const lateWrites = await until(
      'a round of reconciles that all end in time',
      async () => {
        await expectConverged(day, EDITED, 'new');
        const writes = await reconcileAll(day, objects);
        return !writes.some(({ body }) => RAN_OUT_OF_TIME.test(body)) && writes;
      },
      PATIENCE,
    );
    expect(lateWrites.map(({ title }) => title)).toEqual([]);
    expect(await messagesIn(stack, 'deadLetters')).toBe(0);
    const seconds = (from, to) => Math.round((to - from) / 1000);
    report(
      `Bad day, seed ${daySeed}: ${seconds(startedAt, calmAt)} s of trouble, ${objects} objects converged ` +
        `${seconds(calmAt, convergedAt)} s later, ${JSON.stringify(day.hits)}`,
    );
  },
);
