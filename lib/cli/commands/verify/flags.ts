// `outrigger verify` proves a deployment from end to end with a Work of its own. `verify.ts` checks what
// it needs and runs the steps, `trial.ts` is what they do to the cluster and the queues, and `alarm.ts`
// reads CloudWatch.
import { type Command, InvalidArgumentError } from 'commander';
import { period } from '../../arguments.ts';
import { nonEmpty, plainName, withDeployment } from '../../deployment/flags.ts';

export function addVerifyCommand(program: Command): void {
  withDeployment(program.command('verify'))
    .description(
      'Prove a deployment with a change, a failure, its dead letter, the alarm and a redrive, then clean up.',
    )
    .option('--cluster <name>', 'where to make the Work; default: the hub', plainName)
    .option('--context <name>', "that cluster's context; default: the one named after it, or after its ARN", nonEmpty)
    .option('--kubeconfig <file>', 'default: as kubectl finds it', nonEmpty)
    .option('--timeout <duration>', 'how long each step may take', duration, '3m')
    .option('--alarm-timeout <duration>', 'how long the alarm may take', duration, '20m')
    .option('-y, --yes', 'do not ask before raising the alarm; needed without a terminal')
    .option('--json', 'print an array, with one entry per step')
    .action(async (options) => (await import('./verify.ts')).verify(options));
}

function duration(text: string): string {
  if (text === 'off') throw new InvalidArgumentError('Write it like 90s or 5m.');
  return period(text);
}
