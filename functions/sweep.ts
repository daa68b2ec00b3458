// The function that requests a reconcile of every object on a schedule.
import { answerQuestions } from '../lib/doctor/function/hooks.ts';
import { environmentOf } from '../lib/runtime/environment.ts';
import { type Handler, handlerOf } from '../lib/runtime/handler.ts';
import { loadSettings } from '../lib/runtime/settings.ts';
import { type SweepResult, sweep } from '../lib/runtime/sweep.ts';

const environment = environmentOf(loadSettings());

export const handler: Handler<unknown, SweepResult> = handlerOf(environment, (event, deadline) =>
  sweep(environment, deadline, event),
).use(answerQuestions(environment));
