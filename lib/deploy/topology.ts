// What a deployment consists of: its queues, its functions, and what triggers each. Whatever builds a deployment,
// in AWS or on a laptop, takes it from here.
import { reconcilePart } from '../core/rbac.ts';
import { periodMs, type Settings } from '../core/settings.ts';
import { isFifo, type QueuePair, timerQueues, workQueues } from '../queue/names.ts';

export type Trigger =
  { type: 'queue'; lane: QueuePair; maxConcurrency: number } | { type: 'schedule'; everyMs: number | undefined };

export interface FunctionSpec {
  /** Also the name of its bundle, and of its role in clusters if it has one. */
  name: string;
  /** The one that it runs, if any. */
  reconciler?: string;
  timeoutSeconds: number;
  /** @default MEMORY_MB */
  memoryMb?: number | undefined;
  trigger: Trigger;
}

export interface Sizing {
  /** Of the functions that queues trigger. @default 60 */
  timeoutSeconds?: number | undefined;
  /** Invocations at once per queue. This is what protects the API servers. @default 4 */
  maxConcurrency?: number | undefined;
  /** Of the reconcilers' functions. @default MEMORY_MB */
  memoryMb?: number | undefined;
}

export interface QueueSpec {
  name: string;
  /** By SQS's names for them, which are CloudFormation's too. */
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

/** Apart from the others, since it is optional and requests trigger it. */
export const WEBHOOK = { name: 'webhook', timeoutSeconds: 10, maxConcurrency: 10 } as const;

/** The most that SQS allows. */
const RETENTION_SECONDS = 14 * 24 * 3600;

/** Throttled batches use up receives, so Lambda asks for at least 5. Only crashes and failed sends get this far. */
export const MAX_RECEIVE_COUNT = 5;

/** Lambda's advice, which leaves room for its own retries of a throttled batch. */
export function visibilitySeconds({ timeoutSeconds }: Pick<FunctionSpec, 'timeoutSeconds'>): number {
  return 6 * timeoutSeconds;
}

/** `sizingOf` gives what one reconciler has instead of `sizing`. */
export function functionsOf(
  { name, reconcilers, sweepEvery, redriveEvery }: Settings,
  sizing: Sizing = {},
  sizingOf: (reconciler: string) => Sizing = () => ({}),
): FunctionSpec[] {
  const fed = (functionName: string, lane: QueuePair, own: Sizing = {}): FunctionSpec => ({
    name: functionName,
    timeoutSeconds: own.timeoutSeconds ?? sizing.timeoutSeconds ?? 60,
    trigger: { type: 'queue', lane, maxConcurrency: own.maxConcurrency ?? sizing.maxConcurrency ?? 4 },
  });
  return [
    ...reconcilers.map((reconciler) => {
      const own = sizingOf(reconciler.name);
      const spec = fed(reconcilePart(reconciler), workQueues(name, reconciler.name), own);
      return { ...spec, reconciler: reconciler.name, memoryMb: own.memoryMb ?? sizing.memoryMb };
    }),
    fed('relay', timerQueues(name)),
    { name: 'sweep', timeoutSeconds: 900, trigger: { type: 'schedule', everyMs: periodMs(sweepEvery) } },
    { name: 'redrive', timeoutSeconds: 60, trigger: { type: 'schedule', everyMs: periodMs(redriveEvery) } },
  ];
}

/** Each dead-letter queue comes before the queue that names it. */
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
