import { SetQueueAttributesCommand } from '@aws-sdk/client-sqs';
import { outlineOf } from '../../../lib/core/outline.ts';
import { settingsSchema } from '../../../lib/core/settings.ts';
import { functionsOf } from '../../../lib/deploy/topology.ts';
import { createQueues, EmbeddedSqs } from '../../../lib/local/aws/embedded-sqs.ts';

/** Everything that the embedded SQS is sent from now on, with its body parsed where it is JSON. */
export function recordSends(server) {
  const sent = [];
  server.onRequest = (action, input) => {
    if (action !== 'SendMessageBatch') return;
    for (const entry of input.Entries) {
      let body = {};
      try {
        body = JSON.parse(entry.MessageBody);
      } catch {}
      sent.push({ ...body, ...entry, queue: input.QueueUrl.split('/').pop(), at: Date.now() });
    }
  };
  return sent;
}

/**
 * Has a stack's work queues and timer queue deliver a message again after `seconds`, which must exceed the
 * functions' time-out. Getting there by that time-out alone would leave a reconcile so little time that on a
 * busy machine whole batches would miss their deadline.
 */
export async function redeliverAfter({ sqs, functions }, seconds) {
  const Attributes = { VisibilityTimeout: String(seconds) };
  for (const { spec } of functions.values()) {
    if (spec.trigger?.type !== 'queue') continue;
    const command = new SetQueueAttributesCommand({ QueueUrl: sqs.url(spec.trigger.lane.queue), Attributes });
    await sqs.client.send(command, sqs.callOptions());
  }
}

/** A deployment's queues in the embedded SQS, with nothing reading them. */
export async function startQueues(reconcilers, overrides = {}) {
  const server = new EmbeddedSqs();
  await server.listen();
  const sqs = server.connect();
  const settings = settingsSchema.parse({
    version: 1,
    name: 'test',
    hub: 'hub',
    queueBaseUrl: server.queueBaseUrl,
    clusters: [],
    reconcilers: reconcilers.map(outlineOf),
    ...overrides,
  });
  await createQueues(sqs, functionsOf(settings));
  return {
    server,
    sqs,
    settings,
    sent: recordSends(server),
    [Symbol.asyncDispose]: () => server[Symbol.asyncDispose](),
  };
}
