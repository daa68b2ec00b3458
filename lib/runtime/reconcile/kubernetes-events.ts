import { timestamp, toReason } from '../../api/conditions.ts';
import type { KubeEvent } from '../../api/context.ts';
import { isStatus } from '../../api/errors.ts';
import { digest } from '../../api/key.ts';
import { Event } from '../../api/kinds.ts';
import type { Kube } from '../../api/kube.ts';
import type { Live } from '../../api/object.ts';
import { bounded } from '../../api/values/text.ts';
import { namePrefixOf } from '../../core/key.ts';

const EVENT_MESSAGE_LIMIT = 1000;

/**
 * Records a Kubernetes Event on the object. The Event is named by a hash of its content, so a repeat
 * raises the count of the existing Event instead of creating another.
 */
export async function recordEvent(
  kube: Kube,
  object: Live<unknown>,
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
  const hash = digest(uid + JSON.stringify(content)).slice(0, 16);
  // Kubernetes keeps the Events of cluster-scoped objects in `default`.
  const metadata = { namespace: namespace ?? 'default', name: `${namePrefixOf(name, 200)}.${hash}` };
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
