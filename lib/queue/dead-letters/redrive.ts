// SQS's own way to empty a dead-letter queue: a move task, which runs in SQS and takes every letter.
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
  /** About how many letters were waiting. */
  letters: number;
}

export interface MoveTask {
  /** `RUNNING`, `COMPLETED`, `CANCELLING`, `CANCELLED` or `FAILED`. */
  status: string;
  /** While it is, SQS starts no other on that queue. */
  active: boolean;
  startedAt: number;
  moved: number;
  /** Unknown until SQS has begun. */
  toMove: number | undefined;
  failure: string | undefined;
  /** Only while it can be cancelled. */
  handle: string | undefined;
}

/** Has SQS move a lane's dead letters back to its queue, where each gets one more attempt. */
export async function startRedrive(sqs: Sqs, lane: QueuePair, rate?: number): Promise<Redrive> {
  const [source, destination] = await Promise.all([sqs.state(lane.deadLetters), sqs.state(lane.queue)]);
  const found = { queue: lane.deadLetters, letters: source.visible };
  if (source.visible === 0) return { ...found, state: 'empty' };
  try {
    const command = new StartMessageMoveTaskCommand({
      SourceArn: source.arn,
      // Our letters are sent straight to the dead-letter queue, so SQS may know no origin to return them to.
      DestinationArn: destination.arn,
      MaxNumberOfMessagesPerSecond: rate,
    });
    await sqs.client.send(command, sqs.limit());
    return { ...found, state: 'started' };
  } catch (error) {
    // A queue has one move task at a time, and the refusal of a second has no error code of its own.
    const other = await readLatestMove(sqs, source.arn).catch(() => undefined);
    if (other?.active) return { ...found, state: 'alreadyRunning' };
    throw error;
  }
}

export async function readLatestMove(sqs: Sqs, SourceArn: string): Promise<MoveTask | undefined> {
  const { Results: [task] = [] } = await sqs.client.send(new ListMessageMoveTasksCommand({ SourceArn }), sqs.limit());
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

/** Resolves to about how many letters had been moved, or to undefined if no task was running. */
export async function cancelMove(sqs: Sqs, lane: QueuePair): Promise<number | undefined> {
  const { arn } = await sqs.state(lane.deadLetters);
  const TaskHandle = (await readLatestMove(sqs, arn))?.handle;
  if (!TaskHandle) return undefined;
  try {
    const answer = await sqs.client.send(new CancelMessageMoveTaskCommand({ TaskHandle }), sqs.limit());
    return answer.ApproximateNumberOfMessagesMoved ?? 0;
  } catch (error) {
    // It may have finished in the meantime.
    if ((await readLatestMove(sqs, arn))?.status === 'RUNNING') throw error;
    return undefined;
  }
}
