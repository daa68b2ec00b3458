// This folder reads the CloudWatch alarms that gate rollouts, in a function that is never in a VPC.
// This file takes questions from the gates' queue, and `cloudwatch.ts` makes the calls.
//
// While the alarms stay as the binding knows them, the question goes back to the queue, until the time
// at which it wants an answer anyway. So a soak of an hour does not cost the hub a request per reading.
import type { SQSBatchResponse, SQSEvent, SQSRecord } from 'aws-lambda';
import { type AlarmState, fingerprintOfAlarms } from '../../api/alarms.ts';
import { gateMessageSchema } from '../../queue/message.ts';
import { requireAccepted } from '../../queue/outbox.ts';
import { awaitBatchResponse } from '../batch-response.ts';
import type { Deadline } from '../deadline.ts';
import type { Environment } from '../environment.ts';
import { sendAlarmQuestion } from '../reconcile/alarm-reader.ts';
import type { CloudWatchAlarms } from './cloudwatch.ts';

export function answerAlarmQuestions(
  environment: Environment,
  cloudWatch: CloudWatchAlarms,
  { Records }: SQSEvent,
  deadline: Deadline,
): Promise<SQSBatchResponse> {
  const { settings, outbox, now } = environment;
  const prefixes = settings.rolloutAlarms?.prefixes ?? [];

  const answer = async ({ body }: SQSRecord): Promise<void> => {
    const message = gateMessageSchema.parse(JSON.parse(body));
    const { token, names, since, answerAt, known } = message.question;
    // The time is taken first, so that the answer vouches for no moment that it has not seen.
    const readAt = now();
    const allowed = names.filter((name) => prefixes.some((prefix) => name.startsWith(prefix)));
    const found = await cloudWatch.read(allowed, new Date(since), deadline.work);
    const alarms = names.map((name) => found.find((each) => each.name === name) ?? notAllowed(name, prefixes));
    if (readAt < Date.parse(answerAt) && fingerprintOfAlarms(alarms) === known)
      return sendAlarmQuestion(environment, message, deadline.send);
    const reply = { ...message.reply, alarms: { token, readAt: new Date(readAt).toISOString(), alarms } };
    await requireAccepted(outbox.enqueue([reply], deadline.send));
  };
  const tasks = Records.map((record) => ({ records: [record], done: answer(record) }));
  return awaitBatchResponse(environment, Records, tasks);
}

function notAllowed(name: string, prefixes: readonly string[]): AlarmState {
  const allowed = prefixes.map((prefix) => JSON.stringify(prefix)).join(' or ');
  const error = `the config allows only names that begin with ${allowed}. Correct the name, or add to rolloutAlarms.prefixes and deploy.`;
  return { name, state: 'Unreadable', error };
}
