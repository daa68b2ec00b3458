import type { SQSBatchResponse, SQSEvent, SQSRecord } from 'aws-lambda';
import { decodeMessage, type Timer } from '../queue/message.ts';
import { timerQueues } from '../queue/names.ts';
import { type Refusals, requireAccepted } from '../queue/outbox.ts';
import { awaitBatchResponse, type RecordTask, rejectRecord } from './batch-response.ts';
import type { Deadline } from './deadline.ts';
import type { Environment } from './environment.ts';

interface Received {
  record: SQSRecord;
  timer: Timer;
}

/** Handles a batch from the timer queue: what is due goes to its work queue, and the rest waits on. Never fires early. */
export function relayBatch(
  environment: Environment,
  event: SQSEvent,
  { send: signal }: Deadline,
): Promise<SQSBatchResponse> {
  const { settings, outbox, telemetry } = environment;
  const now = environment.now();
  const tasks: RecordTask[] = [];
  const due: Received[] = [];
  const early: Received[] = [];

  for (const record of event.Records) {
    const timer = timerIn(record.body, environment);
    if (typeof timer === 'string')
      tasks.push(rejectRecord(environment, timerQueues(settings.name), record, timer, signal));
    else (Date.parse(timer.dueAt) <= now ? due : early).push({ record, timer });
  }

  const pass = (received: Received[], send: (timers: Timer[]) => Promise<Refusals>): void => {
    const sending = send(received.map(({ timer }) => timer));
    for (const [index, { record }] of received.entries()) {
      tasks.push({ records: [record], done: requireAccepted(sending.then((refusals) => [refusals[index]])) });
    }
  };
  pass(due, (timers) => outbox.release(timers, signal));
  pass(early, (timers) => outbox.delay(timers, now, signal));
  telemetry.measure('TimersReleased', due.length);
  return awaitBatchResponse(environment, event.Records, tasks);
}

/** The timer, or why the message is none. */
function timerIn(body: string, { settings }: Environment): Timer | string {
  const message = decodeMessage(body);
  if (message.type === 'unreadable') return message.error;
  if (message.type !== 'wake' || !message.dueAt) return 'Malformed timer: it must be a wake with a dueAt.';
  if (settings.reconcilers.some(({ name }) => name === message.reconciler)) return { ...message, dueAt: message.dueAt };
  return `This deployment has no reconciler "${message.reconciler}". Add it and redrive.`;
}
