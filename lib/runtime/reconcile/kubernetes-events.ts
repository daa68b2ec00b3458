import { timestamp, toReason } from '../../api/conditions.ts';
import type { KubeEvent } from '../../api/context.ts';
import { isStatus } from '../../api/errors.ts';
import { digest } from '../../api/key.ts';
import { Event } from '../../api/kinds.ts';
import type { Kube } from '../../api/kube.ts';
import type { Instance } from '../../api/resource.ts';
import { bounded } from '../../api/values/text.ts';

const EVENT_MESSAGE_LIMIT = 1000;

/**
 * Records a Kubernetes Event on the object. The Event is named by a hash of its content, so a repeat
 * raises the count of the existing Event instead of creating another.
 */
export async function recordEvent(
  kube: Kube,
  object: Instance,
  event: KubeEvent,
  component: string,
  now: number,
): Promise<void> {
  const { namespace, name, uid } = object.metadata;
  const content = {
    type: event.type ?? 'Normal',
    reason: toReason(event.reason),
    message: bounded(event.message, EVENT_MESSAGE_LIMIT),
  };
  // This leaves room for the hash within the 253 characters of a name, and keeps the name valid.
  const prefix = name.slice(0, 200).replace(/[.-]+$/, '');
  const metadata = { namespace, name: `${prefix}.${digest(uid + JSON.stringify(content)).slice(0, 16)}` };
  const lastTimestamp = timestamp(now);
  try {
    await kube.create(Event, {
      ...content,
      metadata,
      involvedObject: { apiVersion: object.apiVersion, kind: object.kind, namespace, name, uid },
      source: { component },
      reportingComponent: component,
      firstTimestamp: lastTimestamp,
      lastTimestamp,
      count: 1,
    });
  } catch (error) {
    if (!isStatus(error, 409)) throw error;
    const earlier = await kube.get(Event, metadata);
    await kube.patch(Event, metadata, { count: (earlier?.count ?? 0) + 1, lastTimestamp });
  }
}
