import type { SQSBatchResponse, SQSEvent } from 'aws-lambda';
import { environmentOf } from '../lib/runtime/environment.ts';
import { type Handler, handlerOf } from '../lib/runtime/handler.ts';
import { relayBatch } from '../lib/runtime/relay.ts';
import { loadSettings } from '../lib/runtime/settings.ts';

const environment = environmentOf(loadSettings());

export const handler: Handler<SQSEvent, SQSBatchResponse> = handlerOf(environment, (event, deadline) =>
  relayBatch(environment, event, deadline),
);
