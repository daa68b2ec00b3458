// This folder is what can be done with a dead-letter queue. This file reads one, and takes chosen
// dead letters out of it, to redrive or to discard them. Reading needs a `hold` on the messages, and
// `summary` says what they mean. `redrive` has SQS move a whole queue, without reading it.
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../../api/errors.ts';
import { isFifo, type QueuePair } from '../names.ts';
import { BATCH_LIMIT, type Entry, type Sqs } from '../sqs.ts';
import { Hold } from './hold.ts';
import { type DeadLetterMessage, parseDeadLetter } from './summary.ts';

export interface ScanOptions {
  /** Ends the scan early. The messages that were read are released all the same. */
  signal?: AbortSignal | undefined;
  /** Called for each dead letter that is read. */
  onRead?: () => void;
  /** How long the messages stay hidden if this process dies during the scan. @default 30 */
  holdSeconds?: number;
}

export interface DeadLetterScan {
  /** The ARN of the dead-letter queue. */
  arn: string;
  /** Every dead letter that was read, whether or not it was taken. */
  deadLetters: DeadLetterMessage[];
  /**
   * How many SQS counted but did not return: behind another of their group, or held by another
   * reader.
   */
  unseen: number;
  /** How many could not be released, and stay hidden until their hold runs out. */
  unreleased: number;
}

export interface TakeOptions extends ScanOptions {
  wanted(deadLetter: DeadLetterMessage): boolean;
  /** Whether a dead letter that is taken goes back to its queue. Otherwise it is discarded. */
  redrive: boolean;
  /** Dead letters a second. @default as fast as SQS answers */
  rate?: number | undefined;
  /** Waits out the time that a batch takes at `rate`. @default a real timer */
  wait?: (ms: number, signal: AbortSignal | undefined) => Promise<void>;
  onTaken?: (count: number) => void;
}

export interface TakeResult extends DeadLetterScan {
  taken: DeadLetterMessage[];
  /** The error from SQS that ended the taking early, if there was one. */
  refusal: string | undefined;
}

type QueuesToScan = QueuePair & { reconciler?: string };

/** Reads every dead letter that SQS will return, and leaves them all in the queue. */
export function listDeadLetters(sqs: Sqs, queues: QueuesToScan, options: ScanOptions = {}): Promise<DeadLetterScan> {
  return scan(sqs, queues, options, (read) => read());
}

/**
 * Redrives or discards the wanted dead letters. Guarantees that no other is deleted, and that in a
 * redrive one is deleted only after SQS has accepted its copy. The others are never moved or
 * rewritten, so a wanted one that is behind one of them in its FIFO group cannot be reached.
 */
export async function takeDeadLetters(sqs: Sqs, queues: QueuesToScan, options: TakeOptions): Promise<TakeResult> {
  const { wanted, redrive, rate = Infinity, signal, onTaken, wait = waitUnlessAborted } = options;
  const startedAt = Date.now();
  const taken: DeadLetterMessage[] = [];
  let refusal: string | undefined;
  const batchSize = Math.min(rate, BATCH_LIMIT);

  const takeAll = async (deadLetters: DeadLetterMessage[], hold: Hold): Promise<void> => {
    for (let from = 0; from < deadLetters.length && !refusal && !signal?.aborted; from += batchSize) {
      const batch = deadLetters.slice(from, from + batchSize);
      const paced = wait((batch.length / rate) * 1000, signal);
      const sendErrors = redrive ? await sqs.send(queues.queue, batch.map(copyOf)) : [];
      const sent = batch.filter((_, index) => !sendErrors[index]);
      const deleteErrors = await hold.delete(sent.map(({ message }) => message));
      const deleted = sent.filter((_, index) => !deleteErrors[index]);
      taken.push(...deleted);
      refusal = [...sendErrors, ...deleteErrors].find(Boolean);
      onTaken?.(deleted.length);
      await paced;
    }
  };

  const scanned = await scan(sqs, queues, options, async (read, hold) => {
    let chosen = (await read()).filter(wanted);
    while (chosen.length > 0) {
      await takeAll(chosen, hold);
      if (refusal) return;
      // Deleting a dead letter uncovers the next one of its group. One that was sent after we
      // started is a redriven message that has failed again, and taking it too would never end.
      const uncovered = await read().catch((error: unknown) => {
        refusal = `Could not read the rest of the queue: ${messageOf(error)}`;
        return [];
      });
      chosen = uncovered.filter((deadLetter) => deadLetter.sentAt <= startedAt && wanted(deadLetter));
    }
  });
  return { ...scanned, taken, refusal };
}

/**
 * Runs `act` with a hold on the dead-letter queue, and releases the hold however that ends. `read`
 * returns the dead letters that have become visible since it was last called.
 */
async function scan(
  sqs: Sqs,
  queues: QueuesToScan,
  { signal, onRead, holdSeconds }: ScanOptions,
  act: (read: () => Promise<DeadLetterMessage[]>, hold: Hold) => Promise<unknown>,
): Promise<DeadLetterScan> {
  // The count is approximate, so it never decides when to stop reading.
  const { arn, visible, inFlight } = await sqs.readState(queues.deadLetters);
  const deadLetters: DeadLetterMessage[] = [];
  const hold = new Hold(sqs, queues.deadLetters, holdSeconds);
  const read = async (): Promise<DeadLetterMessage[]> => {
    const before = deadLetters.length;
    await hold.receiveAll((message) => {
      deadLetters.push(parseDeadLetter(message, queues));
      onRead?.();
    }, signal);
    return deadLetters.slice(before);
  };
  let unreleased: number;
  try {
    await act(read, hold);
  } finally {
    unreleased = await hold.release();
  }
  return { arn, deadLetters, unseen: Math.max(visible + inFlight - deadLetters.length, 0), unreleased };
}

function waitUnlessAborted(ms: number, signal: AbortSignal | undefined): Promise<void> {
  return sleep(ms, undefined, { signal }).catch(() => {});
}

/** The copy keeps its FIFO group, so that it cannot run beside another reconcile of its object. */
function copyOf({ queue, message: { Body, Attributes, MessageAttributes } }: DeadLetterMessage): Entry {
  const fifo = { MessageGroupId: Attributes?.MessageGroupId, MessageDeduplicationId: randomUUID() };
  return { MessageBody: Body, MessageAttributes, ...(isFifo(queue) && fifo) };
}
