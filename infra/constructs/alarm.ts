import { Duration } from 'aws-cdk-lib';
import { Alarm, ComparisonOperator, MathExpression, Metric, TreatMissingData } from 'aws-cdk-lib/aws-cloudwatch';
import type { Construct } from 'constructs';
import type { Deployment } from '../../lib/deploy/deployment.ts';
import { alarmName, alarmTopicName, arnOf } from '../../lib/deploy/names.ts';
import { type AlarmSpec, PERIOD_MINUTES } from '../alarms.ts';

/** CloudWatch takes three `PutMetricAlarm` calls a second, and CloudFormation would make them all at once. */
const CREATED_AT_ONCE = 3;
/** An alarm can look back more than a day only if its periods are at least an hour long. */
const FINE_WINDOW_MINUTES = 24 * 60;

/** Adds alarms that wait for one another, so that only a few are created or updated at a time. */
export function addAlarms(scope: Construct, deployment: Deployment, specs: readonly AlarmSpec[]): Alarm[] {
  const alarms = specs.map((spec) => addAlarm(scope, deployment, spec));
  for (const [index, alarm] of alarms.entries()) {
    const earlier = alarms[index - CREATED_AT_ONCE];
    if (earlier) alarm.node.addDependency(earlier);
  }
  return alarms;
}

/**
 * Adds one alarm. It refers to the topic by an ARN that is worked out from the config, so that an
 * alarm in a nested stack needs no stack parameter.
 */
function addAlarm(scope: Construct, deployment: Deployment, spec: AlarmSpec): Alarm {
  const { kind, subject, advice, series, when } = spec;
  const minutes = when.minutes > FINE_WINDOW_MINUTES ? 60 : PERIOD_MINUTES;
  const period = Duration.minutes(minutes);
  const usingMetrics = Object.fromEntries(series.map((one, index) => [`m${index}`, new Metric({ ...one, period })]));
  const expression = Object.keys(usingMetrics)
    .map((id, index) => `${index === 0 ? '' : series[index]?.subtracted ? ' - ' : ' + '}FILL(${id}, 0)`)
    .join('');
  const evaluationPeriods = Math.ceil(when.minutes / minutes);
  const { runbookUrl = 'docs/operations/on-call/runbook.md', topicArns } = deployment.alarms;

  const alarm = new Alarm(scope, `${subject}.${kind}`, {
    alarmName: alarmName(deployment.name, spec),
    alarmDescription: `${advice}\nRunbook: ${runbookUrl}#${kind}`,
    // Where data is missing, CloudWatch looks further back for real points, and would notice a
    // silence late. Filling the gaps with zeros prevents that.
    metric:
      series.length === 1 && !('silence' in when) && usingMetrics.m0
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
  alarm.addAlarmAction({ bind: () => ({ alarmActionArn: arnOf('sns', deployment, alarmTopicName(deployment.name)) }) });
  for (const alarmActionArn of topicArns) {
    const action = { bind: () => ({ alarmActionArn }) };
    alarm.addAlarmAction(action);
    // Our own topic hears of recoveries from a rule, which a user's topic and key may not admit.
    alarm.addOkAction(action);
  }
  return alarm;
}
