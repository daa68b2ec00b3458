// What a deployment consists of: its queues, its functions, and what triggers each function. The
// CDK constructs and the embedded stack are both built from this, so they cannot differ.
import type { AwsRuleOutline } from '../core/outline.ts';
import { reconcilePart } from '../core/rbac.ts';
import { DEFAULT_CONCURRENCY, periodMs, type Settings } from '../core/settings.ts';
import { MAX_DIRECT_READERS } from '../queue/fleet-pause.ts';
import {
  digestQueue,
  gatesQueue,
  isFifo,
  noticeQueue,
  pauseCacheQueue,
  type QueuePair,
  sweepQueue,
  timerQueues,
  workQueues,
} from '../queue/names.ts';
import { partName } from './names.ts';

/**
 * What invokes a function. `lane` is the queue that it reads, with that queue's dead-letter queue.
 * A schedule without `everyMs` is switched off. One with `remainders` is also invoked by that queue,
 * to which it sends what it has no time for. `questions` is a queue whose senders ask again if they get
 * no answer, so it needs no dead-letter queue. Nor does `notices`, whose messages are delivered until they
 * expire. `drains` is a queue that a scheduled function reads by itself.
 */
export type Trigger =
  | { type: 'queue'; lane: QueuePair; maxConcurrency: number }
  | { type: 'questions'; queue: string }
  | { type: 'notices'; queue: string }
  | { type: 'schedule'; everyMs: number | undefined; remainders?: string; drains?: string };

export interface FunctionSpec {
  /** Also the name of its bundle, and of its role in clusters if it has one. */
  name: string;
  /** The name of the reconciler that it runs, if any. */
  reconciler?: string;
  timeoutSeconds: number;
  /** @default MEMORY_MB */
  memoryMb?: number | undefined;
  trigger: Trigger;
  /** For a function that obeys the fleet pause: the queue through which instances share their reads of it. */
  pauseCache?: string;
}

export interface Sizing {
  /** The time-out of each function that a queue triggers. @default 60 */
  timeoutSeconds?: number | undefined;
  /** Concurrent invocations per queue. This limits the load on the API servers. @default 4 */
  maxConcurrency?: number | undefined;
  /** The memory of each reconciler's function. @default MEMORY_MB */
  memoryMb?: number | undefined;
}

export interface QueueSpec {
  name: string;
  /** Named as in the SQS API, whose names CloudFormation uses too. */
  attributes: {
    MessageRetentionPeriod: number;
    VisibilityTimeout?: number;
    FifoQueue?: true;
    DeduplicationScope?: 'messageGroup';
    FifoThroughputLimit?: 'perMessageGroupId';
  };
  /** Where SQS moves a message that keeps crashing its function. Only work and timer queues have one. */
  redrive?: { queue: string; maxReceiveCount: number };
  holdsDeadLetters?: true;
  holdsNotices?: true;
}

export const MEMORY_MB = 512;
/** Lambda gives a whole core at this size. The sweep's time goes to the processor, so less would save nothing. */
const SWEEP_MEMORY_MB = 1769;

/**
 * The webhook function. `functionsOf` leaves it out, because it is optional and is triggered by
 * HTTP requests.
 */
export const WEBHOOK = { name: 'webhook', timeoutSeconds: 10, maxConcurrency: 10 } as const;

/** The function that reads CloudWatch alarms, and the one reconciler that asks it. It exists only with `rolloutAlarms`. */
export const GATES = { name: 'gates', timeoutSeconds: 20, askedBy: 'resource-binding' } as const;

/** The function that publishes notices to EventBridge. It exists only with `notices`. */
export const NOTICES = { name: 'notices', timeoutSeconds: 20 } as const;

/** The function that sends notices to SNS. It exists only with `notices.sns`, and must end before its next run. */
export const DIGEST = { name: 'digest', timeoutSeconds: 50 } as const;

/** The most that SQS allows. */
const RETENTION_SECONDS = 14 * 24 * 3600;

/**
 * How often SQS delivers a message before it moves it to the dead-letter queue. A throttled batch
 * counts as a delivery, so Lambda's documentation advises at least 5. A failed reconcile is retried
 * by a new message, so only crashes and failed sends use up this count.
 */
export const MAX_RECEIVE_COUNT = 5;

/**
 * Six times the function's time-out, as Lambda's documentation advises. That leaves room for Lambda
 * to retry a throttled batch.
 */
export function visibilitySeconds({ timeoutSeconds }: Pick<FunctionSpec, 'timeoutSeconds'>): number {
  return 6 * timeoutSeconds;
}

/**
 * Every function of a deployment but the webhook. `sizing` applies to all, and `sizingOf` returns
 * the values that one reconciler has instead.
 */
export function functionsOf(
  { name, reconcilers, sweepEvery, redriveEvery, rolloutAlarms, notices }: Settings,
  sizing: Sizing = {},
  sizingOf: (reconciler: string) => Sizing = () => ({}),
): FunctionSpec[] {
  const queueFunction = (functionName: string, pair: QueuePair, override: Sizing = {}): FunctionSpec => ({
    name: functionName,
    timeoutSeconds: override.timeoutSeconds ?? sizing.timeoutSeconds ?? 60,
    trigger: {
      type: 'queue',
      lane: pair,
      maxConcurrency: override.maxConcurrency ?? sizing.maxConcurrency ?? DEFAULT_CONCURRENCY,
    },
  });
  const gates: FunctionSpec = {
    name: GATES.name,
    timeoutSeconds: GATES.timeoutSeconds,
    trigger: { type: 'questions', queue: gatesQueue(name) },
  };
  const publisher: FunctionSpec = { ...NOTICES, trigger: { type: 'notices', queue: noticeQueue(name) } };
  const digest: FunctionSpec = {
    ...DIGEST,
    trigger: { type: 'schedule', everyMs: periodMs(notices?.sns?.every ?? 'off'), drains: digestQueue(name) },
  };
  return [
    ...reconcilers.map((reconciler) => {
      const override = sizingOf(reconciler.name);
      const spec = queueFunction(reconcilePart(reconciler), workQueues(name, reconciler.name), override);
      const memoryMb = override.memoryMb ?? sizing.memoryMb;
      return { ...spec, reconciler: reconciler.name, memoryMb, pauseCache: pauseCacheQueue(name) };
    }),
    queueFunction('relay', timerQueues(name)),
    {
      name: 'sweep',
      timeoutSeconds: 900,
      memoryMb: SWEEP_MEMORY_MB,
      trigger: { type: 'schedule', everyMs: periodMs(sweepEvery), remainders: sweepQueue(name) },
    },
    { name: 'redrive', timeoutSeconds: 60, trigger: { type: 'schedule', everyMs: periodMs(redriveEvery) } },
    ...(rolloutAlarms ? [gates] : []),
    ...(notices ? [publisher] : []),
    ...(notices?.sns ? [digest] : []),
  ];
}

/** The part of the settings that follows from how many instances these functions can have. */
export function scaleSettingsOf(
  functions: readonly FunctionSpec[],
): Pick<Settings, 'sharePauseReads' | 'concurrencyOf'> {
  const readers = functions.reduce(
    (sum, { trigger, pauseCache }) => sum + (pauseCache && trigger.type === 'queue' ? trigger.maxConcurrency : 0),
    0,
  );
  const unusual = functions.flatMap(({ reconciler, trigger }) =>
    reconciler && trigger.type === 'queue' && trigger.maxConcurrency !== DEFAULT_CONCURRENCY
      ? [[reconciler, trigger.maxConcurrency]]
      : [],
  );
  return {
    ...(readers > MAX_DIRECT_READERS && { sharePauseReads: true }),
    ...(unusual.length > 0 && { concurrencyOf: Object.fromEntries(unusual) }),
  };
}

/**
 * The queues of these functions. A dead-letter queue comes before the queue that refers to it, so
 * they can be created in this order.
 */
export function queuesOf(functions: readonly FunctionSpec[]): QueueSpec[] {
  const pauseCaches = [...new Set(functions.flatMap(({ pauseCache }) => pauseCache ?? []))];
  const triggering = functions.flatMap((spec): QueueSpec[] => {
    const notices = noticeQueueOf(spec);
    if (notices) {
      const attributes = { MessageRetentionPeriod: RETENTION_SECONDS, VisibilityTimeout: visibilitySeconds(spec) };
      return [{ name: notices, attributes, holdsNotices: true }];
    }
    if (spec.trigger.type !== 'queue') {
      // A sweep's remainder expires before it could be delivered again, so one that crashes the
      // function does not repeat.
      const attributes = { MessageRetentionPeriod: 3600, VisibilityTimeout: visibilitySeconds(spec) };
      const name = spec.trigger.type === 'schedule' ? spec.trigger.remainders : spec.trigger.queue;
      return name ? [{ name, attributes }] : [];
    }
    const { queue, deadLetters } = spec.trigger.lane;
    const fifo = {
      FifoQueue: true,
      DeduplicationScope: 'messageGroup',
      FifoThroughputLimit: 'perMessageGroupId',
    } as const;
    const attributes = { MessageRetentionPeriod: RETENTION_SECONDS, ...(isFifo(queue) && fifo) };
    return [
      { name: deadLetters, attributes, holdsDeadLetters: true },
      {
        name: queue,
        attributes: { ...attributes, VisibilityTimeout: visibilitySeconds(spec) },
        redrive: { queue: deadLetters, maxReceiveCount: MAX_RECEIVE_COUNT },
      },
    ];
  });
  const attributes = { MessageRetentionPeriod: RETENTION_SECONDS, VisibilityTimeout: 0 };
  return [...triggering, ...pauseCaches.map((name) => ({ name, attributes }))];
}

/** The queue from which a function takes notices, if it does. */
export function noticeQueueOf({ trigger }: FunctionSpec): string | undefined {
  if (trigger.type === 'schedule') return trigger.drains;
  return trigger.type === 'notices' ? trigger.queue : undefined;
}

/** The EventBridge rules of a deployment. A reconciler's entries with the same pattern share one. */
export function eventRulesOf(settings: Settings): (AwsRuleOutline & { name: string; reconciler: string })[] {
  const rules = settings.reconcilers.flatMap(({ name: reconciler, awsEvents = [] }) =>
    awsEvents.map((rule) => ({ ...rule, reconciler, name: partName(settings.name, `${reconciler}-${rule.id}`) })),
  );
  return [...new Map(rules.map((rule) => [rule.name, rule])).values()];
}
