// `dlq discard`, and the taking of chosen letters that it shares with a filtered redrive.
import { createInterface } from 'node:readline/promises';
import { counted } from '../../../api/values/text.ts';
import { type TakeOptions, type TakeResult, takeDeadLetters } from '../../../queue/dead-letters/dead-letters.ts';
import { type DeadLetterMessage, matchesFilter, rowsOf } from '../../../queue/dead-letters/summary.ts';
import { UsageError } from '../../arguments.ts';
import { describeCauses } from '../../output/dead-letters.ts';
import { Progress } from '../../output/progress.ts';
import {
  type DlqOptions,
  eachLane,
  type Lane,
  noneIn,
  printRows,
  read,
  reportHidden,
  type Selection,
  select,
} from './dlq.ts';

/** What a command did to one queue. `--json` prints these. */
export interface QueueResult {
  queue: string;
  state: 'empty' | 'moved' | 'discarded' | 'started' | 'alreadyRunning' | 'cancelled' | 'notRunning' | 'failed';
  letters: number;
  error?: string;
}

export interface Taken {
  results: QueueResult[];
  /** For when nothing was taken. */
  nothing: string;
}

export async function discard(
  object: string | undefined,
  options: DlqOptions & { dryRun?: boolean; yes?: boolean },
): Promise<void> {
  if (!options.yes && !options.dryRun && !process.stdin.isTTY)
    throw new UsageError('There is no terminal to ask on. See what would go with --dry-run, then add --yes.');
  const selection = await select(object, options);
  if (options.dryRun) return dryRun(selection, options, 'discard');

  let wanted = (letter: DeadLetterMessage): boolean => matchesFilter(letter, selection.filter);
  if (!options.yes) {
    // Nothing is held while the person thinks. Afterwards only what they were shown may go.
    const reading = await read(selection);
    if (reading.letters.length === 0) return printRows(reading, options);
    const askedAt = Date.now();
    await confirm(selection, reading.letters);
    const shown = new Set(reading.letters.map(({ subject }) => subject));
    const ids = new Set(reading.letters.map(({ message }) => message.MessageId));
    wanted = ({ subject, sentAt, message }) => ids.has(message.MessageId) || (shown.has(subject) && sentAt <= askedAt);
  }

  const { results, nothing } = await take(selection, { wanted, redrive: false });
  const lines = results.flatMap(({ queue, letters }) =>
    letters > 0 ? `Discarded ${counted(letters, 'letter')} from ${queue}.` : [],
  );
  if (lines.length > 0) {
    const wake = selection.deployment.command('wake', 'KIND/NAME');
    lines.push(`No object was changed, and one that still fails will get a new letter in time. To try it now: ${wake}`);
  }
  finish(selection, results, options.json ? undefined : lines, nothing);
}

export async function dryRun(selection: Selection, options: DlqOptions, verb: string): Promise<void> {
  const reading = await read(selection);
  printRows(reading, options);
  console.error(`Would ${verb} ${counted(reading.letters.length, 'letter')}. Nothing was changed.`);
}

async function confirm({ deployment, signal }: Selection, letters: DeadLetterMessage[]): Promise<void> {
  console.error(`${describeCauses(rowsOf(letters))}\n`);
  // In its terminal mode, readline would take Ctrl-C for itself.
  using input = createInterface({ input: process.stdin, output: process.stderr, terminal: false });
  const question = `Discard ${counted(letters.length, 'letter')} from ${deployment.title}, and any hidden ones of the same objects? [y/N] `;
  const closed = new Promise<string>((resolve) => input.once('close', () => resolve('')));
  const answer = await Promise.race([input.question(question, { signal }).catch(() => ''), closed]);
  if (!/^y(es)?$/i.test(answer.trim())) throw new Error('Nothing was discarded.');
}

export async function take(
  selection: Selection,
  options: Pick<TakeOptions, 'wanted' | 'redrive' | 'rate'>,
): Promise<Taken> {
  const { deployment, lanes, signal } = selection;
  const progress = new Progress();
  const counts = { read: 0, taken: 0 };
  const count = (field: keyof typeof counts, more: number): void => {
    counts[field] += more;
    progress.show(`Read ${counted(counts.read, 'letter')}, ${options.redrive ? 'moved' : 'discarded'} ${counts.taken}`);
  };
  const watching = { signal, onRead: () => count('read', 1), onTaken: (more: number) => count('taken', more) };
  const takings = await eachLane(selection, async (lane) => ({
    lane,
    ...(await takeDeadLetters(deployment.sqs, lane, { ...options, ...watching })),
  })).finally(() => progress.end());

  const unseen = reportHidden(takings, signal, 'Not looked at, and left in place:');
  const results = takings.map((taking) => resultOf(taking, options.redrive ? 'moved' : 'discarded'));
  return { results, nothing: noneIn({ others: counts.read, partial: unseen > 0 || takings.length < lanes.length }) };
}

function resultOf({ lane, taken, refusal }: TakeResult & { lane: Lane }, state: 'moved' | 'discarded'): QueueResult {
  const result = { queue: lane.deadLetters, letters: taken.length };
  return refusal
    ? { ...result, state: 'failed', error: refusal }
    : { ...result, state: taken.length ? state : 'empty' };
}

/** Prints `lines`, or without them the results as JSON, and then throws if the work was not finished. */
export function finish(
  { signal }: Selection,
  results: QueueResult[],
  lines: string[] | undefined,
  nothing: string,
): void {
  const failures = results.flatMap(({ queue, error }) => (error ? `${queue}: ${error.replace(/\.$/, '')}.` : []));
  if (!lines) console.log(JSON.stringify(results, null, 2));
  else if (lines.length > 0) console.log(lines.join('\n'));
  else if (failures.length === 0 && !signal.aborted) console.log(nothing);
  if (failures.length > 0)
    throw new Error(`${failures.join('\n')}\nThe remaining letters are still in their queue. Run this again for them.`);
  if (signal.aborted) throw new Error('Interrupted. No letter is lost.');
}
