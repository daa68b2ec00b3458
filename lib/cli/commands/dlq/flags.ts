// The `dlq` commands, which work on the dead-letter queues with SQS alone.
//
// `dlq.ts` has `list` and `show`, and the choosing and reading of queues that all four commands
// share. `take.ts` has `discard`, and the removal of single messages that a filtered redrive uses
// too. `redrive.ts` has `redrive`.
import { type Command, InvalidArgumentError, Option } from 'commander';
import { isObjectName } from '../../../api/object.ts';
import { positiveInteger } from '../../arguments.ts';
import { plainName, withDeployment } from '../../deployment/flags.ts';

/** The highest rate, in messages a second, that an SQS message move task accepts. */
const MAX_RATE = 500;

export function addDeadLetterCommands(program: Command): void {
  const dlq = program.command('dlq').description('See, retry and discard dead letters.');
  const filtered = (name: string): Command =>
    withDeployment(dlq.command(name))
      .option('--reconciler <name>', "only this reconciler's", plainName)
      .option('--cluster <name>', 'only of objects in this cluster', plainName)
      .option('-n, --namespace <name>', 'only of objects in this namespace; default: all', plainName)
      .option('--name <name>', 'only of objects with this name', objectName)
      .option('--unreadable', 'only messages that name no object');
  const forObject = (name: string): Command =>
    filtered(name).argument('[KIND/NAME]', 'short for --reconciler and --name, such as work/shop');

  filtered('list')
    .description('List the objects that ran out of attempts, grouped by cause.')
    .option('--json', 'print an array, with one entry per object')
    .action(async (options) => (await import('./dlq.ts')).list(options));

  forObject('show')
    .description('Show whole errors, and the dead-lettered messages themselves.')
    .option('--json', 'print an array, with one entry per object')
    .action(async (object, options) => (await import('./dlq.ts')).show(object, options));

  forObject('redrive')
    .description('Give dead letters one more attempt, now. With no filter, all of them.')
    .option('--dry-run', 'list what would be redriven')
    .option('--rate <count>', `messages a second from each queue, at most ${MAX_RATE}`, rate)
    .option('--no-wait', 'return as soon as SQS has started to redrive a whole queue')
    .addOption(new Option('--cancel', 'stop a redrive that SQS is running').conflicts(['dryRun', 'rate']))
    .option('--json', 'print an array, with one entry per queue')
    .action(async (object, options) => (await import('./redrive.ts')).redrive(object, options));

  forObject('discard')
    .description('Delete dead letters for good, after asking. With no filter, all of them.')
    .option('--dry-run', 'list what would be discarded')
    .option('-y, --yes', 'do not ask; needed without a terminal')
    .option('--json', 'print an array, with one entry per queue')
    .action(async (object, options) => (await import('./take.ts')).discard(object, options));
}

function objectName(text: string): string {
  if (!isObjectName(text) || /[*?]/.test(text))
    throw new InvalidArgumentError('It must be a whole name: patterns are not matched.');
  return text;
}

function rate(text: string): number {
  if (positiveInteger(text) > MAX_RATE) throw new InvalidArgumentError(`SQS moves at most ${MAX_RATE} a second.`);
  return Number(text);
}
