// What a forwarder posts. Each message is built anew, so that no field of a timer or a dead letter can ride along.
import * as z from 'zod';
import { type Key, keyText, marked, parseKey } from '../../api/key.ts';
import { FORMAT_VERSION, type Heartbeat, type ReconcileRequest, requestFor } from '../../queue/message.ts';
import { type EventSource, keysToReconcile } from '../rules.ts';
import { decodeBody } from './http.ts';

const MAX_MESSAGES = 100;

const v = z.literal(FORMAT_VERSION, `must be ${FORMAT_VERSION}. Deploy the functions before their forwarders.`);
const word = z.string().regex(/^[\w.+-]{1,320}$/, 'must be letters, digits, dots and dashes');

const wake = z
  .object({
    v,
    type: z.literal('wake'),
    reconciler: z.string(),
    cluster: z.string(),
    namespace: z.string(),
    name: z.string(),
    cause: z.enum(['change', 'child']).catch('change'),
  })
  .refine((key) => parseKey(keyText(key)), 'its reconciler, cluster, namespace and name must be valid names');

/** What a heartbeat says beside its cluster. */
export const reportSchema = z.object({ version: word.optional(), watching: z.array(word).max(500).default([]) });

const heartbeat = reportSchema.extend({ v, type: z.literal('heartbeat') });
const batchSchema = z.object({
  messages: z
    .array(z.discriminatedUnion('type', [wake, heartbeat]))
    .min(1)
    .max(MAX_MESSAGES),
});

export function heartbeatOf(cluster: string, { version, watching }: z.output<typeof reportSchema>): Heartbeat {
  return { v: FORMAT_VERSION, type: 'heartbeat', cluster, version, watching };
}

/** A heartbeat is `cluster`'s, whatever it says. Throws a 400. */
export function decodeBatch(body: Uint8Array, cluster: string): (ReconcileRequest | Heartbeat)[] {
  return decodeBody(body, batchSchema, 'a batch of messages').messages.map((message) =>
    message.type === 'wake' ? requestFor(message, message.cause) : heartbeatOf(cluster, message),
  );
}

/** Whether a forwarder with these sources could wake the key. It shows them an object of that name, with that mark. */
export function couldWake(sources: readonly EventSource[], key: Key): boolean {
  const metadata = marked({ namespace: key.namespace, name: key.name, uid: '', resourceVersion: '' }, key);
  return sources.some((source) =>
    keysToReconcile(undefined, source.observe(metadata)).some((woken) => keyText(woken) === keyText(key)),
  );
}
