import * as z from 'zod';
import { identifierSchema, manifestConditionsSchema } from '../../apply/index.ts';
import { DNS_LABEL, DNS_SUBDOMAIN, DURATION, defineResource } from '../../index.ts';

const spec = z
  .object({
    cluster: z
      .string()
      .max(63)
      .regex(DNS_LABEL)
      .optional()
      .describe(
        'Where to apply. The default is the cluster that holds the Work; only the hub may name another. It cannot change.',
      ),
    serviceAccountName: z
      .string()
      .max(253)
      .regex(DNS_SUBDOMAIN)
      .default('default')
      .describe("The account, in the Work's namespace, as which every manifest is read, applied and deleted."),
    manifests: z
      .array(z.record(z.string(), z.unknown()))
      .max(1000)
      .default([])
      .describe("The objects to apply. One without a namespace goes to the Work's, if its kind has one."),
    deletionPolicy: z
      .enum(['Delete', 'Keep'])
      .default('Delete')
      .describe('What becomes of the objects when the Work is deleted.'),
    checkInterval: z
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
      })
      .default('10m')
      .describe('How often to apply again when nothing is seen to change.'),
  })
  .meta({
    'x-kubernetes-validations': [
      {
        rule: 'has(self.cluster) ? has(oldSelf.cluster) && self.cluster == oldSelf.cluster : !has(oldSelf.cluster)',
        message: 'cluster cannot change, or what was applied would be stranded. Create a new Work instead.',
      },
    ],
  });

const status = z.object({
  inventory: z.array(identifierSchema).describe('Every object that this Work may have created.'),
  manifestConditions: manifestConditionsSchema.describe('How each manifest fared.'),
});

export type WorkSpec = z.output<typeof spec>;
export type WorkStatus = z.output<typeof status>;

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
  ],
});
