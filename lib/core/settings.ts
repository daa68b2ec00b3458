// What a deployment's functions, forwarders and commands are told about it. The settings travel as a
// JSON file, since a list of clusters does not fit in Lambda's environment variables. Unknown fields
// are ignored, because a forwarder may be of an older release than the functions.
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

/**
 * A cluster in admission mode has no forwarder to send heartbeats. Instead each sweep changes this
 * Lease, and the webhook turns the admission review of that change into a heartbeat.
 */
export const ADMISSION_PROBE = { namespace: SYSTEM_NAMESPACE, name: 'outrigger-admission-probe' } as const;

/** The ConfigMap that `outrigger doctor` changes, to see whether a change reaches a function. */
export const DOCTOR_PROBE = { namespace: SYSTEM_NAMESPACE, name: 'outrigger-probe' } as const;

/** How many invocations of a function may run at once, unless the config says otherwise. */
export const DEFAULT_CONCURRENCY = 4;

const name = z.string().max(63).regex(DNS_LABEL, 'must be lower-case letters, digits and dashes');

/** Whether the text is a duration of at least a second. */
export function isPeriod(text: string): boolean {
  return DURATION.test(text) && parseDuration(text) >= 1000;
}

export const periodSchema = z
  .string()
  .refine(
    (text) => text === 'off' || isPeriod(text),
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
    /**
     * If the endpoint or its certificate authority (in base64) is left out, both are fetched from
     * EKS.
     */
    eks: z.object({
      name: z.string(),
      region: z.string(),
      endpoint: z.url().optional(),
      certificateAuthority: z.string().optional(),
      /** For a cluster in another account: the role there that may describe it. */
      describeRoleArn: z.string().optional(),
    }),
  }),
  /** A kubeconfig in Secrets Manager, by name or ARN. */
  z.object({ secret: z.object({ id: z.string(), context: z.string().optional() }) }),
]);

export type Access = z.output<typeof accessSchema>;
export type EksAccess = Extract<Access, { eks: unknown }>['eks'];

/** Undefined for a cluster that is not reached through EKS. */
export function eksOf(access: Access | undefined): EksAccess | undefined {
  return access && 'eks' in access ? access.eks : undefined;
}

/** How a cluster's changes reach the queues. With `none`, only the sweep and timers cause reconciles. */
export const EVENT_MODES = ['forwarder', 'webhook', 'admission', 'none'] as const;
export type EventMode = (typeof EVENT_MODES)[number];

const watch = z.object({
  kind,
  label: z.string().optional(),
  annotation: z.string().optional(),
  lookup: z.object({ by: z.enum(['reference', 'selector']), inNamespace: z.boolean() }).optional(),
});

const labelRequirement = z.object({
  key: z.string(),
  operator: z.enum(['In', 'NotIn', 'Exists', 'DoesNotExist']),
  values: z.array(z.string()).readonly().optional(),
});

const labelSelector = z.object({
  matchLabels: z.record(z.string(), z.string()).optional(),
  matchExpressions: z.array(labelRequirement).readonly().optional(),
});

const controller = z.object({
  select: z.object({ labels: labelSelector.optional(), annotation: z.string().optional() }),
  wakeOnStatus: z.boolean(),
  finalizes: z.boolean(),
});

const outline = z.object({
  name,
  resource: kind,
  children: z.array(kind),
  watches: z.array(watch).default([]),
  controller: controller.optional(),
  awsEvents: z
    .array(z.object({ id: z.string(), pattern: z.record(z.string(), z.unknown()), eventBus: z.string() }))
    .optional(),
});

export const settingsSchema = z.object({
  version: z.literal(1),
  /** The prefix of every queue's name. It is short because SQS allows a name 80 characters in all. */
  name: name.max(28),
  /** A queue's URL is this, a slash, and its name. */
  queueBaseUrl: z.url(),
  hub: name,
  clusters: z.array(
    z.object({
      name,
      /** Left out of the settings that a forwarder is given. */
      access: accessSchema.optional(),
      labels: z.record(z.string(), z.string()).default({}),
      variables: z.record(z.string(), z.string()).default({}),
      events: z.enum(EVENT_MODES).default('forwarder'),
    }),
  ),
  reconcilers: z.array(outline).min(1),
  /**
   * Each cluster's secret in Secrets Manager is named `secretPrefix` and then the cluster's name.
   * `unreserved` is set if the function has no reserved concurrency.
   */
  webhook: z
    .object({ url: z.url().optional(), secretPrefix: z.string(), unreserved: z.boolean().optional() })
    .optional(),
  maxAttempts: z.int().min(1).default(10),
  redriveEvery: periodSchema.default('15m'),
  sweepEvery: periodSchema.default('1h'),
  /** Set if the reconcilers can have so many instances that they must share their reads of the fleet pause. */
  sharePauseReads: z.boolean().optional(),
  /** The `maxConcurrency` of each reconciler that does not have the default. */
  concurrencyOf: z.record(z.string(), z.number()).optional(),
  impersonation: z
    .object({
      /**
       * Where objects may act as a service account. By default, all but `kube-system` and
       * `outrigger-system`.
       */
      namespaces: z.array(z.string()).optional(),
      /** The service accounts that they may name. By default, any. */
      serviceAccounts: z.array(z.string()).optional(),
    })
    .default({}),
  /**
   * Health rules that apply to every Work. There is no default, so that the settings file of a
   * deployment without rules does not gain a field.
   */
  health: z.array(healthRuleSchema).optional(),
  /** Which CloudWatch alarms may gate a rollout, and how often they are read while one does. */
  rolloutAlarms: z.object({ prefixes: z.array(z.string()), readEvery: periodSchema.default('30s') }).optional(),
  /** Set if notices are on. */
  notices: z
    .object({
      /** A name or an ARN. */
      eventBus: z.string().default('default'),
      /** What a notice's command gives as `--stack`. The embedded stack has none. */
      stack: z.string().optional(),
      /** The kubeconfig's context for each cluster whose context is not named after it. */
      contexts: z.record(z.string(), z.string()).optional(),
      /** The topic, the types that go there, and how often the digest runs. */
      sns: z.object({ topicArn: z.string(), types: z.array(z.string()), every: periodSchema.default('1m') }).optional(),
    })
    .optional(),
});

export type Settings = z.output<typeof settingsSchema>;

const fleets = new WeakMap<Settings, Fleet>();

/** What reconcilers are told about the clusters, which leaves out how they are reached. */
export function fleetOf(settings: Settings): Fleet {
  const { hub, clusters } = settings;
  const fleet = fleets.get(settings) ?? {
    hub,
    clusters: clusters.map(({ name, labels, variables }) => ({ name, labels, variables })),
  };
  fleets.set(settings, fleet);
  return fleet;
}

/** The names of the functions that only some deployments have, apart from the webhook. */
export function optionalPartsOf({ rolloutAlarms, notices }: Partial<Settings>): string[] {
  const parts = { gates: rolloutAlarms, notices, digest: notices?.sns };
  return Object.entries(parts).flatMap(([part, setting]) => (setting ? [part] : []));
}

/** A period of the settings in milliseconds, or undefined for `off`. */
export function periodMs(period: string): number | undefined {
  return period === 'off' ? undefined : parseDuration(period);
}

export function retryPolicyOf({ maxAttempts, redriveEvery, sweepEvery }: Settings): RetryPolicy {
  return { maxAttempts, redriveEveryMs: periodMs(redriveEvery), sweepEveryMs: periodMs(sweepEvery) };
}
