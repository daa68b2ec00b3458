import * as z from 'zod';
import { defineReconciler, defineResource, ready } from '../../lib/api/index.ts';

export const Counter = defineResource({
  apiVersion: 'bench.outrigger.dev/v1',
  kind: 'Counter',
  spec: z.object({ value: z.int() }),
  status: z.object({ value: z.int() }),
});

/** The benchmark's minimal reconciler, which copies the spec's value to the status. */
export default defineReconciler(Counter, { reconcile: ({ spec }) => ready({ value: spec.value }) });

/**
 * The status that Outrigger writes for a Counter. The baselines write the same, to be comparable.
 */
export function statusOf({ metadata: { generation }, spec }) {
  const lastTransitionTime = '2030-01-01T00:00:00Z';
  const condition = { type: 'Ready', status: 'True', reason: 'Reconciled', message: '', lastTransitionTime };
  return {
    value: spec.value,
    observedGeneration: generation,
    conditions: [{ ...condition, observedGeneration: generation }],
  };
}
