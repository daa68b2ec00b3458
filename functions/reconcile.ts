// The Lambda entry points, one file for each kind of function. Each reads the deployment's settings
// once per instance, and joins a job from lib/runtime or lib/events to doctor's hooks.
import type { SQSBatchResponse, SQSEvent } from 'aws-lambda';
import type { AnyReconciler } from '../lib/api/controller.ts';
import { answerQuestions, probeInterceptor } from '../lib/doctor/function/hooks.ts';
import { environmentOf } from '../lib/runtime/environment.ts';
import { type Handler, handlerOf } from '../lib/runtime/handler.ts';
import { reconcileBatch } from '../lib/runtime/reconcile/batch.ts';
import { loadSettings } from '../lib/runtime/settings.ts';

/** Each reconciler is bundled as a function of its own, whose generated entry module calls this. `file` is its source. */
export function handlerFor(reconciler: AnyReconciler, file: string): Handler<SQSEvent, SQSBatchResponse> {
  const environment = { ...environmentOf(loadSettings()), file };
  return handlerOf(environment, (event: SQSEvent, deadline) =>
    reconcileBatch(environment, reconciler, event, deadline, probeInterceptor),
  ).use(answerQuestions(environment, reconciler));
}
