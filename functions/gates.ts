// The function that reads CloudWatch alarms for the gates of rollouts.
import type { SQSBatchResponse, SQSEvent } from 'aws-lambda';
import { answerQuestions } from '../lib/doctor/function/hooks.ts';
import { environmentOf } from '../lib/runtime/environment.ts';
import { CloudWatchAlarms } from '../lib/runtime/gates/cloudwatch.ts';
import { answerAlarmQuestions } from '../lib/runtime/gates/questions.ts';
import { type Handler, handlerOf } from '../lib/runtime/handler.ts';
import { loadSettings } from '../lib/runtime/settings.ts';

const environment = environmentOf(loadSettings());
const cloudWatch = new CloudWatchAlarms();

export const handler: Handler<SQSEvent, SQSBatchResponse> = handlerOf(environment, (event: SQSEvent, deadline) =>
  answerAlarmQuestions(environment, cloudWatch, event, deadline),
).use(answerQuestions(environment));
