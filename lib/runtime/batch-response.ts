// What the two queue-driven handlers share: setting a record aside, and answering for a batch.
import type { SQSBatchResponse, SQSRecord } from 'aws-lambda';
import { timestamp } from '../api/conditions.ts';
import { messageOf } from '../api/errors.ts';
import type { QueuePair } from '../queue/names.ts';
import { requireAccepted } from '../queue/outbox.ts';
import type { Environment } from './environment.ts';

/** Some records of a batch, and the handling on which their acknowledgement depends. */
export interface RecordTask {
  records: readonly SQSRecord[];
  done: Promise<unknown>;
}

/** Dead-letters a record that no number of tries would make usable, with its cause. */
export function rejectRecord(
  { outbox, telemetry, now }: Environment,
  queues: QueuePair,
  record: SQSRecord,
  error: string,
  signal: AbortSignal,
): RecordTask {
  telemetry.log().warn('Rejected a message', { messageId: record.messageId, detail: error });
  const since = record.messageAttributes?.since?.stringValue ?? timestamp(now());
  const rejected = { body: record.body, groupId: record.attributes?.MessageGroupId, error, since };
  return { records: [record], done: requireAccepted(outbox.reject(queues, rejected, signal)) };
}

/** Waits for every unit. A failed record takes the later ones of its FIFO group with it, as SQS requires. */
export async function awaitBatchResponse(
  { telemetry }: Environment,
  batch: readonly SQSRecord[],
  tasks: readonly RecordTask[],
): Promise<SQSBatchResponse> {
  const failed = new Set<SQSRecord>();
  await Promise.all(
    tasks.map(({ records, done }) =>
      done.catch((error: unknown) => {
        telemetry
          .log()
          .error('Left messages for SQS to deliver again', { count: records.length, detail: messageOf(error) });
        for (const record of records) failed.add(record);
      }),
    ),
  );
  const failedGroups = new Set<string | undefined>();
  const unhandled = batch.filter((record) => {
    const group = record.attributes?.MessageGroupId;
    if (failed.has(record) && group) failedGroups.add(group);
    return failed.has(record) || failedGroups.has(group);
  });
  return { batchItemFailures: unhandled.map(({ messageId }) => ({ itemIdentifier: messageId })) };
}
