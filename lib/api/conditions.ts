import * as z from 'zod';
import { bounded, compareText } from './values/text.ts';

/** Far below the API's 32,768 bytes, since the same text stands in several conditions, a dead letter and an Event. */
export const MESSAGE_LIMIT = 2048;

export const conditionSchema = z.object({
  type: z.string().describe('What the condition is about.'),
  status: z.enum(['True', 'False', 'Unknown']).describe('Whether it holds.'),
  reason: z.string().describe('Why, in one CamelCase word.'),
  message: z.string().describe('Why, for people.'),
  observedGeneration: z.int().optional().describe('The generation that it speaks of.'),
  lastTransitionTime: z.string().meta({ format: 'date-time' }).describe('When its status last changed.'),
});

export type Condition = z.infer<typeof conditionSchema>;

/** What a reconciler says of a condition. The generation and the transition time are added for it. */
export interface ConditionUpdate {
  type: string;
  status: boolean | Condition['status'];
  reason: string;
  message?: string;
}

export function findCondition<C extends { type: string }>(
  conditions: readonly C[] | undefined,
  type: string,
): C | undefined {
  return conditions?.find((condition) => condition.type === type);
}

/** A reason that the API accepts: `not found` becomes `NotFound`. */
export function toReason(text: string): string {
  const joined = text.replace(/[^A-Za-z0-9]+(.?)/g, (_, next: string) => next.toUpperCase()).replace(/^[0-9]+/, '');
  return joined.charAt(0).toUpperCase() + joined.slice(1, 128) || 'Unknown';
}

/** A time as Kubernetes writes it, to the second. */
export function timestamp(time: number): string {
  return `${new Date(time).toISOString().slice(0, 19)}Z`;
}

/** A time as a Lease wants it, with six decimals. */
export function microTimestamp(time: number): string {
  return new Date(time).toISOString().replace('Z', '000Z');
}

/**
 * Lays updates over earlier conditions. The result has one condition per type, sorted and bounded, and the same
 * facts give the same result: a transition time moves only with its status.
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
