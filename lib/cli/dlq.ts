import { ConfigError, messageOf } from '../core/errors.ts';
import { bounded, counted, oneLine } from '../core/text.ts';
import { type DeadLetterRow, listDeadLetters } from '../queue/dead-letters.ts';
import { lanesOf } from '../queue/names.ts';
import { type Redrive, redrive as redriveLane } from '../queue/redrive.ts';
import { Sqs } from '../queue/sqs.ts';
import { loadSettings } from '../runtime/settings.ts';
import { UsageError } from './arguments.ts';
import { interruption } from './interruption.ts';

interface DlqOptions {
  reconciler?: string;
  json?: boolean;
}

type Lane = ReturnType<typeof lanesOf>[number];

export async function list(options: DlqOptions): Promise<void> {
  const signal = interruption();
  const listings = await eachLane(options, (sqs, lane) => listDeadLetters(sqs, lane, signal));
  signal.throwIfAborted();
  const rows = listings.flatMap((listing) => listing.rows);
  const unseen = listings.reduce((sum, listing) => sum + listing.unseen, 0);
  if (options.json) console.log(JSON.stringify(rows, null, 2));
  else if (rows.length > 0) console.log(rows.map(describeRow).join('\n\n'));
  else if (unseen === 0) console.log('No dead letters.');
  if (unseen > 0) {
    console.error(
      `This list is incomplete by ${counted(unseen, 'letter')}: SQS hides a letter while another reader holds it, ` +
        'or an older one of the same object. A redrive clears the outdated ones.',
    );
  }
}

export async function redrive(options: DlqOptions): Promise<void> {
  const results = await eachLane(options, redriveLane);
  const lines = results.filter(({ state }) => state !== 'empty').map(describeRedrive);
  console.log(options.json ? JSON.stringify(results, null, 2) : lines.join('\n') || 'No dead letters to redrive.');
}

async function eachLane<T>({ reconciler }: DlqOptions, act: (sqs: Sqs, lane: Lane) => Promise<T>): Promise<T[]> {
  const settings = loadSettings();
  const lanes = lanesOf(settings).filter((lane) => reconciler === undefined || lane.reconciler === reconciler);
  if (lanes.length === 0) {
    const known = settings.reconcilers.map(({ name }) => name).join(', ');
    throw new UsageError(`The deployment has no reconciler "${reconciler}". Choose one of: ${known}.`);
  }
  const sqs = new Sqs(settings.queueBaseUrl);
  return Promise.all(
    lanes.map((lane) =>
      act(sqs, lane).catch((error: unknown) => {
        throw new ConfigError(
          `Cannot use ${sqs.url(lane.deadLetters)}: ${messageOf(error)}. Check that the deployment is up, and your AWS credentials.`,
        );
      }),
    ),
  );
}

/** Not a table: the error is what people came for, and it may be several lines with a command to copy. */
function describeRow({ reconciler, cluster, namespace, name, letters, attempts, error, since }: DeadLetterRow): string {
  const subject = name
    ? `${reconciler} ${namespace}/${name} on ${cluster}`
    : `a message for ${reconciler ?? 'the relay'}`;
  const heading = `${subject}: ${counted(attempts, 'attempt')}, ${counted(letters, 'letter')}, since ${since}`;
  return `${oneLine(heading)}\n${bounded(error, 4000).replace(/^/gm, '  ')}`;
}

function describeRedrive({ queue, state, letters }: Redrive): string {
  return state === 'started'
    ? `Redriving ${counted(letters, 'letter')} from ${queue}. Any that fail again will return.`
    : `A redrive of ${queue} is already running, with about ${counted(letters, 'letter')} to go.`;
}
