// The commands for Operations. `worker` runs the worker of `lib/worker` with a command as the handler
// of each step. `run` starts an Operation, and both it and `follow` show its log up to the verdict.
import { type Command, InvalidArgumentError } from 'commander';
import { STEP_KIND } from '../../../reconcilers/operation/resource.ts';
import { collect, dnsLabel, positiveInteger } from '../../arguments.ts';
import { nonEmpty } from '../../deployment/flags.ts';

const EXIT_CODES =
  '\nExits with 0 if the Operation succeeded, 1 if it failed or cannot be followed, and 130 on Ctrl-C, which\n' +
  'leaves the Operation running.';

export function addWorkerCommands(program: Command): void {
  withCluster(program.command('worker'))
    .description('Claim the steps of Operations, and run a command for each, until Ctrl-C.')
    .usage('--kind <kind> [options] -- <command...>')
    .argument('<command...>', 'run without a shell; its exit code decides the step')
    .requiredOption('--kind <kind>', 'the kind of step to claim; may be repeated', stepKinds)
    .option(
      '--target <pattern>',
      "claim only on matching targets, like 'rack7-*'; may be repeated",
      (pattern, earlier?: string[]) => collect(nonEmpty(pattern), earlier),
    )
    .option('--concurrency <count>', 'how many steps to run at once; default: 1', positiveInteger)
    .option('-n, --namespace <name>', "default: the context's")
    .option('--name <name>', 'shown in the status of its steps; default: host name and process id')
    .addHelpText(
      'after',
      '\nThe command finds its step in OUTRIGGER_TARGET, OUTRIGGER_PARAMETERS (JSON), OUTRIGGER_KIND, OUTRIGGER_STEP,\n' +
        'OUTRIGGER_OPERATION and OUTRIGGER_NAMESPACE, and as one line of JSON on its standard input.\n\n' +
        'It gives outputs by appending NAME=VALUE lines to the file $OUTRIGGER_OUTPUTS. Later steps get them as\n' +
        'OUTRIGGER_INPUT_<STEP>_<NAME>, and its own retries as OUTRIGGER_SAVED_<NAME>.',
    )
    .action(async (command, options) => (await import('./worker.ts')).worker(command, options));

  withFollowing(program.command('run'))
    .description('Start the Operation in a file, and follow its log to the verdict.')
    .requiredOption('-f, --filename <path>', 'a YAML or JSON file with one Operation, or - for standard input', collect)
    .option('--target <target>', "in place of the file's spec.target", nonEmpty)
    .option('--name <name>', "in place of the file's metadata.name", nonEmpty)
    .option('-n, --namespace <name>', "default: the file's, else the context's", dnsLabel)
    .action(async (options) => (await import('./run.ts')).run(options));

  withFollowing(program.command('follow'))
    .description("Follow an Operation's log to the verdict.")
    .argument('<name>', 'the Operation, as NAME or operation/NAME')
    .option('-n, --namespace <name>', "default: the context's", dnsLabel)
    .action(async (name, options) => (await import('./follow.ts')).follow(name, options));
}

function withCluster(command: Command): Command {
  return command
    .option('--kubeconfig <file>', "default: as kubectl finds it, else the pod's service account")
    .option('--context <name>', 'default: the current context');
}

function withFollowing(command: Command): Command {
  return withCluster(command)
    .option('--json', 'print the verdict and the outputs as JSON, and the log to standard error')
    .addHelpText('after', EXIT_CODES);
}

function stepKinds(kind: string, earlier?: string[]): string[] {
  if (!STEP_KIND.test(kind)) throw new InvalidArgumentError('Write it as in spec.steps, like firmware.');
  return collect(kind, earlier);
}
