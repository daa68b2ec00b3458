import { Duration, RemovalPolicies } from 'aws-cdk-lib';
import { AnyPrincipal, PolicyStatement } from 'aws-cdk-lib/aws-iam';
import { type DeduplicationScope, type FifoThroughputLimit, Queue, QueueEncryption } from 'aws-cdk-lib/aws-sqs';
import { Construct } from 'constructs';
import type { Deployment } from '../../lib/deploy/deployment.ts';
import { arnOf, forwarderRoleName } from '../../lib/deploy/names.ts';
import { queuesOf } from '../../lib/deploy/topology.ts';
import { workQueues } from '../../lib/queue/names.ts';

export class Queues extends Construct {
  constructor(scope: Construct, id: string, deployment: Deployment) {
    super(scope, id);
    for (const { name, attributes, redrive } of queuesOf(deployment.functions)) {
      const queue = new Queue(this, name, {
        queueName: name,
        retentionPeriod: Duration.seconds(attributes.MessageRetentionPeriod),
        visibilityTimeout: attributes.VisibilityTimeout ? Duration.seconds(attributes.VisibilityTimeout) : undefined,
        fifo: attributes.FifoQueue,
        deduplicationScope: attributes.DeduplicationScope as DeduplicationScope | undefined,
        fifoThroughputLimit: attributes.FifoThroughputLimit as FifoThroughputLimit | undefined,
        deadLetterQueue: redrive && { ...redrive, queue: this.named(redrive.queue) },
        // Unlike the key that AWS manages in KMS, this lets other accounts send.
        encryption: QueueEncryption.SQS_MANAGED,
        enforceSSL: true,
      });
      // Letters outlive their reconciler. After a first deploy that fails, nothing is left to block the second.
      if (!redrive) RemovalPolicies.of(queue).retainOnUpdateOrDelete();
    }
    this.#admitForwarders(deployment);
  }

  named(name: string): Queue {
    return this.node.findChild(name) as Queue;
  }

  /** By conditions: a queue's policy takes only 50 principals, and only ones that already exist. */
  #admitForwarders({ name, account, region, clusters, settings }: Deployment): void {
    const accounts = new Set(
      clusters.flatMap(({ eks, forwarderRoleArn }) => (eks && forwarderRoleArn ? [eks.account] : [])),
    );
    accounts.delete(account);
    if (accounts.size === 0) return;
    const conditions = {
      StringEquals: { 'aws:PrincipalAccount': [...accounts].sort() },
      ArnLike: { 'aws:PrincipalArn': arnOf('iam', { account: '*', region }, `role/${forwarderRoleName(name, '*')}`) },
    };
    for (const reconciler of settings.reconcilers) {
      const queue = this.named(workQueues(name, reconciler.name).queue);
      queue.addToResourcePolicy(
        new PolicyStatement({
          principals: [new AnyPrincipal()],
          actions: ['sqs:SendMessage'],
          resources: [queue.queueArn],
          conditions,
        }),
      );
    }
  }
}
