// SQS's own way to empty a dead-letter queue: a move task, which runs in SQS and moves every
// message.
import {
  CancelMessageMoveTaskCommand,
  ListMessageMoveTasksCommand,
  StartMessageMoveTaskCommand,
} from '@aws-sdk/client-sqs';
import type { QueuePair } from '../names.ts';
import type { Sqs } from '../sqs.ts';

export interface Redrive {
  queue: string;
  state: 'empty' | 'started' | 'alreadyRunning';
  /** About how many dead letters were waiting. */
  letters: number;
}

export interface MoveTask {
  /** `RUNNING`, `COMPLETED`, `CANCELLING`, `CANCELLED` or `FAILED`. */
  status: string;
  /** Whether it is running or being cancelled. Until it ends, SQS starts no other task on that queue. */
  active: boolean;
  startedAt: number;
  moved: number;
  /** Unknown until SQS has begun. */
  toMove: number | undefined;
  failure: string | undefined;
  /** What `cancelMove` needs. SQS gives it only while the task can be cancelled. */
  handle: string | undefined;
}

/**
 * Has SQS move a queue's dead letters back to it, where each gets one more attempt. `previous` is the
 * task before the one that it started.
 *
 * SQS's counts are approximate, and it sizes a task by them. So a queue that is reported as empty,
 * or whose task has completed, may still hold dead letters.
 */
export async function startRedrive(
  sqs: Sqs,
  queues: QueuePair,
  rate?: number,
): Promise<Redrive & { previous?: MoveTask | undefined }> {
  const [source, destination] = await Promise.all([sqs.readState(queues.deadLetters), sqs.readState(queues.queue)]);
  const found = { queue: queues.deadLetters, letters: source.visible };
  if (source.visible === 0) return { ...found, state: 'empty' };
  const previous = await readLatestMove(sqs, source.arn);
  if (previous?.active) return { ...found, state: 'alreadyRunning' };
  try {
    const command = new StartMessageMoveTaskCommand({
      SourceArn: source.arn,
      // We send dead letters straight to the dead-letter queue, so SQS may not know where they
      // belong.
      DestinationArn: destination.arn,
      MaxNumberOfMessagesPerSecond: rate,
    });
    await sqs.client.send(command, sqs.callOptions());
    return { ...found, state: 'started', ...(previous && { previous }) };
  } catch (error) {
    // A queue has one move task at a time. SQS refuses a second without a specific error code, so we
    // have to look for the first.
    const other = await readLatestMove(sqs, source.arn).catch(() => undefined);
    if (other?.active) return { ...found, state: 'alreadyRunning' };
    throw error;
  }
}

export async function readLatestMove(sqs: Sqs, SourceArn: string): Promise<MoveTask | undefined> {
  const { Results: [task] = [] } = await sqs.client.send(
    new ListMessageMoveTasksCommand({ SourceArn }),
    sqs.callOptions(),
  );
  if (!task) return undefined;
  const { Status: status = '' } = task;
  return {
    status,
    active: status === 'RUNNING' || status === 'CANCELLING',
    startedAt: task.StartedTimestamp ?? 0,
    moved: task.ApproximateNumberOfMessagesMoved ?? 0,
    toMove: task.ApproximateNumberOfMessagesToMove,
    failure: task.FailureReason,
    handle: task.TaskHandle,
  };
}

/** Resolves to about how many dead letters had been moved, or to undefined if no task was running. */
export async function cancelMove(sqs: Sqs, queues: QueuePair): Promise<number | undefined> {
  const { arn } = await sqs.readState(queues.deadLetters);
  const TaskHandle = (await readLatestMove(sqs, arn))?.handle;
  if (!TaskHandle) return undefined;
  try {
    const answer = await sqs.client.send(new CancelMessageMoveTaskCommand({ TaskHandle }), sqs.callOptions());
    return answer.ApproximateNumberOfMessagesMoved ?? 0;
  } catch (error) {
    // It may have finished in the meantime.
    if ((await readLatestMove(sqs, arn))?.status === 'RUNNING') throw error;
    return undefined;
  }
}
