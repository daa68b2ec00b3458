import { Duration } from 'aws-cdk-lib';
import { Alarm, ComparisonOperator, MathExpression, Metric, TreatMissingData } from 'aws-cdk-lib/aws-cloudwatch';
import type { Construct } from 'constructs';
import type { Deployment } from '../../lib/deploy/deployment.ts';
import { alarmName, alarmTopicName, arnOf } from '../../lib/deploy/names.ts';
import { type AlarmSpec, PERIOD_MINUTES } from '../alarms.ts';

/** CloudWatch looks back further than a day only in periods of an hour. */
const FINE_WINDOW_MINUTES = 24 * 60;

/** It names the topic by its ARN, so that a nested stack needs no parameter. */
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
    // A pager closes its incident by this.
    alarm.addOkAction(action);
  }
  return alarm;
}
