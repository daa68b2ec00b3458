// The function behind the webhook's Function URL.
import type { LambdaFunctionURLEvent } from 'aws-lambda';
import { answerQuestions } from '../lib/doctor/function/hooks.ts';
import { handleRequest } from '../lib/events/webhook/endpoint.ts';
import { fromUrlEvent, toUrlResult, type UrlResult } from '../lib/events/webhook/http.ts';
import { Keyring } from '../lib/events/webhook/keyring.ts';
import { environmentOf } from '../lib/runtime/environment.ts';
import { type Handler, handlerOf } from '../lib/runtime/handler.ts';
import { loadSettings } from '../lib/runtime/settings.ts';
import { Secrets } from '../lib/secrets/secrets.ts';

const environment = environmentOf(loadSettings());
const webhook = { ...environment, keyring: new Keyring(new Secrets(), environment), log: environment.telemetry.log() };

export const handler: Handler<LambdaFunctionURLEvent, UrlResult> = handlerOf(
  environment,
  async (event: LambdaFunctionURLEvent, deadline) =>
    toUrlResult(await handleRequest(webhook, fromUrlEvent(event), deadline.record)),
).use(answerQuestions(environment));
