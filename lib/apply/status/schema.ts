// What a Work's status holds about each object. It is a stored format, and is how one pass leaves
// its state for the next.
import * as z from 'zod';
import { conditionSchema } from '../../api/conditions.ts';
import { identifierSchema } from '../manifests/identity.ts';
import { HOOK_PHASES } from '../manifests/timing.ts';

const time = z.string().meta({ format: 'date-time' });

export const differenceSchema = z.object({
  path: z.string().describe('A JSON Pointer to the field, or / for a missing object.'),
  valueInHub: z.string().optional().describe('What the manifest asks for. Absent if it has no such field.'),
  valueInMember: z.string().optional().describe('What the cluster holds. Absent if it has no such field.'),
});

export const driftDetailsSchema = z.object({
  firstDriftedObservedTime: time.describe('Since when the object has been seen to differ.'),
  observedDrifts: z.array(differenceSchema).describe('At most 100 differences, by path. Long values are cut.'),
  total: z.int().describe('How many differences there are, listed or not.'),
});

export const diffDetailsSchema = z.object({
  firstDiffedObservedTime: time.describe('Since when the object has been seen to differ.'),
  observedDiffs: z.array(differenceSchema).describe('At most 100 differences, by path. Long values are cut.'),
  total: z.int().describe('How many differences there are, listed or not.'),
});

const rolloutSchema = z.object({
  revision: z.string().describe('A hash of the manifest, and one of the uid of its object.'),
  wasReady: z.boolean().optional().describe('Whether it has been ready at this revision.'),
  readyAt: time.optional().describe('When it first was, for a kind that is not watched.'),
  unreadySince: time.optional().describe('When the timeout began to count.'),
});

const correctionsSchema = z.object({
  manager: z.string().describe('The field manager that made the changes.'),
  count: z.int().describe('How often in a row they were corrected.'),
  lastAt: time.describe('When they were last corrected.'),
});

export const manifestConditionSchema = z.object({
  identifier: identifierSchema.describe('The object.'),
  conditions: z.array(conditionSchema).describe('Applied, Available and Drifted, or DiffReported, for this object.'),
  driftDetails: driftDetailsSchema.optional().describe('How an object that was applied differs from its manifest.'),
  diffDetails: diffDetailsSchema
    .optional()
    .describe('How an object that was not taken over differs from its manifest.'),
  hook: z.enum(HOOK_PHASES).optional().describe('For a hook that is running or has failed, its phase.'),
  warnings: z.array(z.string()).optional().describe('The first few warnings about it, such as of a deprecated API.'),
  refusedManifest: z.string().optional().describe('A hash of the manifest that could not be applied.'),
  serving: z.boolean().optional().describe('True for a workload that is not ready, yet has an available pod.'),
  rollout: rolloutSchema.optional().describe('How far the present manifest has come.'),
  corrections: correctionsSchema.optional().describe('Drift that was corrected a short while ago.'),
});

export const inventoryEntrySchema = identifierSchema.extend({
  kept: z
    .boolean()
    .optional()
    .describe('It was kept and is no longer owned. It is listed so that its namespace or CRD stays too.'),
  finished: z
    .object({
      manifest: z.string().describe('A hash of the manifest that ran.'),
      failure: z.string().optional().describe('Why it failed, if it did.'),
    })
    .optional()
    .describe('The result of a Job with a TTL, which outlives the Job.'),
});

export const totalsSchema = z.object({
  objects: z.int().describe('The manifests, with lists unpacked and copied Secrets counted.'),
  failed: z.int().describe('Those that could not be applied or compared, have failed, or are past the timeout.'),
  drifted: z.int().describe('Those with drift.'),
  diffed: z.int().describe('Those with a diff.'),
});

export type Difference = z.infer<typeof differenceSchema>;
export type ManifestCondition = z.infer<typeof manifestConditionSchema>;
export type Rollout = z.infer<typeof rolloutSchema>;
export type Corrections = z.infer<typeof correctionsSchema>;
export type InventoryEntry = z.infer<typeof inventoryEntrySchema>;
export type Totals = z.infer<typeof totalsSchema>;
