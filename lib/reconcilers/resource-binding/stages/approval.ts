// The Approval kind, which `outrigger approve` creates. It is a kind of its own, and no field or
// annotation of the binding, so that approving is a right of its own.
import * as z from 'zod';
import { defineResource, type Live, type Metadata, validated } from '../../../api/index.ts';

/** On an Approval: the name of its binding, so that creating it has that binding reconciled. */
export const BINDING_ANNOTATION = 'outrigger.dev/binding';

const spec = validated(
  z.object({
    binding: z.string().max(253).describe('The name of the ResourceBinding.'),
    bindingUID: z.string().max(64).describe('Its uid. A binding that is created again needs new approvals.'),
    stage: z.string().max(63).describe('The stage that may begin.'),
    revision: z.int().min(1).describe('The number of the revision.'),
    content: z.string().max(64).describe('The hash of what that revision delivers.'),
    approvedBy: z
      .string()
      .max(512)
      .optional()
      .describe("Who approved, by their own account. The API server's audit log has proof."),
  }),
  { rule: 'self == oldSelf', message: 'an Approval cannot change. Delete it to withdraw it.' },
);

export type LiveApproval = Live<{ spec: z.output<typeof spec> }>;

export const Approval = defineResource({
  apiVersion: 'outrigger.dev/v1alpha1',
  kind: 'Approval',
  description: 'Lets one revision of a ResourceBinding into one of its stages.',
  spec,
  columns: [
    { name: 'Binding', jsonPath: '.spec.binding' },
    { name: 'Revision', jsonPath: '.spec.revision', type: 'integer' },
    { name: 'Stage', jsonPath: '.spec.stage' },
    { name: 'By', jsonPath: '.spec.approvedBy' },
  ],
  selectableFields: ['.spec.bindingUID'],
});

/** The approvals that hold for this very binding and revision. */
export function approvalsOf(
  approvals: readonly LiveApproval[],
  { uid }: Metadata,
  { number, hash }: { number: number; hash: string },
): LiveApproval[] {
  return approvals.filter(({ spec }) => spec.bindingUID === uid && spec.revision === number && spec.content === hash);
}
