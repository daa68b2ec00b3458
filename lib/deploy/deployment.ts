// `lib/deploy` describes a deployment and builds what it runs, without CDK, so that the CDK app,
// the commands and the embedded stack can all share it.
//
// `config/` loads and checks `outrigger.config.ts`. This file turns one stage of it into a
// `Deployment`, with every default filled in. `topology.ts` lists its queues and functions, and
// `names.ts` names them. `bundle/` builds the functions' code, and `manifests/` the Kubernetes
// objects that each cluster needs.

import { parseDuration } from '../api/values/duration.ts';
import { outlineOf } from '../core/outline.ts';
import { partitionOf } from '../core/partition.ts';
import { type Settings, settingsSchema } from '../core/settings.ts';
import type { ReconcilerModule } from './bundle/bundle.ts';
import { eventsOf, healthRulesOf, stageOf } from './config/checks.ts';
import type { ClusterConfig, Deployer, Override, ParsedConfig, StageConfig } from './config/schema.ts';
import {
  arnOf,
  deploymentName,
  describeRoleName,
  forwarderRoleName,
  noticeTopicName,
  webhookSecretPrefix,
} from './names.ts';
import { type FunctionSpec, functionsOf, type Sizing, scaleSettingsOf, WEBHOOK } from './topology.ts';

export interface DeployedCluster {
  name: string;
  events: NonNullable<ClusterConfig['events']>;
  eks: (NonNullable<ClusterConfig['eks']> & { name: string; account: string; region: string }) | undefined;
  secret: ClusterConfig['secret'];
  /** Set when `events` is `forwarder`. */
  forwarderRoleArn: string | undefined;
  /** Set for an EKS cluster in another account whose endpoint the config does not give. */
  describeRoleArn?: string | undefined;
  /** The kubeconfig's context for `outrigger prepare`, if the config names one. */
  context?: string | undefined;
  openShift?: boolean | undefined;
  /** The stage's deployers, followed by the cluster's own. */
  deployers: Deployer[];
}

/** One stage of a config, with every default filled in and its reconcilers loaded. */
export interface Deployment
  extends Pick<StageConfig, 'account' | 'region' | 'alarms' | 'vpc' | 'retainDeadLetters' | 'notices' | 'fleetSize'> {
  /** Such as `outrigger-prod`. */
  name: string;
  stage: string;
  /** `concurrency` is reserved only if the config sets it, which `settings.webhook` records. */
  webhook?: { concurrency: number; url?: string | undefined } | undefined;
  clusters: DeployedCluster[];
  /** The reconcilers, with `tracks` replaced where the config overrides it. */
  modules: ReconcilerModule[];
  /** The config's overrides by reconciler name, with the stage's laid over those for all stages. */
  overrides: Record<string, Override>;
  functions: FunctionSpec[];
  logRetentionDays: number;
  /** What the functions read at run time, from a file beside their code. */
  settings: Settings;
}

export function deploymentOf(config: ParsedConfig, stage: string, loaded: readonly ReconcilerModule[]): Deployment {
  const merged = stageOf(config, stage);
  const { account, region, alarms, vpc, webhook, retainDeadLetters, logRetentionDays = 30 } = merged;
  const name = deploymentName(config.name, stage);

  const overrides: Record<string, Override> = {};
  const modules = loaded.map(({ file, reconciler }) => {
    const override = { ...config.overrides?.[reconciler.name], ...merged.overrides?.[reconciler.name] };
    overrides[reconciler.name] = override;
    return { file, reconciler: { ...reconciler, tracks: override.tracks ?? reconciler.tracks } };
  });

  const clusters = merged.clusters.map((cluster): DeployedCluster => {
    const events = eventsOf(cluster);
    const eks = cluster.eks && {
      ...cluster.eks,
      name: cluster.eks.name ?? cluster.name,
      account: cluster.eks.account ?? account,
      region: cluster.eks.region ?? region,
    };
    const role = `role/${forwarderRoleName(name, cluster.name)}`;
    const needsDescribeRole = eks && eks.account !== account && !eks.endpoint;
    return {
      name: cluster.name,
      context: cluster.context,
      openShift: cluster.openShift,
      describeRoleArn: needsDescribeRole
        ? arnOf('iam', eks, `role/${describeRoleName(name, cluster.name)}`)
        : undefined,
      events,
      eks,
      secret: cluster.secret,
      forwarderRoleArn: eks && events === 'forwarder' ? arnOf('iam', eks, role) : undefined,
      deployers: [...(merged.deployers ?? []), ...cluster.deployers],
    };
  });

  const health = healthRulesOf(config, stage);
  const settings = settingsSchema.parse({
    ...merged,
    ...(health.length > 0 && { health }),
    ...(merged.notices && { notices: noticeSettingsOf(name, merged) }),
    version: 1,
    name,
    queueBaseUrl: `https://sqs.${region}.${partitionOf(region).domain}/${account}`,
    hub: merged.hub ?? clusters[0]?.name,
    clusters: clusters.map(({ eks, secret, events, describeRoleArn }, index) => ({
      ...merged.clusters[index],
      events,
      access: eks ? { eks: { ...eks, ...(describeRoleArn && { describeRoleArn }) } } : { secret },
    })),
    reconcilers: modules.map(({ reconciler }) => outlineOf(reconciler)),
    webhook: webhook && {
      url: webhook.url,
      secretPrefix: webhookSecretPrefix(name),
      ...(!webhook.concurrency && { unreserved: true }),
    },
  });

  const functions = functionsOf(settings, sizingOf(merged), (reconciler) => sizingOf(overrides[reconciler] ?? {}));
  return {
    name,
    stage,
    account,
    region,
    alarms,
    vpc,
    webhook: webhook && { ...webhook, concurrency: webhook.concurrency ?? WEBHOOK.maxConcurrency },
    retainDeadLetters,
    ...(merged.notices && { notices: merged.notices }),
    ...(merged.fleetSize && { fleetSize: merged.fleetSize }),
    clusters,
    modules,
    overrides,
    functions,
    logRetentionDays,
    settings: { ...settings, ...scaleSettingsOf(functions) },
  };
}

function noticeSettingsOf(name: string, stage: StageConfig): object {
  const { eventBus, sns } = stage.notices ?? {};
  const contexts = stage.clusters.flatMap((cluster) => (cluster.context ? [[cluster.name, cluster.context]] : []));
  return {
    eventBus,
    stack: name,
    contexts: Object.fromEntries(contexts),
    sns: sns && { types: sns.types, topicArn: sns.topicArn ?? arnOf('sns', stage, noticeTopicName(name)) },
  };
}

function sizingOf({ timeout, concurrency, memoryMb }: Pick<Override, 'timeout' | 'concurrency' | 'memoryMb'>): Sizing {
  return { timeoutSeconds: timeout ? parseDuration(timeout) / 1000 : undefined, maxConcurrency: concurrency, memoryMb };
}
