// Runs in a worker thread as one Lambda execution environment: it loads the bundle once, and then
// handles invocations.

import { randomUUID } from 'node:crypto';
import { parentPort, workerData } from 'node:worker_threads';

export interface Invocation {
  event: unknown;
  deadline: number;
}

export type InstanceReply = { result: unknown; error?: undefined } | { error: string };

const { handler } = await import(workerData.bundle);
const functionName = process.env.AWS_LAMBDA_FUNCTION_NAME;

parentPort?.on('message', async ({ event, deadline }: Invocation) => {
  const context = {
    functionName,
    functionVersion: '$LATEST',
    invokedFunctionArn: `arn:aws:lambda:${process.env.AWS_REGION}:000000000000:function:${functionName}`,
    memoryLimitInMB: '512',
    awsRequestId: randomUUID(),
    getRemainingTimeInMillis: (): number => deadline - Date.now(),
  };
  try {
    parentPort?.postMessage({
      result: JSON.parse(JSON.stringify((await handler(event, context)) ?? null)),
    } satisfies InstanceReply);
  } catch (error) {
    parentPort?.postMessage({ error: String(error) } satisfies InstanceReply);
  }
});
parentPort?.postMessage({ result: 'loaded' } satisfies InstanceReply);
