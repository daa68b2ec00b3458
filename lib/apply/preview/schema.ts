// What a preview says about one object. It is stored in the status of a plan's Work, and printed by
// `outrigger plan --json`.
import * as z from 'zod';
import { identifierSchema } from '../manifests/identity.ts';
import { HOOK_PHASES } from '../manifests/timing.ts';
import { differenceSchema } from '../status/schema.ts';

export const objectPreviewSchema = identifierSchema.extend({
  action: z
    .enum(['create', 'change', 'takeOver', 'recreate', 'prune', 'keep', 'fail'])
    .describe('What would happen. With keep, it is dropped from the manifests and stays in the cluster.'),
  differences: z.array(differenceSchema).optional().describe('The fields that would change. Long values are cut.'),
  total: z.int().optional().describe('How many fields would change, listed or not.'),
  validated: z
    .boolean()
    .optional()
    .describe('False if the cluster could not check it, since it needs something that is yet to come.'),
  note: z.string().optional().describe('Why it would fail, be kept or be recreated, or why it was not validated.'),
});

export const hookPreviewSchema = identifierSchema.extend({
  phase: z.enum(HOOK_PHASES).describe('When it would run.'),
});

export type ObjectPreview = z.output<typeof objectPreviewSchema>;
export type HookPreview = z.output<typeof hookPreviewSchema>;
