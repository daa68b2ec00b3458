import { randomUUID } from 'node:crypto';
import { MESSAGE_LIMIT } from '../api/conditions.ts';
import { digest, keyText } from '../api/key.ts';
import { bounded } from '../api/values/text.ts';
import { groupIdOf } from '../core/key.ts';
import type { Heartbeat, ReconcileRequest, Timer } from './message.ts';
import { isFifo, type QueuePair, timerQueues, workQueues } from './names.ts';
import type { Entry, Transport } from './sqs.ts';

/** SQS did not accept a message. What caused the send must not be acknowledged. */
export class SendError extends Error {
  override readonly name = 'SendError';
}

/** A message that cannot be handled. It is dead-lettered as it came, so that a later release can still read it. */
export interface Rejected {
  body: string;
  groupId: string | undefined;
  error: string;
  since: string;
}

/** Why each message of a send was not accepted, or undefined where it was. */
export type Refusals = (string | undefined)[];

const MAX_DELAY_SECONDS = 900;

/** Every way in which a message enters a deployment's queues, with the ids and delays that each way needs. */
export class Outbox {
  readonly #transport: Transport;
  readonly #deployment: string;

  constructor(transport: Transport, deployment: string) {
    this.#transport = transport;
    this.#deployment = deployment;
  }

  /** To the work queues, now. An id made from the key or the content would swallow a second change for five minutes. */
  enqueue(wakes: readonly ReconcileRequest[], signal?: AbortSignal): Promise<Refusals> {
    return this.#toWorkQueues(wakes, () => randomUUID(), signal);
  }

  /** Timers that have come due, to the work queues. Those for the same object and moment become one. */
  release(timers: readonly ReconcileRequest[], signal?: AbortSignal): Promise<Refusals> {
    return this.#toWorkQueues(timers, (timer) => digest(`${keyText(timer)} ${timer.dueAt} ${timer.nextAt}`), signal);
  }

  /** To the timer queue, for as much of the wait as SQS allows. The relay sends each on for the rest. */
  delay(timers: readonly Timer[], now: number, signal?: AbortSignal): Promise<Refusals> {
    const entries = timers.map((timer) => ({
      MessageBody: JSON.stringify(timer),
      DelaySeconds: Math.min(Math.max(Math.ceil((Date.parse(timer.dueAt) - now) / 1000), 0), MAX_DELAY_SECONDS),
    }));
    return this.#transport.send(timerQueues(this.#deployment).queue, entries, signal);
  }

  /** A letter keeps its object's group, so that a redrive cannot run beside another reconcile of it. */
  deadLetter(letter: ReconcileRequest, signal?: AbortSignal): Promise<Refusals> {
    const { deadLetters } = workQueues(this.#deployment, letter.reconciler);
    return this.#transport.send(deadLetters, [fifoEntry(letter, groupIdOf(letter), randomUUID())], signal);
  }

  reject(
    { deadLetters }: QueuePair,
    { body, groupId, error, since }: Rejected,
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

  /** Through a work queue, so that its arrival proves the whole way from the cluster to a function. */
  heartbeat(reconciler: string, heartbeat: Heartbeat, signal?: AbortSignal): Promise<Refusals> {
    const entry = fifoEntry(heartbeat, `heartbeat-${heartbeat.cluster}`, randomUUID());
    return this.#transport.send(workQueues(this.#deployment, reconciler).queue, [entry], signal);
  }

  async #toWorkQueues(
    wakes: readonly ReconcileRequest[],
    idOf: (wake: ReconcileRequest) => string,
    signal: AbortSignal | undefined,
  ): Promise<Refusals> {
    const refusals: Refusals = wakes.map(() => undefined);
    const byReconciler = Map.groupBy(wakes.entries(), ([, wake]) => wake.reconciler);
    await Promise.all(
      [...byReconciler].map(async ([reconciler, members]) => {
        const entries = members.map(([, wake]) => fifoEntry(wake, groupIdOf(wake), idOf(wake)));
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

function fifoEntry(message: object, groupId: string, deduplicationId: string): Entry {
  return { MessageBody: JSON.stringify(message), MessageGroupId: groupId, MessageDeduplicationId: deduplicationId };
}
