// The function that reads the timer queue.
import type { SQSBatchResponse, SQSEvent } from 'aws-lambda';
import { answerQuestions } from '../lib/doctor/function/hooks.ts';
import { environmentOf } from '../lib/runtime/environment.ts';
import { type Handler, handlerOf } from '../lib/runtime/handler.ts';
import { relayBatch } from '../lib/runtime/relay.ts';
import { loadSettings } from '../lib/runtime/settings.ts';

const environment = environmentOf(loadSettings());

export const handler: Handler<SQSEvent, SQSBatchResponse> = handlerOf(environment, (event: SQSEvent, deadline) =>
  relayBatch(environment, event, deadline),
).use(answerQuestions(environment));
