import { Logger } from '@aws-lambda-powertools/logger';
import { Metrics } from '@aws-lambda-powertools/metrics';
import type { Log } from '../core/context.ts';

const UNITS = {
  Reconciles: 'Count',
  ReconcileDuration: 'Milliseconds',
  DeadLetters: 'Count',
  Heartbeats: 'Count',
  Unreachable: 'Count',
  TimersReleased: 'Count',
  Sweeps: 'Count',
  SweptObjects: 'Count',
  RedrivenLetters: 'Count',
} as const;

export type MetricName = keyof typeof UNITS;

/** Each combination of values is a billed metric, so an object's name is never one. */
export interface Dimensions {
  reconciler?: string;
  cluster?: string;
  outcome?: string;
}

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

  /** Held until `flush`, so that a batch writes one line per set of dimensions. */
  measure(name: MetricName, value: number, dimensions: Dimensions = {}): void {
    const id = JSON.stringify(dimensions);
    let metrics = this.#series.get(id);
    if (!metrics) {
      const defaultDimensions = { ...dimensions };
      metrics = new Metrics({ namespace: 'Outrigger', serviceName: this.#deployment, defaultDimensions });
      this.#series.set(id, metrics);
    }
    metrics.addMetric(name, UNITS[name], value);
  }

  flush(): void {
    for (const metrics of this.#series.values()) if (metrics.hasStoredMetrics()) metrics.publishStoredMetrics();
  }
}
