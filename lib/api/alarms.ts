// How the reconciler of ResourceBindings reads CloudWatch alarms. It may run in a VPC that has no
// route to CloudWatch, so it sends a question through SQS to a function outside, and the answer comes
// back with a reconcile request. These types are also the format of those messages. They are not public.
import * as z from 'zod';

export const alarmStateSchema = z.object({
  name: z.string().describe('The name of the alarm.'),
  state: z.enum(['Quiet', 'Firing', 'Missing', 'Unreadable']).describe('An alarm with insufficient data is quiet.'),
  firedAt: z.string().optional().describe('When it last began to fire, if it is firing or has fired during the stage.'),
  error: z.string().optional().describe('Why it cannot be read.'),
});

export type AlarmState = z.output<typeof alarmStateSchema>;

export const alarmQuestionSchema = z.object({
  /** A secret that the answer repeats. Forwarders can send to a work queue too, and must not open a gate. */
  token: z.string().max(64),
  names: z.array(z.string()).min(1).max(100),
  /** An alarm that has fired since this time has a `firedAt`, even if it is quiet again. */
  since: z.iso.datetime(),
  /** The answer comes at this time, or as soon as the alarms are no longer as in `known`. */
  answerAt: z.iso.datetime(),
  /** From `fingerprintOfAlarms`. */
  known: z.string().optional(),
});

export type AlarmQuestion = z.output<typeof alarmQuestionSchema>;

export const alarmAnswerSchema = z.object({
  token: z.string(),
  readAt: z.iso.datetime(),
  alarms: z.array(alarmStateSchema),
});

export type AlarmAnswer = z.output<typeof alarmAnswerSchema>;

export interface AlarmReader {
  /** The answers that came with this reconcile. Any may be late, repeated or forged, and one may never come. */
  answers: readonly AlarmAnswer[];
  ask(question: AlarmQuestion): Promise<void>;
}

/** It leaves out the wording of errors, which can differ with every call. */
export function fingerprintOfAlarms(alarms: readonly AlarmState[]): string {
  return alarms.map(({ state, firedAt = '' }) => state + firedAt).join();
}
