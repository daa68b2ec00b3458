import { beforeAll, describe, expect, it } from 'vitest';
import { approveStage } from '../../../lib/fleet/rollout/approve.ts';
import { ResourceBinding } from '../../../lib/reconcilers/resource-binding/resource.ts';
import { listRevisions } from '../../../lib/reconcilers/resource-binding/revisions/history.ts';
import { Approval } from '../../../lib/reconcilers/resource-binding/stages/approval.ts';
import { assignStages } from '../../../lib/reconcilers/resource-binding/stages/assign.ts';
import { sharedCluster } from '../../support/cluster/cluster.ts';
import { recordListed, startProxy } from '../../support/cluster/proxy.ts';
import { conditionOf } from '../../support/objects.ts';
import {
  installBindings,
  messageOf,
  phasesOf,
  reasonOf,
  staged,
  startBinding,
  versioned,
} from '../../support/reconcilers/binding-rig.ts';

let c, kube;
beforeAll(async () => {
  c = sharedCluster();
  kube = c.kube;
  await installBindings(c);
});

it('puts a cluster in the first stage that matches it, and those in none last', () => {
  const clusters = ['a', 'b', 'c', 'd'].map((name) => ({ name, labels: name === 'a' ? {} : { tier: 'prod' } }));
  const stages = [
    { name: 'first', clusters: ['d', 'c'], maxUnavailable: 2 },
    { name: 'prod', clusterSelector: { matchLabels: { tier: 'prod' } } },
  ];
  expect(assignStages({ stages, maxUnavailable: '50%' }, clusters)).toMatchObject([
    { name: 'first', members: ['d', 'c'], maxUnavailable: 2 },
    { name: 'prod', members: ['b'], maxUnavailable: '50%' },
    { name: '(rest)', members: ['a'] },
  ]);
});

it.each([
  [[{ name: 'a' }, { name: 'a' }], 'the same name'],
  [[{ name: 'a', maxUnavailable: 0 }], 'maxUnavailable'],
  [[{ name: 'a', maxUnavailable: '0%' }], 'maxUnavailable'],
  [[{ name: 'a', soak: '0s' }], 'at least 1s'],
])('has the API server refuse the stages %j', async (stages, message) => {
  const spec = { template: versioned('1'), rollout: { stages } };
  await expect(kube.create(ResourceBinding, { metadata: { namespace: 'default', name: 'bad' }, spec })).rejects.toThrow(
    message,
  );
});

describe('a soak', () => {
  it('costs one timer, starts again after a lapse, and then lets the next stage begin', async () => {
    const t = await startBinding(c);
    const soaking = await t.edit({ template: versioned('2'), rollout: staged({ soak: '1h' }, { maxUnavailable: 2 }) });
    const [{ until, readySince }] = soaking.status.stages;
    expect([reasonOf(soaking), phasesOf(soaking), await t.versions()]).toEqual(['Soaking', 'Soaking,Pending', '2,1,1']);
    expect(Date.parse(until) - Date.parse(readySince)).toBe(3_600_000);
    expect([t.timers().at(-1).dueAt, messageOf(soaking)]).toEqual([until, expect.stringContaining(until)]);
    expect([conditionOf(soaking, 'Stalled'), soaking.status.retry]).toEqual([undefined, undefined]);
    expect(soaking.status.clusters).toMatchObject([
      { stage: 'canary', revision: 2 },
      { stage: 'prod', revision: 1 },
      { stage: 'prod', revision: 1 },
    ]);
    t.wait(50);
    expect(await t.settle()).toEqual(soaking);

    // The binding sees neither of these two changes.
    await t.report('canary', 'down');
    await t.report('canary');
    t.wait(20);
    expect([reasonOf(await t.settle()), await t.versions()]).toEqual(['Soaking', '2,1,1']);
    t.wait(60);
    await t.pass();
    expect(await t.versions()).toBe('2,2,2');
    expect(reasonOf(await t.settle())).toBe('RolledOut');
    expect(await t.events()).toEqual([
      ...['RolloutCompleted', 'RolloutCompleted', 'RolloutStarted', 'RolloutStarted'],
      ...['StagePassed', 'StagePassed', 'StageSoaking', 'StageStarted', 'StageStarted'],
    ]);
  });

  it('in the last stage keeps the binding from being ready, but only once', async () => {
    const t = await startBinding(c);
    const soaking = await t.edit({ template: versioned('2'), rollout: staged({}, { soak: '1h' }) });
    expect([reasonOf(soaking), await t.versions()]).toEqual(['Soaking', '2,2,2']);
    t.wait(61);
    expect(reasonOf(await t.settle())).toBe('RolledOut');
    await t.report('prod-1', 'down');
    await t.pass();
    await t.report('prod-1');
    expect(reasonOf(await t.pass())).toBe('RolledOut');
  });
});

describe('an approval', () => {
  it('holds for one revision of one binding, and a change of settings needs none', async () => {
    const t = await startBinding(c);
    const waiting = await t.edit({ template: versioned('2'), rollout: staged({}, { approval: 'Manual' }) });
    expect([reasonOf(waiting), await t.versions()]).toEqual(['AwaitingApproval', '2,1,1']);
    expect(messageOf(waiting)).toContain(`outrigger approve -n ${t.ref.namespace} app --stage prod --revision 2`);
    await expect(approveStage(kube, t.ref, { stage: 'prod', revision: 1 })).rejects.toThrow('is at revision 2, not 1');
    await expect(approveStage(kube, t.ref, { stage: 'canary' })).rejects.toThrow('Choose one of: prod.');
    expect([reasonOf(await t.approve('prod')), await t.versions()]).toEqual(['RolledOut', '2,2,2']);
    expect(await approveStage(kube, t.ref, { stage: 'prod' })).toMatchObject({ isNew: false });

    const next = await t.edit({ template: versioned('3') });
    const [{ spec }] = await kube.list(Approval, t.ref);
    const content = (await listRevisions(kube, t.ref)).at(-1).hash;
    const near = [{ revision: 3 }, { content }, { revision: 3, content, bindingUID: 'other' }];
    for (const [index, fields] of near.entries())
      await kube.create(Approval, { metadata: { ...t.ref, name: `near-${index}` }, spec: { ...spec, ...fields } });
    expect([reasonOf(await t.settle()), await t.versions()]).toEqual(['AwaitingApproval', '3,2,2']);

    await t.edit({ template: versioned('2') });
    const tuned = await t.edit({ template: { timeout: '5m' } });
    expect([next.status.revision, tuned.status.revision, reasonOf(tuned)]).toEqual([3, 4, 'RolledOut']);
  });

  it('of another binding is not read', async () => {
    using proxy = await startProxy(c.credentials);
    const t = await startBinding({ kube, cluster: proxy.cluster });
    await t.edit({ template: versioned('2'), rollout: staged({}, { approval: 'Manual' }) });
    for (const [name, bindingUID] of Object.entries({ ours: (await t.fresh()).metadata.uid, theirs: 'other' })) {
      const spec = { binding: 'app', bindingUID, stage: 'prod', revision: 1, content: '' };
      await kube.create(Approval, { metadata: { ...t.ref, name }, spec });
    }
    const listed = recordListed(proxy, c.cluster, 'approvals');
    await t.pass();
    expect([...new Set(listed)]).toEqual(['ours']);
  });

  it('is not bypassed by suspending and resuming', async () => {
    const t = await startBinding(c);
    await t.edit({ template: { ...versioned('2'), suspend: true }, rollout: staged({}, { approval: 'Manual' }) });
    const resumed = await t.edit({ template: { suspend: false } });
    expect([reasonOf(resumed), (await t.works()).map(({ spec }) => spec.suspend)]).toEqual([
      'AwaitingApproval',
      [false, true, true],
    ]);
    expect(resumed.status.clusters.map(({ revision }) => revision)).toEqual([2, 1, 1]);
  });

  it.each([
    ['a selector that matches nothing', { clusterSelector: { matchLabels: { tier: 'prdo' } } }, 'EmptyStage', '2,1,1'],
    ['a name that is no cluster', { clusters: ['prdo-1'] }, 'UnknownCluster', '1,1,1'],
  ])('is not bypassed by %s', async (_, match, reason, versions) => {
    const t = await startBinding(c);
    const live = await t.edit({ template: versioned('2'), rollout: staged({}, { approval: 'Manual', ...match }) });
    expect([conditionOf(live, 'Stalled').reason, await t.versions()]).toEqual([reason, versions]);
  });
});

describe('an alarm', () => {
  const change = (canary = {}, rollout = {}) => ({
    template: versioned('2'),
    rollout: staged({ alarms: ['shop-5xx'], soak: '10m', ...canary }, {}, rollout),
  });
  async function start() {
    const t = await startBinding(c);
    t.setAlarm('shop-5xx', 'OK');
    return t;
  }

  it('halts the stage while it fires, and has it soak again afterwards', async () => {
    const t = await start();
    await t.edit(change());
    // Readings that find nothing new do not wake the binding.
    t.wait(4);
    expect([await t.readAlarms(), t.sent.at(-1)]).toMatchObject([[], { queue: 'test-gates', DelaySeconds: 30 }]);
    t.setAlarm('shop-5xx', 'ALARM');
    const halted = await t.pass(...(await t.readAlarms()));
    expect(conditionOf(halted, 'Stalled')).toMatchObject({
      reason: 'RolloutHalted',
      message: expect.stringContaining('"shop-5xx" fired'),
    });
    t.wait(7);
    t.setAlarm('shop-5xx', 'OK');
    expect([reasonOf(await t.pass(...(await t.readAlarms()))), await t.versions()]).toEqual(['Soaking', '2,1,1']);
    t.wait(10);
    await t.pass(...(await t.readAlarms()));
    expect([reasonOf(await t.settle()), await t.versions()]).toEqual(['RolledOut', '2,2,2']);
  });

  it('counts although it went quiet again between two readings', async () => {
    const t = await start();
    await t.edit(change({}, { onFailure: 'Rollback' }));
    t.wait(5);
    for (const state of ['ALARM', 'OK']) t.setAlarm('shop-5xx', state);
    t.wait(5);
    await t.pass(...(await t.readAlarms()));
    expect([reasonOf(await t.settle()), await t.versions()]).toEqual(['RolledBack', '1,1,1']);
  });

  it('that was firing already holds a change back, but not a correction of what may be its cause', async () => {
    const t = await start();
    t.setAlarm('shop-5xx', 'ALARM');
    t.wait(1);
    const held = await t.edit(change({}));
    expect([reasonOf(held), conditionOf(held, 'Stalled'), await t.versions()]).toEqual([
      'WaitingForAlarms',
      undefined,
      '1,1,1',
    ]);
    t.setAlarm('shop-5xx', 'OK');
    await t.pass(...(await t.readAlarms()));
    await t.settle();
    t.setAlarm('shop-5xx', 'ALARM');
    t.wait(1);
    expect([reasonOf(await t.edit({ template: versioned('3') })), await t.versions()]).toEqual([
      'WaitingForAlarms',
      '3,1,1',
    ]);
  });

  it.each([
    ['is missing', ['shop-404'], () => {}, '"shop-404" does not exist'],
    ['has a name that the config does not allow', ['bank-5xx'], () => {}, 'allows only names that begin with "shop-"'],
    [
      'may not be read',
      ['shop-5xx'],
      (t) => (t.cloudWatch.denied = true),
      'cannot be read: The embedded CloudWatch answered AccessDenied',
    ],
    ['is not configured', ['shop-5xx'], (t) => delete t.settings.rolloutAlarms, 'the config has no rolloutAlarms'],
  ])('that %s holds the stage, and says why', async (_, alarms, arrange, why) => {
    const t = await start();
    t.setAlarm('bank-5xx', 'OK');
    arrange(t);
    const held = await t.edit(change({ alarms }, { onFailure: 'Rollback' }));
    expect(conditionOf(held, 'Reconciling')).toMatchObject({
      reason: 'WaitingForAlarms',
      message: expect.stringContaining(why),
    });
    expect(await t.versions()).toBe('1,1,1');
  });

  it('is not opened by a forged answer, and is asked about again if the real one is lost', async () => {
    const t = await start();
    await kube.patch(ResourceBinding, t.ref, { spec: change() });
    const { status } = await t.pass();
    const [{ alarms }] = await t.readAlarms();
    await t.pass({
      ...t.requestAbout({ metadata: t.ref }),
      alarms: { ...alarms, token: status.alarms.question.tokenHash },
    });
    expect(await t.versions()).toBe('1,1,1');
    t.wait(2);
    expect(messageOf(await t.pass())).toContain('has not answered');
    expect([reasonOf(await t.settle()), await t.versions()]).toEqual(['Soaking', '2,1,1']);
  });
});
