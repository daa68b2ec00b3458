// The commands that go with a rollout: `plan` before it, `wait` and `approve` during it, and `history`
// and `rollback` after it. They need only the hub's API server. `lib/fleet` does the work.
import { type Command, Option } from 'commander';
import { dnsLabel, milliseconds, objectName, positiveInteger, withFiles, withHub } from '../../arguments.ts';

export function addRolloutCommands(program: Command): void {
  withHub(withFiles(program.command('plan')))
    .description(
      'Show what applying a binding or a Work would do in each cluster. Exits with 1 for changes, and 2 for an error.',
    )
    .addOption(
      new Option('--timeout <duration>', 'how long to wait for a cluster that makes no progress')
        .argParser(milliseconds)
        .default(120_000, '2m'),
    )
    .option('--json', 'print an array, with one entry for the clusters that have the same plan')
    .action(async (options) => (await import('./plan.ts')).plan(options));

  withHub(program.command('wait'))
    .description('Show progress until an object is ready at its latest spec. Exits with 1 as soon as it has failed.')
    .argument('<object>', 'as KIND/NAME, such as resourcebinding/shop; for a kind of your own, KIND.GROUP/NAME')
    .option('--timeout <duration>', 'give up after this long; default: never', milliseconds)
    .option('--until-approval', 'also succeed at a stage that awaits approval')
    .action(async (object, options) => (await import('./wait.ts')).wait(object, options));

  withBinding(program.command('approve'))
    .description("Let a binding's current revision into a stage that has approval: Manual.")
    .requiredOption('--stage <name>', 'the stage', dnsLabel)
    .option('--revision <number>', 'approve only if this is still the current revision', positiveInteger)
    .action(async (name, options) => (await import('./revisions.ts')).approve(name, options));

  withBinding(program.command('history'))
    .description("List a binding's revisions.")
    .option('--json', 'print an array, with one entry per revision')
    .action(async (name, options) => (await import('./revisions.ts')).history(name, options));

  withBinding(program.command('rollback'))
    .description("Put an earlier revision's content back into a binding's spec.")
    .option('--to <number>', 'the revision; default: the latest other one that was rolled out in full', positiveInteger)
    .action(async (name, options) => (await import('./revisions.ts')).rollback(name, options));
}

/** The kind may be written too, as it must be for `wait`. */
function withBinding(command: Command): Command {
  return withHub(command).argument('<name>', 'the ResourceBinding', (text) =>
    objectName(text.replace(/^resourcebindings?(\.outrigger\.dev)?\//i, '')),
  );
}
