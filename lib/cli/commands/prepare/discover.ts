// `outrigger discover`. It only reads, and prints entries to paste into a stage's `clusters`.
import {
  DescribeClusterCommand,
  EKSClient,
  type Cluster as EksCluster,
  paginateListAddons,
  paginateListClusters,
} from '@aws-sdk/client-eks';
import pMap from 'p-map';
import { compareText, counted, oneLine } from '../../../api/values/text.ts';
import { isSupportedKubernetes, OLDEST_KUBERNETES } from '../../../core/version.ts';
import { awsError } from '../../../queue/aws-errors.ts';
import { ProgressLine } from '../../output/progress.ts';

interface DiscoverOptions {
  region?: string[];
  profile?: string;
  json?: boolean;
}

export interface FoundCluster {
  cluster: EksCluster;
  addons: string[];
}

/** An entry of the config, and what must be done before it can work. */
export interface DiscoveredEntry {
  entry: { name: string; eks: Record<string, string> };
  notes: string[];
}

const CALLS_AT_ONCE = 4;
const POD_IDENTITY_ADDON = 'eks-pod-identity-agent';

export async function discover({ region: regions, profile, json }: DiscoverOptions): Promise<void> {
  const progress = new ProgressLine();
  const found: FoundCluster[] = [];
  for (const region of regions ?? [undefined]) {
    const requestHandler = { connectionTimeout: 10_000, socketTimeout: 20_000 };
    const client = new EKSClient({ region, profile, requestHandler, maxAttempts: 5 });
    const describe = async (name: string): Promise<void> => {
      const { cluster = {} } = await client.send(new DescribeClusterCommand({ name }));
      const pages = await Array.fromAsync(paginateListAddons({ client }, { clusterName: name }));
      found.push({ cluster, addons: pages.flatMap(({ addons = [] }) => addons) });
      progress.show(`Described ${counted(found.length, 'cluster')}`);
    };
    try {
      const pages = await Array.fromAsync(paginateListClusters({ client }, {}));
      await pMap(
        pages.flatMap(({ clusters = [] }) => clusters),
        describe,
        { concurrency: CALLS_AT_ONCE },
      );
    } catch (error) {
      const denied = /AccessDenied/.test((error as Error).name);
      const what = `read the EKS clusters${region ? ` of ${region}` : ''}`;
      throw awsError(error, denied ? `${what} (with eks:ListClusters, DescribeCluster and ListAddons)` : what);
    } finally {
      progress.end();
    }
  }
  const entries = entriesFor(found);
  if (json)
    console.log(
      JSON.stringify(
        entries.map(({ entry, notes }) => ({ ...entry, notes })),
        null,
        2,
      ),
    );
  else if (entries.length > 0) console.log(entries.map(sourceOf).join('\n'));
  if (entries.length === 0) console.error('There is no EKS cluster there. Check --region and --profile.');
}

export function entriesFor(found: readonly FoundCluster[]): DiscoveredEntry[] {
  const placed = found
    .toSorted((a, b) => compareText(a.cluster.arn ?? '', b.cluster.arn ?? ''))
    .map((each) => {
      const [, , , region = '', account = ''] = each.cluster.arn?.split(':') ?? [];
      return { ...each, region, account, label: labelOf(each.cluster.name ?? '') };
    });
  const taken = new Set<string>();
  return placed.map(({ cluster, addons, region, account, label }) => {
    // EKS allows one name in several regions, and names that differ only in case.
    const inOtherRegion = placed.some((other) => other.label === label && other.region !== region);
    const wanted = inOtherRegion ? labelOf(label, `-${region}`) : label;
    let name = wanted;
    for (let count = 2; taken.has(name); count++) name = labelOf(wanted, `-${count}`);
    taken.add(name);

    // Auto Mode has the Pod Identity agent built in.
    const hasAgent = addons.includes(POD_IDENTITY_ADDON) || cluster.computeConfig?.enabled === true;
    const oidcIssuer = hasAgent ? undefined : cluster.identity?.oidc?.issuer;
    const eks = {
      ...(cluster.name !== name && { name: cluster.name }),
      account,
      region,
      ...(oidcIssuer && { identity: 'irsa', oidcIssuer }),
    };
    return { entry: { name, eks }, notes: [...notesOn(cluster, hasAgent)] };
  });
}

function* notesOn(cluster: EksCluster, hasAgent: boolean): Generator<string> {
  const { status, version = '', accessConfig, resourcesVpcConfig: network } = cluster;
  if (status !== 'ACTIVE' && status !== 'UPDATING') yield `It is ${status}.`;
  if (!isSupportedKubernetes(version))
    yield `It runs Kubernetes ${version}. Upgrade it to ${OLDEST_KUBERNETES} or later.`;
  if (!accessConfig?.authenticationMode?.startsWith('API'))
    yield 'It takes no access entries. Set its authentication mode to API_AND_CONFIG_MAP.';
  if (!hasAgent) yield `It has no add-on ${POD_IDENTITY_ADDON}, so this uses IRSA. Its IAM OIDC provider must exist.`;
  if (!network?.endpointPublicAccess) {
    yield `Its endpoint is private. The stage needs a vpc, which ${network?.clusterSecurityGroupId} must admit on port 443.`;
  } else if (!network.publicAccessCidrs?.includes('0.0.0.0/0')) {
    yield 'Its endpoint admits only some addresses. The stage needs a vpc whose NAT gateway is among them.';
  }
}

/** A name as the config takes it, cut so that it fits with the suffix. */
function labelOf(name: string, suffix = ''): string {
  return `${name
    .toLowerCase()
    .replaceAll('_', '-')
    .slice(0, 63 - suffix.length)
    .replace(/-+$/, '')}${suffix}`;
}

function sourceOf({ entry: { name, eks }, notes }: DiscoveredEntry): string {
  const quoted = (text: string): string => (/^[\w./:-]*$/.test(text) ? `'${text}'` : JSON.stringify(text));
  const fields = Object.entries(eks).map(([field, value]) => `${field}: ${quoted(value)}`);
  return [
    ...notes.map((note) => `// ${oneLine(note)}`),
    `{ name: ${quoted(name)}, eks: { ${fields.join(', ')} } },`,
  ].join('\n');
}
