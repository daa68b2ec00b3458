// `outrigger init`, which makes a new project. `project.ts` has the project's files, `origin.ts`
// works out how it should depend on this package, and `init.ts` writes and installs it.
import type { Command } from 'commander';

export function addInitCommand(program: Command): void {
  program
    .command('init')
    .description('Make a project with one reconciler, a sample object, a test, a config and a CDK app.')
    .argument('<directory>', 'a new or empty folder')
    .option(
      '--from <source>',
      'the git URL, tarball or folder of Outrigger to depend on; default: where this came from',
    )
    .option('--no-install', 'do not run npm install')
    .action(async (directory, options) => (await import('./init.ts')).init(directory, options));
}
