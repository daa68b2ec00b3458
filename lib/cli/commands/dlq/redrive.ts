// `dlq redrive`: SQS's move task for a whole queue, and letter by letter for a part of one.
import { ConfigError } from '../../../api/errors.ts';
import { counted, oneLine } from '../../../api/values/text.ts';
import { sleepUnlessAborted } from '../../../kube/sleep.ts';
import { cancelMove, readLatestMove, startRedrive } from '../../../queue/dead-letters/redrive.ts';
import { type DeadLetterFilter, matchesFilter } from '../../../queue/dead-letters/summary.ts';
import { FleetPause } from '../../../queue/fleet-pause.ts';
import { UsageError } from '../../arguments.ts';
import type { OpenDeployment } from '../../deployment/deployment.ts';
import { Progress } from '../../output/progress.ts';
import { type DlqOptions, eachLane, type Lane, type Selection, select } from './dlq.ts';
import { dryRun, finish, type QueueResult, type Taken, take } from './take.ts';

export interface RedriveOptions extends DlqOptions {
  dryRun?: boolean;
  rate?: number;
  wait: boolean;
  cancel?: boolean;
}

const POLL_MS = 1000;
/** How many times in a row SQS may list no task of ours before we stop watching for it. */
const UNLISTED_POLLS = 15;

export async function redrive(object: string | undefined, options: RedriveOptions): Promise<void> {
  if (options.cancel && (object !== undefined || choosesLetters(options)))
    throw new UsageError("--cancel stops a whole queue's redrive, so its only filter is --reconciler.");
  const selection = await select(object, options);
  if (options.cancel) return cancel(selection, options);
  const { deployment, filter } = selection;
  const { reconciler } = filter;
  if (reconciler && !deployment.settings.reconcilers.some(({ name }) => name === reconciler)) {
    throw new ConfigError(
      `The reconciler "${reconciler}" has been removed, so its letters have no queue to return to. ` +
        `Deploy it again, or run: ${deployment.command('dlq', 'discard', '--reconciler', reconciler)}`,
    );
  }
  if (options.dryRun) return dryRun(selection, options, 'redrive');

  // The timers' queue holds letters of every reconciler.
  const isWhole = (lane: Lane): boolean => !choosesLetters(filter) && (!reconciler || lane.reconciler === reconciler);
  const whole = { ...selection, lanes: selection.lanes.filter(isWhole) };
  const part = { ...selection, lanes: selection.lanes.filter((lane) => !isWhole(lane)) };
  const nothing = 'No dead letters to redrive.';
  const taken: Taken =
    part.lanes.length > 0
      ? await take(part, { wanted: (letter) => matchesFilter(letter, filter), redrive: true, rate: options.rate })
      : { results: [], nothing };
  const moves = whole.lanes.length > 0 && !selection.signal.aborted ? await moveAll(whole, options) : [];

  const results = [...moves, ...taken.results];
  const lines = results.flatMap((result) => describe(result, deployment));
  if (results.some(({ state }) => state === 'moved' || state === 'started')) {
    lines.push(`Each gets one more attempt, and any that fail will return to: ${deployment.command('dlq', 'list')}`);
    const pauses = await new FleetPause(deployment.sqs, deployment.settings.name).read().catch(() => []);
    if (pauses.length > 0) {
      const paused = pauses.map(({ cluster = 'all clusters' }) => oneLine(cluster)).join(', ');
      console.error(
        `The brake is on for ${paused}. Letters that it holds back return untried: redrive after resuming.`,
      );
    }
  }
  finish(selection, results, options.json ? undefined : lines, moves.length > 0 ? nothing : taken.nothing);
}

function choosesLetters({ cluster, namespace, name, unreadable }: DeadLetterFilter): boolean {
  return Boolean(cluster ?? namespace ?? name ?? unreadable);
}

async function moveAll(selection: Selection, { rate, wait, json }: RedriveOptions): Promise<QueueResult[]> {
  const { deployment, signal } = selection;
  const { sqs } = deployment;
  const progress = new Progress();
  const moved = new Map<Lane, [done: number, all: number]>();
  const sum = (index: 0 | 1): number => moved.values().reduce((total, counts) => total + counts[index], 0);

  return eachLane(selection, async (lane): Promise<QueueResult> => {
    const { arn, visible, inFlight } = await sqs.state(lane.deadLetters);
    const earlier = await readLatestMove(sqs, arn);
    if (earlier?.active) return { queue: lane.deadLetters, state: 'alreadyRunning', letters: visible };
    const started = await startRedrive(sqs, lane, rate);
    const { queue, letters } = started;
    progress.end();
    if (inFlight > 0)
      console.error(`Another reader holds ${counted(inFlight, 'letter')} of ${queue}. Run this again in a minute.`);
    if (started.state !== 'started' || !wait) return started;
    if (!json) console.log(`Redriving ${counted(letters, 'letter')} from ${queue}.`);

    for (let unlisted = 0; unlisted < UNLISTED_POLLS && !signal.aborted; await sleepUnlessAborted(POLL_MS, signal)) {
      const task = await readLatestMove(sqs, arn).catch(() => undefined);
      if (!task || task.startedAt === earlier?.startedAt) {
        unlisted++;
        continue;
      }
      unlisted = 0;
      const result = { queue, letters: task.moved };
      if (task.status === 'COMPLETED') return { ...result, state: 'moved' };
      if (task.status === 'CANCELLED')
        return { ...result, state: 'cancelled', error: 'somebody cancelled the redrive' };
      if (!task.active) return { ...result, state: 'failed', error: `SQS's move task failed: ${task.failure}` };
      moved.set(lane, [task.moved, task.toMove ?? letters]);
      progress.show(`Moved ${sum(0)} of ${counted(sum(1), 'letter')}`);
    }
    return started;
  }).finally(() => progress.end());
}

async function cancel(selection: Selection, { json }: RedriveOptions): Promise<void> {
  const { deployment, filter } = selection;
  const lanes = selection.lanes.filter((lane) => !filter.reconciler || lane.reconciler === filter.reconciler);
  const results = await eachLane({ ...selection, lanes }, async (lane): Promise<QueueResult> => {
    const moved = await cancelMove(deployment.sqs, lane);
    return { queue: lane.deadLetters, state: moved === undefined ? 'notRunning' : 'cancelled', letters: moved ?? 0 };
  });
  const lines = results.flatMap((result) => describe(result, deployment));
  const { redriveEvery } = deployment.settings;
  if (lines.length > 0 && redriveEvery !== 'off')
    lines.push(`The scheduled redrive will take the rest within ${redriveEvery}.`);
  finish(selection, results, json ? undefined : lines, 'No redrive is running.');
}

function describe({ queue, state, letters }: QueueResult, deployment: OpenDeployment): string[] {
  const count = counted(letters, 'letter');
  const toStop = `To stop it: ${deployment.command('dlq', 'redrive', '--cancel')}`;
  if (state === 'started') return [`SQS goes on moving about ${count} from ${queue} by itself. ${toStop}`];
  if (state === 'alreadyRunning')
    return [`A redrive of ${queue} is already running, with about ${count} to go, so none was started. ${toStop}`];
  if (state === 'cancelled') return [`The redrive of ${queue} was cancelled after about ${count}.`];
  return letters > 0 ? [`Moved ${count} from ${queue}.`] : [];
}
