// `dlq list` and `dlq show`, and what all four dead-letter commands share: choosing queues, and reading them.
import { counted } from '../../../api/values/text.ts';
import { awsError, isMissingQueue } from '../../../queue/aws-errors.ts';
import { type DeadLetterScan, listDeadLetters } from '../../../queue/dead-letters/dead-letters.ts';
import { HOLD_SECONDS } from '../../../queue/dead-letters/hold.ts';
import { readLatestMove } from '../../../queue/dead-letters/redrive.ts';
import {
  byObject,
  type DeadLetterFilter,
  type DeadLetterMessage,
  matchesFilter,
  rowsOf,
} from '../../../queue/dead-letters/summary.ts';
import { queuePairsOf, workQueues } from '../../../queue/names.ts';
import { UsageError } from '../../arguments.ts';
import {
  type DeploymentOptions,
  type OpenDeployment,
  objectNamed,
  openDeployment,
} from '../../deployment/deployment.ts';
import { interruption } from '../../interruption.ts';
import { describeCauses, describeObject, messageIn } from '../../output/dead-letters.ts';
import { Progress } from '../../output/progress.ts';

export interface DlqOptions extends DeploymentOptions, DeadLetterFilter {
  json?: boolean;
}

export type Lane = ReturnType<typeof queuePairsOf>[number];

export interface Selection {
  deployment: OpenDeployment;
  filter: DeadLetterFilter;
  /** The queues that can hold a letter that matches. */
  lanes: Lane[];
  signal: AbortSignal;
}

export interface Reading {
  /** Those that match. */
  letters: DeadLetterMessage[];
  /** How many do not. */
  others: number;
  /** Whether there may be letters that were not read. */
  partial: boolean;
}

/** A letter that a redrive took is back within this time, unless its queue is far behind. */
const ROUND_TRIP_MS = 60_000;

export async function list(options: DlqOptions): Promise<void> {
  const selection = await select(undefined, options);
  const reading = await read(selection);
  printRows(reading, options);
  if (reading.letters.length > 0 && !options.json) {
    console.error(
      `\nOnce the cause is mended: ${selection.deployment.command('dlq', 'redrive', ...flagsOf(selection))}`,
    );
  }
}

export async function show(object: string | undefined, options: DlqOptions): Promise<void> {
  const reading = await read(await select(object, options));
  const objects = byObject(reading.letters);
  if (options.json) {
    const entries = objects.map(({ row, letters }) => ({ ...row, messages: letters.map(messageIn) }));
    console.log(JSON.stringify(entries, null, 2));
  } else if (objects.length > 0) console.log(objects.map(describeObject).join('\n\n'));
  if (objects.length === 0) throw new Error(noneIn(reading));
}

export async function select(object: string | undefined, options: DlqOptions): Promise<Selection> {
  const { cluster, namespace, unreadable } = options;
  if (object !== undefined && (options.reconciler ?? options.name) !== undefined)
    throw new UsageError('KIND/NAME stands for --reconciler and --name: give one or the other.');
  if (unreadable && (object ?? namespace ?? options.name) !== undefined)
    throw new UsageError('--unreadable chooses messages that name no object, so it takes no namespace and no name.');

  const deployment = await openDeployment(options);
  const { settings, sqs } = deployment;
  const named = object === undefined ? undefined : objectNamed(settings, object);
  const [reconciler, name] = named ? [named.outline.name, named.name] : [options.reconciler, options.name];
  const lanes = queuePairsOf(settings).filter((lane) => !reconciler || (lane.reconciler ?? reconciler) === reconciler);
  if (reconciler && !lanes.some((lane) => lane.reconciler)) {
    // Removing a reconciler keeps its dead-letter queue.
    const kept = { ...workQueues(settings.name, reconciler), reconciler };
    await sqs.state(kept.deadLetters).catch((error: unknown) => {
      if (!isMissingQueue(error)) throw awsError(error, `use ${sqs.url(kept.deadLetters)}`);
      const known = settings.reconcilers.map((outline) => outline.name).join(', ');
      throw new UsageError(`The deployment has no reconciler "${reconciler}". Choose one of: ${known}.`);
    });
    lanes.unshift(kept);
  }
  return { deployment, filter: { reconciler, cluster, namespace, name, unreadable }, lanes, signal: interruption() };
}

/** A queue that fails is reported, and fails the command, but does not hide what the others have to say. */
export async function eachLane<T>({ deployment, lanes }: Selection, act: (lane: Lane) => Promise<T>): Promise<T[]> {
  const settled = await Promise.allSettled(lanes.map(act));
  const errors = lanes.flatMap(({ deadLetters }, index) => {
    const result = settled[index];
    return result?.status === 'rejected' ? awsError(result.reason, `use ${deployment.sqs.url(deadLetters)}`) : [];
  });
  if (errors.length === lanes.length) throw errors[0];
  for (const { message } of errors) {
    console.error(message);
    process.exitCode = 1;
  }
  return settled.flatMap((result) => (result.status === 'fulfilled' ? [result.value] : []));
}

/** Reads the selected queues, and says on standard error in what way the reading is incomplete. */
export async function read(selection: Selection): Promise<Reading> {
  const { deployment, filter, lanes, signal } = selection;
  const { sqs } = deployment;
  const progress = new Progress();
  const moving: string[] = [];
  let count = 0;
  const onRead = (): void => progress.show(`Read ${counted(++count, 'letter')}`);
  const visits = await eachLane(selection, async (lane) => {
    const visit = await listDeadLetters(sqs, lane, { signal, onRead });
    // The right to see move tasks is not needed for a listing.
    const move = await readLatestMove(sqs, visit.arn).catch(() => undefined);
    if (move && (move.active || Date.now() - move.startedAt < ROUND_TRIP_MS)) moving.push(lane.deadLetters);
    return visit;
  }).finally(() => progress.end());
  const unseen = reportHidden(visits, signal, 'This list is incomplete by');
  signal.throwIfAborted();
  if (moving.length > 0) {
    console.error(
      `A redrive of ${moving.sort().join(', ')} is running or has just run. ` +
        'The letters that it took are not listed unless they have failed again: look again in a minute.',
    );
  }
  const all = visits.flatMap((visit) => visit.letters);
  const letters = all.filter((letter) => matchesFilter(letter, filter));
  return { letters, others: all.length - letters.length, partial: unseen > 0 || visits.length < lanes.length };
}

/** Returns how many letters went unseen. */
export function reportHidden(visits: readonly DeadLetterScan[], signal: AbortSignal, opening: string): number {
  const sum = (field: 'unseen' | 'unreleased'): number => visits.reduce((total, visit) => total + visit[field], 0);
  if (sum('unreleased') > 0) {
    console.error(
      `${counted(sum('unreleased'), 'letter')} could not be released. None is lost: SQS shows them again within ${HOLD_SECONDS} s.`,
    );
  }
  if (sum('unseen') > 0 && !signal.aborted) {
    console.error(
      `${opening} ${counted(sum('unseen'), 'letter')}, by SQS's count, which can lag a minute. SQS hides a letter ` +
        'while another reader holds it, or an older one of the same object. A redrive clears the outdated ones.',
    );
  }
  return sum('unseen');
}

export function printRows(reading: Reading, { json }: DlqOptions): void {
  const rows = rowsOf(reading.letters);
  if (json) console.log(JSON.stringify(rows, null, 2));
  else console.log(rows.length > 0 ? describeCauses(rows) : noneIn(reading));
}

export function noneIn({ others, partial }: Pick<Reading, 'others' | 'partial'>): string {
  if (others > 0) return `No match among the ${counted(others, 'dead letter')} read. Loosen the filter to see them.`;
  return partial ? 'No dead letter could be read.' : 'No dead letters.';
}

function flagsOf({ filter }: Selection): string[] {
  return Object.entries(filter).flatMap(([flag, value]) =>
    value === true ? `--${flag}` : value ? [`--${flag}`, value] : [],
  );
}
