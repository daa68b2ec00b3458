import type { Settings } from '../core/settings.ts';
import type { Cluster } from '../kube/cluster.ts';
import { FleetPause } from '../queue/fleet-pause.ts';
import { type LoadReader, loadReaderOf, withReuse } from '../queue/load.ts';
import { Outbox } from '../queue/outbox.ts';
import { Sqs } from '../queue/sqs.ts';
import { clustersOf } from './clusters.ts';
import { Telemetry } from './telemetry.ts';

/**
 * Everything outside itself that a handler uses. It is made once for each Lambda instance and shared
 * by its invocations. Tests replace parts of it.
 */
export interface Environment {
  settings: Settings;
  clusters: ReadonlyMap<string, Cluster>;
  outbox: Outbox;
  fleetPause: Pick<FleetPause, 'readCached'>;
  /** Without it, no timer is put off for other work. */
  readLoad?: LoadReader;
  telemetry: Telemetry;
  now(): number;
  /** The reconciler's source file, to name when it makes a mistake. */
  file?: string;
  /** The least time between two lists that look up the same objects. @default 1000 */
  listPaceMs?: number;
  /** In the function that publishes notices: whether their event bus is known not to exist. */
  isBusMissing?(signal: AbortSignal): Promise<boolean>;
}

/** Timers come due in bursts, and a read for each batch of them would add a sixth to the cost of SQS. */
const LOAD_REUSE_MS = 250;

export function environmentOf(settings: Settings, sqs: Sqs = new Sqs(settings.queueBaseUrl)): Environment {
  return {
    settings,
    clusters: clustersOf(settings),
    outbox: new Outbox(sqs, settings.name),
    fleetPause: new FleetPause(sqs, settings.name, settings.sharePauseReads),
    readLoad: withReuse(loadReaderOf(sqs, settings), LOAD_REUSE_MS),
    telemetry: new Telemetry(settings.name),
    now: Date.now,
  };
}
