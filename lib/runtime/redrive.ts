import { type Redrive, startRedrive } from '../queue/dead-letters/redrive.ts';
import { queuePairsOf } from '../queue/names.ts';
import type { Sqs } from '../queue/sqs.ts';
import type { Environment } from './environment.ts';

/**
 * Gives every dead letter one more attempt. The invocation fails if a queue's redrive cannot be
 * started, or if its previous one has failed, since SQS tells nobody of that. Every other redrive is
 * started first.
 */
export async function redriveAll({ settings, telemetry }: Environment, sqs: Sqs): Promise<Redrive[]> {
  const redrives = queuePairsOf(settings).map(async (queues) => {
    const { previous, ...result } = await startRedrive(sqs, queues);
    if (result.state !== 'empty') telemetry.log().info('Redrive', { ...result });
    if (result.state === 'started') telemetry.measure('RedrivenLetters', result.letters);
    if (previous?.status === 'FAILED')
      throw new Error(`The previous redrive of ${result.queue} failed: ${previous.failure ?? 'SQS gives no reason'}`);
    return result;
  });
  await Promise.allSettled(redrives);
  return Promise.all(redrives);
}
