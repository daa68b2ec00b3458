import { randomUUID } from 'node:crypto';
import { MESSAGE_LIMIT } from '../api/conditions.ts';
import { digest } from '../api/key.ts';
import { bounded } from '../api/values/text.ts';
import { groupIdOf, requestKeyText } from '../core/key.ts';
import type { Notice } from '../core/notices/notice.ts';
import type { EventMessage, GateMessage, Heartbeat, ReconcileRequest, Timer } from './message.ts';
import {
  digestQueue,
  gatesQueue,
  isFifo,
  noticeQueue,
  type QueuePair,
  sweepQueue,
  timerQueues,
  workQueues,
} from './names.ts';
import type { Entry, Transport } from './sqs.ts';
import type { SweepRemainder } from './sweep-remainder.ts';

/** SQS did not accept a message. The message or event that led to the send must not be acknowledged. */
export class SendError extends Error {
  override readonly name = 'SendError';
}

/**
 * A message that cannot be handled. Its body is dead-lettered unchanged, so a later release can
 * read it.
 */
export interface RejectedMessage {
  body: string;
  groupId: string | undefined;
  error: string;
  since: string;
}

/** For each message of a send, in order: why it was not accepted, or undefined if it was. */
export type Refusals = (string | undefined)[];

const MAX_DELAY_SECONDS = 900;

type AddressedEvent = EventMessage & { reconciler: string };

/**
 * Sends each kind of message to the right queue, with the group, deduplication id and delay that it
 * needs. No method rejects: each resolves to `Refusals`, which `requireAccepted` turns into an
 * error.
 */
export class Outbox {
  readonly #transport: Transport;
  readonly #deployment: string;

  constructor(transport: Transport, deployment: string) {
    this.#transport = transport;
    this.#deployment = deployment;
  }

  /**
   * Sends requests to their work queues now. The deduplication id is random: with one made from the
   * key or the body, SQS would drop a second change to the same object for five minutes.
   */
  enqueue(requests: readonly ReconcileRequest[], signal?: AbortSignal): Promise<Refusals> {
    return this.#toWorkQueues(requests, (request) => fifoEntry(request, groupIdOf(request), randomUUID()), signal);
  }

  /**
   * Sends timers that are due to their work queues. SQS merges those for the same object, time, retry
   * and lost write. A poll does not stand in for any other timer, since it may look at less.
   */
  release(timers: readonly ReconcileRequest[], signal?: AbortSignal): Promise<Refusals> {
    const idOf = (timer: ReconcileRequest): string =>
      digest([requestKeyText(timer), timer.dueAt, timer.nextAt ?? timer.seen].join(' ') + (timer.poll ? ' poll' : ''));
    return this.#toWorkQueues(timers, (timer) => fifoEntry(timer, groupIdOf(timer), idOf(timer)), signal);
  }

  /** Sends timers to the timer queue, delayed for as long as SQS allows. The relay sees to the rest. */
  delay(timers: readonly Timer[], now: number, signal?: AbortSignal): Promise<Refusals> {
    return this.putOff(timers, ({ dueAt }) => Date.parse(dueAt) - now, signal);
  }

  /** Like `delay`, for any time. The timers keep their `dueAt`, by which SQS merges them. */
  putOff(timers: readonly Timer[], delayMsOf: (timer: Timer) => number, signal?: AbortSignal): Promise<Refusals> {
    const entries = timers.map((timer) => ({
      MessageBody: bodyOf(timer),
      DelaySeconds: delaySecondsOf(delayMsOf(timer)),
    }));
    return this.#transport.send(timerQueues(this.#deployment).queue, entries, signal);
  }

  /** Sends events to the timer queue, as EventBridge's rules do. */
  emit(events: readonly EventMessage[], signal?: AbortSignal): Promise<Refusals> {
    const entries = events.map((event) => ({ MessageBody: bodyOf(event) }));
    return this.#transport.send(timerQueues(this.#deployment).queue, entries, signal);
  }

  /**
   * Sends events on to their work queues. They share one group, so that a burst occupies one
   * invocation at a time, and leaves the others to the objects.
   */
  forward(events: readonly AddressedEvent[], signal?: AbortSignal): Promise<Refusals> {
    return this.#toWorkQueues(events, (event) => fifoEntry(event, 'aws-events', randomUUID()), signal);
  }

  /**
   * A dead letter keeps its object's group, so that a redrive cannot run beside another reconcile
   * of it.
   */
  deadLetter(request: ReconcileRequest, signal?: AbortSignal): Promise<Refusals> {
    const { deadLetters } = workQueues(this.#deployment, request.reconciler);
    return this.#transport.send(deadLetters, [fifoEntry(request, groupIdOf(request), randomUUID())], signal);
  }

  /** Dead-letters a message that cannot be handled, with the reason in its attributes. */
  reject(
    { deadLetters }: QueuePair,
    { body, groupId, error, since }: RejectedMessage,
    signal?: AbortSignal,
  ): Promise<Refusals> {
    const entry: Entry = {
      MessageBody: body,
      MessageAttributes: {
        error: { DataType: 'String', StringValue: bounded(error, MESSAGE_LIMIT) },
        since: { DataType: 'String', StringValue: since },
      },
      ...(isFifo(deadLetters) && { MessageGroupId: groupId ?? digest(body), MessageDeduplicationId: randomUUID() }),
    };
    return this.#transport.send(deadLetters, [entry], signal);
  }

  /** A heartbeat goes through a work queue, so that its arrival tests the path that changes take. */
  heartbeat(reconciler: string, heartbeat: Heartbeat, signal?: AbortSignal): Promise<Refusals> {
    const entry = fifoEntry(heartbeat, `heartbeat-${heartbeat.cluster}`, randomUUID());
    return this.#transport.send(workQueues(this.#deployment, reconciler).queue, [entry], signal);
  }

  /** Has another invocation go on with a sweep. */
  continueSweep(remainder: SweepRemainder, signal?: AbortSignal): Promise<Refusals> {
    return this.#transport.send(sweepQueue(this.#deployment), [{ MessageBody: JSON.stringify(remainder) }], signal);
  }

  /** Has the alarms read after `delayMs`. */
  askAboutAlarms(message: GateMessage, delayMs: number, signal?: AbortSignal): Promise<Refusals> {
    const entry = { MessageBody: bodyOf(message), DelaySeconds: delaySecondsOf(delayMs) };
    return this.#transport.send(gatesQueue(this.#deployment), [entry], signal);
  }

  /** Sends notices on their way to EventBridge. */
  announce(notices: readonly Notice[], signal?: AbortSignal): Promise<Refusals> {
    const entries = notices.map((notice) => ({ MessageBody: bodyOf(notice) }));
    return this.#transport.send(noticeQueue(this.#deployment), entries, signal);
  }

  /** Leaves notices, or the digest's own records, for the next digest. */
  keepForDigest(messages: readonly object[], signal?: AbortSignal): Promise<Refusals> {
    const entries = messages.map((message) => ({ MessageBody: bodyOf(message) }));
    return this.#transport.send(digestQueue(this.#deployment), entries, signal);
  }

  async #toWorkQueues<Sent extends { reconciler: string }>(
    messages: readonly Sent[],
    entryOf: (message: Sent) => Entry,
    signal: AbortSignal | undefined,
  ): Promise<Refusals> {
    const refusals: Refusals = messages.map(() => undefined);
    const byReconciler = Map.groupBy(messages.entries(), ([, message]) => message.reconciler);
    await Promise.all(
      [...byReconciler].map(async ([reconciler, members]) => {
        const entries = members.map(([, message]) => entryOf(message));
        const answers = await this.#transport.send(workQueues(this.#deployment, reconciler).queue, entries, signal);
        for (const [position, [index]] of members.entries()) refusals[index] = answers[position];
      }),
    );
    return refusals;
  }
}

/** Throws `SendError` unless SQS accepted every message. */
export async function requireAccepted(sending: Promise<Refusals>): Promise<void> {
  const refusal = (await sending).find(Boolean);
  if (refusal) throw new SendError(refusal);
}

function delaySecondsOf(ms: number): number {
  return Math.min(Math.max(Math.ceil(ms / 1000), 0), MAX_DELAY_SECONDS);
}

function fifoEntry(message: object, groupId: string, deduplicationId: string): Entry {
  return { MessageBody: bodyOf(message), MessageGroupId: groupId, MessageDeduplicationId: deduplicationId };
}

/**
 * A message as JSON, whatever text an event or an error has put in it. SQS refuses U+FFFE and U+FFFF, and
 * the embedded SQS also refuses anything beyond them, such as an emoji. Those are written as escapes.
 */
function bodyOf(message: object): string {
  return JSON.stringify(message).replace(
    /[\ud800-\udfff\ufffe\uffff]/g,
    (unit) => `\\u${unit.charCodeAt(0).toString(16)}`,
  );
}
