// Runs the whole embedded stack through every kind of fault, with the sweep and the scheduled
// redrive off, so that nothing makes up for a lost event. Each fault is injected while its own
// group of objects is being changed. Afterwards every object must converge, nothing may have run or
// been created twice, and a further reconcile must write nothing.
//
// In `bad-day/`, `groups` creates and changes the objects, and `faults` lists what goes wrong. Most
// faults are injected by `proxy`, which stands in front of the API server. `forwarder` is the
// script of the forwarder's process.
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
import { redeliverAfter } from '../support/aws/queues.ts';
import { startCompactableCluster } from '../support/cluster/cluster.ts';
import { newNamespace } from '../support/objects.ts';
import { createInterceptor, FAULTS } from './bad-day/faults.ts';
import { createGroup, EDITED_ROLES, KINDS } from './bad-day/groups.ts';
import { startProxy } from './bad-day/proxy.ts';
import { authorizeDefaultAccount, hasCondition } from './crashes/scenario.ts';
import { isFull, report, seed } from './mode.ts';

const GROUPS = Object.keys(FAULTS);
const LONG_WAIT = { timeoutMs: 180_000 };
const RAN_OUT_OF_TIME = /"reason":"(Resuming|OutOfTime)"|"cursor":\{/;

/** Starts a control plane, the proxy, the stack, the forwarder and a worker for Operations. */
async function startSystem(cleanup) {
  const hub = await startCompactableCluster();
  cleanup.defer(hub.stop);
  cleanup.use(startKubelet(hub.kubeconfig));
  const proxy = cleanup.use(await startProxy(hub));
  const stack = cleanup.use(
    await startStack({
      own: { kubeconfig: proxy.kubeconfig, context: 'hub' },
      events: 'none',
      settings: { sweepEvery: 'off', redriveEvery: 'off' },
      timeoutSeconds: 20,
      maxConcurrency: 2,
      onLine: (line) => line.includes('"Reconciled"') && system.reconciles.push(JSON.parse(line)),
    }),
  );
  await redeliverAfter(stack, 30);
  proxy.writes.length = 0;
  const processes = cleanup.use(new Processes([]));
  const logFile = join(hub.directory, 'forwarder.log');
  const watches = eventSourcesOf(stack.settings.reconcilers, { cluster: 'hub', hub: 'hub' }).length;
  const system = {
    ...hub,
    proxy,
    stack,
    namespace: await newNamespace(hub.kube),
    reconciles: [],
    steps: [],
    hits: {},
    hit: (group) => (system.hits[group] = (system.hits[group] ?? 0) + 1),
    forwarderLog: () => readFileSync(logFile, 'utf8'),
    watching: () => until('every watch to be open', () => proxy.watches.size >= watches),
    startForwarder() {
      const script = join(import.meta.dirname, 'bad-day/forwarder.ts');
      system.forwarder = processes.start(process.execPath, [script], logFile, {
        ...stack.env,
        POWERTOOLS_LOG_LEVEL: 'INFO',
      });
      return system.watching();
    },
  };
  await Promise.all([system.startForwarder(), authorizeDefaultAccount(system)]);

  const stopping = new AbortController();
  const options = { kind: 'chore', kubeconfig: hub.kubeconfig, namespace: system.namespace, signal: stopping.signal };
  const working = runWorker(options, async ({ target, name }) => void system.steps.push(`${target} ${name}`));
  cleanup.defer(() => Promise.all([stopping.abort(), working]));
  return system;
}

const listAll = async ({ kube, namespace }, ...kinds) =>
  (await Promise.all(kinds.map((kind) => kube.list(kind, { namespace })))).flat();

/** The object's status and its last few reconciles, which show where it was left. */
function describeUnready({ reconciles }, { metadata, status }) {
  const last = reconciles.filter(({ name }) => name === metadata.name).slice(-5);
  const fields = ['timestamp', 'outcome', 'reason', 'detail', 'causes', 'nextAt'];
  return `\n${metadata.name} ${JSON.stringify(status)}\n${JSON.stringify(last, fields)}`;
}

/**
 * Expects every object to be ready at its current spec, each group to have a ConfigMap with `value`
 * for each of `roles`, and no other ConfigMap or Lease to exist.
 */
async function expectConverged(system, roles, value) {
  const unready = (await listAll(system, ...KINDS)).filter(
    (each) => !hasCondition(each, 'Ready') || each.metadata.deletionTimestamp || each.status.cursor,
  );
  if (unready.length > 0) throw new Error(unready.map((each) => describeUnready(system, each)).join(''));
  const found = (await listAll(system, ConfigMap, Lease)).map(
    ({ metadata, data }) => `${metadata.name} ${data?.value}`,
  );
  expect(found.sort()).toEqual(GROUPS.flatMap((group) => roles.map((role) => `${group}-${role} ${value}`)).sort());
  return true;
}

async function countMessages({ sqs, settings }, which) {
  const pairs = settings.reconcilers.map(({ name }) => workQueues(settings.name, name));
  if (which === 'deadLetters') pairs.push(timerQueues(settings.name));
  const states = await Promise.all(pairs.map((pair) => sqs.readState(pair[which])));
  return states.reduce((count, { visible, inFlight }) => count + visible + inFlight, 0);
}

const untilIdle = ({ stack }) =>
  until('the work queues to empty', async () => (await countMessages(stack, 'queue')) === 0, LONG_WAIT);

/** Reconciles every object once more, and resolves to the writes that this causes. */
async function reconcileAll(system, objects) {
  const { proxy, stack } = system;
  await untilIdle(system);
  const [writes, reconciles] = [proxy.writes.length, system.reconciles.length];
  await reconcileAllObjects(
    stack.modules.map(({ reconciler }) => reconciler),
    stack.members,
    new Outbox(stack.sqs, stack.settings.name),
  );
  await until('every object to be reconciled again', () => system.reconciles.length >= reconciles + objects);
  await untilIdle(system);
  // Heartbeats and token renewals happen on a schedule, whatever is reconciled.
  const isPeriodic = ({ name, subresource }) => name === HEARTBEAT_LEASE.name || subresource === 'token';
  return proxy.writes.slice(writes).filter((write) => !isPeriodic(write));
}

it.each(isFull ? [seed, seed + 1, seed + 2] : [seed])(
  'converges after every kind of fault, and then writes nothing (seed %i)',
  { timeout: 600_000 },
  async (runSeed) => {
    await using cleanup = new AsyncDisposableStack();
    const system = await startSystem(cleanup);
    const { proxy, stack } = system;
    await Promise.all(GROUPS.map((group) => createGroup(system, group)));
    await until(
      'the objects to converge before any fault',
      () => expectConverged(system, [...EDITED_ROLES, 'doomed'], 'old'),
      LONG_WAIT,
    );

    const startedAt = Date.now();
    const intercept = createInterceptor(system, runSeed);
    for (const [group, inject] of Object.entries(FAULTS)) {
      await inject(system);
      // Calls start to fail only once the restarted forwarder's requests have been handled.
      if (group !== 'killed') continue;
      await untilIdle(system);
      proxy.intercept = intercept;
    }
    proxy.intercept = undefined;
    const faultsEndedAt = Date.now();
    await until('everything to converge', () => expectConverged(system, EDITED_ROLES, 'new'), LONG_WAIT);
    const convergedAt = Date.now();

    expect(Object.keys(system.hits).sort()).toEqual(GROUPS.toSorted());
    expect(system.steps.sort(), 'each step ran once').toEqual(GROUPS.map((group) => `${group}-operation new`).sort());
    const jobs = (await listAll(system, Job)).map(
      ({ metadata, spec }) => `${metadata.name.split('-')[0]} ${spec.template.spec.containers[0].image}`,
    );
    const providers = ['recreated provider:lost', ...GROUPS.map((group) => `${group} provider:new`)];
    expect(jobs.sort(), 'each provider ran once').toEqual(providers.sort());
    // The recreated group is left out: its owners' Works are deleted with them, and rightly created
    // again.
    const created = proxy.writes.filter(({ status, title }) => status === 201 && !/recreated/.test(title));
    const titles = created.map(({ plural, name }) => `${plural}/${name}`);
    expect(
      titles.filter((title, index) => titles.indexOf(title) < index),
      'created twice',
    ).toEqual([]);

    // On a busy machine a reconcile may reach its deadline, and rightly writes that to its
    // status. The round is then repeated.
    const objects = (await listAll(system, ...KINDS)).length;
    const lateWrites = await until(
      'a round of reconciles that all end in time',
      async () => {
        await expectConverged(system, EDITED_ROLES, 'new');
        const writes = await reconcileAll(system, objects);
        return !writes.some(({ body }) => RAN_OUT_OF_TIME.test(body)) && writes;
      },
      LONG_WAIT,
    );
    expect(lateWrites.map(({ title }) => title)).toEqual([]);
    expect(await countMessages(stack, 'deadLetters')).toBe(0);
    const seconds = (from, to) => Math.round((to - from) / 1000);
    report(
      `Bad day, seed ${runSeed}: ${seconds(startedAt, faultsEndedAt)} s of faults, ${objects} objects converged ` +
        `${seconds(faultsEndedAt, convergedAt)} s later, ${JSON.stringify(system.hits)}`,
    );
  },
);
