import { injectLambdaContext } from '@aws-lambda-powertools/logger/middleware';
import middy from '@middy/core';
import type { Context } from 'aws-lambda';
import type { Reconciler } from '../api/reconciler.ts';
import { isQuestion } from '../doctor/function/questions.ts';
import { type Deadline, deadlineIn } from './deadline.ts';
import type { Environment } from './environment.ts';

export type Handler<Event, Result> = (event: Event, context: Context) => Promise<Result>;

/**
 * A Lambda handler with the invocation in its log lines, its metrics flushed, and its time kept by a `Deadline`.
 * It also answers the commands' questions, for which a reconciler's function names its `reconciler`.
 */
export function handlerOf<Event, Result>(
  environment: Environment,
  handle: (event: Event, deadline: Deadline) => Promise<Result>,
  reconciler?: Reconciler,
): Handler<Event, Result> {
  const { telemetry } = environment;
  const flush = (): void => telemetry.flush();
  // middy's own early time-out would fail the whole batch, and leave the handler running.
  return middy<Event, Result>({ timeoutEarlyInMillis: 0 })
    .use(injectLambdaContext(telemetry.logger, { resetKeys: true }))
    .use({ after: flush, onError: flush })
    .handler(async (event: Event, context: Context): Promise<Result> => {
      using deadline = deadlineIn(context.getRemainingTimeInMillis());
      if (!isQuestion(event)) return await handle(event, deadline);
      // Loaded on first use, to stay out of every cold start.
      const { answer } = await import('../doctor/function/answers.ts');
      return (await answer(event, { environment, reconciler, signal: deadline.record })) as Result;
    });
}
