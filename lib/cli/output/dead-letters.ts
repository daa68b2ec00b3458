// Dead letters as a person reads them. Not a table: the error is what people came for, and it may be several lines with
// a command to copy.
import { bounded, counted, oneLine } from '../../api/values/text.ts';
import { byCause, type DeadLetterMessage, type DeadLetterRow } from '../../queue/dead-letters/summary.ts';

/** Any more, and one common cause would push the rare ones off the screen. */
const OBJECTS_PER_CAUSE = 10;

export function describeCauses(rows: readonly DeadLetterRow[]): string {
  return byCause(rows).map(describeCause).join('\n\n');
}

function describeCause(rows: DeadLetterRow[]): string {
  const shown = rows.slice(0, OBJECTS_PER_CAUSE).map(headingOf);
  const error = indented(bounded(rows[0]?.error ?? '', 4000));
  if (rows.length === 1) return `${shown[0]}\n${error}`;
  const rest = rows.length - shown.length;
  return [
    `${rows.length} fail alike:`,
    ...shown,
    ...(rest > 0 ? [`and ${rest} more, which \`dlq show\` and --json name.`] : []),
    'The error of the first:',
    error,
  ].join('\n');
}

export function describeObject({ row, letters }: { row: DeadLetterRow; letters: DeadLetterMessage[] }): string {
  const messages = letters
    .map(messageIn)
    .map(
      ({ id, queue, sentAt, body }) => `Letter ${id} in ${queue}, sent ${sentAt}\n${indented(oneLine(body, 10_000))}`,
    );
  return [headingOf(row), indented(bounded(row.error, 10_000)), ...messages].join('\n');
}

export function messageIn({
  message,
  queue,
  sentAt,
}: DeadLetterMessage): Record<'id' | 'queue' | 'sentAt' | 'body', string> {
  return { id: message.MessageId ?? '', queue, sentAt: new Date(sentAt).toISOString(), body: message.Body ?? '' };
}

function headingOf({ reconciler, cluster, namespace, name, letters, attempts, since }: DeadLetterRow): string {
  const subject = name
    ? `${reconciler} ${namespace}/${name} on ${cluster}`
    : `a ${cluster ? `heartbeat of ${cluster}` : 'message'} for ${reconciler ?? 'the relay'}`;
  return oneLine(`${subject}: ${counted(attempts, 'attempt')}, ${counted(letters, 'letter')}, since ${since}`);
}

function indented(text: string): string {
  return text.replace(/^/gm, '  ');
}
