import type { Log } from '../api/context.ts';
import type { Key } from '../api/key.ts';
import { pickKey } from '../core/key.ts';
import { RECONCILED } from '../runtime/reconcile/batch.ts';
import type { ReconcileReport } from '../runtime/reconcile/reconcile-key.ts';
import { Telemetry } from '../runtime/telemetry.ts';

/** One reconcile: of what, why, and how it ended. */
export interface Reconcile extends Key {
  outcome: ReconcileReport['outcome'];
  reason: string | undefined;
  message: string | undefined;
  /** What woke it, such as `change`, `child`, `retry`, `check` or `redrive`. */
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

/** Keeps what a function would write to standard output, but for the runtime's own metrics. */
export class Recording extends Telemetry {
  readonly reconciles: Reconcile[] = [];
  readonly logs: LogLine[] = [];
  readonly metrics: Measurement[] = [];

  override log(common: object = {}): Log {
    const at =
      (level: keyof Log) =>
      (message: string, fields?: object): void => {
        const line = { ...common, ...fields, level, message };
        this.logs.push(line);
        if (message !== RECONCILED || !('causes' in line)) return;
        const { outcome, reason, detail, causes, ...key } = line as unknown as Key &
          ReconcileReport & { causes: string[] };
        this.reconciles.push({ ...pickKey(key), outcome, reason, message: detail, causes });
      };
    return { debug: at('debug'), info: at('info'), warn: at('warn'), error: at('error') };
  }

  override measure(): void {}

  override count(name: string, value: number): void {
    this.metrics.push({ name, value });
  }
}
