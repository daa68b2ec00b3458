// This folder is everything that Outrigger does with SQS. Each reconciler has a FIFO work queue, all
// share one timer queue, and each queue has a dead-letter queue (see `names`). `outbox` knows how
// each kind of message must be sent, `sqs` wraps the SDK, `fleet-pause` keeps the pause in a queue's
// tags, and `dead-letters/` reads and redrives what has failed.
//
// This file is the format of the messages. A reader ignores the fields that it does not know, and
// passes them on, so adding a field needs no new version. A change that an older reader would
// misread does. On the wire, a reconcile request has the type `wake`.
import * as z from 'zod';
import { alarmAnswerSchema, alarmQuestionSchema } from '../api/alarms.ts';
import type { ChangedChild } from '../api/context.ts';
import { DNS_LABEL, isObjectName } from '../api/object.ts';
import { describeIssues } from '../api/values/text.ts';
import { pickKey, type RequestKey } from '../core/key.ts';

export const FORMAT_VERSION = 1;

const label = z.string().max(63).regex(DNS_LABEL, 'is not a valid name');
const time = z.iso.datetime({ offset: true });

export const relatedSchema = z.object({
  resource: z.string().max(320),
  labels: z.record(z.string(), z.string()).optional(),
});

/** A request about more children than this names none. */
export const MAX_CHANGED_CHILDREN = 100;

/** A hint that cannot be read counts as none, which costs only a closer look. */
export const changedSchema = z
  .array(z.object({ resource: z.string().max(320), namespace: z.string().max(63), name: z.string().max(1024) }))
  .max(MAX_CHANGED_CHILDREN)
  .optional()
  .catch(undefined);

const requestSchema = z.looseObject({
  v: z.literal(FORMAT_VERSION),
  type: z.literal('wake'),
  reconciler: label,
  cluster: label,
  /** Empty for a cluster-scoped object. */
  namespace: z
    .string()
    .max(63)
    .refine((text) => !text || DNS_LABEL.test(text), 'is not a valid name'),
  name: z.string().refine(isObjectName, 'is not a valid name'),
  /** On a lookup: the kind of the related object, which `namespace` and `name` then name. */
  related: relatedSchema.optional(),
  /** Why the request was sent. It is for logs and metrics, and does not change the reconcile. */
  cause: z.string().default('manual'),
  /** The children whose changes are the only reason for the request. Without it, any may have changed. */
  changed: changedSchema,
  /** On a timer: when it may go to the work queue. */
  dueAt: time.optional(),
  /** On a timer: nothing is known to have changed, so it may wait a little for other work. */
  routine: z.boolean().optional(),
  /** On a timer: the object was waiting. If it is ready by now, the timer is no reason to look at its children. */
  poll: z.boolean().optional(),
  /** On a timer: the object's last reconcile was put off by a pause or an outage. */
  held: z.boolean().optional(),
  /** On a retry timer or a dead letter: the `status.retry.nextAt` that it was sent for. */
  nextAt: z.string().optional(),
  /**
   * The object's `resourceVersion` before the status write that was to go with this message. If the
   * object still has that version when the message arrives, the write never landed.
   */
  seen: z.string().optional(),
  /**
   * On the check of a controller's object that is waiting: since when. Nothing else records that, and
   * losing it only delays the alarm for an overdue object.
   */
  waitingSince: time.optional(),
  /** The answer to a question about CloudWatch alarms. Losing it only delays a rollout. */
  alarms: alarmAnswerSchema.optional(),
  /** From `wake --wait`: the token under which the function is to store its report. */
  reportTo: z.string().max(64).optional(),
  /** On a probe of `outrigger doctor`: the token that the function is to record. */
  probe: z.string().optional(),
  /**
   * On a dead letter: the last error, the number of attempts, and since when the object has been
   * stalled.
   */
  failure: z.looseObject({ error: z.string(), attempts: z.int(), since: time }).optional(),
});

const heartbeatSchema = z.looseObject({
  v: z.literal(FORMAT_VERSION),
  type: z.literal('heartbeat'),
  cluster: label,
  /** The forwarder's version. */
  version: z.string().optional(),
  /** The resources that the forwarder is watching. */
  watching: z.array(z.string()).default([]),
});

const eventSchema = z.looseObject({
  v: z.literal(FORMAT_VERSION),
  type: z.literal('event'),
  /** The rule that matched, and its reconciler. Both are unknown for an event that came without them. */
  reconciler: label.optional(),
  rule: z.string().optional(),
  event: z.looseObject({ source: z.string() }),
});

/** The only message on the gates' queue. `reply` is the request that takes the answer back. */
export const gateMessageSchema = z.looseObject({
  v: z.literal(FORMAT_VERSION),
  type: z.literal('alarms'),
  question: alarmQuestionSchema,
  reply: requestSchema,
});

const messageSchema = z.discriminatedUnion('type', [requestSchema, heartbeatSchema, eventSchema]);

/**
 * Asks for an object to be reconciled. It holds a key and no state, so repeats and reordering are
 * harmless.
 */
export type ReconcileRequest = z.output<typeof requestSchema>;
export type Timer = ReconcileRequest & { dueAt: string };
export type Heartbeat = z.output<typeof heartbeatSchema>;
export type GateMessage = z.output<typeof gateMessageSchema>;
/** An EventBridge event, as a rule's input transformer wraps it. */
export type EventMessage = z.output<typeof eventSchema>;
export type Message = ReconcileRequest | Heartbeat | EventMessage;

export type Cause = 'change' | 'child' | 'event' | 'retry' | 'check' | 'sweep' | 'redrive' | 'manual';

export function requestFor(key: RequestKey, cause: Cause, changed?: ChangedChild[]): ReconcileRequest {
  const { related } = key;
  return {
    v: FORMAT_VERSION,
    type: 'wake',
    ...pickKey(key),
    ...(related && { related }),
    cause,
    ...(changed && { changed }),
  };
}

export function timerFor(key: RequestKey, cause: Cause, dueAt: number): Timer {
  return { ...requestFor(key, cause), dueAt: new Date(dueAt).toISOString() };
}

export function eventMessageFor(
  reconciler: string,
  rule: string,
  event: { source: string },
): EventMessage & { reconciler: string } {
  return { v: FORMAT_VERSION, type: 'event', reconciler, rule, event };
}

/** The message in a body, or a sentence that says why it cannot be read. Never throws. */
export function decodeMessage(body: string): Message | { type: 'unreadable'; error: string } {
  const unreadable = (error: string): { type: 'unreadable'; error: string } => ({ type: 'unreadable', error });
  let json: { v?: unknown; 'detail-type'?: unknown } | null;
  try {
    json = JSON.parse(body);
  } catch {
    return unreadable('Malformed message: it is not JSON. Find out what sent it.');
  }
  if (typeof json?.v === 'number' && json.v !== FORMAT_VERSION) {
    return unreadable(
      `Unknown message format version ${json.v}: these functions read version ${FORMAT_VERSION}. ` +
        'Deploy a release that reads it, then redrive.',
    );
  }
  // When EventBridge dead-letters an event, it may do so without the rule's input transformer.
  const isBareEvent = json?.v === undefined && typeof json?.['detail-type'] === 'string';
  const parsed = messageSchema.safeParse(isBareEvent ? { v: FORMAT_VERSION, type: 'event', event: json } : json);
  return parsed.data ?? unreadable(`Malformed message: ${describeIssues(parsed.error?.issues ?? [])}`);
}
