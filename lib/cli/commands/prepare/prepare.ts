// `outrigger prepare`. It keeps the order that an upgrade needs. CRDs and roles go in at once, since an
// old CRD would drop the fields that new functions write. A forwarder or admission webhook goes in only
// when the stack is up to date, since it would send to queues that may not exist yet. So an upgrade is
// this command, `cdk deploy`, and this command again.
import { isDeepStrictEqual } from 'node:util';
import pMap from 'p-map';
import { ConfigError, messageOf } from '../../../api/errors.ts';
import type { Draft } from '../../../api/object.ts';
import { bounded, counted } from '../../../api/values/text.ts';
import { VERSION } from '../../../core/version.ts';
import { loadDeployment } from '../../../deploy/config/file.ts';
import type { DeployedCluster, Deployment } from '../../../deploy/deployment.ts';
import { type AppliedObject, applyObjects } from '../../../deploy/install/apply.ts';
import { preflight } from '../../../deploy/install/preflight.ts';
import { readContextNames } from '../../../kube/auth/kubeconfig.ts';
import type { Cluster } from '../../../kube/cluster.ts';
import { UsageError } from '../../arguments.ts';
import { clusterNamed } from '../../deployment/deployment.ts';
import { type FoundStack, findStack } from '../../deployment/stack.ts';
import { interruption } from '../../interruption.ts';
import { ProgressLine } from '../../output/progress.ts';
import { buildObjects, type ObjectOptions } from '../cluster/objects.ts';
import { type ConnectOptions, connectAsUser } from './connect.ts';

interface PrepareOptions extends ConnectOptions, Omit<ObjectOptions, 'credential' | 'profile'> {
  config?: string;
  stage?: string;
  clusters?: string[];
  selector?: [key: string, value: string][];
  dryRun?: boolean;
  assumeDeployed?: boolean;
  force?: boolean;
  json?: boolean;
}

/** `--json` prints these, so the field names are public. */
interface PreparedCluster {
  cluster: string;
  /** `awaitingDeploy` has its CRDs and roles, but its forwarder or webhook is as it was. */
  state: 'prepared' | 'awaitingDeploy' | 'failed';
  objects: AppliedObject[];
  /** CRDs that are newer than this release's, and were left as they are. */
  keptCrds: string[];
  error?: string;
}

/** A cluster that has passed its checks. */
interface Planned {
  result: PreparedCluster;
  target: Cluster;
  objects: Draft[];
  clusterId: string;
}

const CLUSTERS_AT_ONCE = 8;

export async function prepare(options: PrepareOptions): Promise<void> {
  const deployment = await loadDeployment({ file: options.config, stage: options.stage });
  const clusters = chooseClusters(deployment, options);
  const contexts = readContextNames(options);
  const signal = interruption();
  const stack = await readStack(deployment, options);
  const deployedUrl = stack instanceof Error ? undefined : stack?.settings.webhook?.url;
  const webhookUrl = options.webhookUrl ?? deployment.settings.webhook?.url ?? deployedUrl;
  const progress = new ProgressLine();
  const results: PreparedCluster[] = [];
  const finish = (result: PreparedCluster, error?: unknown): void => {
    if (error) Object.assign(result, { state: 'failed', error: bounded(messageOf(error), 4000) });
    results.push(result);
    const line = `[${results.length}/${clusters.length}] ${describeCluster(result, options)}`;
    progress.end();
    (options.json ? console.error : console.log)(line);
  };

  // Every cluster is checked before any is changed, so that two names for one cluster are both refused.
  const planned: Planned[] = [];
  const check = async (cluster: DeployedCluster): Promise<void> => {
    const isDeployed = options.assumeDeployed || cluster.events === 'none' || isUpToDate(stack, deployment, cluster);
    const state = isDeployed ? 'prepared' : 'awaitingDeploy';
    const result: PreparedCluster = { cluster: cluster.name, state, objects: [], keptCrds: [] };
    try {
      signal.throwIfAborted();
      const target = connectAsUser(deployment, cluster, contexts, options);
      const wanted = isDeployed ? cluster : { ...cluster, events: 'none' as const };
      const objects = await buildObjects(deployment, wanted, { ...options, webhookUrl, credential: 'include' });
      const installation = { deployment: deployment.name, cluster, objects, choice: options, force: !!options.force };
      const { clusterId, newerCrds } = await preflight(target, installation, signal);
      result.keptCrds = newerCrds;
      const isKept = ({ kind, metadata }: Draft): boolean =>
        kind === 'CustomResourceDefinition' && newerCrds.includes(metadata.name);
      planned.push({ result, target, clusterId, objects: inSafeOrder(objects.filter((object) => !isKept(object))) });
    } catch (error) {
      finish(result, error);
    }
    progress.show(`Checked ${planned.length + results.length} of ${counted(clusters.length, 'cluster')}`);
  };
  await pMap(clusters, check, { concurrency: CLUSTERS_AT_ONCE });

  const install = async ({ result, target, objects, clusterId }: Planned): Promise<void> => {
    try {
      const twin = planned.find((other) => other.clusterId === clusterId && other.result !== result);
      if (twin)
        throw new ConfigError(`Its context leads to the same cluster as that of ${twin.result.cluster}. Correct one.`);
      const how = { dryRun: !!options.dryRun, force: !!options.force, signal };
      for await (const applied of applyObjects(target, objects, how)) result.objects.push(applied);
      finish(result);
    } catch (error) {
      finish(result, error);
    } finally {
      target.connection.close();
    }
  };
  await pMap(planned, install, { concurrency: CLUSTERS_AT_ONCE });

  const ordered = clusters.flatMap(({ name }) => results.filter(({ cluster }) => cluster === name));
  if (options.json) console.log(JSON.stringify(ordered, null, 2));
  conclude(deployment, ordered, stack, options);
}

function chooseClusters({ clusters, settings }: Deployment, options: PrepareOptions): DeployedCluster[] {
  const { clusters: names, selector = [] } = options;
  for (const name of names ?? []) clusterNamed(settings, name);
  const chosen = clusters.filter(({ name }) => {
    const { labels } = clusterNamed(settings, name);
    return (names?.includes(name) ?? true) && selector.every(([key, value]) => labels[key] === value);
  });
  if (chosen.length > 0) return chosen;
  throw new UsageError(
    `No ${names ? 'cluster that you named' : `cluster of ${settings.name}`} has those labels in the config.`,
  );
}

/** A failure is returned and not thrown, since CRDs and roles can be installed without the stack. */
async function readStack(
  { name, region }: Deployment,
  { stack = name, profile, assumeDeployed }: PrepareOptions,
): Promise<FoundStack | Error | undefined> {
  if (assumeDeployed) return undefined;
  return findStack(stack, { profile, region }).catch((error: unknown) => new Error(messageOf(error)));
}

/** Whether the deployed functions expect what this cluster's new forwarder or webhook would send. */
function isUpToDate(
  stack: FoundStack | Error | undefined,
  { settings }: Deployment,
  cluster: DeployedCluster,
): boolean {
  if (!stack || stack instanceof Error) return false;
  const deployed = stack.settings;
  return (
    stack.release === VERSION &&
    /^(CREATE|UPDATE|IMPORT)\w*_COMPLETE/.test(stack.status) &&
    deployed.queueBaseUrl === settings.queueBaseUrl &&
    deployed.hub === settings.hub &&
    deployed.clusters.some(({ name, events }) => name === cluster.name && events === cluster.events) &&
    isDeepStrictEqual(deployed.reconcilers, JSON.parse(JSON.stringify(settings.reconcilers)))
  );
}

/** The manifests are in order already, except that the forwarder's pod must follow the Secret that it mounts. */
function inSafeOrder(objects: readonly Draft[]): Draft[] {
  return objects.toSorted((a, b) => Number(a.kind === 'Deployment') - Number(b.kind === 'Deployment'));
}

function describeCluster(
  { cluster, state, objects, keptCrds, error }: PreparedCluster,
  { dryRun }: PrepareOptions,
): string {
  const indented = (lines: string[]): string =>
    lines.map((line) => `\n    ${line.replaceAll('\n', '\n    ')}`).join('');
  if (state === 'failed') return `${cluster}: FAILED${indented([error ?? ''])}`;
  const changes = objects.filter(({ change }) => change !== 'unchanged');
  const counts = [...Map.groupBy(changes, ({ change }) => change)].map(([change, same]) => `${same.length} ${change}`);
  const summary = changes.length === 0 ? 'up to date' : `${dryRun ? 'would have ' : ''}${counts.join(', ')}`;
  const details = [
    ...(dryRun ? changes.map(({ object, change }) => `${change === 'created' ? '+' : '~'} ${object}`) : []),
    ...keptCrds.map((name) => `Kept the CRD ${name}, which has more fields than this release's.`),
  ];
  return `${cluster}: ${summary}${state === 'awaitingDeploy' ? ' (CRDs and roles only)' : ''}${indented(details)}`;
}

function conclude(
  { name, region }: Deployment,
  results: readonly PreparedCluster[],
  stack: FoundStack | Error | undefined,
  { dryRun, stack: stackName = name }: PrepareOptions,
): void {
  const having = (wanted: PreparedCluster['state']): string[] =>
    results.filter(({ state }) => state === wanted).map(({ cluster }) => cluster);
  const [failed, awaiting] = [having('failed'), having('awaitingDeploy')];
  if (dryRun) console.error('This was a dry run. Nothing was changed.');
  const problems = [
    ...(failed.length > 0
      ? [
          `${counted(failed.length, 'cluster')} failed. Fix that before you deploy, and run this again with --clusters ${failed.join(',')}`,
        ]
      : []),
    ...(awaiting.length > 0 && stack instanceof Error
      ? [
          `Forwarders and admission webhooks were left as they are. ${stack.message}\nIf you know that it is deployed, add --assume-deployed.`,
        ]
      : []),
  ];
  if (problems.length > 0) throw new Error(problems.join('\n'));
  if (awaiting.length > 0) {
    console.error(
      `The stack ${stackName} is not at this release and config, so forwarders and admission webhooks were left as they are.\n` +
        'Next: run cdk deploy, and then this command again.',
    );
  } else if (!dryRun) console.error(`Next: outrigger doctor --stack ${stackName} --region ${region}`);
}
