import * as z from 'zod';
import { defineReconciler, defineResource, ready } from '../../lib/api/index.ts';

export const Counter = defineResource({
  apiVersion: 'bench.outrigger.dev/v1',
  kind: 'Counter',
  spec: z.object({ value: z.int() }),
  status: z.object({ value: z.int() }),
});

/** The simple object of the benchmark: its status repeats its spec. */
export default defineReconciler(Counter, { reconcile: ({ spec }) => ready({ value: spec.value }) });

/** What the runtime writes for one, so that every contender writes the same. */
export function statusOf({ metadata: { generation }, spec }) {
  const lastTransitionTime = '2030-01-01T00:00:00Z';
  const condition = { type: 'Ready', status: 'True', reason: 'Reconciled', message: '', lastTransitionTime };
  return {
    value: spec.value,
    observedGeneration: generation,
    conditions: [{ ...condition, observedGeneration: generation }],
  };
}
