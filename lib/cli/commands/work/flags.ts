// The commands that work on manifest files and need no cluster: `work` wraps them in a Work, and
// `health` judges saved objects by the rules that a Work uses.
import type { Command } from 'commander';
import { collect, dnsLabel, objectName, withFiles } from '../../arguments.ts';

export function addWorkCommands(program: Command): void {
  withFiles(program.command('work'))
    .description('Print a Work that holds the manifests in some files. It needs no cluster.')
    .argument('<name>', "the Work's name", objectName)
    .option('-n, --namespace <name>', "the Work's; default: left for kubectl to choose", dnsLabel)
    .option('--cluster <name>', 'where to apply; default: the cluster that holds the Work', dnsLabel)
    .option('--service-account <name>', 'the account that applies the manifests; default: default', objectName)
    .option(
      '--secret-from <name>',
      "copy this Secret from the Work's namespace, in place of any manifest for it; may be repeated",
      (name, earlier?: string[]) => collect(objectName(name), earlier),
    )
    .option('--json', 'print JSON instead of YAML')
    .action(async (name, options) => (await import('./work.ts')).work(name, options));

  withFiles(program.command('health'))
    .description('Judge saved objects by the rules that a Work uses. It needs no cluster.')
    .option(
      '--rules <path>',
      'rules in CEL: a list of them, or a Work, binding or Component that has some; may be repeated',
      collect,
    )
    .option('--config <file>', 'also take its rules; default: outrigger.config.ts, if there is one')
    .option('--stage <name>', "and that stage's; default: the only stage's")
    .option('--check', 'exit with 1 unless every object is Ready')
    .option('--json', 'print an array of {kind, namespace, name, health, message}')
    .action(async (options) => (await import('./health.ts')).health(options));
}
