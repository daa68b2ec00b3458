// The status fields that the runtime adds to every resource, in the kstatus convention.
import * as z from 'zod';
import { type Condition, conditionSchema } from './conditions.ts';

export const retrySchema = z.object({
  attempts: z.int().describe('Failed attempts at this generation.'),
  nextAt: z.string().describe('When the next attempt is due. For a dead letter, when it is given up as lost.'),
  lastError: z.string().describe('Why the last counted attempt failed.'),
});

export type RetryStatus = z.infer<typeof retrySchema>;

export const runtimeStatusSchema = z.object({
  observedGeneration: z.int().describe('The generation that this status speaks of, or -1 before the first reconcile.'),
  conditions: z
    .array(conditionSchema)
    .meta({ 'x-kubernetes-list-type': 'map', 'x-kubernetes-list-map-keys': ['type'] })
    .describe('Ready, then Reconciling or Stalled while either is true, and those of the reconciler.'),
  retry: retrySchema.describe('Present while the object is failing and will be tried again.'),
});

/** The same fields as `runtimeStatusSchema`. Each is optional here, since a new object may lack them. */
export interface RuntimeStatus {
  observedGeneration?: number;
  conditions?: Condition[];
  retry?: RetryStatus | undefined;
}
