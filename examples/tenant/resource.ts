import { defineResource } from 'outrigger-k8s';
import * as z from 'zod';

export const Tenant = defineResource({
  apiVersion: 'example.com/v1',
  kind: 'Tenant',
  description: "A team, with an account in the company's directory.",
  spec: z.object({
    owner: z.string().min(3).describe('The e-mail address of the person who is responsible for the team.'),
    plan: z.enum(['small', 'large']).default('small'),
  }),
  status: z.object({ loginUrl: z.string().describe('Where the team signs in.') }),
  columns: [{ name: 'Plan', jsonPath: '.spec.plan' }],
});
