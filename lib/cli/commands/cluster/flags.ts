// The commands that prepare a cluster for a deployment: `manifests` prints what to install in it,
// `image` writes the forwarder's image context, `kubeconfig` prints the functions' credentials for
// it, and `token` prints its credential for the webhook.
import { type Command, InvalidArgumentError, Option } from 'commander';
import { EVENT_MODES } from '../../../core/settings.ts';
import { withDeployment } from '../../deployment/flags.ts';

export function addClusterCommands(program: Command): void {
  const manifests = program
    .command('manifests')
    .description('Print what one cluster needs: CRDs, RBAC, and its forwarder or admission webhook.')
    .requiredOption('--cluster <name>', "the cluster's name in the config")
    .option('--config <file>', 'default: outrigger.config.ts')
    .option('--stage <name>', 'default: the one that has the cluster')
    .addOption(new Option('--events <mode>', "default: the cluster's, in the config").choices(EVENT_MODES));
  withManifestChoices(manifests)
    .addOption(
      new Option('--credential <choice>', "what to do with the one object that holds the webhook's token")
        .choices(['include', 'omit', 'only'])
        .default('include'),
    )
    .option('--stack <name>', "where to find the webhook's URL; default: the stage's stack")
    .option('--profile <name>', "the AWS profile that may read the stack and the cluster's secret")
    .option('--json', 'print a List')
    .addHelpText('after', '\nExample:\n  outrigger manifests --cluster edge-1 | kubectl apply --server-side -f -')
    .action(async (options) => (await import('./manifests.ts')).manifests(options));

  program
    .command('image')
    .description("Write the forwarder's bundle and its Dockerfile, for `manifests --image`.")
    .argument('<directory>')
    .action(async (directory) => (await import('./image.ts')).image(directory));

  program
    .command('kubeconfig')
    .description('Print the kubeconfig by which the functions reach a cluster outside EKS, for Secrets Manager.')
    .requiredOption('--context <name>', 'yours, for a cluster that has its manifests')
    .option('--kubeconfig <file>', 'default: as kubectl finds it')
    .option('--server <url>', "the API server's address as Lambda reaches it; default: the context's", httpsUrl)
    .action(async (options) => (await import('./kubeconfig.ts')).kubeconfig(options));

  withDeployment(program.command('token'))
    .description(
      "Print a token for the webhook. It is valid for one cluster, and is derived from that cluster's secret.",
    )
    .requiredOption('--cluster <name>', "the cluster's name in the deployment")
    .addOption(new Option('--for <use>', 'what it may do').choices(['wake', 'forwarder', 'admission']).default('wake'))
    .option('--json', "print the webhook's URL too")
    .action(async (options) => (await import('./token.ts')).token(options));
}

/** The flags that `manifests` and `prepare` share. */
export function withManifestChoices(command: Command): Command {
  return command
    .option('--image <image>', "the forwarder's own image (see `outrigger image`), in place of a ConfigMap", imageName)
    .addOption(
      new Option('--node-image <image>', "what runs the ConfigMap's code, such as a mirror's copy of node:24-alpine")
        .argParser(imageName)
        .conflicts('image'),
    )
    .option('--webhook-url <url>', "default: the config's, else the stack's output", httpsUrl)
    .option('--webhook-ca <file>', 'the authority to trust for that URL, where it is not a public one');
}

function httpsUrl(text: string): string {
  if (URL.parse(text)?.protocol !== 'https:') throw new InvalidArgumentError('Write it like https://host:port.');
  return text.trim();
}

function imageName(text: string): string {
  if (!/^\w[\w./:@[\]-]*$/.test(text) || text.includes('://'))
    throw new InvalidArgumentError('Write it like team/outrigger-forwarder:1.0.');
  return text;
}
