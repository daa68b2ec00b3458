import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, describe, it } from 'vitest';
import { Job, Lease, Namespace, ResourceQuota, Role, RoleBinding, ServiceAccount } from '../../lib/api/index.ts';
import { fromKubeconfig } from '../../lib/kube/auth/credentials.ts';
import { selectContext } from '../../lib/kube/auth/kubeconfig.ts';
import { objectPath } from '../../lib/kube/client/paths.ts';
import { writeKubeconfig } from '../../lib/local/cluster/kubeconfig-file.ts';
import { until } from '../../lib/local/until.ts';
import { EnvironmentRequest } from '../../lib/reconcilers/environment-request/resource.ts';
import { Operation, WORKER_RULES } from '../../lib/reconcilers/operation/resource.ts';
import { runWorker } from '../../lib/worker/index.ts';
import { answer, startProxy } from '../support/cluster/proxy.ts';
import { outrigger, root } from '../support/commands.ts';
import { conditionOf, newNamespace } from '../support/objects.ts';
import { createOperation, whenObject } from '../support/reconcilers/operations.ts';
import { startTestStack } from '../support/stack.ts';

let t, kube, directory;
beforeAll(async () => {
  directory = mkdtempSync(join(tmpdir(), 'outrigger-workers-'));
  t = await startTestStack({ builtIns: ['operation', 'environment-request'], settings: { sweepEvery: 'off' } });
  kube = t.kube;
});
afterAll(async () => {
  await t?.stop();
  rmSync(directory, { recursive: true, force: true });
});

/** A namespace, with the kubeconfig of an account that has the workers' rules there and nothing else. */
async function setUp({ onTestFinished }, rules = WORKER_RULES) {
  const namespace = await newNamespace(kube);
  const metadata = { namespace, name: 'worker' };
  await kube.create(ServiceAccount, { metadata });
  await kube.create(Role, { metadata, rules });
  const roleRef = { apiGroup: 'rbac.authorization.k8s.io', kind: 'Role', name: 'worker' };
  await kube.create(RoleBinding, { metadata, roleRef, subjects: [{ kind: 'ServiceAccount', ...metadata }] });
  const path = objectPath(ServiceAccount, metadata, 'token');
  const { status } = await t.stack.members[0].cluster.connection.json({ method: 'POST', path, body: { spec: {} } });
  const { cluster } = selectContext({ kubeconfig: t.stack.env.KUBECONFIG }).clusters[0];
  const kubeconfig = join(directory, namespace);
  writeKubeconfig(kubeconfig, [{ name: 'hub', cluster, user: { token: status.token } }]);
  return {
    namespace,
    kubeconfig,
    create: (name, spec?) => createOperation(kube, namespace, name, spec),
    /** The library's worker, in this process. */
    serve(handler, options = {}) {
      const stopping = new AbortController();
      const said = [];
      const settings = { kind: 'firmware', namespace, kubeconfig, onMessage: (line) => said.push(line), ...options };
      const running = runWorker({ ...settings, signal: stopping.signal }, handler);
      onTestFinished(() => {
        stopping.abort();
        return running;
      });
      return said;
    },
    /** The command, with no launcher between us and its process. */
    command(args, options = ['--kind', 'firmware', '--kubeconfig', kubeconfig]) {
      const line = [join(root, 'lib/cli/main.ts'), 'worker', '-n', namespace, ...options, '--', ...args];
      const child = spawn(process.execPath, line, { cwd: root });
      const worker = { child, output: '', exited: once(child, 'exit') };
      for (const stream of [child.stdout, child.stderr]) {
        stream.on('data', (chunk) => {
          worker.output += chunk;
        });
      }
      onTestFinished(async () => {
        child.kill('SIGKILL');
        await worker.exited;
      });
      return worker;
    },
    /** The worker's way to the cluster, for a test to cut. */
    async proxied() {
      const proxy = await startProxy(fromKubeconfig({ kubeconfig }));
      onTestFinished(() => proxy[Symbol.dispose]());
      const server = `http://127.0.0.1:${proxy.server.address().port}`;
      const access = { name: 'hub', cluster: { server, 'insecure-skip-tls-verify': true }, user: {} };
      writeKubeconfig(`${kubeconfig}-proxied`, [access]);
      return { proxy, kubeconfig: `${kubeconfig}-proxied` };
    },
  };
}

const when = (operation, check) => whenObject(kube, Operation, operation, check);
const settled = (operation) =>
  when(operation, (live) => live.metadata.labels?.['outrigger.dev/settled'] && !conditionOf(live, 'Reconciling'));
const cancel = ({ metadata }) => kube.patch(Operation, metadata, { spec: { cancel: true } });
const aborted = ({ signal }) => (signal.aborted ? Promise.resolve() : once(signal, 'abort'));

/** A shell with a child, one in a group of its own and one in a session of its own. It prints their ids. */
const PROCESS_TREE = 'sleep 300 & a=$!; timeout 300 sleep 300 & b=$!; setsid sleep 300 & echo $$ $a $b $!; wait';
const pidsOf = async (operation) =>
  (await when(operation, ({ status }) => status.steps?.[0].log?.length)).status.steps[0].log[0].split(' ');
const alive = (pids) =>
  pids.filter((pid) => existsSync(`/proc/${pid}`) && !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, 'utf8')));

it('runs 20 Operations on one target one at a time and in order, each step once, with four workers', async (context) => {
  const { expect } = context;
  const { namespace, create, serve } = await setUp(context);
  const events = [];
  for (const name of ['a', 'b', 'c', 'd']) {
    serve(
      async ({ operation }) => {
        events.push(`start ${operation.name}`);
        await sleep(20);
        events.push(`end ${operation.name}`);
      },
      { name },
    );
  }
  const operations = [];
  // Named against their order, and created faster than creation times can tell apart.
  for (let index = 0; index < 20; index++) operations.push(await create(`op-${99 - index}`));

  const finished = [];
  for (const operation of operations) finished.push((await settled(operation)).status);
  expect(events).toEqual(operations.flatMap(({ metadata: { name } }) => [`start ${name}`, `end ${name}`]));
  expect(finished.map(({ phase }) => phase)).toEqual(Array(20).fill('Succeeded'));
  const times = finished.flatMap(({ startedAt, finishedAt }) => [startedAt, finishedAt]);
  expect(times).toEqual(times.toSorted());
  expect(await kube.list(Lease, { namespace })).toEqual([]);
});

describe.concurrent('outrigger worker', () => {
  it('runs the example, which `outrigger run` follows through its retry to the verdict', async (context) => {
    const { namespace, kubeconfig, command } = await setUp(context);
    const kinds = ['power', 'firmware', 'inventory'].flatMap((kind) => ['--kind', kind]);
    const worker = command(['sh', 'examples/operation/step.sh'], [...kinds, '--kubeconfig', kubeconfig]);
    const run = () => t.command('outrigger', ['run', '-n', namespace, '-f', 'examples/operation/operation.yaml']);
    const { code, stdout, stderr } = await run();
    context.expect([code, stderr]).toEqual([0, context.expect.stringContaining('4 steps succeeded.')]);
    context
      .expect(stdout.split('\n'))
      .toEqual(
        context.expect.arrayContaining([
          '[power-off] Setting the power of rack7-server3 to {"state":"off"}',
          '[bios] Task JID_4711 has completed',
          '[inventory] Recorded BIOS 2.19.1 for rack7-server3',
        ]),
      );
    context.expect(await run()).toMatchObject({ code: 1, stderr: context.expect.stringContaining('exists already') });
    worker.child.kill('SIGINT');
    context.expect(await worker.exited).toEqual([0, null]);
  });

  it('ends a hung command at its timeout, resumes it once it is gone, and powers on after all', async (context) => {
    const { namespace, command } = await setUp(context);
    // The second attempt checks that the first one's process is gone, and then hangs too.
    const flash = `if [ -n "$OUTRIGGER_SAVED_PID" ] && ! kill -0 "$OUTRIGGER_SAVED_PID"; then echo alone=yes; fi
      echo pid=$$; trap 'sleep 1; exit 0' TERM; sleep 300 & wait`;
    const script = `case $OUTRIGGER_STEP in flash) ${flash};; *) echo "after=$OUTRIGGER_FAILED_STEP";; esac`;
    command(['sh', '-c', `exec >>"$OUTRIGGER_OUTPUTS"; ${script}`]);
    const steps = [{ name: 'flash', timeout: '4s', retries: 1, backoff: '1s' }, { name: 'verify' }];
    steps.push({ name: 'power-on', always: true });
    const spec = { target: 'server', steps: steps.map((step) => ({ ...step, kind: 'firmware' })) };
    const file = JSON.stringify({ apiVersion: Operation.apiVersion, kind: 'Operation', spec });
    const run = (input) => t.command('outrigger', ['run', '-n', namespace, '-f', '-', '--json'], input);
    const { code, stdout } = await run(file);
    context.expect([code, JSON.parse(stdout)]).toMatchObject([
      1,
      {
        reason: 'StepTimeout',
        message: 'Step flash failed after 2 attempts: it did not finish within 4s.',
        outputs: { flash: { alone: 'yes' }, 'power-on': { after: 'flash' } },
      },
    ]);
    context.expect((await run(file.replace('always', 'allways'))).stderr).toContain('"spec.steps[2].allways"');
  });

  it('reports an exit code and the last lines, passes text as text, and ends what the command left', async (context) => {
    const { create, command } = await setUp(context);
    const target = '$(exit 9); `id` \'"é';
    const steps = [
      { name: 'flash', kind: 'firmware', parameters: { a: [1, null] } },
      { name: 'later', kind: 'firmware' },
    ];
    const operation = await create('op', { target, steps });
    const script = `sleep 300 & seq 100; echo $!; printf '%s\\n' "$OUTRIGGER_TARGET"; cat; printf '\\033[31mred\\r%0500d' 0; exit 3`;
    command(['sh', '-c', script]);
    const { status } = await settled(operation);
    const [pid, printed, input, red, long] = status.steps[0].log.slice(-5);
    context.expect(status).toMatchObject({
      phase: 'Failed',
      steps: [{ state: 'Failed', exitCode: 3, reason: 'StepFailed', log: { length: 20 } }, { state: 'Pending' }],
    });
    context.expect([printed, red, long.length, alive([pid])]).toEqual([target, 'red', 400, []]);
    context.expect(JSON.parse(input)).toMatchObject({ target, name: 'flash', parameters: { a: [1, null] } });
  });

  it('ends a cancelled command and its children before the next Operation starts', async (context) => {
    const { create, command } = await setUp(context);
    const [first, second] = [await create('first'), await create('second', { steps: [{ name: 'a', kind: 'other' }] })];
    command(['sh', '-c', `trap 'sleep 1; exit 0' TERM; ${PROCESS_TREE}`]);
    const pids = await pidsOf(first);
    context.expect(alive(pids)).toHaveLength(4);
    await cancel(first);
    await when(second, ({ status }) => status.phase === 'Active');
    context.expect(alive(pids)).toEqual([]);
    const { status } = await settled(first);
    context.expect(status.steps).toMatchObject([{ state: 'Failed', reason: 'Cancelled', log: [pids.join(' ')] }]);
  });

  it('has its command ended while it is frozen, and on resuming stops and changes nothing', async (context) => {
    const { create, command } = await setUp(context);
    const first = await create('first', { heartbeatTimeout: '8s' });
    const second = await create('second', { steps: [{ name: 'a', kind: 'other' }] });
    const worker = command(['sh', '-c', `trap '' TERM; ${PROCESS_TREE}`]);
    const pids = await pidsOf(first);
    worker.child.kill('SIGSTOP');
    await when(second, ({ status }) => status.phase === 'Active');
    context.expect(alive(pids)).toEqual([]);
    const verdict = await settled(first);
    context.expect(verdict.status.steps).toMatchObject([{ reason: 'HeartbeatTimeout', log: [pids.join(' ')] }]);

    worker.child.kill('SIGCONT');
    await until('the worker to stop', () => worker.output.includes('Stopped, and reported nothing'));
    worker.child.kill('SIGTERM');
    await worker.exited;
    context.expect(await t.fresh(first)).toEqual(verdict);
  });

  it('ends its command when it cannot heartbeat, before the target goes to the next', async (context) => {
    const { create, command, proxied } = await setUp(context);
    const { proxy, kubeconfig } = await proxied();
    const first = await create('first', { heartbeatTimeout: '8s' });
    const second = await create('second');
    command(['sh', '-c', PROCESS_TREE], ['--kind', 'firmware', '--kubeconfig', kubeconfig]);
    const pids = await pidsOf(first);
    proxy.intercept = () => true;
    await when(second, ({ status }) => status.phase === 'Active');
    context.expect(alive(pids)).toEqual([]);
    context.expect(conditionOf(await settled(first), 'Stalled').reason).toBe('HeartbeatTimeout');
  });

  it.for([
    ['SIGTERM', { state: 'Failed', reason: 'WorkerStopped' }],
    ['SIGKILL', { state: 'Active' }],
  ])('leaves no command behind after %s', async ([signal, step], context) => {
    const { create, command } = await setUp(context);
    const operation = await create('op');
    const worker = command(['sh', '-c', PROCESS_TREE]);
    const pids = await pidsOf(operation);
    worker.child.kill(signal);
    await worker.exited;
    await until('the command to end', () => alive(pids).length === 0);
    context.expect((await t.fresh(operation)).status.steps).toMatchObject([step]);
  });

  it('refuses a program that cannot run, and names the binding that it lacks', async (context) => {
    const { namespace, kubeconfig } = await setUp(context, []);
    const worker = (program) => outrigger(['worker', '--kind=a', '-n', namespace, '--kubeconfig', kubeconfig, program]);
    context
      .expect(await worker('no-such'))
      .toMatchObject({ code: 2, stderr: context.expect.stringContaining(`Cannot run "no-such"`) });
    const { code, stderr } = await worker('true');
    context.expect(code).toBe(1);
    context.expect(stderr).toContain(`--clusterrole=outrigger-worker --user=system:serviceaccount:${namespace}:worker`);
  });
});

describe.concurrent('the worker client', () => {
  it('runs the example as a program, which ends on SIGTERM', async (context) => {
    const { namespace, kubeconfig } = await setUp(context);
    await t.command('kubectl', ['config', '--kubeconfig', kubeconfig, 'set-context', 'hub', '--namespace', namespace]);
    const env = { ...process.env, KUBECONFIG: kubeconfig };
    const line = ['--conditions=outrigger-source', 'examples/operation/worker.ts'];
    const child = spawn(process.execPath, line, { cwd: root, env, stdio: 'ignore' });
    const exited = once(child, 'exit');
    context.onTestFinished(() => void child.kill('SIGKILL'));
    await t.command('kubectl', ['apply', '-n', namespace, '-f', 'examples/operation/operation.yaml']);
    const { status } = await settled({ metadata: { namespace, name: 'upgrade-server3' } });
    context.expect([status.phase, status.steps[3].log.at(-1)]).toEqual(['Succeeded', 'Recorded BIOS 2.19.1']);
    child.kill('SIGTERM');
    context.expect(await exited).toEqual([0, null]);
  });

  it('runs as many steps at once as it may, and only on its own targets', async (context) => {
    const { create, serve } = await setUp(context);
    const operations = [];
    for (const target of ['rack8-a', 'rack7-a', 'rack7-b', 'rack7-c'])
      operations.push(await create(target, { target }));
    for (const operation of operations) await t.reaches(operation, 'Reconciling', { reason: 'WaitingForWorker' });
    const gate = Promise.withResolvers();
    const handler = ({ target }) => gate.promise.then(() => ({ outputs: { target } }));
    serve(handler, { target: 'rack7-*', concurrency: 2 });
    const states = () => Promise.all(operations.map(async (each) => (await t.fresh(each)).status.steps[0].state));
    for (const operation of operations.slice(1, 3)) await t.reaches(operation, 'Reconciling', { reason: 'Running' });
    const atTheLimit = await states();
    gate.resolve();
    context.expect(atTheLimit).toEqual(['Pending', 'Active', 'Active', 'Pending']);
    context.expect((await settled(operations[3])).status.steps[0].outputs).toEqual({ target: 'rack7-c' });
    context.expect((await states())[0]).toBe('Pending');
  });

  it('gives up on a handler that ignores its timeout, and does not retry beside it', async (context) => {
    const { create, serve } = await setUp(context);
    const steps = [
      { name: 'flash', kind: 'firmware', timeout: '1s', retries: 3 },
      { name: 'power-on', kind: 'firmware', always: true },
    ];
    serve(async ({ name }) => name === 'flash' && (await new Promise(() => {})));
    const { status } = await settled(await create('op', { heartbeatTimeout: '8s', steps }));
    context.expect(status.steps).toMatchObject([{ reason: 'NotStopped', attempt: 1 }, { state: 'Succeeded' }]);
  });

  it('causes no reconcile by its heartbeats', async (context) => {
    const { create, serve } = await setUp(context);
    const operation = await create('op', { heartbeatTimeout: '24h' });
    serve(async (step) => {
      while (!step.signal.aborted) step.log(await sleep(100, 'working'));
    });
    const beats = new Set();
    const hear = (count) => when(operation, ({ status }) => beats.add(status.steps?.[0].heartbeatAt).size >= count);
    await t.reaches(operation, 'Reconciling', { reason: 'Running' });
    await hear(3);
    const before = t.reconcilesOf(operation).length;
    await hear(6);
    context.expect(before).toBeGreaterThan(0);
    context.expect(t.reconcilesOf(operation)).toHaveLength(before);
  });

  it.for(['gone', 'replaced'])(
    'stops, and creates and changes nothing, when its Operation is %s',
    async (fate, context) => {
      const { create, serve, proxied } = await setUp(context);
      const { proxy, kubeconfig } = await proxied();
      const operation = await create('op');
      const said = serve(aborted, { kubeconfig });
      await t.reaches(operation, 'Reconciling', { reason: 'Running' });
      const gate = Promise.withResolvers();
      proxy.intercept = () => gate.promise;
      // Paused, or the reconciler would put its finalizer back.
      const metadata = { finalizers: null, annotations: { 'outrigger.dev/paused': 'true' } };
      await kube.patch(Operation, operation.metadata, { metadata });
      await kube.delete(Operation, operation.metadata);
      await when(operation, (live) => !live);
      if (fate === 'replaced') await t.reaches(await create('op'), 'Reconciling', { reason: 'Queued' });
      const before = await t.fresh(operation);
      gate.resolve(false);
      await until('the worker to stop', () => said.some((line) => line.includes('Stopped.') && line.includes(fate)));
      // It claims this only once it has finished with the other.
      await t.reaches(await create('next', { target: 'other' }), 'Reconciling', { reason: 'Running' });
      context.expect(await t.fresh(operation)).toEqual(before);
    },
  );

  it('runs a step once when the answers to its claim and its result are lost, and fails one that throws', async (context) => {
    const { create, serve, proxied } = await setUp(context);
    const { proxy, kubeconfig } = await proxied();
    const lost = new Set();
    proxy.intercept = async (request, response) => {
      if (!request.url.includes('/status')) return false;
      const patch = JSON.parse(Buffer.concat(await request.toArray()));
      const written = await kube.patch(Operation, operation.metadata, patch, 'status').catch((error) => error);
      if (written instanceof Error) return answer(response, written.status);
      lost.add(patch.status.steps[0].state);
      return answer(response, 502);
    };
    const operation = await create('op');
    let runs = 0;
    const said = serve(() => Promise.reject(new Error(`run ${++runs} broke`)), { kubeconfig });
    const done = await settled(operation);
    context.expect(conditionOf(done, 'Ready').message).toBe('Step flash failed: run 1 broke');
    context.expect([...lost]).toEqual(['Active', 'Failed']);
    await until('the worker to know', () => said.at(-1).includes('Failed: run 1 broke'));
  });

  it("stamps its reports by the cluster's clock", async (context) => {
    const { create, serve, proxied } = await setUp(context);
    const { proxy, kubeconfig } = await proxied();
    const date = () => new Date(Date.now() + 3_600_000).toUTCString();
    proxy.intercept = ({ url }, response) => url.endsWith('limit=1') && answer(response, 200, {}, { date: date() });
    serve(async () => {}, { kubeconfig });
    const { status } = await settled(await create('op'));
    context
      .expect((Date.parse(status.steps[0].heartbeatAt) - Date.parse(status.startedAt)) / 3_600_000)
      .toBeCloseTo(1, 1);
  });
});

it('runs the example of an EnvironmentRequest under restricted Pod Security and a CPU quota, and releases it', async ({
  expect,
}) => {
  const namespace = await newNamespace(kube);
  const labels = { 'pod-security.kubernetes.io/enforce': 'restricted' };
  await kube.patch(Namespace, { name: namespace }, { metadata: { labels } });
  const hard = { 'requests.cpu': '1', 'limits.cpu': '1' };
  const quota = await kube.create(ResourceQuota, { metadata: { namespace, name: 'cpu' }, spec: { hard } });
  await whenObject(kube, ResourceQuota, quota, ({ status }) => status.used);
  await t.command('kubectl', ['apply', '-n', namespace, '-f', 'examples/environment-request.yaml']);
  const request = { ...EnvironmentRequest, metadata: { namespace, name: 'nightly' } };
  const { status } = await t.reaches(request, 'Ready', { reason: 'Done' }, 60_000);
  const { spec } = await kube.get(Job, { namespace, name: status.providers[1].job });
  expect(spec.template.spec.containers[0].env).toContainEqual({
    name: 'OUTRIGGER_INPUT_DEVICE_ADDRESS',
    value: '10.0.7.12',
  });
  const { code } = await t.command('kubectl', [
    'delete',
    '-n',
    namespace,
    'environmentrequest/nightly',
    '--timeout=60s',
  ]);
  expect(code).toBe(0);
  expect(await kube.list(Job, { namespace })).toEqual([]);
});
