// Formats dead letters for a person. They are not shown as a table, because the error matters most,
// and it can run to several lines and include a command to copy.
import { titleOf } from '../../api/object.ts';
import { bounded, counted, oneLine } from '../../api/values/text.ts';
import { type DeadLetterMessage, type DeadLetterRow, groupByCause } from '../../queue/dead-letters/summary.ts';

/** Only this many objects are named, so that a common cause cannot push rare ones off the screen. */
const OBJECTS_PER_CAUSE = 10;

/** Groups objects by the cause of their failure, and prints each cause's error once. */
export function describeCauses(rows: readonly DeadLetterRow[]): string {
  return groupByCause(rows).map(describeCause).join('\n\n');
}

function describeCause(rows: DeadLetterRow[]): string {
  const shown = rows.slice(0, OBJECTS_PER_CAUSE).map(headingOf);
  const error = indented(bounded(rows[0]?.error ?? '', 4000));
  if (rows.length === 1) return `${shown[0]}\n${error}`;
  const rest = rows.length - shown.length;
  return [
    `${rows.length} fail with the same error:`,
    ...shown,
    ...(rest > 0 ? [`and ${rest} more, which \`dlq show\` and --json list.`] : []),
    'The error of the first:',
    error,
  ].join('\n');
}

export function describeObject({ row, deadLetters }: { row: DeadLetterRow; deadLetters: DeadLetterMessage[] }): string {
  const messages = deadLetters
    .map(messageFieldsOf)
    .map(
      ({ id, queue, sentAt, body }) => `Message ${id} in ${queue}, sent ${sentAt}\n${indented(oneLine(body, 10_000))}`,
    );
  return [headingOf(row), indented(bounded(row.error, 10_000)), ...messages].join('\n');
}

/** The SQS message behind a dead letter, with the fields that `dlq show --json` prints. */
export function messageFieldsOf({
  message,
  queue,
  sentAt,
}: DeadLetterMessage): Record<'id' | 'queue' | 'sentAt' | 'body', string> {
  return { id: message.MessageId ?? '', queue, sentAt: new Date(sentAt).toISOString(), body: message.Body ?? '' };
}

function headingOf({ reconciler, cluster, namespace, name, letters, attempts, since }: DeadLetterRow): string {
  const subject = name
    ? `${titleOf(reconciler ?? '', { namespace: namespace ?? '', name })} on ${cluster}`
    : `a ${cluster ? `heartbeat of ${cluster}` : 'message'} for ${reconciler ?? 'the relay'}`;
  return oneLine(`${subject}: ${counted(attempts, 'attempt')}, ${counted(letters, 'dead letter')}, since ${since}`);
}

function indented(text: string): string {
  return text.replace(/^/gm, '  ');
}
