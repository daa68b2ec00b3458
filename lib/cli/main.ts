// The `outrigger` command.
//
// Each folder in `commands/` holds a group of commands. Its `flags.ts` declares their flags and
// help, and imports a command's code only when that command runs, so that `--help` and `dlq` start
// quickly. The commands share `deployment/` (finding the deployment to act on), `input/` (reading
// the files that a user names) and `output/` (formatting for a terminal). `demo/` is the guided
// tour.
//
// A command fails by throwing. This file prints the message, and exits with 2 for a mistake in how
// the command was called and with 1 for anything else.
import { Command, CommanderError } from 'commander';
import { messageOf } from '../api/errors.ts';
import { bounded } from '../api/values/text.ts';
import { VERSION } from '../core/version.ts';
import { UsageError } from './arguments.ts';
import { addBindCommand } from './commands/bind/flags.ts';
import { addClusterCommands } from './commands/cluster/flags.ts';
import { addDeadLetterCommands } from './commands/dlq/flags.ts';
import { addFleetCommands } from './commands/fleet/flags.ts';
import { addForwardCommand } from './commands/forward/flags.ts';
import { addImportCommand } from './commands/import/flags.ts';
import { addInitCommand } from './commands/init/flags.ts';
import { addOperateCommands } from './commands/operate/flags.ts';
import { addPrepareCommands } from './commands/prepare/flags.ts';
import { addRolloutCommands } from './commands/rollout/flags.ts';
import { addDevCommand, addTestAndExecCommands } from './commands/stack/flags.ts';
import { addVerifyCommand } from './commands/verify/flags.ts';
import { addWorkCommands } from './commands/work/flags.ts';
import { addWorkerCommands } from './commands/worker/flags.ts';
import { addDemoCommand } from './demo/flags.ts';

const program = new Command('outrigger')
  .description('Kubernetes controllers that run outside the cluster, on SQS and Lambda.')
  .version(VERSION)
  // Otherwise `bind --version 1.2.0` would print Outrigger's own version.
  .enablePositionalOptions(process.argv[2] === 'bind')
  .showHelpAfterError('(add --help for usage)')
  .exitOverride();

// `--help` lists the commands in this order.
addDevCommand(program);
addInitCommand(program);
addImportCommand(program);
addTestAndExecCommands(program);
addDemoCommand(program);
addFleetCommands(program);
addBindCommand(program);
addRolloutCommands(program);
addWorkCommands(program);
addWorkerCommands(program);
addPrepareCommands(program);
addClusterCommands(program);
addForwardCommand(program, () => import('./commands/forward/forward.ts'));
addDeadLetterCommands(program);
addOperateCommands(program);
addVerifyCommand(program);

// A reader such as `head` closes the pipe once it has seen enough. The write error that follows
// must not crash a command that still has to clean up.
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
