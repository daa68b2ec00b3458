import { Duration, RemovalPolicies, Validations } from 'aws-cdk-lib';
import { AnyPrincipal, PolicyStatement } from 'aws-cdk-lib/aws-iam';
import { type DeduplicationScope, type FifoThroughputLimit, Queue, QueueEncryption } from 'aws-cdk-lib/aws-sqs';
import { Construct } from 'constructs';
import type { Deployment } from '../../lib/deploy/deployment.ts';
import { arnOf, forwarderRoleName } from '../../lib/deploy/names.ts';
import { queuesOf } from '../../lib/deploy/topology.ts';
import { workQueues } from '../../lib/queue/names.ts';

/** Every queue of a deployment, and the policies that let forwarders in other accounts send. */
export class Queues extends Construct {
  constructor(scope: Construct, id: string, deployment: Deployment) {
    super(scope, id);
    for (const { name, attributes, redrive, holdsDeadLetters, holdsNotices } of queuesOf(deployment.functions)) {
      const queue = new Queue(this, name, {
        queueName: name,
        retentionPeriod: Duration.seconds(attributes.MessageRetentionPeriod),
        visibilityTimeout:
          attributes.VisibilityTimeout === undefined ? undefined : Duration.seconds(attributes.VisibilityTimeout),
        fifo: attributes.FifoQueue,
        deduplicationScope: attributes.DeduplicationScope as DeduplicationScope | undefined,
        fifoThroughputLimit: attributes.FifoThroughputLimit as FifoThroughputLimit | undefined,
        deadLetterQueue: redrive && { ...redrive, queue: this.named(redrive.queue) },
        // Other accounts can send to a queue with this encryption, but not with the AWS-managed KMS
        // key.
        encryption: QueueEncryption.SQS_MANAGED,
        enforceSSL: true,
      });
      // A queue that is left behind blocks the next deploy by its name, so retaining is a choice. Even
      // then the queue is deleted if its creation is rolled back.
      if (holdsDeadLetters && deployment.retainDeadLetters) RemovalPolicies.of(queue).retainOnUpdateOrDelete();
      if (!holdsDeadLetters && !redrive) {
        Validations.of(queue).acknowledge({
          id: 'AwsSolutions-SQS3',
          reason: holdsNotices
            ? 'A notice is tried until it is delivered, and an alarm reports one that is not.'
            : 'Its messages expire by design: the next read of the pause, sweep or question replaces one that is lost.',
        });
      }
    }
    this.#admitForwarders(deployment);
  }

  named(name: string): Queue {
    return this.node.findChild(name) as Queue;
  }

  /**
   * Lets forwarders in other accounts send to the work queues. They are matched by conditions,
   * because a queue's policy may list only 50 principals, and only roles that already exist.
   */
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
          actions: ['sqs:SendMessage', 'sqs:GetQueueAttributes'],
          resources: [queue.queueArn],
          conditions,
        }),
      );
    }
  }
}
