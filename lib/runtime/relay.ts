import type { SQSBatchResponse, SQSEvent, SQSRecord } from 'aws-lambda';
import { decodeMessage, type Timer } from '../queue/message.ts';
import { timerQueues } from '../queue/names.ts';
import { type Refusals, requireAccepted } from '../queue/outbox.ts';
import { awaitBatchResponse, type RecordTask, rejectRecord } from './batch-response.ts';
import type { Deadline } from './deadline.ts';
import type { Environment } from './environment.ts';

interface ReceivedTimer {
  record: SQSRecord;
  timer: Timer;
}

/**
 * Handles a batch from the timer queue. A timer that is due goes to its work queue. SQS delays a
 * message by at most 15 minutes, so any other goes back to the timer queue for the rest of its
 * wait. No timer is released early.
 */
export function relayBatch(
  environment: Environment,
  event: SQSEvent,
  { send: signal }: Deadline,
): Promise<SQSBatchResponse> {
  const { settings, outbox, telemetry } = environment;
  const now = environment.now();
  const tasks: RecordTask[] = [];
  const due: ReceivedTimer[] = [];
  const early: ReceivedTimer[] = [];

  for (const record of event.Records) {
    const timer = decodeTimer(record.body, environment);
    if (typeof timer === 'string')
      tasks.push(rejectRecord(environment, timerQueues(settings.name), record, timer, signal));
    else (Date.parse(timer.dueAt) <= now ? due : early).push({ record, timer });
  }

  // The timers are sent together, but each record is acknowledged by the fate of its own timer.
  const forward = (received: ReceivedTimer[], send: (timers: Timer[]) => Promise<Refusals>): void => {
    const sending = send(received.map(({ timer }) => timer));
    for (const [index, { record }] of received.entries()) {
      tasks.push({ records: [record], done: requireAccepted(sending.then((refusals) => [refusals[index]])) });
    }
  };
  forward(due, (timers) => outbox.release(timers, signal));
  forward(early, (timers) => outbox.delay(timers, now, signal));
  telemetry.measure('TimersReleased', due.length);
  return awaitBatchResponse(environment, event.Records, tasks);
}

/** The timer in a message's body, or a sentence that says why it cannot be used as one. */
function decodeTimer(body: string, { settings }: Environment): Timer | string {
  const message = decodeMessage(body);
  if (message.type === 'unreadable') return message.error;
  if (message.type !== 'wake' || !message.dueAt) return 'Malformed timer: it must have the type "wake" and a dueAt.';
  if (settings.reconcilers.some(({ name }) => name === message.reconciler)) return { ...message, dueAt: message.dueAt };
  return `This deployment has no reconciler "${message.reconciler}". Add it and redrive.`;
}
