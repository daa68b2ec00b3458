// Waves, hooks and dependencies. The Jobs are left to the tests, which write their status.
import { beforeAll, describe, expect, it } from 'vitest';
import { ConfigMap, Job, Namespace, ServiceAccount, timestamp } from '../../../lib/api/index.ts';
import { until } from '../../../lib/local/until.ts';
import { Work } from '../../../lib/reconcilers/work/resource.ts';
import { installCrd, sharedCluster } from '../../support/cluster/cluster.ts';
import { recordListed, startProxy } from '../../support/cluster/proxy.ts';
import { configMap, customKind, newNamespace, unique } from '../../support/objects.ts';
import { annotated, argoHook, helmHook, job as plainJob } from '../../support/reconcilers/bundles.ts';
import { messageOf, startWork, stateOf } from '../../support/reconcilers/work-rig.ts';

let c, kube;
beforeAll(async () => {
  c = sharedCluster();
  kube = c.kube;
  await installCrd(kube, Work);
});

const job = (name, spec?) => plainJob(name, { managedBy: 'example.com/test', ...spec });
const inWave = (wave, manifest) => annotated(manifest, { 'outrigger.dev/wave': String(wave) });
const app = (version) => configMap('app', { version });
const migration = (policy?) => helmHook(job('migrate'), 'pre-install,pre-upgrade', policy);

async function start(manifests, spec?, options?) {
  const w = await startWork(c, manifests, spec, options);
  const report = (name, status) =>
    kube.patch(Job, w.ref(name), { status: { startTime: timestamp(0), ...status } }, 'status');
  return {
    ...w,
    report,
    version: async () => (await w.get(ConfigMap, 'app'))?.data.version,
    jobs: async () => (await kube.list(Job, w.ref())).map(({ metadata }) => metadata.name).join(' '),
    answer: (text) =>
      kube
        .patch(Work, w.ref('app'), { metadata: { annotations: { 'outrigger.dev/failed-hook': text } } })
        .then(() => w.pass()),
    async end(name, succeeds = true) {
      const types = succeeds ? ['SuccessCriteriaMet', 'Complete'] : ['FailureTarget', 'Failed'];
      const conditions = types.map((type) => ({ type, status: 'True', message: 'Exit 1' }));
      await report(name, {
        conditions,
        ready: 0,
        active: 0,
        ...(succeeds && { completionTime: timestamp(Date.now()) }),
      });
      return w.pass();
    },
    /** Replaces the Work by one with a new uid and no status. */
    async restore(withAnnotations) {
      const { metadata, spec } = await kube.patch(Work, w.ref('app'), { metadata: { finalizers: null } });
      await kube.delete(Work, metadata);
      await kube.create(Work, {
        metadata: { ...w.ref('app'), ...(withAnnotations && { annotations: metadata.annotations }) },
        spec,
      });
      return w.pass();
    },
  };
}

describe('a wave', () => {
  it('starts when the one before is ready, and has its drift corrected while a change waits', async () => {
    const later = annotated(configMap('later', { k: '1' }), { 'argocd.argoproj.io/sync-wave': '1' });
    const w = await start([later, app('1'), inWave(-1, job('one'))]);
    const work = await w.pass();
    expect([stateOf(work), messageOf(work, 'Applied'), await w.version()]).toEqual([
      'False/Progressing',
      expect.stringMatching(/app: it waits for Job .*one in wave -1/),
      undefined,
    ]);
    expect(stateOf(await w.end('one'))).toBe('True/Reconciled');

    await kube.delete(ConfigMap, w.ref('later'));
    await w.edit({ manifests: [later, app('2'), inWave(-1, job('two'))] });
    expect([await w.version(), (await w.get(ConfigMap, 'later')).data, await w.jobs()]).toEqual([
      '1',
      { k: '1' },
      'one two',
    ]);
    await w.end('two');
    expect([await w.version(), await w.jobs()]).toEqual(['2', 'two']);
  });
});

describe('a hook', () => {
  it("runs in Helm's order, once for each change, and is no drift afterwards", async () => {
    const account = { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'runner' } };
    const hooks = [
      helmHook(job('second'), 'pre-install,pre-upgrade', 'hook-succeeded', '5'),
      helmHook(job('first', { ttlSecondsAfterFinished: 0 }), 'pre-install', 'hook-succeeded'),
      helmHook(account, 'pre-install,pre-upgrade', 'hook-succeeded', '-5'),
      helmHook(job('after', { ttlSecondsAfterFinished: 600 }), 'post-install'),
      helmHook(job('test'), 'test'),
    ];
    const w = await start([app('1'), ...hooks]);
    await w.pass();
    await w.pass();
    expect([await w.jobs(), (await w.get(Job, 'first')).spec.ttlSecondsAfterFinished]).toEqual(['first', undefined]);
    await w.end('first');
    expect([await w.version(), await w.get(ServiceAccount, 'runner')]).toEqual([undefined, expect.anything()]);
    expect(stateOf(await w.end('second'))).toBe('False/Progressing');
    expect([await w.version(), await w.jobs(), await w.get(ServiceAccount, 'runner')]).toEqual([
      '1',
      'after',
      undefined,
    ]);
    await w.end('after');
    expect((await w.get(Job, 'after')).spec.ttlSecondsAfterFinished).toBe(600);

    await kube.delete(Job, w.ref('after'));
    const work = await w.edit({ timeout: '5m', manifests: [...hooks, app('1')] });
    expect([stateOf(work), stateOf(work, 'Drifted'), await w.jobs()]).toEqual(['True/Reconciled', 'False/NoDrift', '']);
    for (const version of ['2', '1']) {
      await w.edit({ manifests: [app(version), ...hooks] });
      expect(await w.jobs()).toBe('second');
      expect([stateOf(await w.end('second')), await w.version()]).toEqual(['True/Reconciled', version]);
    }
  });

  it('holds the change back when it fails, until a user has it retried or skipped', async () => {
    const w = await start([app('1'), configMap('dropped')]);
    await w.pass();
    await w.edit({ manifests: [app('2'), migration('hook-failed')] });
    await w.end('migrate', false);
    const work = await w.pass();
    expect([stateOf(work), work.status.totals.failed, await w.version(), await w.jobs()]).toEqual([
      'False/Failed',
      1,
      '1',
      '',
    ]);
    expect(messageOf(work)).toMatch(/migrate: .*Exit 1.*outrigger.dev\/failed-hook=retry/);
    expect(await w.get(ConfigMap, 'dropped')).toBeDefined();

    await w.answer('retry');
    await kube.delete(Job, w.ref('migrate'));
    expect([messageOf(await w.pass()), await w.jobs()]).toEqual([
      expect.stringContaining('deleted before its result'),
      '',
    ]);
    expect([stateOf(await w.answer('skip')), await w.version()]).toEqual(['True/Reconciled', '2']);
  });

  it('is not cut off by the next change while its pod is working', async () => {
    const hooks = [migration(), helmHook(configMap('script'), 'pre-install', undefined, '-1')];
    const w = await start([app('1'), ...hooks]);
    const uids = async () =>
      [await w.get(Job, 'migrate'), await w.get(ConfigMap, 'script')].map(({ metadata }) => metadata.uid);
    await w.pass();
    await w.report('migrate', { active: 1, ready: 1 });
    const before = await uids();
    await w.edit({ manifests: [app('2'), ...hooks] });
    expect(await uids()).toEqual(before);
    await w.end('migrate');
    expect([(await uids()).filter((uid) => before.includes(uid)), await w.version()]).toEqual([[], undefined]);
  });

  it('may share its name with a manifest or a hook that needs it at another time', async () => {
    const hooks = [
      helmHook(app('early'), 'pre-install'),
      helmHook(job('run'), 'pre-install'),
      helmHook(job('run'), 'pre-upgrade'),
    ];
    const w = await start([app('1'), ...hooks]);
    await w.pass();
    expect(await w.version()).toBe('early');
    expect([stateOf(await w.end('run')), await w.version()]).toEqual(['True/Reconciled', '1']);
    const work = await w.edit({ manifests: [app('2'), helmHook(app('late'), 'post-upgrade')] });
    expect([stateOf(work), await w.version()]).toEqual(['False/DuplicateManifest', '1']);
  });

  it.each([true, false])('does not run again on a restored hub (with annotations: %s)', async (withAnnotations) => {
    const w = await start([app('1'), migration('hook-succeeded'), helmHook(configMap('left'), 'pre-install')]);
    await w.pass();
    await w.end('migrate');
    const work = await w.restore(withAnnotations);
    expect([stateOf(work), await w.jobs()]).toEqual(['True/Reconciled', '']);
    expect(work.status.inventory.map(({ name }) => name)).toEqual(['app', 'left']);

    await kube.delete(ConfigMap, w.ref('app'));
    await w.restore(withAnnotations);
    expect(await w.jobs(), 'in a cluster that was lost too').toBe('migrate');
  });

  it("counts a takeover as an upgrade, replaces Helm's old hook, and nothing else of that name", async () => {
    const w = await start([app('1'), helmHook(job('install'), 'pre-install'), helmHook(job('upgrade'), 'pre-upgrade')]);
    await kube.create(ConfigMap, { ...app('1'), metadata: w.ref('app') });
    const { metadata } = await kube.create(Job, { ...job('upgrade'), metadata: w.ref('upgrade') });
    expect(stateOf(await w.pass())).toBe('False/NotOwned');
    await w.tamper(Job, 'upgrade', { metadata: { annotations: { 'helm.sh/hook': 'pre-upgrade' } } });
    await w.pass();
    expect([await w.jobs(), (await w.get(Job, 'upgrade')).metadata.uid === metadata.uid]).toEqual(['upgrade', false]);
  });

  it("starts Helm's post hook once applied, and Argo CD's Sync in its wave and PostSync once ready", async () => {
    const generated = { ...job(), metadata: { generateName: 'smoke-' } };
    const w = await start([
      inWave(1, job('app-job')),
      app('1'),
      argoHook(job('sync'), 'Sync'),
      helmHook(job('post'), 'post-install', 'hook-succeeded'),
      argoHook(generated, 'PostSync'),
      argoHook(job('on-failure'), 'SyncFail'),
    ]);
    await w.pass();
    expect([await w.version(), await w.jobs()]).toEqual(['1', 'sync']);
    await w.end('sync');
    await w.pass();
    await w.end('post');
    expect(await w.jobs()).toBe('app-job sync');
    await w.end('app-job');
    const [smoke] = /smoke-\w{8}/.exec(await w.jobs());
    expect(stateOf(await w.end(smoke, false))).toBe('False/Failed');
    expect(await w.jobs()).toBe(`app-job on-failure ${smoke} sync`);
  });

  it('has its missing Namespace and CRD created first', async () => {
    const name = unique('own');
    const { crd, version, thing, kind } = customKind();
    const hook = helmHook({ ...thing({}), metadata: { name: 'hook', namespace: name } }, 'pre-install');
    const w = await start([hook, crd(version({})), { apiVersion: 'v1', kind: 'Namespace', metadata: { name } }]);
    expect((await w.pass()).status.retry).toBeUndefined();
    await until('the Work', async () => stateOf(await w.pass()) === 'True/Reconciled');
    expect(await kube.get(kind(), { namespace: name, name: 'hook' })).toBeDefined();
  });

  it('keeps everything from being applied if its manifest is broken, and does not run under ReportDiff', async () => {
    const w = await start([app('1'), helmHook(job('migrate'), 'pre-instal')]);
    expect([stateOf(await w.pass(), 'Stalled'), await w.version()]).toEqual(['True/InvalidManifest', undefined]);
    await w.edit({ manifests: [app('1'), migration()], applyStrategy: { type: 'ReportDiff' } });
    expect(await w.jobs()).toBe('');
  });

  it('runs before and after the deletion, and leaves nothing behind', async () => {
    const w = await start([app('1'), helmHook(job('before'), 'pre-delete'), argoHook(job('after'), 'PostDelete')]);
    expect([stateOf(await w.pass()), await w.jobs()]).toEqual(['True/Reconciled', '']);
    await w.remove();
    expect([await w.version(), await w.jobs()]).toEqual(['1', 'before']);
    await w.end('before');
    expect([await w.version(), await w.jobs()]).toEqual([undefined, 'after']);
    await w.end('after');
    expect([await w.pass(), await w.jobs()]).toEqual([undefined, '']);
  });
});

describe('dependsOn', () => {
  it('holds changes without failing, and reverses the order of deletion', async () => {
    const namespace = await newNamespace(kube);
    const target = unique('target');
    const spec = { dependsOn: ['base'], targetNamespace: target, createNamespace: true };
    const w = await start([configMap('app')], spec, { namespace });
    const waiting = await w.pass();
    expect([stateOf(waiting), waiting.status.retry]).toEqual(['False/WaitingForDependency', undefined]);
    expect(await kube.get(Namespace, { name: target })).toBeUndefined();

    const base = await start([configMap('base')], {}, { namespace, name: 'base' });
    await base.pass();
    expect(stateOf(await w.pass())).toBe('True/Reconciled');
    expect(await kube.get(ConfigMap, { namespace: target, name: 'app' })).toBeDefined();

    expect(stateOf(await base.remove())).toBe('False/WaitingForDependants');
    expect([stateOf(await w.pass()), await base.get(ConfigMap, 'base')]).toEqual([
      'True/Reconciled',
      expect.anything(),
    ]);
    await w.remove();
    expect([await base.pass(), (await kube.get(Namespace, { name: target })).status.phase]).toEqual([
      undefined,
      'Active',
    ]);
  });

  it('reads only the Works for its own cluster when it is deleted', async () => {
    using proxy = await startProxy(c.credentials);
    const w = await start([configMap('app')], {}, { clusters: [proxy.cluster] });
    await w.pass();
    for (const [name, cluster] of [['unnamed'], ['named', 'hub'], ['elsewhere', 'edge']]) {
      await kube.create(Work, { metadata: w.ref(name), spec: { cluster, manifests: [configMap(name)] } });
    }
    const listed = recordListed(proxy, c.cluster, 'works');
    await w.remove();
    expect([[...new Set(listed)].sort(), await w.version()]).toEqual([['app', 'named', 'unnamed'], undefined]);
  });

  it('names a cycle, whose members can still be deleted', async () => {
    const namespace = await newNamespace(kube);
    const works = await Promise.all(['a', 'b'].map((name) => start([configMap(name)], {}, { namespace, name })));
    for (const w of works) await w.pass();
    await works[1].edit({ dependsOn: ['a'] });
    await kube.patch(Work, works[1].ref('b'), { spec: { manifests: [configMap('b', { v: '2' })] } });
    const work = await works[0].edit({ dependsOn: ['b'], manifests: [configMap('a', { v: '2' })] });
    expect([stateOf(work, 'Stalled'), messageOf(work)]).toEqual([
      'True/DependencyCycle',
      expect.stringContaining('a → b → a'),
    ]);
    expect([await works[0].remove(), await works[1].remove()]).toEqual([undefined, undefined]);
  });
});
