// The function that redrives dead letters on a schedule.

import { answerQuestions } from '../lib/doctor/function/hooks.ts';
import type { Redrive } from '../lib/queue/dead-letters/redrive.ts';
import { Sqs } from '../lib/queue/sqs.ts';
import { environmentOf } from '../lib/runtime/environment.ts';
import { type Handler, handlerOf } from '../lib/runtime/handler.ts';
import { redriveAll } from '../lib/runtime/redrive.ts';
import { loadSettings } from '../lib/runtime/settings.ts';

const settings = loadSettings();
const sqs = new Sqs(settings.queueBaseUrl);
const environment = environmentOf(settings, sqs);

export const handler: Handler<unknown, Redrive[]> = handlerOf(environment, () => redriveAll(environment, sqs)).use(
  answerQuestions(environment),
);
