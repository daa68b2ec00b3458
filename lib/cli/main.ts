// The command line. Each command's code loads only when it runs, so that `--help` and `dlq` start quickly.
import { Command, CommanderError, Option } from 'commander';
import metadata from '../../package.json' with { type: 'json' };
import { messageOf } from '../core/errors.ts';
import { bounded } from '../core/text.ts';
import { address, clusterNames, collect, period, positiveInteger, UsageError } from './arguments.ts';

const program = new Command('outrigger')
  .description('Kubernetes controllers that run outside the cluster, on SQS and Lambda.')
  .version(metadata.version)
  .showHelpAfterError('(add --help for usage)')
  .exitOverride();

function withOwnCluster(command: Command): Command {
  return command
    .option('--kubeconfig <file>', 'use a cluster of your own, such as kind, in place of the embedded one')
    .option('--context <name>', 'its context; it must be named, so that no cluster is used by accident');
}

withOwnCluster(program.command('demo'))
  .description('A short tour on the embedded stack: deploy, break, dead letter, fix, redrive, delete.')
  .action(async (options) => (await import('./demo.ts')).demo(options));

withOwnCluster(program.command('dev'))
  .description('Run the embedded stack until Ctrl-C: control planes, SQS, forwarders and functions, on loopback.')
  .option('--dir <directory>', 'where the env file and the logs go', '.outrigger')
  .addOption(
    new Option('--clusters <names>', 'comma-separated; the first is the hub')
      .argParser(clusterNames)
      .default(['hub'], 'hub'),
  )
  .option('--reconciler <file>', 'also run the reconciler that this file exports; may be repeated', collect)
  .option('--max-attempts <count>', 'failed attempts before a dead letter', positiveInteger, 10)
  .option('--redrive-every <duration>', 'how often dead letters are tried again, or "off"', period, '15m')
  .option('--sweep-every <duration>', 'how often every object is woken, or "off"', period, '1h')
  .addOption(
    new Option('--events <mode>', 'how changes reach the queue').choices(['forwarder', 'none']).default('forwarder'),
  )
  .option('--no-kubelet', 'leave pods pending, where a stand-in would mark them ready')
  .action(async (options) => (await import('./dev.ts')).dev(options));

program
  .command('forward')
  .description("Watch one cluster, and send the keys of changed objects to the deployment's queues.")
  .requiredOption('--cluster <name>', "this cluster's name in the deployment")
  .option('--kubeconfig <file>', "default: as kubectl finds it, else the pod's service account")
  .option('--context <name>', 'default: the current context')
  .addOption(
    new Option('--health-address <host:port>', 'where to serve /healthz and /readyz')
      .argParser(address)
      .default(address('127.0.0.1:8081'), '127.0.0.1:8081'),
  )
  .action(async (options) => (await import('./forward.ts')).forward(options));

const dlq = program.command('dlq').description('See and retry dead letters.');

dlq
  .command('list')
  .description('List the objects that ran out of attempts, and why.')
  .option('--reconciler <name>', "only this reconciler's")
  .option('--json', 'print an array, with one entry per object')
  .action(async (options) => (await import('./dlq.ts')).list(options));

dlq
  .command('redrive')
  .description('Give every dead letter one more attempt, now.')
  .option('--reconciler <name>', "only this reconciler's")
  .option('--json', 'print an array, with one entry per queue')
  .action(async (options) => (await import('./dlq.ts')).redrive(options));

// A reader that has seen enough, such as `head`, must not crash a command that still has to clean up.
for (const stream of [process.stdout, process.stderr]) stream.on('error', () => {});

try {
  await program.parseAsync();
} catch (error) {
  if (error instanceof CommanderError) {
    process.exitCode = error.exitCode === 0 ? 0 : 2;
  } else {
    console.error(`outrigger: ${bounded(messageOf(error), 10_000)}`);
    process.exitCode = error instanceof UsageError ? 2 : 1;
  }
}
