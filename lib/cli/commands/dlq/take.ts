// `dlq discard`, and what it shares with a filtered redrive: taking the chosen messages out of a
// dead-letter queue one by one, and reporting the result.
import { counted } from '../../../api/values/text.ts';
import { type TakeOptions, type TakeResult, takeDeadLetters } from '../../../queue/dead-letters/dead-letters.ts';
import { type DeadLetterMessage, matchesFilter, rowsOf } from '../../../queue/dead-letters/summary.ts';
import { UsageError } from '../../arguments.ts';
import { askYesOrNo } from '../../input/question.ts';
import { describeCauses } from '../../output/dead-letters.ts';
import { ProgressLine } from '../../output/progress.ts';
import {
  type DlqOptions,
  explainNoMatch,
  forEachPair,
  printRows,
  readListing,
  reportHidden,
  type SelectedPair,
  type SelectedQueues,
  selectQueues,
} from './dlq.ts';

/** What a command did to one queue. `--json` prints these, so the field names are public. */
export interface QueueResult {
  queue: string;
  state: 'empty' | 'moved' | 'discarded' | 'started' | 'alreadyRunning' | 'cancelled' | 'notRunning' | 'failed';
  letters: number;
  error?: string;
}

export interface TakeSummary {
  results: QueueResult[];
  /** What to print if no message was taken. */
  emptyMessage: string;
}

export async function discard(
  object: string | undefined,
  options: DlqOptions & { dryRun?: boolean; yes?: boolean },
): Promise<void> {
  if (!options.yes && !options.dryRun && !process.stdin.isTTY)
    throw new UsageError('There is no terminal to ask on. See what would be discarded with --dry-run, then add --yes.');
  const selection = await selectQueues(object, options);
  if (options.dryRun) return dryRun(selection, options, 'discard');

  let wanted = (deadLetter: DeadLetterMessage): boolean => matchesFilter(deadLetter, selection.filter);
  if (!options.yes) {
    // The messages are released before we ask, so that none stays hidden while the user decides.
    // After a yes, we discard the messages that were shown, and any of the same objects that were
    // already in the queue but hidden. A dead letter that arrives after the question is kept.
    const listing = await readListing(selection);
    if (listing.matching.length === 0) return printRows(listing, options);
    const askedAt = Date.now();
    await confirm(selection, listing.matching);
    const shown = new Set(listing.matching.map(({ subject }) => subject));
    const ids = new Set(listing.matching.map(({ message }) => message.MessageId));
    wanted = ({ subject, sentAt, message }) => ids.has(message.MessageId) || (shown.has(subject) && sentAt <= askedAt);
  }

  const { results, emptyMessage } = await takeMatching(selection, { wanted, redrive: false });
  const lines = results.flatMap(({ queue, letters }) =>
    letters > 0 ? `Discarded ${counted(letters, 'dead letter')} from ${queue}.` : [],
  );
  if (lines.length > 0) {
    const wake = selection.deployment.command('wake', 'KIND/NAME');
    lines.push(
      `No object was changed, and one that still fails will be dead-lettered again in time. ` +
        `To try it now: ${wake}`,
    );
  }
  printResults(selection, results, options.json ? undefined : lines, emptyMessage);
}

export async function dryRun(selection: SelectedQueues, options: DlqOptions, verb: string): Promise<void> {
  const listing = await readListing(selection);
  printRows(listing, options);
  console.error(`Would ${verb} ${counted(listing.matching.length, 'dead letter')}. Nothing was changed.`);
}

async function confirm({ deployment, signal }: SelectedQueues, deadLetters: DeadLetterMessage[]): Promise<void> {
  console.error(`${describeCauses(rowsOf(deadLetters))}\n`);
  const question =
    `Discard ${counted(deadLetters.length, 'dead letter')} from ${deployment.title}, ` +
    'and any hidden ones of the same objects?';
  if (!(await askYesOrNo(question, signal))) throw new Error('Nothing was discarded.');
}

/** Removes the wanted messages from the selected queues. With `redrive`, they are sent back first. */
export async function takeMatching(
  selection: SelectedQueues,
  options: Pick<TakeOptions, 'wanted' | 'redrive' | 'rate'>,
): Promise<TakeSummary> {
  const { deployment, pairs, signal } = selection;
  const progress = new ProgressLine();
  const counts = { read: 0, taken: 0 };
  const count = (field: keyof typeof counts, more: number): void => {
    counts[field] += more;
    progress.show(
      `Read ${counted(counts.read, 'dead letter')}, ${options.redrive ? 'moved' : 'discarded'} ${counts.taken}`,
    );
  };
  const observers = { signal, onRead: () => count('read', 1), onTaken: (more: number) => count('taken', more) };
  const outcomes = await forEachPair(selection, async (pair) => ({
    pair,
    ...(await takeDeadLetters(deployment.sqs, pair, { ...options, ...observers })),
  })).finally(() => progress.end());

  const unseen = reportHidden(outcomes, signal, 'Not read, and left in place:');
  const results = outcomes.map((outcome) => queueResultOf(outcome, options.redrive ? 'moved' : 'discarded'));
  return {
    results,
    emptyMessage: explainNoMatch({ others: counts.read, partial: unseen > 0 || outcomes.length < pairs.length }),
  };
}

function queueResultOf(
  { pair, taken, refusal }: TakeResult & { pair: SelectedPair },
  state: 'moved' | 'discarded',
): QueueResult {
  const result = { queue: pair.deadLetters, letters: taken.length };
  return refusal
    ? { ...result, state: 'failed', error: refusal }
    : { ...result, state: taken.length ? state : 'empty' };
}

/**
 * Prints `lines`, or the results as JSON if `lines` is undefined. Then throws if a queue failed or
 * the command was interrupted.
 */
export function printResults(
  { signal }: SelectedQueues,
  results: QueueResult[],
  lines: string[] | undefined,
  emptyMessage: string,
): void {
  const failures = results.flatMap(({ queue, error }) => (error ? `${queue}: ${error.replace(/\.$/, '')}.` : []));
  if (!lines) console.log(JSON.stringify(results, null, 2));
  else if (lines.length > 0) console.log(lines.join('\n'));
  else if (failures.length === 0 && !signal.aborted) console.log(emptyMessage);
  if (failures.length > 0)
    throw new Error(
      `${failures.join('\n')}\nThe remaining dead letters are still in their queue. Run this again for them.`,
    );
  if (signal.aborted) throw new Error('Interrupted. No dead letter is lost.');
}
