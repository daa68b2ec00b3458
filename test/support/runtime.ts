import { randomUUID } from 'node:crypto';
import { onTestFinished } from 'vitest';
import { groupIdOf } from '../../lib/core/key.ts';
import { requestFor } from '../../lib/queue/message.ts';
import { deadlineIn } from '../../lib/runtime/deadline.ts';
import { environmentOf } from '../../lib/runtime/environment.ts';
import { reconcileBatch } from '../../lib/runtime/reconcile/batch.ts';
import { startQueues } from './aws/queues.ts';

/** A record as Lambda would pass it, from a message that was sent, a message, or any text. */
export function recordOf(message, group = message.name ? groupIdOf(message) : undefined) {
  const body = typeof message === 'string' ? message : (message.MessageBody ?? JSON.stringify(message));
  return { messageId: randomUUID(), body, attributes: { MessageGroupId: group }, messageAttributes: {} };
}

/** The real runtime on the embedded SQS, fed by hand and with a clock that can be moved. */
export async function startRuntime(reconciler, clusters, settings = {}) {
  const queues = await startQueues([reconciler], settings);
  onTestFinished(() => queues[Symbol.asyncDispose]());
  const clock = { aheadMs: 0 };
  const environment = {
    ...environmentOf(queues.settings, queues.sqs),
    clusters: new Map(clusters.map((cluster) => [cluster.name, cluster])),
    now: () => Date.now() + clock.aheadMs,
  };
  const invoke = async (handle, remainingMs = 60_000) => {
    using deadline = deadlineIn(remainingMs);
    return await handle(deadline);
  };
  const handle = (Records, remainingMs?) =>
    invoke((deadline) => reconcileBatch(environment, reconciler, { Records }, deadline), remainingMs);
  return {
    ...queues,
    clock,
    environment,
    invoke,
    handle,
    deliver: (...messages) => handle(messages.map((message) => recordOf(message))),
    requestAbout: ({ metadata }) => requestFor({ ...metadata, reconciler: reconciler.name, cluster: 'hub' }, 'change'),
    timers: () => queues.sent.filter(({ queue }) => queue === 'test-timers'),
    deadLetters: () => queues.sent.filter(({ queue }) => queue.includes('_dead')),
  };
}
