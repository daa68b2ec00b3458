import { RemovalPolicy } from 'aws-cdk-lib';
import { PolicyStatement, ServicePrincipal } from 'aws-cdk-lib/aws-iam';
import { Key } from 'aws-cdk-lib/aws-kms';
import { Subscription, SubscriptionProtocol, Topic } from 'aws-cdk-lib/aws-sns';
import type { Construct } from 'constructs';
import { digest } from '../../lib/api/key.ts';
import type { Deployment } from '../../lib/deploy/deployment.ts';
import { alarmTopicName, arnOf } from '../../lib/deploy/names.ts';

export function addAlarmTopic(scope: Construct, deployment: Deployment): Topic {
  const { name, account, alarms } = deployment;
  // CloudWatch cannot publish to a topic under the key that AWS manages.
  const masterKey = new Key(scope, 'AlarmKey', {
    description: `Encrypts the alarms of ${name}`,
    enableKeyRotation: true,
    removalPolicy: RemovalPolicy.DESTROY,
  });
  const topic = new Topic(scope, 'AlarmTopic', { topicName: alarmTopicName(name), masterKey, enforceSSL: true });

  const principals = [new ServicePrincipal('cloudwatch.amazonaws.com')];
  const conditions = {
    StringEquals: { 'aws:SourceAccount': account },
    ArnLike: { 'aws:SourceArn': arnOf('cloudwatch', deployment, 'alarm:*') },
  };
  masterKey.addToResourcePolicy(
    new PolicyStatement({ principals, conditions, actions: ['kms:Decrypt', 'kms:GenerateDataKey*'], resources: ['*'] }),
  );
  topic.addToResourcePolicy(
    new PolicyStatement({ principals, conditions, actions: ['sns:Publish'], resources: [topic.topicArn] }),
  );

  for (const endpoint of new Set([...alarms.emails, ...alarms.urls])) {
    const protocol = alarms.emails.includes(endpoint) ? SubscriptionProtocol.EMAIL : SubscriptionProtocol.HTTPS;
    // By its address and not its place in the list, or removing one would make the others confirm again.
    new Subscription(topic, digest(endpoint).slice(0, 12), { topic, protocol, endpoint });
  }
  return topic;
}
