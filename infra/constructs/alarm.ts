import { Duration, RemovalPolicy } from 'aws-cdk-lib';
import { Alarm, ComparisonOperator, MathExpression, Metric, TreatMissingData } from 'aws-cdk-lib/aws-cloudwatch';
import { PolicyStatement, ServicePrincipal } from 'aws-cdk-lib/aws-iam';
import { Key } from 'aws-cdk-lib/aws-kms';
import { Subscription, SubscriptionProtocol, Topic } from 'aws-cdk-lib/aws-sns';
import type { Construct } from 'constructs';
import { digest } from '../../lib/api/key.ts';
import type { Deployment } from '../../lib/deploy/deployment.ts';
import { alarmName, alarmTopicName, arnOf } from '../../lib/deploy/names.ts';
import { type AlarmSpec, PERIOD_MINUTES } from '../alarms.ts';

/** An alarm can look back more than a day only if its periods are at least an hour long. */
const FINE_WINDOW_MINUTES = 24 * 60;

/**
 * Adds one alarm. It refers to the topic by an ARN that is worked out from the config, so that an
 * alarm in a nested stack needs no stack parameter.
 */
export function addAlarm(scope: Construct, deployment: Deployment, spec: AlarmSpec): Alarm {
  const { kind, subject, advice, series, when } = spec;
  const minutes = when.minutes > FINE_WINDOW_MINUTES ? 60 : PERIOD_MINUTES;
  const period = Duration.minutes(minutes);
  const usingMetrics = Object.fromEntries(series.map((one, index) => [`m${index}`, new Metric({ ...one, period })]));
  const expression = Object.keys(usingMetrics)
    .map((id) => `FILL(${id}, 0)`)
    .join(' + ');
  const evaluationPeriods = Math.ceil(when.minutes / minutes);
  const { runbookUrl = 'docs/operations/on-call/runbook.md', topicArns } = deployment.alarms;

  const alarm = new Alarm(scope, `${subject}.${kind}`, {
    alarmName: alarmName(deployment.name, spec),
    alarmDescription: `${advice}\nRunbook: ${runbookUrl}#${kind}`,
    metric:
      series.length === 1 && usingMetrics.m0
        ? usingMetrics.m0
        : new MathExpression({ expression, usingMetrics, period, label: kind }),
    evaluationPeriods,
    ...('silence' in when
      ? {
          threshold: 1,
          datapointsToAlarm: evaluationPeriods,
          comparisonOperator: ComparisonOperator.LESS_THAN_THRESHOLD,
          treatMissingData: TreatMissingData.BREACHING,
        }
      : {
          threshold: when.threshold,
          datapointsToAlarm: when.times,
          comparisonOperator: ComparisonOperator.GREATER_THAN_OR_EQUAL_TO_THRESHOLD,
          treatMissingData: TreatMissingData.NOT_BREACHING,
        }),
  });
  for (const alarmActionArn of [arnOf('sns', deployment, alarmTopicName(deployment.name)), ...topicArns]) {
    const action = { bind: () => ({ alarmActionArn }) };
    alarm.addAlarmAction(action);
    // A paging service closes its incident when it gets this notification.
    alarm.addOkAction(action);
  }
  return alarm;
}

/** The encrypted topic that every alarm notifies, with the config's emails and URLs subscribed. */
export function addAlarmTopic(scope: Construct, deployment: Deployment): Topic {
  const { name, account, alarms } = deployment;
  // The topic needs a key of our own, because CloudWatch cannot use the one that AWS manages.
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
    // The id comes from the address and not from its index in the list. Otherwise removing one
    // address would replace the later subscriptions, and each recipient would have to confirm
    // again.
    new Subscription(topic, digest(endpoint).slice(0, 12), { topic, protocol, endpoint });
  }
  return topic;
}
