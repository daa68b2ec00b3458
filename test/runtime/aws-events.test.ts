// EventBridge events, from the timer queue to the reconcile requests for the objects that they match.
import { GetQueueUrlCommand, SendMessageCommand, SQSClient } from '@aws-sdk/client-sqs';
import { expect, it, onTestFinished, vi } from 'vitest';
import { ConfigMap, defineController, ready } from '../../lib/api/index.ts';
import { messagesFor } from '../../lib/events/aws/rules.ts';
import { wake } from '../../lib/events/aws/wake.ts';
import { parseDeadLetter } from '../../lib/queue/dead-letters/summary.ts';
import { QUEUES_VARIABLE, queuesVariableOf } from '../../lib/queue/names.ts';
import { inBatches } from '../../lib/queue/sqs.ts';
import { relayBatch } from '../../lib/runtime/relay.ts';
import { sharedCluster } from '../support/cluster/cluster.ts';
import { answer } from '../support/cluster/proxy.ts';
import { unique } from '../support/objects.ts';
import { startWithOwnRole } from '../support/own-role.ts';
import { recordOf } from '../support/runtime.ts';

const real = sharedCluster();

const pushOf = (repository, more = {}) => ({
  source: 'aws.ecr',
  'detail-type': 'Push',
  detail: { repository, ...more },
});

/** A controller of the ConfigMaps `a` and `b`, which each follow the repository of their own name. */
async function setUp() {
  const name = unique('c');
  const controller = defineController(ConfigMap, {
    name,
    select: { labels: { [name]: 'yes' } },
    awsEvents: [
      {
        pattern: { source: ['aws.ecr'] },
        matches: ({ detail }, { data }) => detail.repository.trim() === data.follows,
      },
      { pattern: { source: ['aws.ssm'] } },
    ],
    reconcile: () => ready(),
  });
  const t = await startWithOwnRole(real, controller);
  t.environment.listPaceMs = 0;
  for (const follows of ['a', 'b']) {
    const metadata = { namespace: t.namespace, name: follows, labels: { [name]: 'yes' } };
    await real.kube.create(ConfigMap, { metadata, data: { follows } });
  }
  const relay = (...messages) =>
    t.invoke((deadline) =>
      relayBatch(t.environment, { Records: messages.map((message) => recordOf(message, null)) }, deadline),
    );
  /** What `act` has put on the work queue. */
  const queuedBy = async (act) => {
    const earlier = t.requested().length;
    expect((await act()).batchItemFailures).toEqual([]);
    return t.requested().slice(earlier);
  };
  const wokenBy = async (messages) =>
    (await queuedBy(() => t.deliver(...messages))).map((request) => `${request.cluster}/${request.name}`).sort();
  const messagesOf = (...events) => events.flatMap((event) => messagesFor(t.settings.reconcilers, event));
  const woken = async (...messages) => wokenBy(await queuedBy(() => relay(...messages)));
  return { ...t, name, relay, queuedBy, wokenBy, messagesOf, woken };
}

const ALL = ['edge/a', 'edge/b', 'hub/a', 'hub/b'];

it('wakes the objects that an event matches, in every cluster, and once for a batch', async () => {
  const t = await setUp();
  expect(await t.woken(...t.messagesOf(pushOf('a'), pushOf('a'), pushOf('c')))).toEqual(['edge/a', 'hub/a']);
  expect(await t.woken(...t.messagesOf({ source: 'aws.ssm' }))).toEqual(ALL);
  // `matches` throws for this one.
  expect(await t.woken(...t.messagesOf(pushOf(undefined)))).toEqual(ALL);
});

it('lists each cluster once for a burst of 1,000 events', async () => {
  const t = await setUp();
  const events = t.messagesOf(...Array.from({ length: 1000 }, (_, index) => pushOf(index === 777 ? 'b' : `r${index}`)));
  const attributes = { SentTimestamp: String(Date.now() - 1000) };
  t.hub.requests.length = 0;
  for (const batch of inBatches(events)) await t.handle(batch.map((event) => ({ ...recordOf(event), attributes })));
  expect([t.hub.requests.length, t.requested().map(({ name }) => name)]).toEqual([1, ['b', 'b']]);
});

it('keeps one timer for a cluster that cannot be listed, which then wakes all its objects', async () => {
  const t = await setUp();
  const now = Date.now();
  t.environment.now = () => now;
  t.edge.intercept = (_, response) => answer(response, 403);
  for (const repository of ['a', 'b']) {
    expect(await t.woken(...t.messagesOf(pushOf(repository)))).toEqual([`hub/${repository}`]);
  }
  t.edge.intercept = undefined;
  t.environment.now = () => now + 60_000;
  const { visible } = await t.sqs.readState(`test-${t.name}.fifo`);
  const [released] = await t.queuedBy(() => t.relay(...t.timers()));
  expect([t.timers().length, (await t.sqs.readState(`test-${t.name}.fifo`)).visible - visible]).toEqual([2, 1]);
  expect(await t.wokenBy([released])).toEqual(['edge/a', 'edge/b']);
});

it.each([
  ['that EventBridge dead-lettered without its wrapping', () => pushOf('a')],
  ['of a rule that a deploy has changed', (t) => ({ ...t.messagesOf(pushOf('a'))[0], rule: 'earlier' })],
])('wakes every object for an event %s', async (_, messageOf) => {
  const t = await setUp();
  expect(await t.woken(messageOf(t))).toEqual([]);
  expect(await t.wokenBy(t.timers())).toEqual(ALL);
});

it('relays events that are too large to share a batch, and dead-letters one for a removed reconciler', async () => {
  const t = await setUp();
  const large = t.messagesOf(...['a', 'b'].map((repository) => pushOf(repository, { log: 'x'.repeat(600_000) })));
  expect(await t.woken(...large, { ...large[0], reconciler: 'removed' })).toEqual(ALL);
  const [message] = await t.sqs.receive('test-timers_dead', { waitSeconds: 0 });
  expect(parseDeadLetter(message, { deadLetters: 'test-timers_dead' }).row).toMatchObject({
    reconciler: 'removed',
    error: expect.stringContaining('no reconciler "removed"'),
  });
});

it('relays an event whose text has characters that a message body may not', async () => {
  const t = await setUp();
  const event = pushOf('a', { note: 'shipped 🚀 \uffff' });
  expect(await t.queuedBy(() => t.relay(...t.messagesOf(event)))).toMatchObject([{ event }]);
});

it("shows EventBridge's own reason for a dead letter", () => {
  const MessageAttributes = { ERROR_MESSAGE: { StringValue: 'Access to the resource is denied.' } };
  const { row } = parseDeadLetter({ Body: JSON.stringify(pushOf('a')), MessageAttributes }, { deadLetters: 'dead' });
  expect(row.error).toBe('EventBridge could not deliver an event: Access to the resource is denied.');
});

it('lets another function wake an object, and a stock SQS client use the queue URLs', async () => {
  const t = await setUp();
  onTestFinished(() => vi.unstubAllEnvs());
  const target = { reconciler: t.name, cluster: 'hub', namespace: t.namespace, name: 'a' };
  await expect(wake(target)).rejects.toThrow('grantWake');
  for (const [name, value] of Object.entries(t.server.env)) vi.stubEnv(name, value);
  vi.stubEnv(QUEUES_VARIABLE, queuesVariableOf(t.settings));
  await expect(wake({ ...target, namespace: 'No such' })).rejects.toThrow('namespace');
  await wake(target);
  expect(t.requested()).toMatchObject([target]);

  const client = new SQSClient();
  const { QueueUrl } = await client.send(new GetQueueUrlCommand({ QueueName: 'test-timers' }));
  expect(QueueUrl).toBe(`${t.settings.queueBaseUrl}/test-timers`);
  await client.send(new SendMessageCommand({ QueueUrl, MessageBody: 'hello' }));
  expect((await t.sqs.readState('test-timers')).visible).toBe(1);
});
