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
