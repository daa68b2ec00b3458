// `bind` turns files, a kustomization or a Helm chart into a ResourceBinding and its Bundles. It needs
// no cluster.
import { type Command, InvalidArgumentError, Option } from 'commander';
import { clusterNames, collect, dnsLabel, objectName } from '../../arguments.ts';
import { type ClusterValues, parseClusterValues, parseSelector } from './selectors.ts';

const CHART_FLAGS = 'With --chart:';

export function addBindCommand(program: Command): void {
  program
    .command('bind')
    .description('Print a ResourceBinding and its Bundles, for kubectl apply --server-side. It needs no cluster.')
    .argument('<name>', "the binding's name", objectName)
    .optionsGroup('What to deliver, one of:')
    .option('-f, --filename <path>', 'a YAML or JSON file, a folder, or - for standard input; may be repeated', collect)
    .option('-R, --recursive', 'with -f, also read subfolders')
    .option('-k, --kustomize <folder>', 'a kustomization')
    .option('--chart <ref>', 'a Helm chart: a folder, an archive, a URL, REPO/NAME or oci://…')
    .optionsGroup('Where, and how:')
    .addOption(
      new Option('--clusters <names>', 'the clusters, in rollout order').argParser(clusterNames).conflicts('selector'),
    )
    .option('--selector <labels>', "the clusters by their labels, such as tier=app; '' for all", parseSelector)
    .option('-n, --namespace <name>', "the binding's, in the hub; default: left for kubectl to choose", dnsLabel)
    .option('--target-namespace <name>', "for the objects that name none; default: the binding's", dnsLabel)
    .option('--create-namespace', 'create the target namespace where it is missing')
    .option('--max-unavailable <n>', 'how many clusters change at a time, or a percentage; default: 1', stepSize)
    .option('--service-account <name>', 'the account that applies the manifests; default: default', objectName)
    .option('--from <file>', 'take the rest of the spec from the ResourceBinding in this file')
    .addOption(
      new Option('--kind <kind>', 'what to print; a Work or a Component has one cluster')
        .choices(['ResourceBinding', 'Work', 'Component'])
        .default('ResourceBinding'),
    )
    .option('--allow-random', 'accept fields that differ from one render to the next')
    .option('--json', 'print a JSON List instead of YAML')
    .optionsGroup(CHART_FLAGS)
    .option('--version <version>', "the chart's; default: the latest")
    .option('--repo <url>', 'the repository that has the chart')
    .option('--plain-http', 'reach an OCI registry without TLS')
    .option('--values <file>', 'values for all clusters; may be repeated', collect)
    .option(
      '--values-for <selector:file>',
      'more values for some clusters, by labels (tier=prod:prod.yaml) or names (edge-1:edge.yaml); may be repeated',
      (text, earlier: ClusterValues[] = []) => [...earlier, parseClusterValues(text)],
    )
    .option('--set <key=value>', 'a value that overrides all files; may be repeated', collect)
    .option('--set-string <key=value>', 'the same, always as a string', collect)
    .option('--release-name <name>', "default: the binding's name")
    .option('--kube-version <version>', "the Kubernetes version that the templates see; default: Helm's")
    .option('--api-versions <versions>', 'more API versions that they see; may be repeated', collect)
    .action(async (name, options) => (await import('./bind.ts')).bind(name, options));
}

function stepSize(text: string): number | string {
  if (/^(100|[1-9]\d?)%$/.test(text)) return text;
  if (/^[1-9]\d{0,8}$/.test(text)) return Number(text);
  throw new InvalidArgumentError('It must be a count of at least 1, or a percentage from 1% to 100%.');
}
