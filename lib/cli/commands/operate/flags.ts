// The commands for whoever is on call, apart from `dlq`: `wake` requests one reconcile, `emit`
// delivers an AWS event, `pause` and `resume` control the fleet pause, and `doctor` checks a
// deployment. They reach the deployment through AWS, and need no access to a cluster.
import { type Command, InvalidArgumentError } from 'commander';
import { collect, period } from '../../arguments.ts';
import { nonEmpty, plainName, withDeployment } from '../../deployment/flags.ts';

export function addOperateCommands(program: Command): void {
  withDeployment(program.command('wake'))
    .description('Reconcile one object now.')
    .argument('<KIND/NAME>', "such as work/shop; KIND may be a reconciler's name")
    .option('-n, --namespace <name>', "default: the context's, else default", plainName)
    .option('--cluster <name>', "the cluster that holds it; default: the context's, else the hub", plainName)
    .option('--context <name>', "a kubeconfig's context; default: the current one", nonEmpty)
    .option('--wait', 'print how the reconcile ended, and exit 1 if it failed')
    .option('--timeout <duration>', 'how long --wait waits', waitingTime, '2m')
    .option('--json', 'print the key that was sent, and with --wait the outcome')
    .action(async (object, options) => (await import('./wake.ts')).wake(object, options));

  withDeployment(program.command('emit'))
    .description('Deliver EventBridge events as the rules in awsEvents would. Exits 1 if no pattern matches any.')
    .requiredOption(
      '-f, --filename <path>',
      'events as JSON or YAML, or - for standard input; may be repeated',
      collect,
    )
    .option('--event-bus <name>', 'the bus that they arrive on', nonEmpty, 'default')
    .option('--json', 'print an array, with the reconcilers that got each event')
    .action(async (options) => (await import('./emit.ts')).emit(options));

  withDeployment(program.command('pause'))
    .description('Pause all changes to one cluster, or to the whole fleet. No reconcile request is lost.')
    .option('--cluster <name>', 'default: all', plainName)
    .option('--json', 'print an array of the pauses now in force')
    .action(async (options) => (await import('./pause.ts')).pause(options));

  withDeployment(program.command('resume'))
    .description('End a pause, and queue the reconciles that it held back.')
    .option('--cluster <name>', 'default: end every pause', plainName)
    .option('--json', 'print an array of the pauses still in force')
    .action(async (options) => (await import('./pause.ts')).resume(options));

  withDeployment(program.command('doctor'))
    .description('Check each part of a deployment in turn, and say which is broken and how to fix it.')
    .option('--cluster <name>', 'check only this cluster', plainName)
    .option('--timeout <duration>', 'how long each stage of the probe may take', duration, '30s')
    .option('--no-probe', 'only read: send no message, and write no ConfigMap')
    .option('--json', 'print an array, with one entry per check')
    .action(async (options) => (await import('./doctor.ts')).doctor(options));
}

function duration(text: string): string {
  if (text === 'off') throw new InvalidArgumentError('For no probe, use --no-probe.');
  return period(text);
}

function waitingTime(text: string): string {
  if (text === 'off') throw new InvalidArgumentError('To not wait, leave out --wait.');
  return period(text);
}
