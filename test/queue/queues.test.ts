import { expect, it } from 'vitest';
import { listDeadLetters, rowsOf } from '../../lib/queue/dead-letters.ts';
import { wakeOf } from '../../lib/queue/message.ts';
import { workLane } from '../../lib/queue/names.ts';
import { Outbox } from '../../lib/queue/outbox.ts';
import { redrive } from '../../lib/queue/redrive.ts';
import probe from '../fixtures/probe.ts';
import { startQueues } from '../support/queues.ts';

const lane = workLane('test', 'probe');
const wake = (name = 'a') => wakeOf({ reconciler: 'probe', cluster: 'hub', namespace: 'n', name }, 'change');
const letter = (name, error = 'boom', since = '2030-01-01T00:00:00Z') => ({
  ...wake(name),
  failure: { error, attempts: 3, since },
});

it('queues a second change to the same object, even one with the longest name', async () => {
  await using queues = await startQueues([probe]);
  const outbox = new Outbox(queues.sqs, 'test');
  const longest = wake('x'.repeat(253));
  expect([...(await outbox.wake([longest])), ...(await outbox.wake([longest]))]).toEqual([undefined, undefined]);
  expect((await queues.sqs.state(lane.queue)).visible).toBe(2);
});

it('reports the part of a batch that SQS refused under HTTP 200', async () => {
  await using queues = await startQueues([probe]);
  const refusals = await queues.sqs.send('test-timers', [
    { MessageBody: 'a' },
    { MessageBody: '\0' },
    { MessageBody: 'c' },
  ]);
  expect(refusals).toEqual([undefined, expect.stringContaining('did not accept'), undefined]);
});

it('lists dead letters without taking them, and says how many it could not see', async () => {
  await using queues = await startQueues([probe]);
  const outbox = new Outbox(queues.sqs, 'test');
  for (let index = 0; index < 25; index++) await outbox.deadLetter(letter(`p${index}`));
  await outbox.deadLetter(letter('p0'));
  const { rows, unseen } = await listDeadLetters(queues.sqs, lane);
  expect([rows.length, rows.reduce((sum, { letters }) => sum + letters, unseen)]).toEqual([25, 26]);
  expect(await queues.sqs.state(lane.deadLetters)).toMatchObject({ visible: 26, inFlight: 0 });
});

it('releases what it holds when a listing is interrupted', async () => {
  await using queues = await startQueues([probe]);
  for (let index = 0; index < 25; index++) await new Outbox(queues.sqs, 'test').deadLetter(letter(`p${index}`));
  const controller = new AbortController();
  queues.server.onRequest = (action) => action === 'ReceiveMessage' && controller.abort();
  expect((await listDeadLetters(queues.sqs, lane, controller.signal)).unseen).toBe(15);
  expect(await queues.sqs.state(lane.deadLetters)).toMatchObject({ visible: 25, inFlight: 0 });
});

it("folds an object's letters into one row, with the newest error and the oldest time", () => {
  const message = (body, SentTimestamp) => ({ Body: JSON.stringify(body), Attributes: { SentTimestamp } });
  const rows = rowsOf(
    [
      message(letter('a', 'new', '2030-01-02T00:00:00Z'), '2'),
      message(letter('a', 'old'), '1'),
      message(wake('b'), '3'),
    ],
    'probe',
  );
  expect(rows).toEqual([
    {
      reconciler: 'probe',
      cluster: 'hub',
      namespace: 'n',
      name: 'a',
      letters: 2,
      attempts: 3,
      error: 'new',
      since: '2030-01-01T00:00:00Z',
    },
    expect.objectContaining({ name: 'b', attempts: 0, error: expect.stringContaining('SQS gave up') }),
  ]);
});

it('redrives letters to their own queue, and leaves an empty one alone', async () => {
  await using queues = await startQueues([probe]);
  await new Outbox(queues.sqs, 'test').deadLetter(letter('a'));
  expect([await redrive(queues.sqs, lane), await redrive(queues.sqs, lane)]).toMatchObject([
    { state: 'started', letters: 1 },
    { state: 'empty' },
  ]);
  expect((await queues.sqs.state(lane.queue)).visible).toBe(1);
});
