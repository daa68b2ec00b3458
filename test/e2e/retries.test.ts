// The main job on the embedded stack, with redrive and the sweep off so that neither can hide a lost
// reconcile request.
import { SendMessageCommand } from '@aws-sdk/client-sqs';
import { afterAll, beforeAll, expect, it, onTestFinished } from 'vitest';
import { ConfigMap, Deployment } from '../../lib/api/index.ts';
import { requestFor } from '../../lib/queue/message.ts';
import { Work } from '../../lib/reconcilers/work/resource.ts';
import { Probe } from '../fixtures/probe.ts';
import { root } from '../support/commands.ts';
import { conditionOf, configMap, grant, newNamespace } from '../support/objects.ts';
import { startTestStack } from '../support/stack.ts';

let t;
beforeAll(async () => {
  t = await startTestStack({
    reconcilers: [`${root}/test/fixtures/probe.ts`],
    settings: { maxAttempts: 5, redriveEvery: 'off', sweepEvery: 'off' },
  });
});
afterAll(() => t?.stop());

const probe = async (spec) =>
  t.kube.create(Probe, { metadata: { namespace: await newNamespace(t.kube), name: 'p' }, spec });

it('turns kubectl apply into objects and status', async () => {
  const namespace = await newNamespace(t.kube);
  const kubectl = (...args) => t.command('kubectl', ['-n', namespace, ...args]);
  expect(await kubectl('apply', '-f', 'examples/deployer.yaml', '-f', 'examples/work.yaml')).toMatchObject({ code: 0 });
  expect(await kubectl('wait', 'work/web', '--for=condition=Ready')).toMatchObject({ code: 0 });
  expect((await kubectl('get', 'work')).stdout).toMatch(
    /APPLIED +AVAILABLE +DRIFTED +READY.*\nweb +True +True +(False +)?True/,
  );
  expect((await t.kube.get(Deployment, { namespace, name: 'web' })).status.availableReplicas).toBe(2);
});

it('backs off, leaves one dead letter for 50 quick edits, and is healed by a redrive', async () => {
  const namespace = await newNamespace(t.kube);
  const work = await t.work(namespace, [configMap('c')]);
  for (let n = 1; n <= 50; n++)
    await t.kube.patch(Work, work.metadata, { spec: { manifests: [configMap('c', { n: String(n) })] } });
  const stalled = await t.reaches(work, 'Stalled', { reason: 'DeadLettered' }, 60_000);
  expect(await t.deadLetters(work)).toEqual([
    {
      reconciler: 'work',
      cluster: 'hub',
      namespace,
      name: 'app',
      letters: 1,
      attempts: 5,
      error: expect.stringContaining('may not get configmaps'),
      since: conditionOf(stalled, 'Stalled').lastTransitionTime,
    },
  ]);
  expect(t.sentFor(work).filter(({ failure }) => failure)).toHaveLength(1);
  const backoffs = t.sentFor(work).flatMap(({ cause, DelaySeconds }) => (cause === 'retry' && DelaySeconds) || []);
  expect(backoffs.slice(-4)).toEqual([1, 2, expect.toBeOneOf([3, 4]), expect.toBeOneOf([6, 7, 8])]);

  await grant(t.kube, { namespace, name: 'default' }, namespace);
  expect((await t.command('outrigger', ['dlq', 'redrive'])).stdout).toContain('Redriving 1 dead letter');
  expect((await t.reaches(work, 'Ready')).status.retry).toBeUndefined();
  expect([(await t.kube.get(ConfigMap, { namespace, name: 'c' })).data, await t.deadLetters(work)]).toEqual([
    { n: '50' },
    [],
  ]);
});

it('handles a corrected spec at once, in the middle of a long backoff', async () => {
  const object = await probe({ act: 'fail' });
  await expect.poll(async () => (await t.fresh(object)).status.retry?.attempts).toBe(4);
  // The retry timer cannot fire, however long the rest takes.
  using _ = t.withoutTrigger('relay');
  await t.kube.patch(Probe, object.metadata, { spec: { act: null } });
  await t.reaches(object, 'Ready');
  await expect
    .poll(() => t.reconcilesOf(object).find(({ outcome }) => outcome === 'ready')?.causes)
    .toEqual(['change']);
});

it('leaves one reconcile request per period after 20 edits, while settled objects cause no write and no message', async () => {
  const namespace = await t.team();
  const settled = [await probe({}), await t.work(namespace, [configMap('c')], { checkInterval: '10000h' })];
  const ticking = await probe({ every: '2s' });
  // A reconcile is requested by hand after each edit as well, so that every one of them is reconciled and sets a timer.
  for (let n = 1; n <= 20; n++) {
    await t.kube.patch(Probe, ticking.metadata, { spec: { value: String(n) } });
    await send(
      'outrigger-probe.fifo',
      requestFor({ ...ticking.metadata, reconciler: 'probe', cluster: 'hub' }, 'manual'),
    );
    await t.reaches(ticking, 'Ready');
  }
  const checks = () => t.reconcilesOf(ticking).filter(({ causes }) => causes.includes('check'));
  const afterChecks = (more) => expect.poll(() => checks().length).toBeGreaterThanOrEqual(more);
  await afterChecks(checks().length + 2);

  const snapshot = async () => [
    ...(await Promise.all(
      [...settled, ticking].map(async (object) => (await t.fresh(object)).metadata.resourceVersion),
    )),
    ...settled.map((object) => [t.sentFor(object).length, t.reconcilesOf(object).length]),
  ];
  const before = await snapshot();
  await afterChecks(checks().length + 3);
  expect(await snapshot()).toEqual(before);

  const timers = t.sentFor(ticking).filter(({ queue }) => queue === 'outrigger-timers');
  const slots = new Set(timers.map(({ dueAt }) => dueAt));
  expect(timers.length - slots.size).toBeGreaterThanOrEqual(10);
  expect(checks().length).toBeLessThanOrEqual(slots.size);
  expect(new Set([...slots].map((dueAt) => Date.parse(dueAt) % 2000)).size).toBe(1);
  for (const object of settled) expect(conditionOf(await t.fresh(object), 'Ready').status).toBe('True');
});

it('dead-letters a malformed message and an unknown version with their causes, and handles what is behind them', async () => {
  const object = await t.reaches(await probe({}), 'Ready');
  onTestFinished(() => t.command('outrigger', ['dlq', 'discard', '--yes']));
  const request = requestFor({ ...object.metadata, reconciler: 'probe', cluster: 'hub' }, 'manual');
  for (const message of ['<html>', { ...request, v: 99 }, request])
    await send('outrigger-probe.fifo', message, 'one-group');
  await send('outrigger-timers', '<html>');
  await expect.poll(() => t.reconcilesOf(object).at(-1).causes).toEqual(['manual']);
  await expect.poll(async () => (await t.stack.sqs.readState('outrigger-timers_dead')).visible).toBe(1);
  const causes = t.sent.flatMap(({ MessageAttributes }) => MessageAttributes?.error.StringValue ?? []);
  expect(causes.sort()).toEqual(['not JSON', 'not JSON', 'version 99'].map((text) => expect.stringContaining(text)));
  const { stdout } = await t.command('outrigger', ['dlq', 'list']);
  expect(stdout).toMatch(/a message for probe.*\n {2}Malformed message: it is not JSON.*a message for the relay/s);
});

it("counts the forwarder's heartbeat and each reconcile as embedded metrics", async () => {
  await t.reaches(await probe({}), 'Ready');
  const metrics = (name) =>
    t.lines.filter((line) => line._aws?.CloudWatchMetrics[0].Metrics.some(({ Name }) => Name === name));
  await expect.poll(() => metrics('Heartbeats')[0]).toMatchObject({ cluster: 'hub', Heartbeats: 1 });
  await expect.poll(() => metrics('Reconciles').at(-1)).toMatchObject({ reconciler: 'probe', outcome: 'ready' });
});

function send(queue, message, group = 'by-hand') {
  const { sqs } = t.stack;
  const MessageBody = typeof message === 'string' ? message : JSON.stringify(message);
  const fifo = queue.endsWith('.fifo') && { MessageGroupId: group, MessageDeduplicationId: crypto.randomUUID() };
  return sqs.client.send(new SendMessageCommand({ QueueUrl: sqs.url(queue), MessageBody, ...fifo }));
}
