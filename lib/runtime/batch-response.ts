// What the two handlers that read a queue share: dead-lettering a record that cannot be used, and
// telling Lambda which records of a batch to deliver again.
import type { SQSBatchResponse, SQSRecord } from 'aws-lambda';
import { timestamp } from '../api/conditions.ts';
import { messageOf } from '../api/errors.ts';
import type { QueuePair } from '../queue/names.ts';
import { requireAccepted } from '../queue/outbox.ts';
import type { Environment } from './environment.ts';

/** Work in progress for some records of a batch. They are acknowledged only if `done` resolves. */
export interface RecordTask {
  records: readonly SQSRecord[];
  done: Promise<unknown>;
}

/** Dead-letters a record that no retry could make usable, together with the reason. */
export function rejectRecord(
  { outbox, telemetry, now }: Environment,
  queues: QueuePair,
  record: SQSRecord,
  error: string,
  signal: AbortSignal,
): RecordTask {
  telemetry.log().warn('Rejected a message', { messageId: record.messageId, detail: error });
  // A record that has been rejected before, and then redriven, keeps the time of its first
  // rejection.
  const since = record.messageAttributes?.since?.stringValue ?? timestamp(now());
  const rejected = { body: record.body, groupId: record.attributes?.MessageGroupId, error, since };
  return { records: [record], done: requireAccepted(outbox.reject(queues, rejected, signal)) };
}

/**
 * Waits for every task, and lists the records that must be delivered again. When a record fails, so
 * do the later records of its FIFO group, which SQS requires in order to keep the group's order.
 */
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
