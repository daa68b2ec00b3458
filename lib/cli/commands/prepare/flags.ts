// The commands that bring many clusters into a deployment: `discover` prints the config's entries for
// an account's EKS clusters, and `prepare` installs the manifests in all or some of a stage's clusters.
import { type Command, InvalidArgumentError } from 'commander';
import { LABEL_KEY, LABEL_VALUE } from '../../../api/values/labels.ts';
import { clusterNames } from '../../arguments.ts';
import { nonEmpty } from '../../deployment/flags.ts';
import { withManifestChoices } from '../cluster/flags.ts';

export function addPrepareCommands(program: Command): void {
  program
    .command('discover')
    .description("Print the config's entries for the EKS clusters of an AWS account.")
    .option('--region <names>', 'one or several, as in eu-west-1,us-east-1; default: as the AWS CLI finds it', regions)
    .option('--profile <name>', 'the AWS profile; default: as the AWS CLI finds it', nonEmpty)
    .option('--json', 'print an array')
    .action(async (options) => (await import('./discover.ts')).discover(options));

  const prepare = program
    .command('prepare')
    .description("Install or upgrade Outrigger in a stage's clusters. It can be run again at any time.")
    .option('--config <file>', 'default: outrigger.config.ts', nonEmpty)
    .option('--stage <name>', 'default: the only one', nonEmpty)
    .option('--clusters <names>', 'only these, as in edge-1,edge-2', clusterNames)
    .option('--selector <labels>', 'only those with these labels in the config, as in tier=edge,wave=1', labels)
    .option('--dry-run', 'list what would be created and changed')
    .option('--kubeconfig <file>', 'default: as kubectl finds it', nonEmpty)
    .option('--profile <name>', "the AWS profile for the stage's account", nonEmpty)
    .option('--account-profile <account=name>', 'the AWS profile for another account; may be repeated', accountProfile)
    .option('--stack <name>', "default: the stage's stack", nonEmpty)
    .option('--assume-deployed', 'install forwarders and webhooks without checking that the stack is up to date')
    .option('--force', "overwrite others' edits, a CRD's extra fields, and an installation under another name");
  withManifestChoices(prepare)
    .option('--json', 'print an array, with one entry per cluster')
    .action(async (options) => (await import('./prepare.ts')).prepare(options));
}

function regions(text: string): string[] {
  const names = text.split(',').map((name) => name.trim());
  if (names.every((name) => /^[a-z]{2,4}(-[a-z]+)+-\d+$/.test(name))) return [...new Set(names)];
  throw new InvalidArgumentError('Write it like eu-west-1,us-east-1.');
}

function labels(text: string): [key: string, value: string][] {
  return text.split(',').map((term) => {
    const [, key = '', value = ''] = /^([^=]*)=(.*)$/.exec(term)?.map((part) => part.trim()) ?? [];
    if (LABEL_KEY.test(key) && LABEL_VALUE.test(value)) return [key, value];
    throw new InvalidArgumentError('Write it like tier=edge,wave=1.');
  });
}

function accountProfile(text: string, earlier: Record<string, string> = {}): Record<string, string> {
  const [, account, profile] = /^(\d{12})=(.+)$/.exec(text.trim()) ?? [];
  if (!account || !profile) throw new InvalidArgumentError('Write it like 222222222222=far.');
  return { ...earlier, [account]: profile };
}
