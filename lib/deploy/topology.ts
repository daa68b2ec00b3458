// What a deployment consists of: its queues, its functions, and what triggers each function. The
// CDK constructs and the embedded stack are both built from this, so they cannot differ.
import type { AwsRuleOutline } from '../core/outline.ts';
import { reconcilePart } from '../core/rbac.ts';
import { periodMs, type Settings } from '../core/settings.ts';
import { isFifo, type QueuePair, timerQueues, workQueues } from '../queue/names.ts';
import { partName } from './names.ts';

/**
 * What invokes a function. `lane` is the queue that it reads, with that queue's dead-letter queue.
 * A schedule without `everyMs` is switched off.
 */
export type Trigger =
  { type: 'queue'; lane: QueuePair; maxConcurrency: number } | { type: 'schedule'; everyMs: number | undefined };

export interface FunctionSpec {
  /** Also the name of its bundle, and of its role in clusters if it has one. */
  name: string;
  /** The name of the reconciler that it runs, if any. */
  reconciler?: string;
  timeoutSeconds: number;
  /** @default MEMORY_MB */
  memoryMb?: number | undefined;
  trigger: Trigger;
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
  /** Where SQS moves a message that keeps crashing its function. A dead-letter queue has none. */
  redrive?: { queue: string; maxReceiveCount: number };
}

export const MEMORY_MB = 512;

/**
 * The webhook function. `functionsOf` leaves it out, because it is optional and is triggered by
 * HTTP requests.
 */
export const WEBHOOK = { name: 'webhook', timeoutSeconds: 10, maxConcurrency: 10 } as const;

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
  { name, reconcilers, sweepEvery, redriveEvery }: Settings,
  sizing: Sizing = {},
  sizingOf: (reconciler: string) => Sizing = () => ({}),
): FunctionSpec[] {
  const queueFunction = (functionName: string, pair: QueuePair, override: Sizing = {}): FunctionSpec => ({
    name: functionName,
    timeoutSeconds: override.timeoutSeconds ?? sizing.timeoutSeconds ?? 60,
    trigger: { type: 'queue', lane: pair, maxConcurrency: override.maxConcurrency ?? sizing.maxConcurrency ?? 4 },
  });
  return [
    ...reconcilers.map((reconciler) => {
      const override = sizingOf(reconciler.name);
      const spec = queueFunction(reconcilePart(reconciler), workQueues(name, reconciler.name), override);
      return { ...spec, reconciler: reconciler.name, memoryMb: override.memoryMb ?? sizing.memoryMb };
    }),
    queueFunction('relay', timerQueues(name)),
    { name: 'sweep', timeoutSeconds: 900, trigger: { type: 'schedule', everyMs: periodMs(sweepEvery) } },
    { name: 'redrive', timeoutSeconds: 60, trigger: { type: 'schedule', everyMs: periodMs(redriveEvery) } },
  ];
}

/**
 * The queues of these functions. A dead-letter queue comes before the queue that refers to it, so
 * they can be created in this order.
 */
export function queuesOf(functions: readonly FunctionSpec[]): QueueSpec[] {
  return functions.flatMap((spec) => {
    if (spec.trigger.type !== 'queue') return [];
    const { queue, deadLetters } = spec.trigger.lane;
    const fifo = {
      FifoQueue: true,
      DeduplicationScope: 'messageGroup',
      FifoThroughputLimit: 'perMessageGroupId',
    } as const;
    const attributes = { MessageRetentionPeriod: RETENTION_SECONDS, ...(isFifo(queue) && fifo) };
    return [
      { name: deadLetters, attributes },
      {
        name: queue,
        attributes: { ...attributes, VisibilityTimeout: visibilitySeconds(spec) },
        redrive: { queue: deadLetters, maxReceiveCount: MAX_RECEIVE_COUNT },
      },
    ];
  });
}

/** The EventBridge rules of a deployment. A reconciler's entries with the same pattern share one. */
export function eventRulesOf(settings: Settings): (AwsRuleOutline & { name: string; reconciler: string })[] {
  const rules = settings.reconcilers.flatMap(({ name: reconciler, awsEvents = [] }) =>
    awsEvents.map((rule) => ({ ...rule, reconciler, name: partName(settings.name, `${reconciler}-${rule.id}`) })),
  );
  return [...new Map(rules.map((rule) => [rule.name, rule])).values()];
}
