import { injectLambdaContext } from '@aws-lambda-powertools/logger/middleware';
import middy from '@middy/core';
import type { Context } from 'aws-lambda';
import { type Deadline, deadlineIn } from './deadline.ts';
import type { Environment } from './environment.ts';

export type Handler<Event, Result> = (event: Event, context: Context) => Promise<Result>;

/** A Lambda handler with the invocation in its log lines, its metrics flushed, and its time kept by a `Deadline`. */
export function handlerOf<Event, Result>(
  { telemetry }: Environment,
  handle: (event: Event, deadline: Deadline) => Promise<Result>,
): Handler<Event, Result> {
  const flush = (): void => telemetry.flush();
  // middy's own early time-out would fail the whole batch, and leave the handler running.
  return middy<Event, Result>({ timeoutEarlyInMillis: 0 })
    .use(injectLambdaContext(telemetry.logger, { resetKeys: true }))
    .use({ after: flush, onError: flush })
    .handler(async (event: Event, context: Context): Promise<Result> => {
      using deadline = deadlineIn(context.getRemainingTimeInMillis());
      return await handle(event, deadline);
    });
}
