// The fields of a Work that `outrigger plan` creates to ask a question. Such a Work has the spec that
// the real one would get, but only compares. So a function that is too old to know these fields writes
// nothing either.
import * as z from 'zod';
import { hookPreviewSchema, objectPreviewSchema } from '../../../apply/preview/schema.ts';

/** On a plan's Work, so that `outrigger status` can leave it out. */
export const PLAN_LABEL = 'outrigger.dev/plan';

const texts = z.record(z.string(), z.string());

export const planRequestSchema = z.object({
  question: z
    .enum(['Clusters', 'Apply', 'Remove'])
    .describe('Which clusters there are, what applying this spec would do, or what deleting the Work would do.'),
  work: z
    .string()
    .max(253)
    .optional()
    .describe('The Work in this namespace that would get the spec. It need not exist.'),
  withVariables: z.boolean().optional().describe("For Clusters: whether to tell the clusters' variables too."),
});

export const planResultSchema = z.object({
  done: z.boolean().describe('Whether this is the whole answer.'),
  error: z.string().optional().describe('Why the cluster could not be asked in full.'),
  next: z.int().optional().describe('How many objects are done, while the answer is spread over several invocations.'),
  objects: z.array(objectPreviewSchema).optional().describe('The objects that would not stay as they are.'),
  hooks: z.array(hookPreviewSchema).optional().describe('The hooks that would run, in their order.'),
  fleet: z
    .object({
      hub: z.string().describe('The name of the hub.'),
      home: z.string().describe('The name of the cluster that holds this Work.'),
      clusters: z
        .array(
          z.object({
            name: z.string().describe('Its name.'),
            labels: texts.describe('Its labels in the config.'),
            variables: texts.describe('Its variables in the config, if they were asked for.'),
          }),
        )
        .describe('The clusters that a binding here may choose from.'),
    })
    .optional()
    .describe('The answer to Clusters.'),
});

export type PlanRequest = z.output<typeof planRequestSchema>;
export type PlanResult = z.output<typeof planResultSchema>;
