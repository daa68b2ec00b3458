// What dead letters say, and how they are chosen, folded and grouped. No I/O.
import type { Message } from '@aws-sdk/client-sqs';
import { compareText } from '../../api/values/text.ts';
import { decodeMessage } from '../message.ts';

/** The dead letters of one object. A message that names no object is a row of its own. */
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

export interface DeadLetterMessage {
  /** The same for all letters of one object. */
  subject: string;
  row: DeadLetterRow;
  queue: string;
  sentAt: number;
  message: Message;
}

/** Every field that is set must match. */
export interface DeadLetterFilter {
  reconciler?: string | undefined;
  cluster?: string | undefined;
  namespace?: string | undefined;
  name?: string | undefined;
  /** Only messages that name no object. */
  unreadable?: boolean | undefined;
}

const CRASHED =
  'SQS gave up delivering this message: the function crashed, timed out or could not send. Look in its log.';

export function parseDeadLetter(
  message: Message,
  lane: { deadLetters: string; reconciler?: string },
): DeadLetterMessage {
  const decoded = decodeMessage(message.Body ?? '');
  const wake = decoded.type === 'wake' ? decoded : undefined;
  const { error, since } = message.MessageAttributes ?? {};
  const sentAt = Number(message.Attributes?.SentTimestamp ?? 0);
  const row = {
    reconciler: lane.reconciler ?? wake?.reconciler ?? null,
    cluster: decoded.type === 'unreadable' ? null : decoded.cluster,
    namespace: wake?.namespace ?? null,
    name: wake?.name ?? null,
    letters: 1,
    attempts: wake?.failure?.attempts ?? 0,
    error: error?.StringValue ?? (decoded.type === 'unreadable' ? decoded.error : (wake?.failure?.error ?? CRASHED)),
    since: wake?.failure?.since ?? since?.StringValue ?? new Date(sentAt).toISOString(),
  };
  // The tilde sorts after every name.
  const subject = `${row.reconciler ?? '~'}/${wake ? `${row.cluster}/${row.namespace}/${row.name}` : `~${message.MessageId}`}`;
  return { subject, row, queue: lane.deadLetters, sentAt, message };
}

export function matchesFilter({ row }: DeadLetterMessage, filter: DeadLetterFilter): boolean {
  const fields = ['reconciler', 'cluster', 'namespace', 'name'] as const;
  if (filter.unreadable && row.name !== null) return false;
  return fields.every((field) => filter[field] === undefined || filter[field] === row[field]);
}

/** Each object's row and its letters, oldest first. Sorted by object. */
export function byObject(
  letters: readonly DeadLetterMessage[],
): { row: DeadLetterRow; letters: DeadLetterMessage[] }[] {
  const sorted = letters.toSorted((a, b) => compareText(a.subject, b.subject) || a.sentAt - b.sentAt);
  return [...Map.groupBy(sorted, ({ subject }) => subject).values()].map((own) => ({
    row: own.map(({ row }) => row).reduce(fold),
    letters: own,
  }));
}

function fold(earlier: DeadLetterRow, later: DeadLetterRow): DeadLetterRow {
  const since = Date.parse(earlier.since) < Date.parse(later.since) ? earlier.since : later.since;
  return { ...later, letters: earlier.letters + 1, since };
}

export function rowsOf(letters: readonly DeadLetterMessage[]): DeadLetterRow[] {
  return byObject(letters).map(({ row }) => row);
}

/** Rows that fail alike, the largest group first. */
export function byCause(rows: readonly DeadLetterRow[]): DeadLetterRow[][] {
  return [...Map.groupBy(rows, causeOf).values()].sort((a, b) => b.length - a.length);
}

const INCIDENTAL = /\b[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}\b|\d{4}-\d\d-\d\dT[\d:.]+Z|\b\d+(\.\d+){3}(:\d+)?|\d{5,}/g;

/** The error without the object's own names, ids, times and addresses. A status code stays, since 403 is not 503. */
function causeOf({ reconciler, cluster, namespace, name, error }: DeadLetterRow): string {
  const own = [cluster, namespace, name];
  const general = error
    .replace(/[a-z\d]([-.a-z\d]*[a-z\d])?/gi, (word) => (own.includes(word) ? '*' : word))
    .replace(INCIDENTAL, '*');
  return `${reconciler} ${general}`;
}
