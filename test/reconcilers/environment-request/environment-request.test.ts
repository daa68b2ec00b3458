import { readFileSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, it, vi } from 'vitest';
import { Job, Namespace, Pod, ResourceQuota, RoleBinding, ServiceAccount } from '../../../lib/api/index.ts';
import { objectPath } from '../../../lib/kube/client/paths.ts';
import { runStandInKubelet } from '../../../lib/local/cluster/stand-ins/kubelet.ts';
import { until } from '../../../lib/local/until.ts';
import { endOf, jobName } from '../../../lib/reconcilers/environment-request/jobs.ts';
import { isKept } from '../../../lib/reconcilers/environment-request/pods.ts';
import reconciler from '../../../lib/reconcilers/environment-request/reconciler.ts';
import { EnvironmentRequest } from '../../../lib/reconcilers/environment-request/resource.ts';
import { installCrd, startCluster } from '../../support/cluster/cluster.ts';
import { answer, startProxy } from '../../support/cluster/proxy.ts';
import { admit } from '../../support/cluster/reviewer.ts';
import { conditionOf, grant, newNamespace } from '../../support/objects.ts';
import { whenObject } from '../../support/reconcilers/operations.ts';
import { startRuntime } from '../../support/runtime.ts';

const MINUTE = 60_000;
const stopping = new AbortController();
let c, kube;
beforeAll(async () => {
  c = await startCluster();
  kube = c.kube;
  void runStandInKubelet(c.cluster, stopping.signal);
  await installCrd(kube, EnvironmentRequest);
});
afterAll(() => {
  stopping.abort();
  return c?.stop();
});

const FOR_EVER = ['stand-in:after=never'];
const failing = (message) => ['stand-in:exit=1', `stand-in:message=${message}`];
const provider = (name, args = [], release?) => ({
  name,
  image: 'provider:1',
  args,
  release: release && { args: release },
});
const fresh = ({ metadata }) => kube.get(EnvironmentRequest, metadata);
const remove = ({ metadata }) => kube.delete(EnvironmentRequest, metadata);
const saying = (report) => [`stand-in:message=${JSON.stringify(report)}`];
const isReleased = (request) => conditionOf(request, 'Released')?.status === 'True';
const readyOf = (request) => conditionOf(request, 'Ready');

async function setUp(settings = {}) {
  const proxy = await startProxy(c.credentials);
  const runtime = await startRuntime(reconciler, [proxy.cluster], { sweepEvery: 'off', ...settings });
  const namespace = await newNamespace(kube);
  await grant(kube, { namespace, name: 'default' }, namespace);
  const asAccount = c.cluster.client({ as: { namespace, name: 'default' } });
  await until('the account', () => asAccount.get(ServiceAccount, { namespace, name: 'default' }));
  const pass = async (request) => {
    await runtime.deliver(runtime.requestAbout(request));
    return fresh(request);
  };
  const create = (providers, spec = {}, name = 'env') =>
    kube.create(EnvironmentRequest, { metadata: { namespace, name }, spec: { providers, ...spec } });
  const job = (name, check) => whenObject(kube, Job, { metadata: { namespace, name } }, check);
  const podOf = (name) =>
    until('the pod', async () => {
      const [pod] = await kube.list(Pod, { namespace, labelSelector: `job-name=${name}` });
      return pod?.status.containerStatuses && pod;
    });
  return {
    ...runtime,
    podOf,
    noPods: () => until('the pods to go', async () => (await kube.list(Pod, { namespace })).length === 0),
    [Symbol.asyncDispose]: async () => proxy[Symbol.dispose](),
    proxy,
    namespace,
    pass,
    create,
    job,
    start: async (...args) => pass(await create(...args)),
    ended: (name) => job(name, endOf),
    jobs: async () => (await kube.list(Job, { namespace })).map(({ metadata }) => metadata.name),
    creates: () => proxy.requests.filter((line) => /^POST .*\/jobs/.test(line)).length,
    /** Reconciles until the request passes the check. */
    drive: (request, check) =>
      until(`${check}`, async () => {
        const live = await pass(request);
        if (check(live)) return live ?? true;
        throw new Error(JSON.stringify(live?.status));
      }),
    /** Ends the pod of a Job that runs for ever. */
    async finish(name, exit) {
      const pod = await podOf(name);
      const annotations = { 'stand-in.outrigger.dev/after': '0s', 'stand-in.outrigger.dev/exit': String(exit) };
      await kube.patch(Pod, pod.metadata, { metadata: { annotations } });
      await job(name, endOf);
    },
  };
}

describe('the verdict', () => {
  it('is right for every mix of running, succeeded, failed and vanished among three providers', async () => {
    await using t = await setUp();
    const ARGS = { running: FOR_EVER, succeeded: [], failed: failing('broke'), vanished: FOR_EVER };
    const endings = Object.keys(ARGS);
    const mixes = endings.flatMap((a) => endings.flatMap((b) => endings.map((c) => [a, b, c])));
    const names = ['device', 'runner', 'logs'];
    const providersOf = (mix) => mix.map((ending, index) => provider(names[index], ARGS[ending]));
    const started = [];
    for (const mix of mixes) started.push(await t.start(providersOf(mix), {}, mix.join('-')));

    for (const [index, mix] of mixes.entries()) {
      const jobs = started[index].status.providers.map(({ job }) => job);
      for (const [at, ending] of mix.entries()) {
        if (ending === 'vanished') await kube.delete(Job, { namespace: t.namespace, name: jobs[at] });
        else await t.job(jobs[at], ending === 'running' ? ({ status }) => status.ready : endOf);
      }
      const { status } = await t.pass(started[index]);
      const failures = mix.flatMap((ending, at) => {
        const description = { failed: 'broke', vanished: `Job ${jobs[at]} was deleted before its result was read.` };
        return description[ending] ? [`${names[at]}: ${description[ending]}`] : [];
      });
      const reason = failures.length > 0 ? 'Failed' : mix.includes('running') ? 'Running' : 'Done';
      const running = reason === 'Failed' ? 'Aborted' : undefined;
      const conclusions = { running, succeeded: 'Successful', failed: 'Failed', vanished: 'Inconclusive' };
      expect(
        status.conditions.filter(({ type }) => type === 'Ready'),
        mix.join(),
      ).toMatchObject([
        { reason, status: reason === 'Done' ? 'True' : 'False', ...(failures[0] && { message: failures.join('\n') }) },
      ]);
      expect(status.providers.map(({ conclusion }) => conclusion)).toEqual(mix.map((ending) => conclusions[ending]));
    }
    expect([mixes.length, t.creates()]).toEqual([64, 192]);
  }, 300_000);

  it('comes from the termination message, keeps a result whose Job is gone, and cannot be changed', async () => {
    await using t = await setUp();
    const said = ['stand-in:message={"conclusion":"Successful","description":"Board 12."}'];
    const request = await t.start([provider('device', said), provider('runner', FOR_EVER)], {}, `${'n.'.repeat(120)}n`);
    const [device, runner] = request.status.providers;
    const { metadata } = await t.ended(device.job);
    await t.pass(request);
    await kube.delete(Job, metadata);
    await t.finish(runner.job, 0);
    const done = await t.pass(request);
    expect(done.status).toMatchObject({ phase: 'Done', providers: [{ description: 'Board 12.' }, {}] });

    for (const status of [null, { phase: 'Failed' }, { phase: null }, { providers: [] }, { message: 'other' }]) {
      await expect(kube.patch(EnvironmentRequest, request.metadata, { status }, 'status')).rejects.toThrow('is final');
    }
    const edit = (spec) => kube.patch(EnvironmentRequest, request.metadata, { spec });
    await expect(edit({ providers: [provider('other')] })).rejects.toThrow('cannot change');
    await edit({ timeout: '1s' });
    t.clock.aheadMs = MINUTE;
    expect(readyOf(await t.pass(request))).toMatchObject({ status: 'True', reason: 'Done', observedGeneration: 2 });
    expect(t.creates()).toBe(2);
  });

  it('is never decided by an API error, even after the timeout', async () => {
    await using t = await setUp();
    const request = await t.start([provider('device')]);
    await t.ended(request.status.providers[0].job);
    t.clock.aheadMs = 11 * MINUTE;
    for (const [part, code] of [
      ['/jobs/', 500],
      ['/pods', 403],
    ]) {
      t.proxy.intercept = ({ url }, response) => url.includes(part) && answer(response, code, { message: 'Not now.' });
      const live = await t.pass(request);
      expect([live.status.phase, readyOf(live).reason, readyOf(live).message]).toEqual([
        'Running',
        'Running',
        'Not now.',
      ]);
    }
    t.proxy.intercept = undefined;
    expect((await t.pass(request)).status.phase).toBe('Done');
  });

  it('says what a provider was waiting for at the timeout, and owes no release if it never started', async () => {
    await using t = await setUp();
    const request = await t.start([{ name: 'device', image: 'provider:missing', release: {} }], { timeout: '30s' });
    expect(Date.parse(t.timers()[0].dueAt)).toBeLessThanOrEqual(
      Date.parse(request.metadata.creationTimestamp) + 30_000,
    );
    await until('the pod', async () => (await kube.list(Pod, { namespace: t.namespace }))[0].status.containerStatuses);
    t.clock.aheadMs = 30_000;
    const live = await t.pass(request);
    expect(live.status.providers[0].conclusion).toBe('TimedOut');
    expect(readyOf(live).message).toMatch(
      /^device: It did not finish within 30s\. Its pod is waiting: ImagePullBackOff/,
    );
    expect((await t.drive(request, isReleased)).status).toMatchObject({ neverStarted: ['device'], releases: [] });
    await t.noPods();
  });

  it('fails a provider whose Job is invalid, and releases only those that were started', async () => {
    await using t = await setUp();
    const invalid = { ...provider('b', [], []), env: [{ name: 'a=b' }] };
    const { status } = await t.drive(
      await t.create([provider('a', [], []), invalid, provider('c', [], [])]),
      isReleased,
    );
    expect(status.providers.map(({ conclusion }) => conclusion)).toEqual(['Aborted', 'Failed', 'Aborted']);
    expect(status.message).toContain('Invalid value: "a=b"');
    expect(status.releases.map(({ name }) => name)).toEqual(['a']);
    const misspelt = await t.start([{ ...provider('a'), resources: { limit: { cpu: 1 } } }], {}, 'misspelt');
    expect(misspelt.status).toMatchObject({ phase: 'Failed', message: expect.stringContaining('resources.limit"') });
  });

  it('is read from a pod that was collected first, which goes once the result is saved', async () => {
    await using t = await setUp();
    const request = await t.start([provider('a', saying({ conclusion: 'Failed', description: 'No board.' }))]);
    const [{ job }] = request.status.providers;
    await t.ended(job);
    await kube.delete(Pod, (await t.podOf(job)).metadata);
    expect((await t.pass(request)).status).toMatchObject({ phase: 'Failed', message: 'a: No board.' });
    await t.noPods();
  });

  it('does not wait for an injected sidecar, which is stopped a minute later', async () => {
    await using t = await setUp();
    const value = { name: 'mesh', image: 'mesh:1', args: FOR_EVER };
    const patch = [{ op: 'add', path: '/spec/template/spec/containers/-', value }];
    await admit(kube, t.namespace, ({ operation }) => operation === 'CREATE' && { patch });
    const request = await t.create([provider('a', [], [])]);
    await t.drive(request, (live) => live.status.phase === 'Done');
    expect(await t.jobs()).toHaveLength(1);
    expect(Date.parse(t.timers().at(-1).dueAt)).toBeLessThanOrEqual(Date.now() + MINUTE);
    t.clock.aheadMs = MINUTE;
    expect(readyOf(await t.pass(request)).status).toBe('True');
    await t.noPods();
    await remove(request);
    await t.drive(request, (live) => !live);
    await t.noPods();
    expect(t.creates()).toBe(2);

    await t.drive(await t.create([provider('a', failing('broke'), [])], {}, 'failing'), isReleased);
    await t.noPods();
  });

  it.each([
    ['is still there', 'Done'],
    ['is gone', 'Failed'],
  ])('of a request that the release started, whose pod %s, is %s', async (_, phase) => {
    await using t = await setUp();
    const stored = JSON.parse(
      readFileSync(new URL('../../released/74a5ba8/in-progress.json', import.meta.url), 'utf8'),
    );
    const { metadata, spec, status } = stored.find(({ kind }) => kind === 'EnvironmentRequest');
    const request = await t.create(spec.providers, spec, metadata.name);
    // The stored names and labels hold the uid that the request had.
    const providers = status.providers.map((each) => ({ ...each, job: jobName(request, each.name) }));
    for (const { name, job } of providers) {
      const released = stored.find((each) => each.kind === 'Job' && each.metadata.name.includes(name));
      const { selector: _, template, ...rest } = released.spec;
      const labels = { 'outrigger.dev/provider': name, 'outrigger.dev/request-uid': request.metadata.uid };
      const jobSpec = { ...rest, template: { ...template, metadata: { labels } } };
      await kube.create(Job, { metadata: { namespace: t.namespace, name: job, labels }, spec: jobSpec });
    }
    await kube.patch(EnvironmentRequest, request.metadata, { status: { ...status, providers } }, 'status');
    await t.finish(providers[1].job, 0);
    if (phase === 'Failed') await kube.delete(Pod, (await t.podOf(providers[1].job)).metadata);
    expect((await t.pass(request)).status).toMatchObject({
      phase,
      providers: [providers[0], { conclusion: phase === 'Done' ? 'Successful' : 'Inconclusive' }],
    });
    await remove(request);
    await t.drive(request, (live) => !live);
    expect(t.creates()).toBe(2);
  });
});

describe('a pod that cannot start', () => {
  it('fails its provider in the words of a lasting refusal, and is owed no release', async () => {
    await using t = await setUp();
    const labels = { 'pod-security.kubernetes.io/enforce': 'restricted' };
    await kube.patch(Namespace, { name: t.namespace }, { metadata: { labels } });
    const request = await t.start([provider('a', [], [])]);
    expect(Date.parse(t.timers()[0].dueAt)).toBeLessThan(Date.now() + 4000);
    const { status } = await t.drive(request, isReleased);
    expect(status.message).toMatch(/^a: Its pod was refused: violates PodSecurity "restricted:latest": allowPriv/);
    await remove(request);
    await t.drive(request, (live) => !live);
    expect(t.creates()).toBe(1);
  });

  it('shows a refusal that may pass, and runs once it has', async () => {
    await using t = await setUp();
    const metadata = { namespace: t.namespace, name: 'one' };
    await kube.create(ResourceQuota, { metadata, spec: { hard: { pods: '1' } } });
    await whenObject(kube, ResourceQuota, { metadata }, ({ status }) => status.used);
    const [holder] = (await t.start([provider('a', FOR_EVER)], {}, 'holder')).status.providers;
    await t.podOf(holder.job);
    const request = await t.create([provider('a')]);
    const refused = await t.drive(request, (live) => live.status.providers[0].description);
    expect(readyOf(refused)).toMatchObject({
      reason: 'Running',
      message: expect.stringMatching(
        /^Waiting for a\.\na: Its pod was refused: exceeded quota: one, requested: pods=1/,
      ),
    });
    await t.finish(holder.job, 0);
    await t.drive(request, (live) => live.status.phase === 'Done');
  });
});

describe('after', () => {
  it('starts a provider with the outputs of those before it, and releases in reverse', async () => {
    await using t = await setUp();
    const inherited = { envFrom: [{ secretRef: { name: 'lab' } }], resources: { limits: { cpu: '100m' } } };
    const pod = { labels: { team: 'a' }, annotations: { note: 'b' }, tolerations: [{ operator: 'Exists' }] };
    const request = await t.start([
      { ...provider('runner', [], FOR_EVER), after: ['network'], ...inherited, pod },
      { ...provider('network'), after: ['device'] },
      provider('device', saying({ outputs: { address: '$(HOME)' } }), []),
    ]);
    expect(await t.jobs()).toEqual([jobName(request, 'device')]);
    const { status } = await t.drive(request, (live) => live.status.phase === 'Done');
    expect(status.providers[2].outputs).toEqual({ address: '$(HOME)' });

    await remove(request);
    await t.drive(request, (live) => live.status.releases?.[0].state === 'Running');
    const [runner, device] = (await t.pass(request)).status.releases;
    expect(device.state).toBe('Pending');
    const env = expect.arrayContaining([{ name: 'OUTRIGGER_INPUT_DEVICE_ADDRESS', value: '$$(HOME)' }]);
    for (const job of [status.providers[0].job, runner.job]) {
      expect(await t.podOf(job)).toMatchObject({
        metadata: { labels: pod.labels, annotations: pod.annotations },
        spec: { tolerations: pod.tolerations, containers: [{ ...inherited, env }] },
      });
    }
    await t.finish(runner.job, 0);
    await t.pass(request);
    expect((await t.podOf(device.job)).spec.containers).toMatchObject([{ env }]);
  });

  it('never starts or blames a provider that was waiting, and refuses an order that cannot work', async () => {
    await using t = await setUp();
    const following = (name, ...after) => ({ ...provider(name, [], []), after });
    await expect(t.create([following('a', 'none')])).rejects.toThrow('only other providers of this request');
    const cycle = await t.start([following('a', 'b'), following('b', 'a'), provider('c')], {}, 'cycle');
    expect([cycle.status.message, t.creates()]).toEqual([expect.stringContaining('a, b wait for each other'), 0]);

    const request = await t.start([provider('a', FOR_EVER), following('b', 'a')]);
    t.clock.aheadMs = 10 * MINUTE;
    const { status } = await t.drive(request, isReleased);
    expect([...status.providers.map(({ conclusion }) => conclusion), t.creates()]).toEqual(['TimedOut', 'Aborted', 1]);
  });
});

describe('Jobs', () => {
  it('are created once, even when reconciles race and when the write after them is lost', async () => {
    await using t = await setUp();
    const request = await t.create([provider('a', FOR_EVER), provider('b', FOR_EVER)]);
    t.proxy.intercept = ({ url }, response) => t.creates() > 0 && url.includes('/status') && answer(response, 503);
    await Promise.all([t.pass(request), t.pass(request), t.pass(request)]);
    expect((await fresh(request)).status.phase).toBe('Pending');
    t.proxy.intercept = undefined;
    const { status } = await t.pass(request);
    expect([status.phase, await t.jobs()]).toEqual(['Running', status.providers.map(({ job }) => job)]);
  });

  it("are created, read and deleted as the request's account, and their pods run as it", async () => {
    await using t = await setUp();
    const users = new Set();
    t.proxy.intercept = ({ url, method, headers }) =>
      void (/\/jobs/.test(url) && users.add(`${method} ${headers['impersonate-user']}`));
    await grant(kube, { namespace: t.namespace, name: 'lab' }, t.namespace);
    await kube.create(ServiceAccount, { metadata: { namespace: t.namespace, name: 'lab' } });
    const request = await t.start([provider('a', FOR_EVER, [])], { serviceAccountName: 'lab' });
    expect((await t.job(request.status.providers[0].job, Boolean)).spec.template.spec.serviceAccountName).toBe('lab');
    await t.podOf(request.status.providers[0].job);
    await remove(request);
    await t.drive(request, (live) => !live);
    const user = `system:serviceaccount:${t.namespace}:lab`;
    expect([[...users].sort(), t.creates(), await t.jobs()]).toEqual([
      [`DELETE ${user}`, `GET ${user}`, `POST ${user}`],
      2,
      [],
    ]);
  });

  it('are not created for an account without permission, whose request still times out and can be deleted', async () => {
    await using t = await setUp();
    const request = await t.start([provider('a', [], [])], { serviceAccountName: 'nobody' });
    expect(readyOf(request)).toMatchObject({
      reason: 'Pending',
      message: expect.stringContaining('kubectl create role'),
    });
    t.clock.aheadMs = 10 * MINUTE;
    expect(readyOf(await t.pass(request))).toMatchObject({
      reason: 'Failed',
      message: expect.stringContaining('may not get'),
    });
    await remove(request);
    expect([await t.pass(request), t.creates()]).toEqual([undefined, 0]);
  });
});

describe('a release', () => {
  it('runs once, after the results are saved and its provider has stopped', async () => {
    await using t = await setUp();
    const request = await t.start([provider('a', FOR_EVER, []), provider('b', failing('broke'), []), provider('c')]);
    const [a, b, third] = request.status.providers;
    await Promise.all([t.ended(b.job), t.ended(third.job), t.job(a.job, ({ status }) => status.ready)]);
    const [pod] = await kube.list(Pod, { namespace: t.namespace, labelSelector: `job-name=${a.job}` });
    const hold = (finalizers) => kube.patch(Pod, pod.metadata, { metadata: { finalizers } });
    await hold(['example.com/slow']);
    let savedAtDeletion;
    t.proxy.intercept = async ({ method }) => {
      if (method === 'DELETE') savedAtDeletion ??= (await fresh(request)).status.providers;
    };
    await t.pass(request);
    const { status } = await t.drive(request, (live) => live.status.releases[1].state === 'Succeeded');
    expect(savedAtDeletion.map(({ conclusion }) => conclusion)).toEqual(['Aborted', 'Failed', 'Successful']);
    expect(status.releases[0].state).toBe('Pending');

    await hold(null);
    const released = await t.drive(request, (live) => conditionOf(live, 'Released').status === 'True');
    expect(conditionOf(released, 'Stalled')).toMatchObject({ reason: 'Failed', message: 'b: broke' });
    await remove(request);
    expect([await t.pass(request), t.creates(), await t.jobs()]).toEqual([undefined, 5, []]);
  });

  it('waits for a pod that still runs after its Job is marked as failed, as before Kubernetes 1.31', async () => {
    await using t = await setUp();
    const request = await t.start([provider('a', FOR_EVER, [])]);
    const [{ job }] = request.status.providers;
    const { metadata } = await t.podOf(job);
    // On a node, a deleted pod stays until its kubelet confirms that it has stopped.
    const body = { metadata: { name: metadata.name }, target: { name: 'node' } };
    await c.cluster.connection.json({ method: 'POST', path: objectPath(Pod, metadata, 'binding'), body });
    await kube.delete(Pod, metadata);
    const failed = { ...(await t.job(job, Boolean)), status: { conditions: [{ type: 'Failed', status: 'True' }] } };
    t.proxy.intercept = ({ url, method }, response) =>
      method === 'GET' && url.endsWith(`/jobs/${job}`) && answer(response, 200, failed);
    await t.pass(request);
    expect((await t.pass(request)).status).toMatchObject({ phase: 'Failed', releases: [{ state: 'Pending' }] });
    await kube.patch(Pod, metadata, { status: { phase: 'Failed' } }, 'status');
    expect((await t.pass(request)).status.releases).toMatchObject([{ state: 'Running' }]);
  });

  it('starts at the ttl, once the request no longer reads as ready', async () => {
    await using t = await setUp();
    const request = await t.start([provider('a', [], [])]);
    await t.drive(request, (live) => readyOf(live).status === 'True');
    expect(Date.parse(t.timers().at(-1).dueAt) - Date.parse(request.metadata.creationTimestamp)).toBe(24 * 60 * MINUTE);
    let atRelease;
    t.proxy.intercept = async ({ method, url }) => {
      if (method === 'POST' && url.includes('/jobs')) atRelease = await fresh(request);
    };
    t.clock.aheadMs = 24 * 60 * MINUTE;
    await t.drive(request, (live) => !live);
    expect([atRelease.status.phase, readyOf(atRelease).status]).toEqual(['Done', 'False']);
    expect([t.creates(), await t.jobs()]).toEqual([2, []]);
  });

  it('that fails is reported, dead-lettered and tried again, and keeps the request from being deleted meanwhile', async () => {
    await using t = await setUp({ maxAttempts: 2 });
    const request = await t.start([provider('a', [], FOR_EVER)]);
    await t.ended(request.status.providers[0].job);
    await remove(request);
    const [first] = (await t.pass(request)).status.releases;
    await t.finish(first.job, 1);
    const failed = await t.pass(request);
    expect(conditionOf(failed, 'Released')).toMatchObject({ status: 'False', reason: 'ReleaseFailed' });
    expect([failed.status.retry.attempts, t.creates()]).toEqual([1, 2]);

    t.clock.aheadMs = MINUTE;
    const [second] = (await t.pass(request)).status.releases;
    expect(second).toMatchObject({ attempt: 2, state: 'Running' });
    expect(await t.jobs()).not.toContain(first.job);
    expect(t.deadLetters().map(({ failure }) => failure.error)).toEqual([expect.stringContaining('A release failed')]);
    await t.finish(second.job, 0);
    expect([await t.pass(request), t.creates(), await t.jobs()]).toEqual([undefined, 3, []]);
  });

  it('is skipped with an alarm when the namespace is terminating', async () => {
    await using t = await setUp();
    const request = await t.start([provider('a', FOR_EVER, [])]);
    await t.podOf(request.status.providers[0].job);
    const measure = vi.spyOn(t.environment.telemetry, 'measure');
    await kube.delete(Namespace, { name: t.namespace });
    await kube.delete(RoleBinding, (await kube.list(RoleBinding, { namespace: t.namespace }))[0].metadata);
    await remove(request);
    expect([await t.pass(request), t.creates()]).toEqual([undefined, 1]);
    expect(measure).toHaveBeenCalledWith('Alerts', 1, { reconciler: 'environment-request' });
    expect((await kube.list(Pod, { namespace: t.namespace })).filter(isKept)).toEqual([]);
  });
});
