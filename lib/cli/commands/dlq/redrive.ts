// `dlq redrive`. A whole queue is redriven by an SQS message move task, which goes on without us. A
// move task cannot filter, so with a filter we move the matching messages ourselves.
import { ConfigError } from '../../../api/errors.ts';
import { counted, oneLine } from '../../../api/values/text.ts';
import { sleepUnlessAborted } from '../../../kube/sleep.ts';
import { takeDeadLetters } from '../../../queue/dead-letters/dead-letters.ts';
import { cancelMove, readLatestMove, startRedrive } from '../../../queue/dead-letters/redrive.ts';
import { type DeadLetterFilter, type DeadLetterMessage, matchesFilter } from '../../../queue/dead-letters/summary.ts';
import { FleetPause } from '../../../queue/fleet-pause.ts';
import { UsageError } from '../../arguments.ts';
import type { OpenDeployment } from '../../deployment/deployment.ts';
import { ProgressLine } from '../../output/progress.ts';
import { type DlqOptions, forEachPair, type SelectedPair, type SelectedQueues, selectQueues } from './dlq.ts';
import { dryRun, printResults, type QueueResult, type TakeSummary, takeMatching } from './take.ts';

export interface RedriveOptions extends DlqOptions {
  dryRun?: boolean;
  rate?: number;
  wait: boolean;
  cancel?: boolean;
}

const POLL_MS = 1000;
/** We stop following a move task after this many polls in a row in which SQS did not list it. */
const UNLISTED_POLLS = 15;

export async function redrive(object: string | undefined, options: RedriveOptions): Promise<void> {
  if (options.cancel && (object !== undefined || filtersWithinQueue(options)))
    throw new UsageError("--cancel stops a whole queue's redrive, so its only filter is --reconciler.");
  const selection = await selectQueues(object, options);
  if (options.cancel) return cancel(selection, options);
  const { deployment, filter } = selection;
  const { reconciler } = filter;
  if (reconciler && !deployment.settings.reconcilers.some(({ name }) => name === reconciler)) {
    throw new ConfigError(
      `The reconciler "${reconciler}" has been removed, so its dead letters have no queue to return to. ` +
        `Deploy it again, or run: ${deployment.command('dlq', 'discard', '--reconciler', reconciler)}`,
    );
  }
  if (options.dryRun) return dryRun(selection, options, 'redrive');

  // The timers' dead-letter queue holds messages of every reconciler, so `--reconciler` selects
  // only a part of it.
  const isWhole = (pair: SelectedPair): boolean =>
    !filtersWithinQueue(filter) && (!reconciler || pair.reconciler === reconciler);
  const whole = { ...selection, pairs: selection.pairs.filter(isWhole) };
  const filtered = { ...selection, pairs: selection.pairs.filter((pair) => !isWhole(pair)) };
  const emptyMessage = 'No dead letters to redrive.';
  const taken: TakeSummary =
    filtered.pairs.length > 0
      ? await takeMatching(filtered, {
          wanted: (deadLetter) => matchesFilter(deadLetter, filter),
          redrive: true,
          rate: options.rate,
        })
      : { results: [], emptyMessage };
  const moves = whole.pairs.length > 0 && !selection.signal.aborted ? await moveWholeQueues(whole, options) : [];

  const results = [...moves, ...taken.results];
  const lines = results.flatMap((result) => describeResult(result, deployment));
  if (results.some(({ state }) => state === 'moved' || state === 'started')) {
    lines.push(`Each gets one more attempt, and any that fail will return to: ${deployment.command('dlq', 'list')}`);
    const pauses = await new FleetPause(deployment.sqs, deployment.settings.name).read().catch(() => []);
    if (pauses.length > 0) {
      const paused = pauses.map(({ cluster = 'all clusters' }) => oneLine(cluster)).join(', ');
      console.error(
        `Changes to ${paused} are paused. Dead letters that the fleet pause holds back ` +
          'return untried, so redrive again after resuming.',
      );
    }
  }
  printResults(
    selection,
    results,
    options.json ? undefined : lines,
    moves.length > 0 ? emptyMessage : taken.emptyMessage,
  );
}

function filtersWithinQueue({ cluster, namespace, name, unreadable }: DeadLetterFilter): boolean {
  return Boolean(cluster ?? namespace ?? name ?? unreadable);
}

/**
 * Starts a move task for each queue that has none running, and with `wait` follows it to its end.
 * SQS's counts do not prove that a queue is empty, so we then read it, and move what is left.
 */
async function moveWholeQueues(
  selection: SelectedQueues,
  { rate, wait, json }: RedriveOptions,
): Promise<QueueResult[]> {
  const { deployment, signal } = selection;
  const { sqs } = deployment;
  const progress = new ProgressLine();
  const moved = new Map<SelectedPair, { done: number; all: number }>();
  const sum = (field: 'done' | 'all'): number => moved.values().reduce((total, counts) => total + counts[field], 0);

  return forEachPair(selection, async (pair): Promise<QueueResult> => {
    const startedAt = Date.now();
    const { arn, visible, inFlight } = await sqs.readState(pair.deadLetters);
    const earlier = await readLatestMove(sqs, arn);
    if (earlier?.active) return { queue: pair.deadLetters, state: 'alreadyRunning', letters: visible };
    const { previous: _, ...started } = await startRedrive(sqs, pair, rate);
    const { queue, letters } = started;
    progress.end();
    if (inFlight > 0)
      console.error(
        `Another reader holds ${counted(inFlight, 'dead letter')} of ${queue}. Run this again in a minute.`,
      );
    /** `movedBy` gives the number that the task moved, from the number that it left. */
    const moveLeftovers = async (movedBy: (left: number) => number): Promise<QueueResult> => {
      // A later dead letter is one that was redriven and has failed again.
      const wanted = ({ sentAt }: DeadLetterMessage): boolean => sentAt <= startedAt;
      const { taken, refusal } = await takeDeadLetters(sqs, pair, { wanted, redrive: true, rate, signal });
      const result = { queue, letters: movedBy(taken.length) + taken.length };
      if (refusal) return { ...result, state: 'failed', error: refusal };
      return { ...result, state: result.letters > 0 ? 'moved' : 'empty' };
    };
    if (started.state === 'empty') return moveLeftovers(() => 0);
    if (started.state !== 'started' || !wait) return started;
    if (!json) console.log(`Redriving ${counted(letters, 'dead letter')} from ${queue}.`);

    for (let unlisted = 0; unlisted < UNLISTED_POLLS && !signal.aborted; await sleepUnlessAborted(POLL_MS, signal)) {
      const task = await readLatestMove(sqs, arn).catch(() => undefined);
      // Until SQS lists the new task, the latest one is still the earlier task.
      if (!task || task.startedAt === earlier?.startedAt) {
        unlisted++;
        continue;
      }
      unlisted = 0;
      const result = { queue, letters: task.moved };
      // A task can report that it moved none when it has moved all.
      if (task.status === 'COMPLETED') return moveLeftovers((left) => task.moved || Math.max(letters - left, 0));
      if (task.status === 'CANCELLED')
        return { ...result, state: 'cancelled', error: 'somebody cancelled the redrive' };
      if (!task.active) return { ...result, state: 'failed', error: `SQS's move task failed: ${task.failure}` };
      moved.set(pair, { done: task.moved, all: task.toMove ?? letters });
      progress.show(`Moved ${sum('done')} of ${counted(sum('all'), 'dead letter')}`);
    }
    return started;
  }).finally(() => progress.end());
}

async function cancel(selection: SelectedQueues, { json }: RedriveOptions): Promise<void> {
  const { deployment, filter } = selection;
  const pairs = selection.pairs.filter((pair) => !filter.reconciler || pair.reconciler === filter.reconciler);
  const results = await forEachPair({ ...selection, pairs }, async (pair): Promise<QueueResult> => {
    const moved = await cancelMove(deployment.sqs, pair);
    return { queue: pair.deadLetters, state: moved === undefined ? 'notRunning' : 'cancelled', letters: moved ?? 0 };
  });
  const lines = results.flatMap((result) => describeResult(result, deployment));
  const { redriveEvery } = deployment.settings;
  if (lines.length > 0 && redriveEvery !== 'off')
    lines.push(`The scheduled redrive will move the rest within ${redriveEvery}.`);
  printResults(selection, results, json ? undefined : lines, 'No redrive is running.');
}

function describeResult({ queue, state, letters }: QueueResult, deployment: OpenDeployment): string[] {
  const count = counted(letters, 'dead letter');
  const toStop = `To stop it: ${deployment.command('dlq', 'redrive', '--cancel')}`;
  if (state === 'started') return [`SQS goes on moving about ${count} from ${queue} by itself. ${toStop}`];
  if (state === 'alreadyRunning')
    return [`A redrive of ${queue} is already running, with about ${count} to go, so none was started. ${toStop}`];
  if (state === 'cancelled') return [`The redrive of ${queue} was cancelled after about ${count}.`];
  return letters > 0 ? [`Moved ${count} from ${queue}.`] : [];
}
