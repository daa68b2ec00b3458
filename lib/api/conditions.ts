import * as z from 'zod';
import { bounded, compareText } from './values/text.ts';

/**
 * The longest message that a condition gets. It is far below the 32,768 bytes that Kubernetes
 * allows, because the same text is repeated in several conditions, a dead letter and an Event.
 */
export const MESSAGE_LIMIT = 2048;

/** A standard Kubernetes condition, for a status field that holds conditions of its own. */
export const conditionSchema = z.object({
  type: z.string().describe('What the condition is about.'),
  status: z.enum(['True', 'False', 'Unknown']).describe('Whether it holds.'),
  reason: z.string().describe('Why, in one CamelCase word.'),
  message: z.string().describe('Why, for people.'),
  observedGeneration: z.int().optional().describe('The generation that it speaks of.'),
  lastTransitionTime: z.string().meta({ format: 'date-time' }).describe('When its status last changed.'),
});

export type Condition = z.infer<typeof conditionSchema>;

/** A condition as a reconciler gives it. The generation and the transition time are filled in later. */
export interface ConditionUpdate {
  type: string;
  status: boolean | Condition['status'];
  /** It is turned into one CamelCase word if it is not one. */
  reason: string;
  /** @default '' */
  message?: string;
}

/**
 * The condition of that type, if there is one.
 * @example const isReady = findCondition(site.status?.conditions, 'Ready')?.status === 'True';
 */
export function findCondition<C extends { type: string }>(
  conditions: readonly C[] | undefined,
  type: string,
): C | undefined {
  return conditions?.find((condition) => condition.type === type);
}

/** Turns text into a reason that Kubernetes accepts: `not found` becomes `NotFound`. */
export function toReason(text: string): string {
  const joined = text.replace(/[^A-Za-z0-9]+(.?)/g, (_, next: string) => next.toUpperCase()).replace(/^[0-9]+/, '');
  return joined.charAt(0).toUpperCase() + joined.slice(1, 128) || 'Unknown';
}

/** A time in milliseconds since 1970, in the format that Kubernetes writes: `2030-01-01T00:00:00Z`. */
export function timestamp(time: number): string {
  return `${new Date(time).toISOString().slice(0, 19)}Z`;
}

/** Like `timestamp`, but with the six decimals that the times in a Lease must have. */
export function microTimestamp(time: number): string {
  return new Date(time).toISOString().replace('Z', '000Z');
}

/**
 * Merges updates into earlier conditions. The result has one condition for each type, sorted, with
 * messages of bounded length. A transition time moves only when its condition's status changes, so
 * merging the same updates again changes nothing, and causes no write.
 */
export function mergeConditions(
  earlier: readonly Condition[] | undefined,
  updates: readonly ConditionUpdate[],
  generation: number,
  now: number,
): Condition[] {
  const merged = new Map(earlier?.map((condition) => [condition.type, condition]));
  for (const update of updates) {
    const before = findCondition(earlier, update.type);
    const status = typeof update.status === 'string' ? update.status : update.status ? 'True' : 'False';
    merged.set(update.type, {
      type: update.type,
      status,
      reason: toReason(update.reason),
      message: bounded(update.message ?? '', MESSAGE_LIMIT),
      observedGeneration: generation,
      lastTransitionTime: before?.status === status ? before.lastTransitionTime : timestamp(now),
    });
  }
  return [...merged.values()].sort((a, b) => compareText(a.type, b.type));
}
