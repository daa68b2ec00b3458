// The Work kind. Its descriptions are what `kubectl explain` shows.
import * as z from 'zod';
import { healthRulesSchema } from '../../api/health-rule.ts';
import { type Column, DNS_LABEL, DNS_SUBDOMAIN, DURATION, defineResource, type Instance } from '../../api/index.ts';
import { hookRunSchema } from '../../apply/hooks/record.ts';
import { patchesSchema } from '../../apply/manifests/patches.ts';
import { inventoryEntrySchema, manifestConditionSchema, totalsSchema } from '../../apply/status/schema.ts';
import { bundleNamesSchema } from '../bundle/resource.ts';
import { planRequestSchema, planResultSchema } from './plan/schema.ts';

/**
 * An annotation on a Work that is being deleted: its owner is about to create another of the same
 * name. The objects then keep their ownership label and annotation, by which the new Work
 * recognizes them as its own even if its manifests differ.
 */
export const REPLACED = 'outrigger.dev/replaced';

/** Lets `outrigger status` tell from a table alone that a row is about the present spec. */
export const OBSERVED_COLUMN: Column = {
  name: 'Observed',
  jsonPath: '.status.observedGeneration',
  type: 'integer',
  priority: 1,
};

const label = z.string().max(63).regex(DNS_LABEL);
const subdomain = z.string().max(253).regex(DNS_SUBDOMAIN);
const durationSchema = z
  .string()
  .max(32)
  .regex(DURATION)
  .meta({
    'x-kubernetes-validations': [
      {
        rule: "duration(self) >= duration('1s')",
        message: 'must be a duration of at least 1s, like 30s, 10m or 1h30m',
      },
    ],
  });

const applyStrategy = z.object({
  type: z.enum(['Apply', 'ReportDiff']).default('Apply').describe('ReportDiff only compares, and never writes.'),
  comparisonOption: z
    .enum(['PartialComparison', 'FullComparison'])
    .default('PartialComparison')
    .describe('Partial looks at the fields that a manifest sets. Full also reports what others have added.'),
  whenToApply: z
    .enum(['Always', 'IfNotDrifted'])
    .default('Always')
    .describe('Always corrects drift. IfNotDrifted reports it, until it is undone or that manifest changes.'),
  whenToTakeOver: z
    .enum(['IfNoDiff', 'Always', 'Never'])
    .default('IfNoDiff')
    .describe('When to take over an object that exists already, and belongs to no other Work or controller.'),
});

const ignoreRule = z.object({
  kind: z.string().min(1).max(63).describe('The kind, such as Deployment.'),
  name: z.string().max(253).optional().describe('The name. The default is every object of the kind.'),
  namespace: label.optional().describe('The namespace. The default is any.'),
  paths: z
    .array(
      z
        .string()
        .max(1024)
        .regex(/^(\/([^/~]|~[01])+)+$/),
    )
    .min(1)
    .max(100)
    .describe('JSON Pointers, such as /spec/replicas. Within a key, write / as ~1 and ~ as ~0.'),
});

const secretSource = z.object({
  name: subdomain.describe("A Secret beside the Work, which the Work's account may read."),
  targetNamespace: label
    .optional()
    .describe("The copy's namespace. The default is spec.targetNamespace, or else the Work's."),
  targetName: subdomain.optional().describe("The copy's name. The default is that of the Secret."),
});

/** A Work's spec without its cluster. */
export const workTemplateSchema = z.object({
  serviceAccountName: subdomain
    .default('default')
    .describe("The account, in the Work's namespace, as which every manifest is read, applied and deleted."),
  manifests: z
    .array(z.record(z.string(), z.unknown()))
    .max(1000)
    .default([])
    .describe('The objects to apply. One without a namespace goes to targetNamespace, if its kind has one.'),
  // The fields from here to `health` have no default, so that the spec of a Work that was stored
  // without them stays as it is.
  bundles: bundleNamesSchema
    .optional()
    .describe("The Bundles, in the Work's namespace, that hold the objects to apply. outrigger bind makes them."),
  targetNamespace: label.optional().describe("The namespace of the objects that name none. The default is the Work's."),
  createNamespace: z
    .boolean()
    .optional()
    .describe('Whether to create that namespace if it is missing. It is never deleted.'),
  dependsOn: z
    .array(subdomain)
    .max(50)
    .optional()
    .describe('Works, ResourceBindings or Components in this namespace that must be ready in the same cluster first.'),
  allowEmpty: z
    .boolean()
    .optional()
    .describe('Whether an empty list of manifests prunes everything. By default it is taken for a mistake.'),
  health: healthRulesSchema
    .optional()
    .describe("Rules in CEL by kind. They come before the config's and the built-in."),
  secretsFrom: z
    .array(secretSource)
    .max(100)
    .default([])
    .describe('Secrets to copy to the target, so that their values stand in no spec.'),
  applyStrategy: applyStrategy.prefault({}).describe('Whether and when to write.'),
  ignore: z
    .array(ignoreRule)
    .max(100)
    .default([])
    .describe('Fields that are set when an object is created, and never compared or changed afterwards.'),
  deletionPolicy: z
    .enum(['Delete', 'Keep'])
    .default('Delete')
    .describe('What becomes of the objects when the Work is deleted.'),
  propagationPolicy: z
    .enum(['Background', 'Foreground', 'Orphan'])
    .default('Background')
    .describe('What becomes of the dependents, such as pods, of an object that is pruned or deleted.'),
  checkInterval: durationSchema.default('10m').describe('How often to compare when nothing is seen to change.'),
  timeout: durationSchema
    .default('10m')
    .describe('How long an object may take to become ready, or to go, before that raises an alarm.'),
  suspend: z.boolean().default(false).describe('Change nothing in the target, and go on reporting.'),
});

const spec = z
  .object({
    cluster: label
      .optional()
      .describe(
        'Where to apply. The default is the cluster that holds the Work; only the hub may name another. It cannot change.',
      ),
    ...workTemplateSchema.shape,
    variables: z
      .record(z.string(), z.string())
      .optional()
      .describe(
        `If set, \${cluster.name} and \${cluster.vars.NAME} are filled in from these, in the Bundles' manifests.`,
      ),
    patches: patchesSchema.optional().describe('JSON patches to the manifests, in their order.'),
    plan: planRequestSchema.optional().describe('Set by outrigger plan, on a Work that only asks a question.'),
  })
  .meta({
    'x-kubernetes-validations': [
      {
        rule: 'has(self.cluster) ? has(oldSelf.cluster) && self.cluster == oldSelf.cluster : !has(oldSelf.cluster)',
        message: 'cluster cannot change, or what was applied would be stranded. Create a new Work instead.',
      },
      { rule: 'has(self.plan) == has(oldSelf.plan)', message: 'plan can be neither added nor removed' },
      {
        rule: "!has(self.plan) || self.applyStrategy.type == 'ReportDiff'",
        message: 'a plan needs the applyStrategy ReportDiff',
      },
    ],
  });

const status = z.object({
  inventory: z.array(inventoryEntrySchema).describe('Every object that this Work may have created.'),
  manifestConditions: z.array(manifestConditionSchema).describe('How each manifest fared.'),
  packed: z
    .string()
    .describe('Beyond 1,000 objects: the inventory and all manifestConditions, as a JSON array in gzip and base64.'),
  hooks: hookRunSchema.describe(
    'Which hooks have run for the last change. A copy of the annotation outrigger.dev/hooks.',
  ),
  totals: totalsSchema.describe('Counts of objects, which stay true when manifestConditions is cut to fit.'),
  clusterUid: z
    .string()
    .describe("The uid of the target's kube-system namespace, which tells one cluster from another."),
  cursor: z
    .object({
      generation: z.int().describe('The generation that is being applied.'),
      next: z.int().describe('How many objects are done, in the order of applying.'),
    })
    .describe('Present while a pass over the manifests is spread over several invocations.'),
  plan: planResultSchema.describe('The answer to spec.plan.'),
});

export type WorkTemplate = z.output<typeof workTemplateSchema>;
export type WorkSpec = z.output<typeof spec>;
export type WorkStatus = z.output<typeof status>;
export type WorkObject = Instance<WorkSpec, WorkStatus>;

export const Work = defineResource({
  apiVersion: 'outrigger.dev/v1alpha1',
  kind: 'Work',
  description: 'Manifests to keep applied in one cluster, as one service account.',
  spec,
  status,
  columns: [
    { name: 'Cluster', jsonPath: '.spec.cluster', priority: 1 },
    { name: 'Applied', jsonPath: '.status.conditions[?(@.type=="Applied")].status' },
    { name: 'Available', jsonPath: '.status.conditions[?(@.type=="Available")].status' },
    { name: 'Drifted', jsonPath: '.status.conditions[?(@.type=="Drifted")].status' },
    { name: 'Suspended', jsonPath: '.spec.suspend', type: 'boolean', priority: 1 },
    { name: 'Failures', jsonPath: '.status.totals.failed', type: 'integer', priority: 1 },
    { name: 'Drifts', jsonPath: '.status.totals.drifted', type: 'integer', priority: 1 },
    { name: 'Diffs', jsonPath: '.status.totals.diffed', type: 'integer', priority: 1 },
    OBSERVED_COLUMN,
  ],
  selectableFields: ['.spec.cluster'],
});
