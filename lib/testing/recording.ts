import type { Log } from '../api/context.ts';
import type { Key } from '../api/key.ts';
import { pickKey } from '../core/key.ts';
import { RECONCILED } from '../runtime/reconcile/batch.ts';
import { ADD_TO_SCHEMA } from '../runtime/reconcile/dropped-fields.ts';
import type { ReconcileReport } from '../runtime/reconcile/reconcile-key.ts';
import { Telemetry } from '../runtime/telemetry.ts';

/** One reconcile: which object it was for, what caused it, and how it ended. */
export interface Reconcile extends Key {
  outcome: ReconcileReport['outcome'];
  reason: string | undefined;
  message: string | undefined;
  /** Why it was requested, such as `change`, `child`, `retry`, `check` or `redrive`. */
  causes: string[];
}

export interface LogLine {
  level: keyof Log;
  message: string;
  [field: string]: unknown;
}

export interface Measurement {
  name: string;
  value: number;
}

/**
 * Keeps in memory what a function would write to standard output. The runtime's own metrics are
 * dropped.
 */
export class Recording extends Telemetry {
  readonly reconciles: Reconcile[] = [];
  readonly logs: LogLine[] = [];
  readonly metrics: Measurement[] = [];

  override log(common: object = {}): Log {
    const loggerAt =
      (level: keyof Log) =>
      (message: string, fields?: object): void => {
        const line = { ...common, ...fields, level, message };
        // This mistake fails no reconcile, so it would go unseen unless the test read the logs.
        const isNew = (): boolean => !this.logs.some((earlier) => earlier.message === message);
        if (message.endsWith(ADD_TO_SCHEMA) && isNew()) process.emitWarning(message);
        this.logs.push(line);
        if (message !== RECONCILED || !('causes' in line)) return;
        const { outcome, reason, detail, causes, ...key } = line as unknown as Key &
          ReconcileReport & { causes: string[] };
        this.reconciles.push({ ...pickKey(key), outcome, reason, message: detail, causes });
      };
    return { debug: loggerAt('debug'), info: loggerAt('info'), warn: loggerAt('warn'), error: loggerAt('error') };
  }

  override measure(): void {}

  override count(name: string, value: number): void {
    this.metrics.push({ name, value });
  }
}
