// Reading a dead-letter queue, and taking chosen letters out of it.
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../../api/errors.ts';
import { isFifo, type QueuePair } from '../names.ts';
import { BATCH_LIMIT, type Entry, type Sqs } from '../sqs.ts';
import { Hold } from './hold.ts';
import { type DeadLetterMessage, parseDeadLetter } from './summary.ts';

export interface VisitOptions {
  /** Ends the visit early. What is held is released all the same. */
  signal?: AbortSignal | undefined;
  /** Called for each letter that is read. */
  onRead?: () => void;
  /** @default 30 */
  holdSeconds?: number;
}

export interface DeadLetterScan {
  /** Of the dead-letter queue. */
  arn: string;
  /** All that were read, chosen or not. */
  letters: DeadLetterMessage[];
  /** Letters that SQS counted but did not show: behind another of their group, or held by another reader. */
  unseen: number;
  /** Letters that could not be released, and stay hidden until their hold runs out. */
  unreleased: number;
}

export interface TakeOptions extends VisitOptions {
  wanted(letter: DeadLetterMessage): boolean;
  /** Whether a letter goes back to its queue, or nowhere. */
  redrive: boolean;
  /** Letters a second. @default as fast as SQS answers */
  rate?: number | undefined;
  onTaken?: (count: number) => void;
}

export interface TakeResult extends DeadLetterScan {
  taken: DeadLetterMessage[];
  /** Why the taking stopped short. */
  refusal: string | undefined;
}

type OwnLane = QueuePair & { reconciler?: string };

/** Reads every letter that SQS will show, and leaves them all in the queue. */
export function listDeadLetters(sqs: Sqs, lane: OwnLane, options: VisitOptions = {}): Promise<DeadLetterScan> {
  return visit(sqs, lane, options, (read) => read());
}

/**
 * Guarantees that only wanted letters are deleted, and in a redrive only once SQS has accepted their copy. The others
 * are never moved or rewritten, so a wanted letter behind one of them in its group stays unseen.
 */
export async function takeDeadLetters(sqs: Sqs, lane: OwnLane, options: TakeOptions): Promise<TakeResult> {
  const { wanted, redrive, rate = Infinity, signal, onTaken } = options;
  const startedAt = Date.now();
  const taken: DeadLetterMessage[] = [];
  let refusal: string | undefined;
  const size = Math.min(rate, BATCH_LIMIT);

  const takeAll = async (letters: DeadLetterMessage[], hold: Hold): Promise<void> => {
    for (let from = 0; from < letters.length && !refusal && !signal?.aborted; from += size) {
      const batch = letters.slice(from, from + size);
      const paced = sleep((batch.length / rate) * 1000, undefined, { signal }).catch(() => {});
      const unsent = redrive ? await sqs.send(lane.queue, batch.map(copyOf)) : [];
      const sent = batch.filter((_, index) => !unsent[index]);
      const undeleted = await hold.delete(sent.map(({ message }) => message));
      const gone = sent.filter((_, index) => !undeleted[index]);
      taken.push(...gone);
      refusal = [...unsent, ...undeleted].find(Boolean);
      onTaken?.(gone.length);
      await paced;
    }
  };

  const visited = await visit(sqs, lane, options, async (read, hold) => {
    let letters = (await read()).filter(wanted);
    while (letters.length > 0) {
      await takeAll(letters, hold);
      if (refusal) return;
      // Deleting a letter uncovers the next of its group. A newer one has failed again since, and must not go round.
      const uncovered = await read().catch((error: unknown) => {
        refusal = `Could not read on: ${messageOf(error)}`;
        return [];
      });
      letters = uncovered.filter((letter) => letter.sentAt <= startedAt && wanted(letter));
    }
  });
  return { ...visited, taken, refusal };
}

/** `read` returns the letters that have come into view since it was last called. */
async function visit(
  sqs: Sqs,
  lane: OwnLane,
  { signal, onRead, holdSeconds }: VisitOptions,
  act: (read: () => Promise<DeadLetterMessage[]>, hold: Hold) => Promise<unknown>,
): Promise<DeadLetterScan> {
  // The count is approximate, so it never decides when to stop reading.
  const { arn, visible, inFlight } = await sqs.state(lane.deadLetters);
  const letters: DeadLetterMessage[] = [];
  const hold = new Hold(sqs, lane.deadLetters, holdSeconds);
  const read = async (): Promise<DeadLetterMessage[]> => {
    const before = letters.length;
    await hold.gather((message) => {
      letters.push(parseDeadLetter(message, lane));
      onRead?.();
    }, signal);
    return letters.slice(before);
  };
  let unreleased: number;
  try {
    await act(read, hold);
  } finally {
    unreleased = await hold.release();
  }
  return { arn, letters, unseen: Math.max(visible + inFlight - letters.length, 0), unreleased };
}

/** It keeps its group, so that it cannot run beside another reconcile of its object. */
function copyOf({ queue, message: { Body, Attributes, MessageAttributes } }: DeadLetterMessage): Entry {
  const fifo = { MessageGroupId: Attributes?.MessageGroupId, MessageDeduplicationId: randomUUID() };
  return { MessageBody: Body, MessageAttributes, ...(isFifo(queue) && fifo) };
}
