// What a deployment's functions, forwarders and commands are told about it. It travels as a JSON file, since a list
// of clusters does not fit in Lambda's environment. Unknown fields are ignored: forwarders lag behind functions.
import * as z from 'zod';
import { DURATION, parseDuration } from './duration.ts';
import { API_VERSION, DNS_LABEL } from './object.ts';
import type { RetryPolicy } from './retry.ts';

/** Where the forwarder and our own service accounts live. */
export const SYSTEM_NAMESPACE = 'outrigger-system';

const name = z.string().max(63).regex(DNS_LABEL, 'must be lower-case letters, digits and dashes');

export const periodSchema = z
  .string()
  .refine(
    (text) => text === 'off' || (DURATION.test(text) && parseDuration(text) >= 1000),
    'must be "off", or a duration of at least 1s, like 30s, 15m or 1h',
  );

const kind = z.object({
  apiVersion: z.string().regex(API_VERSION),
  kind: z.string(),
  plural: name,
  namespaced: z.boolean(),
});

export const settingsSchema = z.object({
  version: z.literal(1),
  /** Begins the name of every queue, which has 80 characters in all. */
  name: name.max(28),
  /** A queue's URL is this, a slash, and its name. */
  queueBaseUrl: z.url(),
  hub: name,
  clusters: z.array(z.object({ name, access: z.object({ kubeconfig: z.string(), context: z.string() }) })),
  reconcilers: z.array(z.object({ name, resource: kind, children: z.array(kind) })).min(1),
  maxAttempts: z.int().min(1).default(10),
  redriveEvery: periodSchema.default('15m'),
  sweepEvery: periodSchema.default('1h'),
  impersonation: z
    .object({
      /** Where objects may act as a service account. By default, everywhere but `kube-system` and our own. */
      namespaces: z.array(z.string()).optional(),
      /** The names that they may choose. By default, any. */
      serviceAccounts: z.array(z.string()).optional(),
    })
    .default({}),
});

export type Settings = z.output<typeof settingsSchema>;

/** Milliseconds, or undefined for `off`. */
export function periodMs(period: string): number | undefined {
  return period === 'off' ? undefined : parseDuration(period);
}

export function retryPolicyOf({ maxAttempts, redriveEvery, sweepEvery }: Settings): RetryPolicy {
  return { maxAttempts, redriveEveryMs: periodMs(redriveEvery), sweepEveryMs: periodMs(sweepEvery) };
}
