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
import { outputsSchema } from './outputs.ts';

/** Few enough that the object fits in etcd even when every step's log is full. */
const MAX_STEPS = 32;
const MAX_RETRIES = 100;
export const DEFAULT_BACKOFF = '5s';
export const LOG_LINES = 20;
export const LINE_LENGTH = 400;
export const STEP_MESSAGE_LENGTH = 1000;
export const STEP_KIND: RegExp = /^[A-Za-z0-9][-A-Za-z0-9_./]{0,62}$/;

const FIXED = { rule: 'self == oldSelf', message: 'cannot change. Cancel this Operation, and create another.' };
const time = z.string().max(40).meta({ format: 'date-time' });
const state = z.enum(['Pending', 'Active', 'Succeeded', 'Failed']);

const step = z.object({
  name: z.string().max(63).regex(DNS_LABEL).describe("The step's name, which must be unique within the Operation."),
  kind: z
    .string()
    .max(63)
    .regex(STEP_KIND)
    .describe('The kind of work. Only a worker that was started for this kind claims the step.'),
  parameters: z
    .record(z.string(), z.unknown())
    .optional()
    .describe('Any values, which are passed to the worker unchanged.'),
  timeout: durationSchema
    .optional()
    .describe('How long each attempt may run before it is stopped and fails. By default there is no limit.'),
  retries: z
    .int()
    .min(0)
    .max(MAX_RETRIES)
    .optional()
    .describe('How many more attempts the step gets after its first has failed. By default it runs at most once.'),
  backoff: durationSchema
    .optional()
    .describe(`The wait before the first retry, by default ${DEFAULT_BACKOFF}. It doubles with each retry, up to 5m.`),
  always: z
    .boolean()
    .optional()
    .describe('Run it even if an earlier step has failed, or the Operation is cancelled or deleted.'),
});

const spec = z.object({
  target: validated(z.string().min(1).max(253), FIXED).describe(
    'What the steps act on. In a namespace, one Operation at a time is active on a target.',
  ),
  steps: validated(z.array(step).min(1).max(MAX_STEPS), FIXED, {
    rule: 'self.all(a, self.exists_one(b, a.name == b.name))',
    message: 'must each have a name of their own',
  }).describe('The steps, which are carried out in order. If one fails, the Operation fails.'),
  whenBusy: z
    .enum(['Queue', 'Reject'])
    .default('Queue')
    .describe('What to do if the target is busy. Queue waits for it in order of creation, and Reject fails at once.'),
  startTimeout: durationSchema
    .default('1h')
    .describe('How long an open step may go unclaimed. Waiting for the target does not count.'),
  // A worker that cannot reach the cluster uses this value to stop in time. It cannot change, since
  // that worker would not learn of a shorter one.
  heartbeatTimeout: validated(durationSchema, FIXED)
    .default('3m')
    .describe('How long a worker may go without reporting before its step fails.'),
  cancel: z
    .boolean()
    .default(false)
    .describe('Set it to fail the Operation and stop its worker. Steps with always still run.'),
  ttlAfterFinished: durationSchema.default('240h').describe('How long a finished Operation is kept.'),
});

const stepStatus = z.object({
  name: z.string().max(63).describe("The step's name, as in spec.steps."),
  state: state.describe(
    'Pending until a worker claims the step, then Active until it succeeds or fails. A retry makes it Pending again.',
  ),
  openedAt: time.optional().describe('When the step became open for any worker of its kind to claim.'),
  offeredAt: time.optional().describe('In place of openedAt, if workers of version 0.1.0 must not claim the step.'),
  attempt: z.int().optional().describe('How often the step has been claimed.'),
  retryAt: time.optional().describe('When it opens again, after a failed attempt.'),
  lastFailure: z.string().max(STEP_MESSAGE_LENGTH).optional().describe('Why the last attempt that was retried failed.'),
  worker: z.string().max(253).optional().describe('The name of the worker that claimed it.'),
  claim: z
    .string()
    .max(64)
    .optional()
    .describe('A unique id of the claim, which tells apart two workers of the same name.'),
  startedAt: time.optional().describe('When it was claimed.'),
  heartbeatAt: time.optional().describe('When its worker last reported.'),
  finishedAt: time.optional().describe('When it succeeded or failed.'),
  exitCode: z.int().optional().describe("The exit code of the worker's command."),
  reason: z.string().max(63).optional().describe('Why it failed, in one word.'),
  message: z.string().max(STEP_MESSAGE_LENGTH).optional().describe('Why it failed, in a sentence.'),
  log: z
    .array(z.string().max(LINE_LENGTH))
    .max(LOG_LINES)
    .optional()
    .describe('The last lines that the worker logged.'),
  linesLogged: z.int().optional().describe('How many lines the attempt has logged in all.'),
  outputs: outputsSchema.optional().describe('What the step has saved, for later steps and its own retries.'),
});

const status = z.object({
  phase: state.describe('Pending while it waits for its target. Succeeded and Failed are final.'),
  ticket: z
    .string()
    .max(32)
    .describe('While the Operation is Pending, this orders it among those that were created in the same second.'),
  startedAt: time.describe('When the Operation locked its target.'),
  finishedAt: time.describe('When it succeeded or failed.'),
  steps: z.array(stepStatus).max(MAX_STEPS).describe('An entry for each of spec.steps, in order.'),
});

export type OperationSpec = z.output<typeof spec>;
export type OperationStatus = z.output<typeof status>;
export type StepSpec = z.output<typeof step>;
export type StepStatus = z.output<typeof stepStatus>;
export type OperationObject = Instance<OperationSpec, OperationStatus>;

/**
 * A validation rule: once `status.phase` is one of `verdicts`, neither it nor the given `fields` of
 * status can change. Other fields can, so the runtime can still write conditions. The rule belongs
 * on the root of the resource, where it also runs when the whole status is removed.
 */
export function finalVerdict(verdicts: string[], fields: string[]): Validation {
  const reached = `has(oldSelf.status) && has(oldSelf.status.phase) && oldSelf.status.phase in ${JSON.stringify(verdicts)}`;
  // This uses `has()` because the API server cannot bound the cost of a comparison of optional
  // fields (`self.?status`).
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
  selectableFields: ['.spec.target'],
  validations: [finalVerdict(['Succeeded', 'Failed'], ['finishedAt', 'steps'])],
});

/**
 * The permissions that a worker needs in its namespace. It patches the Operation itself only to
 * write the annotation that triggers a reconcile.
 */
export const WORKER_RULES: Rule[] = [
  { apiGroups: ['outrigger.dev'], resources: ['operations'], verbs: ['get', 'list', 'watch', 'patch'] },
  { apiGroups: ['outrigger.dev'], resources: ['operations/status'], verbs: ['patch'] },
];
