// What SQS does and the embedded one does not, and what goes wrong with either, in front of the embedded SQS.

import { hash } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { Sqs } from '../../../lib/queue/sqs.ts';
import { toleratingHangUps } from '../listener.ts';

/**
 * `on[action]` may answer a request: with a body, or with `refusal(…)`. If it returns nothing, the embedded SQS does.
 * It is given the request's input, and a function that passes an input on.
 */
export async function startSqsStandIn(queues) {
  const upstream = queues.server.env.AWS_ENDPOINT_URL;
  const on = {};
  const server = createServer(
    toleratingHangUps(async (request, response) => {
      const headers = {
        'content-type': request.headers['content-type'],
        'x-amz-target': request.headers['x-amz-target'],
      };
      const pass = async (input) => {
        const answer = await fetch(upstream, { method: 'POST', headers, body: JSON.stringify(input) });
        return { ...(await answer.json()), status: answer.status };
      };
      try {
        const input = await json(request);
        const { status = 200, ...body } =
          (await on[headers['x-amz-target'].split('.')[1]]?.(input, pass)) ?? (await pass(input));
        response.writeHead(status, { 'content-type': 'application/x-amz-json-1.0' }).end(JSON.stringify(body));
      } catch {
        response.destroy();
      }
    }),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const endpoint = `http://127.0.0.1:${server.address().port}`;
  return {
    on,
    env: { ...queues.server.env, AWS_ENDPOINT_URL: endpoint, AWS_ENDPOINT_URL_SQS: endpoint },
    sqs: new Sqs(queues.settings.queueBaseUrl, { endpoint, region: 'us-east-1' }),
    [Symbol.dispose]: () => server.close().closeAllConnections(),
  };
}

export const refusal = (type, message) => ({ status: 400, __type: `com.amazonaws.sqs#${type}`, message });

/** Move tasks that run until the test ends them. Returns them, newest first. */
export function withSlowMoves({ on }) {
  const tasks = [];
  const latest = (arn) => tasks.find(({ SourceArn }) => SourceArn === arn);
  on.StartMessageMoveTask = (input) => {
    if (latest(input.SourceArn)?.Status === 'RUNNING')
      return refusal('UnsupportedOperation', 'There is already a task running.');
    const started = { Status: 'RUNNING', StartedTimestamp: Date.now(), ApproximateNumberOfMessagesMoved: 0 };
    tasks.unshift({ ...input, ...started, TaskHandle: `task-${tasks.length}` });
    return { TaskHandle: tasks[0].TaskHandle };
  };
  on.ListMessageMoveTasks = ({ SourceArn }) => {
    const task = latest(SourceArn);
    return { Results: task ? [{ ...task, TaskHandle: task.Status === 'RUNNING' ? task.TaskHandle : undefined }] : [] };
  };
  on.CancelMessageMoveTask = ({ TaskHandle }) => {
    const task = Object.assign(
      tasks.find((each) => each.TaskHandle === TaskHandle),
      { Status: 'CANCELLED' },
    );
    return { ApproximateNumberOfMessagesMoved: task.ApproximateNumberOfMessagesMoved };
  };
  return tasks;
}

/** One FIFO queue that fills a receive from one group first, as SQS does. Returns its messages. */
export function withWholeGroups({ on }, queue, bodies) {
  const messages = bodies.map(({ group, body }, index) => ({
    MessageId: `m${index}`,
    ReceiptHandle: `m${index}`,
    Body: body,
    MD5OfBody: hash('md5', body),
    Attributes: { MessageGroupId: group, SentTimestamp: String(index + 1) },
    hidden: false,
  }));
  const own = (answer) => (input) => (input.QueueUrl.endsWith(`/${queue}`) ? answer(input) : undefined);
  const each = (act) =>
    own(({ Entries }) => {
      for (const entry of Entries)
        act(
          messages.find(({ MessageId }) => MessageId === entry.ReceiptHandle),
          entry,
        );
      return { Successful: Entries.map(({ Id }) => ({ Id })), Failed: [] };
    });
  on.GetQueueAttributes = own(() => ({
    Attributes: { ApproximateNumberOfMessages: String(messages.length), ApproximateNumberOfMessagesNotVisible: '0' },
  }));
  on.ReceiveMessage = own(() => {
    const groups = [...Map.groupBy(messages, ({ Attributes }) => Attributes.MessageGroupId).values()];
    const Messages = groups
      .filter((group) => !group.some(({ hidden }) => hidden))
      .flat()
      .slice(0, 10);
    for (const message of Messages) message.hidden = true;
    return { Messages };
  });
  on.ChangeMessageVisibilityBatch = each((message, entry) =>
    Object.assign(message, { hidden: entry.VisibilityTimeout > 0 }),
  );
  on.DeleteMessageBatch = each((message) => messages.splice(messages.indexOf(message), 1));
  return messages;
}
