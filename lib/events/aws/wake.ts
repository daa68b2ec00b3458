// What another Lambda function imports as `outrigger-k8s/wake`, to have one object reconciled.
import { ConfigError } from '../../api/errors.ts';
import { decodeMessage, requestFor } from '../../queue/message.ts';
import { QUEUES_VARIABLE } from '../../queue/names.ts';
import { Outbox, requireAccepted } from '../../queue/outbox.ts';
import { Sqs } from '../../queue/sqs.ts';

export interface WakeTarget {
  /** The name of the reconciler or controller, such as `site`. */
  reconciler: string;
  cluster: string;
  /** Left out for a cluster-scoped object. */
  namespace?: string | undefined;
  name: string;
}

const outboxes = new Map<string, Outbox>();

/**
 * Queues a reconcile of one object, and rejects if SQS has not accepted the request. The construct's
 * `grantWake` gives a function the right and the environment variable that this needs.
 * @example await wake({ reconciler: 'site', cluster: 'hub', namespace: 'shop', name: 'home' });
 */
export async function wake({ namespace = '', ...target }: WakeTarget): Promise<void> {
  const [prefix, baseUrl, deployment] = /^(.+)\/([^/]+)$/.exec(process.env[QUEUES_VARIABLE] ?? '') ?? [];
  if (!prefix || !baseUrl || !deployment) {
    throw new ConfigError(`${QUEUES_VARIABLE} is not set. Pass this function to the construct's grantWake().`);
  }
  const request = requestFor({ ...target, namespace }, 'manual');
  // The function would dead-letter a malformed request, which would page somebody other than its sender.
  const decoded = decodeMessage(JSON.stringify(request));
  if (decoded.type === 'unreadable') throw new ConfigError(`Cannot wake this object. ${decoded.error}`);
  const outbox = outboxes.get(prefix) ?? new Outbox(new Sqs(baseUrl), deployment);
  outboxes.set(prefix, outbox);
  await requireAccepted(outbox.enqueue([request]));
}
