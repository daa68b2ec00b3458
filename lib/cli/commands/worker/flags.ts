// `outrigger worker`, which runs the worker of `lib/worker` with a command as the handler of each
// step.
import { type Command, InvalidArgumentError } from 'commander';
import { STEP_KIND } from '../../../reconcilers/operation/resource.ts';
import { collect } from '../../arguments.ts';

export function addWorkerCommands(program: Command): void {
  program
    .command('worker')
    .description('Claim the steps of Operations, one at a time, and run a command for each, until Ctrl-C.')
    .usage('--kind <kind> [options] -- <command...>')
    .argument('<command...>', 'run without a shell; its exit code decides the step')
    .requiredOption('--kind <kind>', 'the kind of step to claim; may be repeated', stepKinds)
    .option('-n, --namespace <name>', "default: the context's")
    .option('--name <name>', 'shown in the status of its steps; default: host name and process id')
    .option('--kubeconfig <file>', "default: as kubectl finds it, else the pod's service account")
    .option('--context <name>', 'default: the current context')
    .addHelpText(
      'after',
      '\nThe command finds its step in OUTRIGGER_TARGET, OUTRIGGER_PARAMETERS (JSON), OUTRIGGER_KIND, OUTRIGGER_STEP,\n' +
        'OUTRIGGER_OPERATION and OUTRIGGER_NAMESPACE, and as one line of JSON on its standard input.',
    )
    .action(async (command, options) => (await import('./worker.ts')).worker(command, options));
}

function stepKinds(kind: string, earlier?: string[]): string[] {
  if (!STEP_KIND.test(kind)) throw new InvalidArgumentError('Write it as in spec.steps, like firmware.');
  return collect(kind, earlier);
}
