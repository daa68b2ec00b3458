import { type Command, InvalidArgumentError, Option } from 'commander';
import { DNS_LABEL, DNS_SUBDOMAIN } from '../../../api/object.ts';
import { period, positiveInteger } from '../../arguments.ts';

/** The most letters a second that SQS's move task may be asked for. */
const MAX_RATE = 500;

/** The options that `openDeployment` reads. */
export function withDeployment(command: Command): Command {
  return command
    .option('--stack <name>', "the deployment's CloudFormation stack; default: OUTRIGGER_STACK", filled)
    .option('--profile <name>', 'the AWS profile; default: as the AWS CLI finds it', filled)
    .option('--region <name>', 'the AWS region; default: as the AWS CLI finds it', filled);
}

export function addOperateCommands(program: Command): void {
  addDeadLetterCommands(program.command('dlq').description('See, retry and discard dead letters.'));

  withDeployment(program.command('wake'))
    .description('Reconcile one object now.')
    .argument('<KIND/NAME>', 'such as work/shop')
    .option('-n, --namespace <name>', "default: the context's, else default", label)
    .option('--cluster <name>', "the cluster that holds it; default: the context's, else the hub", label)
    .option('--context <name>', "a kubeconfig's context; default: the current one", filled)
    .option('--json', 'print the key that was sent')
    .action(async (object, options) => (await import('./wake.ts')).wake(object, options));

  withDeployment(program.command('pause'))
    .description('The brake: stop all changes to one cluster, or to all. No wake is lost.')
    .option('--cluster <name>', 'default: all', label)
    .option('--json', 'print an array of the pauses now in force')
    .action(async (options) => (await import('./pause.ts')).pause(options));

  withDeployment(program.command('resume'))
    .description('Release the brake.')
    .option('--cluster <name>', 'default: end every pause', label)
    .option('--json', 'print an array of the pauses still in force')
    .action(async (options) => (await import('./pause.ts')).resume(options));

  withDeployment(program.command('doctor'))
    .description('Check a deployment hop by hop, and name the broken one and its fix.')
    .option('--cluster <name>', 'check only this cluster', label)
    .option('--timeout <duration>', 'how long each stage of the probe may take', duration, '30s')
    .option('--no-probe', 'only read: send no message, and write no ConfigMap')
    .option('--json', 'print an array, with one entry per check')
    .action(async (options) => (await import('./doctor.ts')).doctor(options));
}

function addDeadLetterCommands(dlq: Command): void {
  const filtered = (name: string): Command =>
    withDeployment(dlq.command(name))
      .option('--reconciler <name>', "only this reconciler's", label)
      .option('--cluster <name>', 'only of objects in this cluster', label)
      .option('-n, --namespace <name>', 'only of objects in this namespace; default: all', label)
      .option('--name <name>', 'only of objects with this name', objectName)
      .option('--unreadable', 'only messages that name no object');
  const forObject = (name: string): Command =>
    filtered(name).argument('[KIND/NAME]', 'short for --reconciler and --name, such as work/shop');

  filtered('list')
    .description('List the objects that ran out of attempts, grouped by cause.')
    .option('--json', 'print an array, with one entry per object')
    .action(async (options) => (await import('../dlq/dlq.ts')).list(options));

  forObject('show')
    .description('Show whole errors, and the letters themselves.')
    .option('--json', 'print an array, with one entry per object')
    .action(async (object, options) => (await import('../dlq/dlq.ts')).show(object, options));

  forObject('redrive')
    .description('Give dead letters one more attempt, now. With no filter, all of them.')
    .option('--dry-run', 'list what would be redriven')
    .option('--rate <count>', `letters a second from each queue, at most ${MAX_RATE}`, rate)
    .option('--no-wait', "return as soon as SQS has taken on a whole queue's redrive")
    .addOption(new Option('--cancel', 'stop a redrive that SQS is running').conflicts(['dryRun', 'rate']))
    .option('--json', 'print an array, with one entry per queue')
    .action(async (object, options) => (await import('../dlq/redrive.ts')).redrive(object, options));

  forObject('discard')
    .description('Delete dead letters for good, after asking. With no filter, all of them.')
    .option('--dry-run', 'list what would be discarded')
    .option('-y, --yes', 'do not ask; needed without a terminal')
    .option('--json', 'print an array, with one entry per queue')
    .action(async (object, options) => (await import('../dlq/take.ts')).discard(object, options));
}

/** An unset shell variable must not widen a filter, or choose another deployment. */
function filled(text: string): string {
  if (text.trim() === '') throw new InvalidArgumentError('It is empty.');
  return text;
}

function label(text: string): string {
  if (!DNS_LABEL.test(text)) throw new InvalidArgumentError('It must be lower-case letters, digits and dashes.');
  return text;
}

function objectName(text: string): string {
  if (!DNS_SUBDOMAIN.test(text)) throw new InvalidArgumentError('It must be a whole name: patterns are not matched.');
  return text;
}

function duration(text: string): string {
  if (text === 'off') throw new InvalidArgumentError('For no probe, use --no-probe.');
  return period(text);
}

function rate(text: string): number {
  if (positiveInteger(text) > MAX_RATE) throw new InvalidArgumentError(`SQS moves at most ${MAX_RATE} a second.`);
  return Number(text);
}
