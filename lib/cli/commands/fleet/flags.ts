// `status` and `diff`, which show how the fleet is doing. They need only the hub's API server,
// where Works record what they found in each cluster. `lib/fleet` reads that, and these commands
// print it.
import type { Command } from 'commander';
import { withHub } from '../../arguments.ts';

export function addFleetCommands(program: Command): void {
  withHub(program.command('status'))
    .description('Show what is failing, drifted or waiting for a retry, cluster by cluster.')
    .option('-A, --all-namespaces', 'look in every namespace')
    .option('--json', 'print an array, with one entry per object')
    .action(async (options) => (await import('./status.ts')).status(options));

  withHub(program.command('diff'))
    .description('Show how each cluster differs from the manifests. Exits with 1 for differences, and 2 for an error.')
    .argument('<name>', 'a ResourceBinding, Component or Work, as NAME or KIND/NAME')
    .option('--json', 'print an array, with one entry per cluster')
    .action(async (name, options) => (await import('./diff.ts')).diff(name, options));
}
