import * as z from 'zod';
import { DNS_LABEL, defineResource, durationSchema, validated } from '../../api/index.ts';
import { roundedIntegersSchema } from '../owned-work/rounding.ts';
import { OBSERVED_COLUMN, workTemplateSchema } from '../work/resource.ts';

const spec = validated(
  z.object({
    managementState: z
      .enum(['Managed', 'Unmanaged', 'Removed'])
      .default('Managed')
      .describe('Managed keeps the add-on installed, Unmanaged touches nothing, and Removed takes it down.'),
    version: z.string().max(128).optional().describe('A name for what the manifests install, such as 1.4.2.'),
    cluster: z
      .string()
      .max(63)
      .regex(DNS_LABEL)
      .optional()
      .describe('Where to install. The default is this cluster; only the hub may name another. It cannot change.'),
    serviceAccountName: workTemplateSchema.shape.serviceAccountName.describe(
      "The service account, in the Component's namespace, that reads, applies and deletes every manifest.",
    ),
    manifests: workTemplateSchema.shape.manifests.describe("The add-on's objects, with its Namespace if it has one."),
    bundles: workTemplateSchema.shape.bundles,
    targetNamespace: workTemplateSchema.shape.targetNamespace,
    createNamespace: workTemplateSchema.shape.createNamespace,
    dependsOn: workTemplateSchema.shape.dependsOn,
    allowEmpty: workTemplateSchema.shape.allowEmpty,
    health: workTemplateSchema.shape.health,
    degradedAfter: durationSchema.default('2m').describe('How long a problem must last before Degraded turns true.'),
  }),
  {
    rule: 'has(self.cluster) ? has(oldSelf.cluster) && self.cluster == oldSelf.cluster : !has(oldSelf.cluster)',
    message:
      'cluster cannot change, or the add-on would be left behind in the old cluster. Create a new Component instead.',
  },
);

const status = z.object({
  version: z.string().optional().describe('The last spec.version that has rolled out in full.'),
  rolledOut: z.string().optional().describe('A hash of the manifests, once their rollout has finished.'),
  troubledSince: z
    .string()
    .meta({ format: 'date-time' })
    .optional()
    .describe('When the present problem began. degradedAfter counts from this time. Absent while there is no problem.'),
  roundedIntegers: roundedIntegersSchema,
});

export type ComponentSpec = z.output<typeof spec>;
export type ComponentStatus = z.output<typeof status>;

export const Component = defineResource({
  apiVersion: 'outrigger.dev/v1alpha1',
  kind: 'Component',
  description: 'An add-on to keep installed in one cluster, reported on with Available, Progressing and Degraded.',
  spec,
  status,
  columns: [
    { name: 'Cluster', jsonPath: '.spec.cluster', priority: 1 },
    { name: 'Version', jsonPath: '.status.version' },
    ...['Available', 'Progressing', 'Degraded'].map((name) => ({
      name,
      jsonPath: `.status.conditions[?(@.type=="${name}")].status`,
    })),
    OBSERVED_COLUMN,
  ],
});
