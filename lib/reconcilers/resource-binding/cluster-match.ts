// How a binding's spec names clusters: for the binding as a whole, for an override and for a stage.
import * as z from 'zod';
import { DNS_LABEL, type FleetCluster, type LabelSelector, matchesLabels, validated } from '../../api/index.ts';

export const CLUSTER_LIMIT = 1000;

const requirement = validated(
  z.object({
    key: z.string().min(1).max(317).describe('The name of the label.'),
    operator: z.enum(['In', 'NotIn', 'Exists', 'DoesNotExist']).describe('How the label is tested.'),
    values: z
      .array(z.string().max(253))
      .max(CLUSTER_LIMIT)
      .optional()
      .describe('The values to compare the label with, for In and NotIn.'),
  }),
  {
    rule: "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
    message: 'In and NotIn need values, and Exists and DoesNotExist take none',
  },
);

export const clusterSelectorSchema = z.object({
  matchLabels: z.record(z.string(), z.string()).optional().describe('Labels that a cluster must have.'),
  matchExpressions: z
    .array(requirement)
    .max(100)
    .optional()
    .describe("Requirements that a cluster's labels must all meet."),
});

const PERCENTAGE = '^(100|[1-9][0-9]?)%$';
const STEP_RULE = 'must be a count of at least 1, or a percentage from 1% to 100%';

const stepSizeSchema = z
  .union([z.int(), z.string()])
  .refine((size) => (typeof size === 'number' ? size >= 1 : new RegExp(PERCENTAGE).test(size)), STEP_RULE);

export const maxUnavailableSchema = validated(stepSizeSchema, {
  rule: `type(self) == int ? self >= 1 : self.matches('${PERCENTAGE}')`,
  message: STEP_RULE,
});

/** Inside a list, the API server would find the rule in CEL too costly, since the string has no known length. */
export const stageMaxUnavailableSchema = stepSizeSchema.meta({ minimum: 1, pattern: PERCENTAGE });

export const clusterNamesSchema = z.array(z.string().max(63).regex(DNS_LABEL)).max(CLUSTER_LIMIT);

/** With both a list and a selector, a cluster must match both. */
export function matchesCluster(
  { clusters, clusterSelector }: { clusters?: string[] | undefined; clusterSelector?: LabelSelector | undefined },
  { name, labels }: Pick<FleetCluster, 'name' | 'labels'>,
): boolean {
  return (clusters?.includes(name) ?? true) && matchesLabels(clusterSelector ?? {}, labels);
}
