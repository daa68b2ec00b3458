// A stage as the spec sets it and as status reports it. Status also carries a stage's progress from
// one reconcile to the next. Losing that only makes a stage soak again.
import * as z from 'zod';
import { alarmStateSchema } from '../../../api/alarms.ts';
import { DNS_LABEL, durationSchema } from '../../../api/index.ts';
import { clusterNamesSchema, clusterSelectorSchema, stageMaxUnavailableSchema } from '../cluster-match.ts';

const time = z.string().meta({ format: 'date-time' });

const stageSchema = z.object({
  name: z.string().max(63).regex(DNS_LABEL).describe('Its name, by which it is approved.'),
  clusters: clusterNamesSchema.optional().describe('Its clusters, in the order in which they are updated.'),
  clusterSelector: clusterSelectorSchema
    .optional()
    .describe('Or their labels. With both, a cluster must match both. With neither, every cluster matches.'),
  maxUnavailable: stageMaxUnavailableSchema
    .optional()
    .describe("How many of its clusters change in one step. The default is the rollout's."),
  approval: z
    .enum(['Automatic', 'Manual'])
    .optional()
    .describe('With Manual, each revision waits here for outrigger approve. The default is Automatic.'),
  soak: durationSchema.optional().describe('How long all its clusters must stay ready before the rollout goes on.'),
  alarms: z
    .array(z.string().min(1).max(255))
    .max(20)
    .optional()
    .describe('The names of CloudWatch alarms that must stay quiet while it rolls out and soaks.'),
});

export const stagesSchema = z
  .array(stageSchema)
  .max(20)
  .refine((stages) => new Set(stages.map(({ name }) => name)).size === stages.length, 'two stages have the same name')
  .meta({
    'x-kubernetes-validations': [
      { rule: 'self.all(a, self.exists_one(b, a.name == b.name))', message: 'two stages have the same name' },
    ],
  });

export const stageStatusSchema = z.object({
  name: z.string().describe('The name of the stage, or (rest) for the clusters that are in none.'),
  phase: z
    .enum([
      'Pending',
      'AwaitingApproval',
      'RollingOut',
      'Soaking',
      'WaitingForAlarms',
      'Halted',
      'RolledBack',
      'Suspended',
      'Done',
    ])
    .describe('Where it stands.'),
  clusters: z.int().describe('How many clusters it has, apart from those that are held.'),
  ready: z.int().describe('How many of them are ready at the present template.'),
  message: z.string().optional().describe('What it waits for.'),
  until: time.optional().describe('When its soak ends, unless something goes wrong.'),
  startedAt: time.optional().describe('When the revision reached it.'),
  readySince: time.optional().describe('Since when all its clusters have been ready, and its alarms quiet.'),
  firedAt: time.optional().describe('When one of its alarms last began to fire.'),
  record: z
    .object({
      revision: z.string().describe("A hash of the binding's uid and the revision that this is about."),
      members: z.string().describe('A hash of its clusters.'),
      passed: z.string().optional().describe('A hash of the soak and the alarms, once it has passed them.'),
    })
    .describe('What the times above hold for.'),
});

const topic = {
  scope: z.string().describe('A hash of the revision, the stage and its alarms.'),
  purpose: z.string().describe('The step of the rollout that it is for.'),
};

export const alarmsStatusSchema = z.object({
  reading: z
    .object({
      ...topic,
      readAt: time.describe('When they were read.'),
      states: z.array(alarmStateSchema).describe('The state of each.'),
    })
    .optional()
    .describe('The last answer. It is renewed when something changes, and at least every 15 minutes.'),
  question: z
    .object({
      ...topic,
      id: z.string().describe('A hash of what was asked.'),
      names: z.array(z.string()).describe('The alarms.'),
      tokenHash: z.string().describe('A hash of the secret that the answer must repeat.'),
      answerAt: time.describe('When the answer is due at the latest.'),
    })
    .optional()
    .describe('The question that is still open.'),
});

export type StageSpec = z.output<typeof stageSchema>;
export type StageStatus = z.output<typeof stageStatusSchema>;
export type AlarmsStatus = z.output<typeof alarmsStatusSchema>;
export type AlarmReading = NonNullable<AlarmsStatus['reading']>;
