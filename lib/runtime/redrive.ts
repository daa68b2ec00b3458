import { type Redrive, startRedrive } from '../queue/dead-letters/redrive.ts';
import { queuePairsOf } from '../queue/names.ts';
import type { Sqs } from '../queue/sqs.ts';
import type { Environment } from './environment.ts';

/**
 * Gives every dead letter one more attempt. If one queue's redrive cannot be started, the others
 * still are, and then the invocation fails.
 */
export async function redriveAll({ settings, telemetry }: Environment, sqs: Sqs): Promise<Redrive[]> {
  const redrives = queuePairsOf(settings).map(async (queues) => {
    const result = await startRedrive(sqs, queues);
    if (result.state !== 'empty') telemetry.log().info('Redrive', { ...result });
    if (result.state === 'started') telemetry.measure('RedrivenLetters', result.letters);
    return result;
  });
  await Promise.allSettled(redrives);
  return Promise.all(redrives);
}
