// `dlq list` and `dlq show`, and what all four dead-letter commands share: choosing the queues, and
// listing them.
import { counted } from '../../../api/values/text.ts';
import { awsError, isMissingQueue } from '../../../queue/aws-errors.ts';
import { type DeadLetterScan, listDeadLetters } from '../../../queue/dead-letters/dead-letters.ts';
import { HOLD_SECONDS } from '../../../queue/dead-letters/hold.ts';
import { readLatestMove } from '../../../queue/dead-letters/redrive.ts';
import {
  type DeadLetterFilter,
  type DeadLetterMessage,
  groupByObject,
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
import { describeCauses, describeObject, messageFieldsOf } from '../../output/dead-letters.ts';
import { ProgressLine } from '../../output/progress.ts';

export interface DlqOptions extends DeploymentOptions, DeadLetterFilter {
  json?: boolean;
}

/** A queue and its dead-letter queue. Every pair but the timers' belongs to a reconciler. */
export type SelectedPair = ReturnType<typeof queuePairsOf>[number];

export interface SelectedQueues {
  deployment: OpenDeployment;
  filter: DeadLetterFilter;
  /** The pairs whose dead-letter queue can hold a message that matches the filter. */
  pairs: SelectedPair[];
  signal: AbortSignal;
}

export interface Listing {
  /** The dead letters that match the filter. */
  matching: DeadLetterMessage[];
  /** How many were read that do not match. */
  others: number;
  /** Whether the queues may hold dead letters that could not be read. */
  partial: boolean;
}

/**
 * A redriven message that fails again is back in its dead-letter queue within this time, unless its
 * work queue has a long backlog.
 */
const ROUND_TRIP_MS = 60_000;

export async function list(options: DlqOptions): Promise<void> {
  const selection = await selectQueues(undefined, options);
  const listing = await readListing(selection);
  printRows(listing, options);
  if (listing.matching.length > 0 && !options.json) {
    console.error(
      `\nOnce the cause is fixed: ${selection.deployment.command('dlq', 'redrive', ...flagsOf(selection))}`,
    );
  }
}

export async function show(object: string | undefined, options: DlqOptions): Promise<void> {
  const listing = await readListing(await selectQueues(object, options));
  const objects = groupByObject(listing.matching);
  if (options.json) {
    const entries = objects.map(({ row, deadLetters }) => ({ ...row, messages: deadLetters.map(messageFieldsOf) }));
    console.log(JSON.stringify(entries, null, 2));
  } else if (objects.length > 0) console.log(objects.map(describeObject).join('\n\n'));
  if (objects.length === 0) throw new Error(explainNoMatch(listing));
}

/** Opens the deployment, and turns a command's `KIND/NAME` and flags into a filter and queues. */
export async function selectQueues(object: string | undefined, options: DlqOptions): Promise<SelectedQueues> {
  const { cluster, namespace, unreadable } = options;
  if (object !== undefined && (options.reconciler ?? options.name) !== undefined)
    throw new UsageError('KIND/NAME stands for --reconciler and --name: give one or the other.');
  if (unreadable && (object ?? namespace ?? options.name) !== undefined)
    throw new UsageError('--unreadable selects messages that name no object, so it takes no namespace and no name.');

  const deployment = await openDeployment(options);
  const { settings, sqs } = deployment;
  const named = object === undefined ? undefined : objectNamed(settings, object);
  const [reconciler, name] = named ? [named.outline.name, named.name] : [options.reconciler, options.name];
  const pairs = queuePairsOf(settings).filter((pair) => !reconciler || (pair.reconciler ?? reconciler) === reconciler);
  if (reconciler && !pairs.some((pair) => pair.reconciler)) {
    // The deployment has no such reconciler. It may have been removed, in which case its
    // dead-letter queue may have been retained, and can still be read.
    const retained = { ...workQueues(settings.name, reconciler), reconciler };
    await sqs.readState(retained.deadLetters).catch((error: unknown) => {
      if (!isMissingQueue(error)) throw awsError(error, `use ${sqs.url(retained.deadLetters)}`);
      const known = settings.reconcilers.map((outline) => outline.name).join(', ');
      throw new UsageError(`The deployment has no reconciler "${reconciler}". Choose one of: ${known}.`);
    });
    pairs.unshift(retained);
  }
  return { deployment, filter: { reconciler, cluster, namespace, name, unreadable }, pairs, signal: interruption() };
}

/**
 * Runs `act` on all selected pairs at once, and returns the results of those that succeed. A
 * failure is printed and sets the exit code, but hides no other queue's result. It throws only if
 * all fail.
 */
export async function forEachPair<T>(
  { deployment, pairs }: SelectedQueues,
  act: (pair: SelectedPair) => Promise<T>,
): Promise<T[]> {
  const settled = await Promise.allSettled(pairs.map(act));
  const errors = pairs.flatMap(({ deadLetters }, index) => {
    const result = settled[index];
    return result?.status === 'rejected' ? awsError(result.reason, `use ${deployment.sqs.url(deadLetters)}`) : [];
  });
  if (errors.length === pairs.length) throw errors[0];
  for (const { message } of errors) {
    console.error(message);
    process.exitCode = 1;
  }
  return settled.flatMap((result) => (result.status === 'fulfilled' ? [result.value] : []));
}

/** Reads the selected queues, and explains on standard error if the listing is incomplete. */
export async function readListing(selection: SelectedQueues): Promise<Listing> {
  const { deployment, filter, pairs, signal } = selection;
  const { sqs } = deployment;
  const progress = new ProgressLine();
  const redriven: string[] = [];
  let count = 0;
  const onRead = (): void => progress.show(`Read ${counted(++count, 'dead letter')}`);
  const scans = await forEachPair(selection, async (pair) => {
    const scan = await listDeadLetters(sqs, pair, { signal, onRead });
    // A listing must also work for a caller who has no permission to list message move tasks.
    const move = await readLatestMove(sqs, scan.arn).catch(() => undefined);
    if (move && (move.active || Date.now() - move.startedAt < ROUND_TRIP_MS)) redriven.push(pair.deadLetters);
    return scan;
  }).finally(() => progress.end());
  const unseen = reportHidden(scans, signal, 'This list is incomplete by');
  signal.throwIfAborted();
  if (redriven.length > 0) {
    console.error(
      `A redrive of ${redriven.sort().join(', ')} is running or has just run. ` +
        'The dead letters that it moved are not listed unless they have failed again. List them again in a minute.',
    );
  }
  const all = scans.flatMap((scan) => scan.deadLetters);
  const matching = all.filter((deadLetter) => matchesFilter(deadLetter, filter));
  return { matching, others: all.length - matching.length, partial: unseen > 0 || scans.length < pairs.length };
}

/**
 * Warns of dead letters that a scan could not see, or could not make visible again afterwards.
 * Returns how many it could not see. `opening` begins the sentence that gives that number.
 */
export function reportHidden(scans: readonly DeadLetterScan[], signal: AbortSignal, opening: string): number {
  const sum = (field: 'unseen' | 'unreleased'): number => scans.reduce((total, scan) => total + scan[field], 0);
  if (sum('unreleased') > 0) {
    console.error(
      `${counted(sum('unreleased'), 'dead letter')} could not be released. None is lost: SQS shows them again within ${HOLD_SECONDS} s.`,
    );
  }
  if (sum('unseen') > 0 && !signal.aborted) {
    console.error(
      `${opening} ${counted(sum('unseen'), 'dead letter')}, by SQS's count, which can lag a minute. SQS hides a message ` +
        'while another reader holds it or an older message for the same object. A redrive clears the outdated ones.',
    );
  }
  return sum('unseen');
}

export function printRows(listing: Listing, { json }: DlqOptions): void {
  const rows = rowsOf(listing.matching);
  if (json) console.log(JSON.stringify(rows, null, 2));
  else console.log(rows.length > 0 ? describeCauses(rows) : explainNoMatch(listing));
}

export function explainNoMatch({ others, partial }: Pick<Listing, 'others' | 'partial'>): string {
  if (others > 0) return `No match among the ${counted(others, 'dead letter')} read. Loosen the filter to see them.`;
  return partial ? 'No dead letter could be read.' : 'No dead letters.';
}

/** The filter as flags again, for a command that we suggest. */
function flagsOf({ filter }: SelectedQueues): string[] {
  return Object.entries(filter).flatMap(([flag, value]) =>
    value === true ? `--${flag}` : value ? [`--${flag}`, value] : [],
  );
}
