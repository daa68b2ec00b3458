// Keeps at most one question about a binding's alarms open, and takes its answer.
import { randomBytes } from 'node:crypto';
import type { AlarmAnswer, AlarmReader } from '../../../api/alarms.ts';
import { digest } from '../../../api/index.ts';
import { hashOf } from '../../../apply/index.ts';
import { type AlarmWatch, unreadable } from './alarms.ts';
import type { AlarmsStatus } from './schema.ts';

/** How long the alarms are watched for one question. One that has been replaced is watched to its end all the same. */
const WATCH_MS = 15 * 60_000;
const BRIEF_WATCH_MS = 60_000;
/** How late an answer may be before the question counts as lost. */
const GRACE_MS = 60_000;

const NO_ANSWER = 'the function that reads alarms has not answered. Run: outrigger doctor';

/** The stored state, once the open question has been answered or has run out of time. Pure. */
export function withAnswers(stored: AlarmsStatus, answers: readonly AlarmAnswer[], now: number): AlarmsStatus {
  const { question } = stored;
  if (!question) return stored;
  const { scope, purpose, tokenHash } = question;
  const answer = answers.findLast(({ token }) => digest(token) === tokenHash);
  if (answer) return { reading: { scope, purpose, readAt: answer.readAt, states: answer.alarms } };
  return now < giveUpTimeOf(question) ? stored : { reading: unreadable(question, NO_ANSWER, now) };
}

export function giveUpTimeOf({ answerAt }: NonNullable<AlarmsStatus['question']>): number {
  return Date.parse(answerAt) + GRACE_MS;
}

/**
 * Asks unless the same question is open already, and resolves to what status is to hold. The answer
 * comes in the binding's own FIFO group, and so cannot overtake that status write.
 */
export async function watchAlarms(
  reader: AlarmReader | undefined,
  { reading: last, question: open }: AlarmsStatus,
  watch: AlarmWatch | undefined,
  now: number,
): Promise<AlarmsStatus | undefined> {
  if (!reader || !watch) return undefined;
  const { scope, purpose, names, since, known, answerBy = Infinity, isBrief } = watch;
  const id = hashOf(scope, purpose, known, answerBy, isBrief);
  // A reading lets one step through, and not the same step again later.
  const reading = last && last.purpose !== purpose ? { ...last, purpose: '' } : last;
  if (open?.id === id) return { reading, question: open };
  const patienceMs = known === undefined ? 0 : isBrief ? BRIEF_WATCH_MS : WATCH_MS;
  const answerAt = new Date(Math.max(Math.min(answerBy, now + patienceMs), now)).toISOString();
  const token = randomBytes(16).toString('hex');
  await reader.ask({ token, names, since, answerAt, known });
  return { reading, question: { scope, purpose, id, names, tokenHash: digest(token), answerAt } };
}
