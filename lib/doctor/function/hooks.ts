// This folder is the part of `outrigger doctor`, and of the other commands for whoever is on call,
// that runs inside the deployed functions.
//
// Only a function can tell what its own role and network allow, and the person on call may have no
// access to a cluster at all. So a command invokes a function with a question. `questions` defines
// that protocol and `answers` implements it, with `examination`, `rights`, `probe` and
// `outcome-slots`. This file
// has the two hooks by which the entry points in functions/ attach all this to the runtime.
import type middy from '@middy/core';
import type { AnyReconciler } from '../../api/controller.ts';
import { deadlineIn } from '../../runtime/deadline.ts';
import type { Environment } from '../../runtime/environment.ts';
import type { RequestInterceptor } from '../../runtime/reconcile/batch.ts';
import { storeOutcome } from './outcome-slots.ts';
import { isProbe, stampProbe } from './probe.ts';
import { isQuestion } from './questions.ts';

/**
 * Middleware that answers a command's question in place of the handler, and lets every other event
 * through. A reconciler's function passes its `reconciler`, which some questions need.
 */
export function answerQuestions<Event, Result>(
  environment: Environment,
  reconciler?: AnyReconciler,
): middy.MiddlewareObj<Event, Result> {
  return {
    async before({ event, context }): Promise<unknown> {
      if (!isQuestion(event)) return undefined;
      using deadline = deadlineIn(context.getRemainingTimeInMillis());
      // Loaded on first use, so that it adds nothing to a cold start.
      const { answerQuestion } = await import('./answers.ts');
      // middy takes a value that `before` returns as the response, and skips the handler.
      return await answerQuestion(event, { environment, reconciler, signal: deadline.record });
    },
  };
}

/**
 * Records the arrival of doctor's probe messages, which would otherwise be taken for objects, and
 * the outcomes that `wake --wait` asks for.
 */
export const probeInterceptor: RequestInterceptor = {
  matches: isProbe,
  handle: stampProbe,
  afterReconcile: storeOutcome,
};
