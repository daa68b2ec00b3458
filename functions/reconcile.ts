import type { SQSBatchResponse, SQSEvent } from 'aws-lambda';
import type { Reconciler } from '../lib/api/reconciler.ts';
import { environmentOf } from '../lib/runtime/environment.ts';
import { type Handler, handlerOf } from '../lib/runtime/handler.ts';
import { reconcileBatch } from '../lib/runtime/reconcile/batch.ts';
import { loadSettings } from '../lib/runtime/settings.ts';

/** Each reconciler has a bundle of its own, whose entry calls this. */
export function handlerFor(reconciler: Reconciler): Handler<SQSEvent, SQSBatchResponse> {
  const environment = environmentOf(loadSettings());
  return handlerOf(
    environment,
    (event, deadline) => reconcileBatch(environment, reconciler, event, deadline),
    reconciler,
  );
}
