// What a deployment consists of: its queues, its functions, and what triggers each. Whatever builds a deployment,
// in AWS or on a laptop, takes it from here.
import { reconcilePart } from '../lib/core/rbac.ts';
import { periodMs, type Settings } from '../lib/core/settings.ts';
import { type Lane, timerLane, workLane } from '../lib/queue/names.ts';

export type Trigger =
  { type: 'queue'; lane: Lane; maxConcurrency: number } | { type: 'schedule'; everyMs: number | undefined };

export interface FunctionSpec {
  /** Also the name of its bundle, and of its role in clusters if it has one. */
  name: string;
  timeoutSeconds: number;
  trigger: Trigger;
}

export interface Sizing {
  /** Of the functions that queues trigger. @default 60 */
  timeoutSeconds?: number | undefined;
  /** Invocations at once per queue. This is what protects the API servers. @default 4 */
  maxConcurrency?: number | undefined;
}

/** The most that SQS allows. */
export const RETENTION_SECONDS = 14 * 24 * 3600;

/** Throttled batches use up receives, so Lambda asks for at least 5. Only crashes and failed sends get this far. */
export const MAX_RECEIVE_COUNT = 5;

/** Lambda's advice, which leaves room for its own retries of a throttled batch. */
export function visibilitySeconds({ timeoutSeconds }: FunctionSpec): number {
  return 6 * timeoutSeconds;
}

export function functionsOf(
  { name, reconcilers, sweepEvery, redriveEvery }: Settings,
  { timeoutSeconds = 60, maxConcurrency = 4 }: Sizing = {},
): FunctionSpec[] {
  const fed = (functionName: string, lane: Lane): FunctionSpec => ({
    name: functionName,
    timeoutSeconds,
    trigger: { type: 'queue', lane, maxConcurrency },
  });
  return [
    ...reconcilers.map((reconciler) => fed(reconcilePart(reconciler), workLane(name, reconciler.name))),
    fed('relay', timerLane(name)),
    { name: 'sweep', timeoutSeconds: 900, trigger: { type: 'schedule', everyMs: periodMs(sweepEvery) } },
    { name: 'redrive', timeoutSeconds: 60, trigger: { type: 'schedule', everyMs: periodMs(redriveEvery) } },
  ];
}
