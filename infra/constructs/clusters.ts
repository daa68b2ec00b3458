import { NestedStack, RemovalPolicy, Validations } from 'aws-cdk-lib';
import { Secret } from 'aws-cdk-lib/aws-secretsmanager';
import { Construct } from 'constructs';
import { digest } from '../../lib/api/key.ts';
import type { DeployedCluster, Deployment } from '../../lib/deploy/deployment.ts';
import { webhookSecretPrefix } from '../../lib/deploy/names.ts';
import { clusterAlarms } from '../alarms.ts';
import { addAlarms } from './alarm.ts';

/**
 * The number of nested stacks. Never change it: a secret that moved to another stack would be
 * created again with a new value, and its cluster's token would stop working.
 */
const SHARDS = 4;

/**
 * Each cluster's alarms and webhook secret. A stack may have only 500 resources, so they are spread
 * over nested stacks. A hash of the cluster's name picks the stack, so adding or removing one
 * cluster moves no other.
 */
export class Clusters extends Construct {
  constructor(scope: Construct, id: string, deployment: Deployment) {
    super(scope, id);
    const shardOf = ({ name }: DeployedCluster): number => Number.parseInt(digest(name).slice(0, 4), 16) % SHARDS;
    let previous: NestedStack | undefined;
    for (const [shard, clusters] of [...Map.groupBy(deployment.clusters, shardOf)].sort(([a], [b]) => a - b)) {
      const stack = new NestedStack(this, String(shard), {
        description: `Alarms and secrets of some clusters of ${deployment.name}`,
      });
      // One stack after another, since each creates as many alarms at a time as CloudWatch allows.
      if (previous) stack.addStackDependency(previous);
      previous = stack;
      addAlarms(
        stack,
        deployment,
        clusters.flatMap((cluster) => clusterAlarms(deployment, cluster)),
      );
      for (const cluster of clusters) if (callsWebhook(deployment, cluster)) addSecret(stack, deployment, cluster);
    }
  }
}

/** The hub always gets a secret, so that a CI job can request reconciles through the webhook. */
function callsWebhook({ webhook, settings }: Deployment, { name, events }: DeployedCluster): boolean {
  return webhook !== undefined && (events === 'webhook' || events === 'admission' || name === settings.hub);
}

function addSecret(scope: Construct, deployment: Deployment, { name }: DeployedCluster): void {
  const secret = new Secret(scope, `${name}.secret`, {
    secretName: `${webhookSecretPrefix(deployment.name)}${name}`,
    description: `Proves that a request to the webhook speaks for ${name}`,
    // Changing these would generate a new value.
    generateSecretString: { passwordLength: 48, excludePunctuation: true },
    removalPolicy: RemovalPolicy.DESTROY,
  });
  Validations.of(secret).acknowledge({
    id: 'AwsSolutions-SMG4',
    reason: 'The cluster holds a token made from it, which AWS cannot replace. It is rotated by hand, with an overlap.',
  });
}
