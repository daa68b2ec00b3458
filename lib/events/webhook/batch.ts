// The batches of messages that a forwarder posts. Each message is rebuilt from its known fields, so
// that a caller cannot pass it off as a timer or a dead letter.
import * as z from 'zod';
import { keyText, parseKey } from '../../api/key.ts';
import {
  changedSchema,
  FORMAT_VERSION,
  type Heartbeat,
  type ReconcileRequest,
  relatedSchema,
  requestFor,
} from '../../queue/message.ts';
import { decodeBody } from './http.ts';

const MAX_MESSAGES = 100;

const v = z.literal(FORMAT_VERSION, `must be ${FORMAT_VERSION}. Deploy the functions before their forwarders.`);
const word = z.string().regex(/^[\w.+-]{1,320}$/, 'must be letters, digits, dots and dashes');

const requestSchema = z
  .object({
    v,
    type: z.literal('wake'),
    reconciler: z.string(),
    cluster: z.string(),
    namespace: z.string(),
    name: z.string(),
    related: relatedSchema.optional(),
    cause: z.enum(['change', 'child']).catch('change'),
    changed: changedSchema,
  })
  .refine((key) => parseKey(keyText(key)), 'its reconciler, cluster, namespace and name must be valid names');

/** The fields of a heartbeat that the caller may choose. Its cluster comes from the credential. */
export const heartbeatFieldsSchema = z.object({
  version: word.optional(),
  watching: z.array(word).max(500).default([]),
});

const heartbeatSchema = heartbeatFieldsSchema.extend({ v, type: z.literal('heartbeat') });
const batchSchema = z.object({
  messages: z
    .array(z.discriminatedUnion('type', [requestSchema, heartbeatSchema]))
    .min(1)
    .max(MAX_MESSAGES),
});

export function heartbeatOf(cluster: string, { version, watching }: z.output<typeof heartbeatFieldsSchema>): Heartbeat {
  return { v: FORMAT_VERSION, type: 'heartbeat', cluster, version, watching };
}

/** A heartbeat is attributed to `cluster`, whatever it claims. Throws an `HttpError` of 400. */
export function decodeBatch(body: Uint8Array, cluster: string): (ReconcileRequest | Heartbeat)[] {
  return decodeBody(body, batchSchema, 'a batch of messages').messages.map((message) =>
    message.type === 'wake' ? requestFor(message, message.cause, message.changed) : heartbeatOf(cluster, message),
  );
}
