import { expect, it } from 'vitest';
import { requestFor } from '../../lib/queue/message.ts';
import { workQueues } from '../../lib/queue/names.ts';
import { Outbox } from '../../lib/queue/outbox.ts';
import probe from '../fixtures/probe.ts';
import { startQueues } from '../support/aws/queues.ts';

const queueNames = workQueues('test', 'probe');
const request = (name = 'a') => requestFor({ reconciler: 'probe', cluster: 'hub', namespace: 'n', name }, 'change');

it('queues a second change to the same object, even one with the longest name', async () => {
  await using queues = await startQueues([probe]);
  const outbox = new Outbox(queues.sqs, 'test');
  const longest = request('x'.repeat(253));
  expect([...(await outbox.enqueue([longest])), ...(await outbox.enqueue([longest]))]).toEqual([undefined, undefined]);
  expect((await queues.sqs.readState(queueNames.queue)).visible).toBe(2);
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
