// The Revision kind. Only the reconciler of bindings writes one.
import * as z from 'zod';
import { defineResource, type Resource } from '../../../api/index.ts';
import type { DeliverySpec } from '../placement.ts';

const copied = z.record(z.string(), z.unknown());
const texts = z.record(z.string(), z.string());

const spec = z.object({
  binding: z.string().describe('The name of the ResourceBinding.'),
  number: z.int().describe('Its number, counting from 1.'),
  template: copied.describe("The binding's template."),
  overrides: z.array(copied).optional().describe("The binding's overrides."),
  substitute: z.boolean().describe('Whether placeholders are filled in.'),
  clusters: z
    .record(
      z.string(),
      z.object({
        labels: texts.optional().describe('Its labels, if there are overrides.'),
        variables: texts.optional().describe('Its variables, if placeholders are filled in.'),
      }),
    )
    .optional()
    .describe('What the config said about each cluster, so that a rollback does not depend on what it says now.'),
});

/** The binding's CRD has checked the copied fields, so this one need not. */
export type RevisionSpec = Omit<z.output<typeof spec>, 'template' | 'overrides'> & Omit<DeliverySpec, 'dependsOn'>;

export const Revision = defineResource({
  apiVersion: 'outrigger.dev/v1alpha1',
  kind: 'Revision',
  description: 'What a ResourceBinding delivered at one time. outrigger history lists them.',
  spec,
  columns: [
    { name: 'Binding', jsonPath: '.spec.binding' },
    { name: 'Number', jsonPath: '.spec.number', type: 'integer' },
    { name: 'Result', jsonPath: '.metadata.annotations.outrigger\\.dev/result' },
  ],
}) as Resource as Resource<RevisionSpec>;
