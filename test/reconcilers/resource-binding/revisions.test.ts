// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these are a binding's placeholders
import { beforeAll, describe, expect, it, onTestFinished } from 'vitest';
import { digest, toJson } from '../../../lib/api/index.ts';
import { withSortedKeys } from '../../../lib/apply/index.ts';
import { readHistory } from '../../../lib/fleet/rollout/history.ts';
import { rollBack } from '../../../lib/fleet/rollout/rollback.ts';
import { contentHashOf } from '../../../lib/reconcilers/resource-binding/content.ts';
import { ResourceBinding } from '../../../lib/reconcilers/resource-binding/resource.ts';
import { Revision } from '../../../lib/reconcilers/resource-binding/revisions/resource.ts';
import { Work } from '../../../lib/reconcilers/work/resource.ts';
import { sharedCluster } from '../../support/cluster/cluster.ts';
import { answer, startProxy } from '../../support/cluster/proxy.ts';
import { conditionOf } from '../../support/objects.ts';
import {
  installBindings,
  phasesOf,
  reasonOf,
  staged,
  startBinding,
  versioned,
} from '../../support/reconcilers/binding-rig.ts';
import { templateOf } from '../../support/reconcilers/works.ts';

let c, kube;
beforeAll(async () => {
  c = sharedCluster();
  kube = c.kube;
  await installBindings(c);
});

const resultsOf = async (t) =>
  (await readHistory(kube, t.ref)).map(({ revision, result }) => `${revision} ${result}`).join();
const GATED = staged({ soak: '1h' }, { approval: 'Manual' });

function setZone(t, zone) {
  const { settings } = t.environment;
  t.environment.settings = {
    ...settings,
    clusters: settings.clusters.map((each) => ({ ...each, variables: { zone } })),
  };
}

it('hashes content as the JSON of its sorted fields, which is what Works have on record', () => {
  const spec = { ...templateOf('1', { targetNamespace: 'shop' }), cluster: 'a', variables: { b: '1', a: '2' } };
  spec.manifests.push({ z: 2n ** 60n, 10: null, 9: [{ b: 1, a: undefined }] });
  const { suspend, timeout, checkInterval, deletionPolicy, ...content } = spec;
  const { type, ...applyStrategy } = spec.applyStrategy;
  expect(contentHashOf(spec)).toBe(digest(toJson(withSortedKeys({ ...content, applyStrategy }))).slice(0, 16));
});

describe('a revision', () => {
  it('is made by a change of content, a variable included, and not by settings or the choice of clusters', async () => {
    const t = await startBinding(c, {
      clusterSelector: undefined,
      clusters: ['canary'],
      substitute: true,
      template: versioned('${cluster.vars.zone}'),
    });
    await t.edit({ clusters: ['canary', 'prod-1'], template: { timeout: '1m' }, rollout: { maxUnavailable: 2 } });
    expect(await resultsOf(t)).toBe('1 RolledOut');
    setZone(t, 'b');
    await t.settle();
    await kube.patch(ResourceBinding, t.ref, { metadata: { annotations: { 'outrigger.dev/source': 'shop-3.0' } } });
    await t.edit({ template: versioned('bad') });
    expect(await readHistory(kube, t.ref)).toMatchObject([
      { revision: 1, clusters: [] },
      { revision: 2, result: 'RolledOut', clusters: [] },
      {
        revision: 3,
        result: 'Halted',
        source: 'shop-3.0',
        cause: expect.stringContaining('Not up.'),
        clusters: ['canary', 'prod-1'],
      },
    ]);
  });

  it('is made for Works that were written before there were revisions, without writing them, and can be gone back to', async () => {
    const t = await startBinding(c, { rollout: { onFailure: 'Rollback' } });
    const annotations = { 'outrigger.dev/last-ready': null, 'outrigger.dev/tried-revision': null };
    for (const { metadata } of await t.works()) await kube.patch(Work, metadata, { metadata: { annotations } });
    await kube.delete(Revision, { ...t.ref, name: 'app.1' });
    await kube.patch(ResourceBinding, t.ref, [{ op: 'add', path: '/status', value: {} }], 'status');
    const works = await t.works();
    expect([(await t.pass()).status.revision, await resultsOf(t), await t.works()]).toEqual([1, '1 RolledOut', works]);
    expect([reasonOf(await t.edit({ template: versioned('bad') })), await t.versions()]).toEqual([
      'RolledBack',
      '1,1,1',
    ]);
  });

  it('is kept beyond the limit while a cluster runs it, and goes with its binding', async () => {
    const t = await startBinding(c, { revisionHistoryLimit: 1 });
    for (const version of ['2', '3', '4']) await t.edit({ template: versioned(version), hold: ['prod-2'] });
    expect(await resultsOf(t)).toBe('1 RolledOut,3 RolledOut,4 RolledOut');
    await t.edit({ hold: null, rollout: { maxUnavailable: 3 } });
    await kube.delete(ResourceBinding, t.ref);
    await t.pass();
    expect([await t.pass(), await kube.list(Revision, t.ref)]).toEqual([undefined, []]);
  });

  it('that may not be written stops only a binding that has gates', async () => {
    const proxy = await startProxy(c.credentials);
    onTestFinished(() => proxy[Symbol.dispose]());
    proxy.intercept = ({ url }, response) => url.includes('/revisions') && answer(response, 403, { message: 'No.' });
    const t = await startBinding({ kube, cluster: proxy.cluster });
    expect([reasonOf(await t.fresh()), await t.versions()]).toEqual(['RolledOut', '1,1,1']);
    const gated = await t.edit({ template: versioned('2'), rollout: GATED });
    expect([gated.status.retry.lastError, await t.versions()]).toEqual([expect.stringContaining('No.'), '1,1,1']);
  });
});

describe('rollback', () => {
  it('to the previous ready revision passes every gate, one cluster at a time, and to another waits at each', async () => {
    const t = await startBinding(c);
    for (const version of ['2', '3']) await t.edit({ template: versioned(version) });
    await t.edit({
      rollout: staged({ soak: '1h', alarms: ['shop-404'] }, { approval: 'Manual' }),
      template: { timeout: '1m' },
    });
    expect(await rollBack(kube, t.ref, undefined)).toMatchObject({ number: 2 });
    await t.pass();
    expect(await t.versions()).toBe('2,3,3');
    const back = await t.settle();
    expect([reasonOf(back), await t.versions(), back.spec.template.timeout]).toEqual(['RolledOut', '2,2,2', '1m']);
    expect((await readHistory(kube, t.ref)).at(-1)).toMatchObject({ revision: 4, restores: 2 });

    await t.edit({ rollout: GATED });
    await rollBack(kube, t.ref, 1);
    expect([reasonOf(await t.settle()), await t.versions()]).toEqual(['Soaking', '1,2,2']);
    t.wait(61);
    expect([reasonOf(await t.settle()), await t.versions()]).toEqual(['AwaitingApproval', '1,2,2']);
  });

  it('refuses a revision that is not there, or is the present one', async () => {
    const t = await startBinding(c);
    await expect(rollBack(kube, t.ref, undefined)).rejects.toThrow('no other revision');
    await expect(rollBack(kube, t.ref, 7)).rejects.toThrow('has no revision 7. It has: 1.');
    await expect(rollBack(kube, t.ref, 1)).rejects.toThrow('that of revision 1 already');
  });
});

describe('onFailure: Rollback', () => {
  const rollout = staged({}, {}, { onFailure: 'Rollback' });

  it('puts back what was changed, alerts, does not try again, and takes a correction', async () => {
    const t = await startBinding(c, { rollout });
    await kube.patch(ResourceBinding, t.ref, { spec: { template: versioned('2') } });
    await t.pass();
    await t.report('canary');
    await t.pass();
    await t.report('prod-1', 'timedOut');
    expect([reasonOf(await t.pass()), await t.versions()]).toEqual(['RollingBack', '1,1,1']);

    const back = await t.settle();
    expect(conditionOf(back, 'Stalled')).toMatchObject({
      reason: 'RolledBack',
      message: expect.stringContaining('prod-1: Not up.'),
    });
    expect([phasesOf(back), back.status.clusters.map(({ revision }) => revision)]).toEqual([
      'RolledBack,RolledBack',
      [1, 1, 1],
    ]);
    expect(back.spec.template).toMatchObject(versioned('2'));
    // An alert is repeated at least every five minutes.
    expect(Date.parse(t.timers().at(-1).dueAt) - t.environment.now()).toBeLessThan(302_000);

    await kube.patch(ResourceBinding, t.ref, [{ op: 'add', path: '/status', value: {} }], 'status');
    await t.edit({ template: { timeout: '1m' }, rollout: { onFailure: 'Halt' } });
    expect([await t.versions(), (await t.works()).map(({ spec }) => spec.timeout)]).toEqual([
      '1,1,1',
      ['1m', '1m', '1m'],
    ]);
    await t.edit({ template: versioned('3') });
    expect([await t.versions(), await resultsOf(t)]).toEqual(['3,3,3', '1 RolledOut,2 RolledBack,3 RolledOut']);
  });

  it('goes back to the variables of the time, if a change in the config is what failed', async () => {
    const t = await startBinding(c, { rollout, substitute: true, template: versioned('${cluster.vars.zone}') });
    setZone(t, 'bad');
    expect([reasonOf(await t.settle()), await t.versions()]).toEqual(['RolledBack', 'a,a,a']);
  });

  it('does not wait for a cluster that was new in the failed revision', async () => {
    const t = await startBinding(c, {
      rollout: { onFailure: 'Rollback' },
      clusterSelector: undefined,
      clusters: ['canary'],
    });
    const back = await t.edit({
      clusters: ['prod-1', 'canary'],
      rollout: { maxUnavailable: 2 },
      template: versioned('bad'),
    });
    expect([reasonOf(back), await t.versions()]).toEqual(['RolledBack', '1,bad']);
  });

  it('only halts a first install, which has nothing to go back to', async () => {
    const t = await startBinding(c, { rollout, template: versioned('bad') });
    expect([reasonOf(await t.fresh()), await t.versions(), await resultsOf(t)]).toEqual([
      'RolloutHalted',
      'bad',
      '1 Halted',
    ]);
  });

  it('blames a revision neither for a cluster that cannot be reached, nor for a failure after its rollout', async () => {
    const t = await startBinding(c, { rollout });
    await kube.patch(ResourceBinding, t.ref, { spec: { template: versioned('2') } });
    await t.pass();
    await t.report('canary', 'unreachable');
    expect(reasonOf(await t.pass())).toBe('RolloutHalted');
    await t.report('canary');
    await t.settle();
    await t.report('prod-1', 'timedOut');
    expect([reasonOf(await t.settle()), await t.versions()]).toEqual(['ClustersFailing', '2,2,2']);
  });
});
