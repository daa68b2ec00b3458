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

/** A routine timer is not put off once it is this late. SQS merges equal timers for five minutes. */
const MOST_LATE_MS = 120_000;
/** It is put off for as long as it is late already, but for at least this. */
const LEAST_PUT_OFF_MS = 3000;

/**
 * Handles a batch from the timer queue. A timer that is due goes to its work queue. SQS delays a
 * message by at most 15 minutes, so any other goes back to the timer queue for the rest of its
 * wait. No timer is released early. EventBridge's rules send to this queue too, and their events go
 * to the work queues at once.
 *
 * A routine timer yields while its work queue is backed up, so that changes do not wait behind it.
 */
export async function relayBatch(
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
  const lateMs = ({ dueAt }: Timer): number => now - Date.parse(dueAt);
  const { routine = [], urgent = [] } = Object.groupBy(due, ({ message }) =>
    message.routine && lateMs(message) < MOST_LATE_MS ? 'routine' : 'urgent',
  );
  const backedUp = await findBackedUp(environment, new Set(routine.map(({ message }) => message.reconciler)));
  const { yielding = [], going = [] } = Object.groupBy(routine, ({ message }) =>
    backedUp.has(message.reconciler) ? 'yielding' : 'going',
  );
  forward([...urgent, ...going], (timers) => outbox.release(timers, signal));
  forward(yielding, (timers) => outbox.putOff(timers, (timer) => Math.max(lateMs(timer), LEAST_PUT_OFF_MS), signal));
  forward(early, (timers) => outbox.delay(timers, now, signal));
  forward(events, (messages) => outbox.forward(messages, signal));
  telemetry.measure('TimersReleased', due.length - yielding.length);
  return awaitBatchResponse(environment, event.Records, tasks);
}

/** The reconcilers for which more is waiting than their function can take at once. */
async function findBackedUp({ readLoad }: Environment, reconcilers: Iterable<string>): Promise<Set<string>> {
  const found = new Set<string>();
  await Promise.all(
    [...reconcilers].map(async (reconciler) => {
      const load = await readLoad?.(reconciler).catch(() => undefined);
      if (load && load.waiting >= load.capacity) found.add(reconciler);
    }),
  );
  return found;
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
