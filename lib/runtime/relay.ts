import type { SQSBatchResponse, SQSEvent, SQSRecord } from 'aws-lambda';
import { decodeMessage, type EventMessage, type Timer } from '../queue/message.ts';
import { timerQueues } from '../queue/names.ts';
import { type Refusals, requireAccepted } from '../queue/outbox.ts';
import { awaitBatchResponse, type RecordTask, rejectRecord } from './batch-response.ts';
import type { Deadline } from './deadline.ts';
import type { Environment } from './environment.ts';

interface Received<Message> {
  record: SQSRecord;
  message: Message;
}

/**
 * Handles a batch from the timer queue. A timer that is due goes to its work queue. SQS delays a
 * message by at most 15 minutes, so any other goes back to the timer queue for the rest of its
 * wait. No timer is released early. EventBridge's rules send to this queue too, and their events go
 * to the work queues at once.
 */
export function relayBatch(
  environment: Environment,
  event: SQSEvent,
  { send: signal }: Deadline,
): Promise<SQSBatchResponse> {
  const { settings, outbox, telemetry } = environment;
  const now = environment.now();
  const tasks: RecordTask[] = [];
  const due: Received<Timer>[] = [];
  const early: Received<Timer>[] = [];
  const events: Received<EventMessage & { reconciler: string }>[] = [];
  const listeners = settings.reconcilers.flatMap(({ name, awsEvents }) => (awsEvents ? [name] : []));

  for (const record of event.Records) {
    const message = decodeRelayed(record.body, environment);
    if (typeof message === 'string') {
      tasks.push(rejectRecord(environment, timerQueues(settings.name), record, message, signal));
    } else if (message.type === 'event') {
      const reconcilers = message.reconciler ? [message.reconciler] : listeners;
      events.push(...reconcilers.map((reconciler) => ({ record, message: { ...message, reconciler } })));
    } else (Date.parse(message.dueAt) <= now ? due : early).push({ record, message });
  }

  // The messages are sent together, but each record is acknowledged by the fate of its own.
  const forward = <Message>(received: Received<Message>[], send: (messages: Message[]) => Promise<Refusals>): void => {
    const sending = send(received.map(({ message }) => message));
    for (const [index, { record }] of received.entries()) {
      tasks.push({ records: [record], done: requireAccepted(sending.then((refusals) => [refusals[index]])) });
    }
  };
  forward(due, (timers) => outbox.release(timers, signal));
  forward(early, (timers) => outbox.delay(timers, now, signal));
  forward(events, (messages) => outbox.forward(messages, signal));
  telemetry.measure('TimersReleased', due.length);
  return awaitBatchResponse(environment, event.Records, tasks);
}

/** The timer or event in a message's body, or a sentence that says why it cannot be relayed. */
function decodeRelayed(body: string, { settings }: Environment): Timer | EventMessage | string {
  const message = decodeMessage(body);
  if (message.type === 'unreadable') return message.error;
  if (message.type === 'heartbeat' || (message.type === 'wake' && !message.dueAt)) {
    return 'Malformed timer: it must have the type "wake" and a dueAt.';
  }
  if (message.reconciler && !settings.reconcilers.some(({ name }) => name === message.reconciler)) {
    return `This deployment has no reconciler "${message.reconciler}". Add it and redrive.`;
  }
  return message as Timer | EventMessage;
}
