import { TagQueueCommand } from '@aws-sdk/client-sqs';
import pMap from 'p-map';
import { afterEach, expect, it, onTestFinished, vi } from 'vitest';
import { FleetPause, PAUSE_DELAY_MS } from '../../lib/queue/fleet-pause.ts';
import { Sqs } from '../../lib/queue/sqs.ts';
import probe from '../fixtures/probe.ts';
import { startQueues } from '../support/aws/queues.ts';
import { refusal, startSqsStandIn } from '../support/aws/sqs-stand-in.ts';

afterEach(() => vi.useRealTimers());
const skip = (ms) => vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + ms, shouldAdvanceTime: true });
const read = async (instance) =>
  (await instance.readCached(AbortSignal.timeout(100_000))).map(({ cluster }) => cluster);
const THROTTLED = refusal('RequestThrottled', 'Rate exceeded');

async function setUp() {
  const queues = await startQueues([probe]);
  const standIn = await startSqsStandIn(queues);
  onTestFinished(async () => {
    standIn[Symbol.dispose]();
    await queues[Symbol.asyncDispose]();
  });
  const actions = [];
  queues.server.onRequest = (action) => actions.push(action);
  const connect = ({ AWS_ENDPOINT_URL: endpoint }) =>
    new Sqs(queues.settings.queueBaseUrl, {
      endpoint,
      region: 'us-east-1',
      maxAttempts: 1,
    });
  return {
    actions,
    on: standIn.on,
    sqs: connect(standIn.env),
    direct: connect(queues.server.env),
    /** As the first release's command does it. */
    tag: (Tags) => queues.sqs.client.send(new TagQueueCommand({ QueueUrl: queues.sqs.url('test-timers'), Tags })),
  };
}

it("tells many instances of the first release's pause, and of its end, with a few calls about tags", async () => {
  const { direct, actions, tag } = await setUp();
  const instances = Array.from({ length: 50 }, () => new FleetPause(direct, 'test', true));
  const seen = async () => new Set((await pMap(instances, read, { concurrency: 10 })).map(String));
  await direct.send('test-pause', [{ MessageBody: JSON.stringify({ v: 1, at: 0, tags: {} }) }]);

  await tag({ 'outrigger:paused:edge': 'then' });
  skip(PAUSE_DELAY_MS);
  expect(await seen()).toEqual(new Set(['edge']));
  await new FleetPause(direct, 'test').resume(['edge']);
  skip(PAUSE_DELAY_MS);
  expect(await seen()).toEqual(new Set(['']));
  // Without sharing there would be 100.
  expect(actions.filter((action) => action === 'ListQueueTags').length).toBeLessThan(20);
});

it('costs a small deployment one call, and nothing more until that has expired', async () => {
  const { direct, actions } = await setUp();
  const instance = new FleetPause(direct, 'test');
  vi.useFakeTimers({ toFake: ['Date'] });
  await read(instance);
  await read(instance);
  expect(actions).toEqual(['ListQueueTags']);
});

it.each([
  ['has expired', () => JSON.stringify({ v: 1, at: Date.now() - PAUSE_DELAY_MS, tags: {} })],
  ['is from the future', () => JSON.stringify({ v: 1, at: Date.now() + 3600_000, tags: {} })],
  ['is unreadable', () => 'nonsense'],
])('replaces a shared reading that %s, and does not let it hide a pause', async (_, bodyOf) => {
  const { direct, tag } = await setUp();
  await direct.send('test-pause', [{ MessageBody: bodyOf() }, { MessageBody: bodyOf() }]);
  await tag({ 'outrigger:paused': 'then', team: 'platform' });
  expect(await read(new FleetPause(direct, 'test', true))).toEqual([undefined]);
  const left = await direct.receive('test-pause', { waitSeconds: 0 });
  expect(left.map(({ Body }) => JSON.parse(Body).tags)).toEqual([{ 'outrigger:paused': 'then' }]);
});

it('reads the tags itself while the queue for sharing fails', async () => {
  const { sqs, on, tag } = await setUp();
  on.ReceiveMessage = on.SendMessageBatch = () => refusal('AccessDenied', 'not yet');
  await tag({ 'outrigger:paused:edge': 'then' });
  expect(await read(new FleetPause(sqs, 'test', true))).toEqual(['edge']);
});

it('gives a throttled cold instance the reading of another, for up to a minute', async () => {
  const { sqs, on } = await setUp();
  const tags = { 'outrigger:paused:edge': 'then' };
  await sqs.send('test-pause', [{ MessageBody: JSON.stringify({ v: 1, at: Date.now() - 30_000, tags }) }]);
  on.ListQueueTags = () => THROTTLED;
  const instance = new FleetPause(sqs, 'test');
  expect(await read(instance)).toEqual(['edge']);
  skip(30_000);
  await expect(read(instance)).rejects.toThrow('Rate exceeded');
});

it('pauses and resumes although most calls are throttled', async () => {
  const { sqs, on } = await setUp();
  let calls = 0;
  on.ListQueueTags = on.TagQueue = on.UntagQueue = () => (++calls % 5 ? THROTTLED : undefined);
  const command = new FleetPause(sqs, 'test');
  await command.pause('edge', 'then');
  expect(await command.read()).toEqual([{ cluster: 'edge', since: 'then' }]);
  await command.resume(['edge']);
  expect(await command.read()).toEqual([]);
});
