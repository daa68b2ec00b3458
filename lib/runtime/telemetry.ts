import { Logger } from '@aws-lambda-powertools/logger';
import { Metrics } from '@aws-lambda-powertools/metrics';
import type { Log } from '../api/context.ts';
import { type Dimensions, METRICS, METRICS_NAMESPACE, type MetricName } from './metrics.ts';

/** Logs and embedded metrics, both as JSON lines on standard output. */
export class Telemetry {
  readonly logger: Logger;
  readonly #deployment: string;
  readonly #series = new Map<string, Metrics>();

  constructor(deployment: string) {
    this.#deployment = deployment;
    this.logger = new Logger({ serviceName: deployment });
  }

  /** A log whose lines all carry these fields. */
  log(common: object = {}): Log {
    const at =
      (level: keyof Log) =>
      (message: string, fields?: object): void =>
        this.logger[level](message, { ...common, ...fields });
    return { debug: at('debug'), info: at('info'), warn: at('warn'), error: at('error') };
  }

  /** Values are held until `flush`, so that a batch writes one line for each set of dimensions. */
  measure(name: MetricName, value: number, dimensions: Dimensions = {}): void {
    this.#seriesOf(dimensions).addMetric(name, METRICS[name].unit, value);
  }

  /** Adds to a metric of a reconciler's own, for `context.measure`. */
  count(name: string, value: number, reconciler: string): void {
    this.#seriesOf({ reconciler }).addMetric(name, 'Count', value);
  }

  #seriesOf(dimensions: Dimensions): Metrics {
    const id = JSON.stringify(dimensions);
    let metrics = this.#series.get(id);
    if (!metrics) {
      const defaultDimensions = { ...dimensions };
      metrics = new Metrics({ namespace: METRICS_NAMESPACE, serviceName: this.#deployment, defaultDimensions });
      this.#series.set(id, metrics);
    }
    return metrics;
  }

  flush(): void {
    for (const metrics of this.#series.values()) if (metrics.hasStoredMetrics()) metrics.publishStoredMetrics();
  }
}
