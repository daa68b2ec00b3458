// `context.alarms`, whose questions go to the function in ../gates.
import type { AlarmReader } from '../../api/alarms.ts';
import { periodMs } from '../../core/settings.ts';
import { FORMAT_VERSION, type GateMessage, requestFor } from '../../queue/message.ts';
import { requireAccepted } from '../../queue/outbox.ts';
import type { Environment } from '../environment.ts';
import type { ReconcileRun } from './run.ts';

export function alarmReaderOf({ environment, key, requests, deadline }: ReconcileRun): AlarmReader | undefined {
  if (!environment.settings.rolloutAlarms) return undefined;
  const envelope = { v: FORMAT_VERSION, type: 'alarms', reply: requestFor(key, 'check') } as const;
  return {
    answers: requests.flatMap(({ alarms }) => alarms ?? []),
    ask: (question) => sendAlarmQuestion(environment, { ...envelope, question }, deadline.work),
  };
}

/** Queues the question for its next reading, which is at once if nothing is known of the alarms yet. */
export function sendAlarmQuestion(
  { settings, outbox, now }: Environment,
  message: GateMessage,
  signal: AbortSignal,
): Promise<void> {
  const { answerAt, known } = message.question;
  const readEveryMs = periodMs(settings.rolloutAlarms?.readEvery ?? 'off') ?? Infinity;
  const delayMs = known === undefined ? 0 : Math.min(readEveryMs, Date.parse(answerAt) - now());
  return requireAccepted(outbox.askAboutAlarms(message, delayMs, signal));
}
