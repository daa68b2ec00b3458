// The CloudWatch metrics that alarms and widgets read, as plain data.
import { DEPLOYMENT_DIMENSION, type METRICS, METRICS_NAMESPACE, type MetricName } from '../lib/runtime/metrics.ts';

export interface Series {
  namespace: string;
  metricName: string;
  dimensionsMap: Record<string, string>;
  statistic: string;
  /** In an alarm on several series: take this one away from the sum. */
  subtracted?: true;
}

/**
 * One of our own metrics. CloudWatch finds a metric only if all of its dimensions are given, so the
 * type requires exactly those that it is emitted with.
 */
export function ownSeries<Name extends MetricName>(
  deployment: string,
  metricName: Name,
  dimensions: Record<(typeof METRICS)[Name]['by'][number], string>,
  statistic = 'Sum',
): Series {
  const dimensionsMap = { [DEPLOYMENT_DIMENSION]: deployment, ...dimensions };
  return { namespace: METRICS_NAMESPACE, metricName, dimensionsMap, statistic };
}

export function queueSeries(QueueName: string, metricName: string, statistic = 'Maximum'): Series {
  return { namespace: 'AWS/SQS', metricName, dimensionsMap: { QueueName }, statistic };
}

export function functionSeries(FunctionName: string, metricName: string, statistic = 'Sum'): Series {
  return { namespace: 'AWS/Lambda', metricName, dimensionsMap: { FunctionName }, statistic };
}

/** A rule on the default bus is published under its name alone. */
export function ruleSeries({ name, eventBus }: { name: string; eventBus: string }, metricName: string): Series {
  const dimensionsMap = { RuleName: name, ...(eventBus !== 'default' && { EventBusName: eventBus }) };
  return { namespace: 'AWS/Events', metricName, dimensionsMap, statistic: 'Sum' };
}
