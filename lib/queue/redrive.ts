import { ListMessageMoveTasksCommand, StartMessageMoveTaskCommand } from '@aws-sdk/client-sqs';
import type { Lane } from './names.ts';
import type { Sqs } from './sqs.ts';

export interface Redrive {
  queue: string;
  state: 'empty' | 'started' | 'alreadyRunning';
  /** About how many letters were waiting. */
  letters: number;
}

/** Has SQS move a lane's dead letters back to its queue, where each gets one more attempt. */
export async function redrive(sqs: Sqs, lane: Lane): Promise<Redrive> {
  const [source, destination] = await Promise.all([sqs.state(lane.deadLetters), sqs.state(lane.queue)]);
  const found = { queue: lane.deadLetters, letters: source.visible };
  if (source.visible === 0) return { ...found, state: 'empty' };
  try {
    // Our letters are sent straight to the dead-letter queue, so SQS may know no origin to return them to.
    const command = new StartMessageMoveTaskCommand({ SourceArn: source.arn, DestinationArn: destination.arn });
    await sqs.client.send(command, sqs.limit());
    return { ...found, state: 'started' };
  } catch (error) {
    // A queue has one move task at a time, and the refusal of a second has no error code of its own.
    const { Results } = await sqs.client.send(new ListMessageMoveTasksCommand({ SourceArn: source.arn }), sqs.limit());
    if (Results?.[0]?.Status === 'RUNNING') return { ...found, state: 'alreadyRunning' };
    throw error;
  }
}
