// What a deployment's functions, forwarders and commands are told about it. It travels as a JSON file, since a list
// of clusters does not fit in Lambda's environment. Unknown fields are ignored: forwarders lag behind functions.
import * as z from 'zod';
import type { Fleet } from '../api/context.ts';
import { healthRuleSchema } from '../api/health-rule.ts';
import { API_VERSION, DNS_LABEL } from '../api/object.ts';
import { DURATION, parseDuration } from '../api/values/duration.ts';
import type { RetryPolicy } from './retry.ts';

/** Where the forwarder and our own service accounts live. */
export const SYSTEM_NAMESPACE = 'outrigger-system';

/** Where a function records the latest heartbeat that reached it from a cluster. */
export const HEARTBEAT_LEASE = { namespace: SYSTEM_NAMESPACE, name: 'outrigger-heartbeat' } as const;

/** A cluster in admission mode has no forwarder. Each sweep changes this Lease, which the webhook takes for a heartbeat. */
export const ADMISSION_PROBE = { namespace: SYSTEM_NAMESPACE, name: 'outrigger-admission-probe' } as const;

/** The ConfigMap whose change `doctor` follows from a cluster to a function. */
export const PROBE = { namespace: SYSTEM_NAMESPACE, name: 'outrigger-probe' } as const;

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

/** How the functions reach a cluster's API server. */
export const accessSchema = z.union([
  z.object({ kubeconfig: z.string(), context: z.string() }),
  z.object({
    /** Without the endpoint and its certificate authority (base64, as EKS gives it), EKS is asked for them. */
    eks: z.object({
      name: z.string(),
      region: z.string(),
      endpoint: z.url().optional(),
      certificateAuthority: z.string().optional(),
    }),
  }),
  /** A kubeconfig in Secrets Manager, by name or ARN. */
  z.object({ secret: z.object({ id: z.string(), context: z.string().optional() }) }),
]);

export type Access = z.output<typeof accessSchema>;

/** How a cluster's changes reach the queues. With `none`, only the sweep and timers wake anything. */
export const EVENT_MODES = ['forwarder', 'webhook', 'admission', 'none'] as const;
export type EventMode = (typeof EVENT_MODES)[number];

const watch = z.object({ kind, label: z.string().optional(), annotation: z.string().optional() });

export const settingsSchema = z.object({
  version: z.literal(1),
  /** Begins the name of every queue, which has 80 characters in all. */
  name: name.max(28),
  /** A queue's URL is this, a slash, and its name. */
  queueBaseUrl: z.url(),
  hub: name,
  clusters: z.array(
    z.object({
      name,
      /** A forwarder is told of no cluster's access. */
      access: accessSchema.optional(),
      labels: z.record(z.string(), z.string()).default({}),
      variables: z.record(z.string(), z.string()).default({}),
      events: z.enum(EVENT_MODES).default('forwarder'),
    }),
  ),
  reconcilers: z
    .array(z.object({ name, resource: kind, children: z.array(kind), watches: z.array(watch).default([]) }))
    .min(1),
  /** A cluster's secret is named by the prefix and the cluster's name. */
  webhook: z.object({ url: z.url().optional(), secretPrefix: z.string() }).optional(),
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
  /** For every Work. It has no default, so that a deployment without rules keeps its settings file as it is. */
  health: z.array(healthRuleSchema).optional(),
});

export type Settings = z.output<typeof settingsSchema>;

const fleets = new WeakMap<Settings, Fleet>();

/** What reconcilers are told of the clusters: not how they are reached. */
export function fleetOf(settings: Settings): Fleet {
  const { hub, clusters } = settings;
  const fleet = fleets.get(settings) ?? {
    hub,
    clusters: clusters.map(({ name, labels, variables }) => ({ name, labels, variables })),
  };
  fleets.set(settings, fleet);
  return fleet;
}

/** Milliseconds, or undefined for `off`. */
export function periodMs(period: string): number | undefined {
  return period === 'off' ? undefined : parseDuration(period);
}

export function retryPolicyOf({ maxAttempts, redriveEvery, sweepEvery }: Settings): RetryPolicy {
  return { maxAttempts, redriveEveryMs: periodMs(redriveEvery), sweepEveryMs: periodMs(sweepEvery) };
}
