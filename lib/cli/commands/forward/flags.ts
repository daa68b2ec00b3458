// `outrigger forward`, which runs the forwarder of `lib/events/forwarder`. It has two entry points:
// the command line, and `main.ts` here, which is bundled on its own to run in a cluster's pod.
import { type Command, Option } from 'commander';
import { address } from '../../arguments.ts';
import type * as code from './forward.ts';

/**
 * The caller supplies the dynamic import, because this file is also part of the forwarder's bundle.
 * There esbuild would wrap every module behind such an import in a lazy loader, which costs about
 * 13 KiB of the ConfigMap that holds the bundle.
 */
export function addForwardCommand(program: Command, load: () => Promise<typeof code>): void {
  withForwardOptions(program.command('forward')).action(async (options) => (await load()).forward(options));
}

/** Shared by `outrigger forward` and the bundle that runs in a pod. */
export function withForwardOptions(command: Command): Command {
  return command
    .description("Watch one cluster, and send the keys of changed objects to the deployment's queues.")
    .requiredOption('--cluster <name>', "this cluster's name in the deployment")
    .option('--kubeconfig <file>', "default: as kubectl finds it, else the pod's service account")
    .option('--context <name>', 'default: the current context')
    .option('--webhook-url <url>', 'post signed batches here, in place of calling SQS')
    .option('--token-file <file>', 'holds the token that signs them: see `outrigger token --for forwarder`')
    .addOption(
      new Option('--health-address <host:port>', 'where to serve /healthz and /readyz')
        .argParser(address)
        .default(address('127.0.0.1:8081'), '127.0.0.1:8081'),
    );
}
