import * as z from 'zod';
import {
  DNS_LABEL,
  defineResource,
  durationSchema,
  type Instance,
  type Rule,
  type Validation,
  validated,
} from '../../api/index.ts';

/** With every step's log full, the object still fits in etcd. */
const MAX_STEPS = 32;
export const LOG_LINES = 20;
export const LINE_LENGTH = 400;
export const STEP_MESSAGE_LENGTH = 1000;
export const STEP_KIND: RegExp = /^[A-Za-z0-9][-A-Za-z0-9_./]{0,62}$/;

const FIXED = { rule: 'self == oldSelf', message: 'cannot change. Cancel this Operation, and create another.' };
const time = z.string().max(40).meta({ format: 'date-time' });
const state = z.enum(['Pending', 'Active', 'Succeeded', 'Failed']);

const step = z.object({
  name: z.string().max(63).regex(DNS_LABEL).describe('Names the step in status. No two may share it.'),
  kind: z.string().max(63).regex(STEP_KIND).describe('Which workers may claim it.'),
  parameters: z.record(z.string(), z.unknown()).optional().describe('Handed to the worker as they are.'),
});

const spec = z.object({
  target: validated(z.string().min(1).max(253), FIXED).describe(
    'What the steps act on. In a namespace, one Operation at a time is active on a target.',
  ),
  steps: validated(z.array(step).min(1).max(MAX_STEPS), FIXED, {
    rule: 'self.all(a, self.exists_one(b, a.name == b.name))',
    message: 'must each have a name of their own',
  }).describe('Carried out in order. One that fails, fails the Operation.'),
  whenBusy: z
    .enum(['Queue', 'Reject'])
    .default('Queue')
    .describe('If the target is busy: wait in order of creation, or fail at once.'),
  startTimeout: durationSchema
    .default('1h')
    .describe('How long an open step may go unclaimed. Waiting for the target does not count.'),
  // A worker times its own stop by this, so it must not be shortened behind the worker's back.
  heartbeatTimeout: validated(durationSchema, FIXED)
    .default('3m')
    .describe('How long a worker may be silent before its step fails.'),
  cancel: z.boolean().default(false).describe('Set it to fail the Operation and stop its worker.'),
  ttlAfterFinished: durationSchema.default('240h').describe('How long a finished Operation is kept.'),
});

const stepStatus = z.object({
  name: z.string().max(63).describe('As in spec.steps.'),
  state: state.describe('Pending until a worker claims it.'),
  openedAt: time.optional().describe('Since when workers may claim it.'),
  worker: z.string().max(253).optional().describe('Who claimed it.'),
  claim: z.string().max(64).optional().describe('Tells the claim from any other, even by a worker of the same name.'),
  startedAt: time.optional().describe('When it was claimed.'),
  heartbeatAt: time.optional().describe('When its worker last reported.'),
  finishedAt: time.optional().describe('When it succeeded or failed.'),
  exitCode: z.int().optional().describe("Of the worker's command."),
  reason: z.string().max(63).optional().describe('Why it failed, in one word.'),
  message: z.string().max(STEP_MESSAGE_LENGTH).optional().describe('Why it failed, for people.'),
  log: z.array(z.string().max(LINE_LENGTH)).max(LOG_LINES).optional().describe("The worker's last lines."),
});

const status = z.object({
  phase: state.describe('Pending while it waits for its target. Succeeded and Failed are final.'),
  ticket: z.string().max(32).describe('While it is Pending, its place among those created in the same second.'),
  startedAt: time.describe('When it got its target.'),
  finishedAt: time.describe('When it succeeded or failed.'),
  steps: z.array(stepStatus).max(MAX_STEPS).describe('One for each of spec.steps, in order.'),
});

export type OperationSpec = z.output<typeof spec>;
export type OperationStatus = z.output<typeof status>;
export type StepStatus = z.output<typeof stepStatus>;
export type OperationObject = Instance<OperationSpec, OperationStatus>;

/**
 * A rule for the root of a resource, where it also sees status being removed: once `status.phase` is one of `verdicts`,
 * it and `fields` stay as they are. The rest of status is left to the runtime.
 */
export function finalVerdict(verdicts: string[], fields: string[]): Validation {
  const reached = `has(oldSelf.status) && has(oldSelf.status.phase) && oldSelf.status.phase in ${JSON.stringify(verdicts)}`;
  // With optional fields (`self.?status`), the server cannot bound the cost of the comparison.
  const kept = ['phase', ...fields].map((name) => {
    const [now, before] = [`self.status.${name}`, `oldSelf.status.${name}`];
    return `(!has(${before}) || (has(${now}) && ${now} == ${before}))`;
  });
  return {
    rule: `!(${reached}) || (has(self.status) && ${kept.join(' && ')})`,
    message: 'the verdict is final, and cannot be changed or removed. To try again, create a new object.',
  };
}

export const Operation = defineResource({
  apiVersion: 'outrigger.dev/v1alpha1',
  kind: 'Operation',
  description: 'Ordered steps on one target, carried out by outside workers.',
  spec,
  status,
  columns: [
    { name: 'Target', jsonPath: '.spec.target' },
    { name: 'Phase', jsonPath: '.status.phase' },
    { name: 'Step', jsonPath: '.status.steps[?(@.state=="Active")].name' },
    { name: 'Worker', jsonPath: '.status.steps[?(@.state=="Active")].worker', priority: 1 },
  ],
  validations: [finalVerdict(['Succeeded', 'Failed'], ['finishedAt', 'steps'])],
});

/** What a worker needs in its namespace. It patches an Operation itself only to annotate it, which wakes the reconciler. */
export const WORKER_RULES: Rule[] = [
  { apiGroups: ['outrigger.dev'], resources: ['operations'], verbs: ['get', 'list', 'watch', 'patch'] },
  { apiGroups: ['outrigger.dev'], resources: ['operations/status'], verbs: ['patch'] },
];
