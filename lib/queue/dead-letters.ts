import { ChangeMessageVisibilityBatchCommand, type Message } from '@aws-sdk/client-sqs';
import { keyText } from '../core/key.ts';
import { compareText } from '../core/text.ts';
import { decode } from './message.ts';
import type { Lane } from './names.ts';
import { inBatches, type Sqs } from './sqs.ts';

/** The dead letters of one object. An unreadable message is a row of its own, and names no object. */
export interface DeadLetterRow {
  reconciler: string | null;
  cluster: string | null;
  namespace: string | null;
  name: string | null;
  letters: number;
  attempts: number;
  /** Of the newest letter. */
  error: string;
  /** When the object was first dead-lettered. */
  since: string;
}

export interface Listing {
  rows: DeadLetterRow[];
  /** Letters that SQS counted but did not show: behind another of their group, or held by another reader. */
  unseen: number;
}

const HOLD_SECONDS = 30;
const CRASHED =
  'SQS gave up delivering this message: the function crashed, timed out or could not send. Look in its log.';

/** SQS has no peek, so this receives the letters, and releases them before it returns, even when `signal` aborts. */
export async function listDeadLetters(
  sqs: Sqs,
  lane: Lane & { reconciler?: string },
  signal?: AbortSignal,
): Promise<Listing> {
  const { visible, inFlight } = await sqs.state(lane.deadLetters);
  const held = new Map<string | undefined, Message>();
  try {
    // The receive itself is not aborted: its letters would be hidden with nobody to release them.
    while (visible > 0 && !signal?.aborted) {
      const before = held.size;
      const waitSeconds = before < visible ? 1 : 0;
      for (const message of await sqs.receive(lane.deadLetters, { waitSeconds, holdSeconds: HOLD_SECONDS })) {
        held.set(message.MessageId, message);
      }
      if (held.size === before) break;
    }
  } finally {
    await Promise.all(inBatches([...held.values()]).map((batch) => release(sqs, lane.deadLetters, batch)));
  }
  return { rows: rowsOf([...held.values()], lane.reconciler), unseen: Math.max(visible + inFlight - held.size, 0) };
}

async function release(sqs: Sqs, queue: string, batch: Message[]): Promise<void> {
  const Entries = batch.map(({ ReceiptHandle }, index) => ({ Id: String(index), ReceiptHandle, VisibilityTimeout: 0 }));
  await sqs.client.send(new ChangeMessageVisibilityBatchCommand({ QueueUrl: sqs.url(queue), Entries }), sqs.limit());
}

/** One row per object, sorted by key. */
export function rowsOf(messages: readonly Message[], reconciler: string | undefined): DeadLetterRow[] {
  const rows = new Map<string, DeadLetterRow>();
  for (const message of messages.toSorted((a, b) => sentAt(a) - sentAt(b))) {
    const decoded = decode(message.Body ?? '');
    const wake = decoded.type === 'wake' ? decoded : undefined;
    const id = wake ? keyText(wake) : `~${message.MessageId}`;
    const earlier = rows.get(id);
    const { error, since } = message.MessageAttributes ?? {};
    const thisSince = wake?.failure?.since ?? since?.StringValue ?? new Date(sentAt(message)).toISOString();
    rows.set(id, {
      reconciler: wake?.reconciler ?? reconciler ?? null,
      cluster: wake?.cluster ?? null,
      namespace: wake?.namespace ?? null,
      name: wake?.name ?? null,
      letters: (earlier?.letters ?? 0) + 1,
      attempts: wake?.failure?.attempts ?? 0,
      error: error?.StringValue ?? (decoded.type === 'unreadable' ? decoded.error : (wake?.failure?.error ?? CRASHED)),
      since: earlier && Date.parse(earlier.since) < Date.parse(thisSince) ? earlier.since : thisSince,
    });
  }
  return [...rows].sort(([a], [b]) => compareText(a, b)).map(([, row]) => row);
}

function sentAt(message: Message): number {
  return Number(message.Attributes?.SentTimestamp ?? 0);
}
