import type { Settings } from '../core/settings.ts';
import type { Cluster } from '../kube/cluster.ts';
import { FleetPause } from '../queue/fleet-pause.ts';
import { Outbox } from '../queue/outbox.ts';
import { Sqs } from '../queue/sqs.ts';
import { clustersOf } from './clusters.ts';
import { Telemetry } from './telemetry.ts';

/** All that a handler touches outside itself. It is made once per instance, and outlives invocations. */
export interface Environment {
  settings: Settings;
  clusters: ReadonlyMap<string, Cluster>;
  outbox: Outbox;
  fleetPause: Pick<FleetPause, 'recent'>;
  telemetry: Telemetry;
  now(): number;
}

export function environmentOf(settings: Settings, sqs: Sqs = new Sqs(settings.queueBaseUrl)): Environment {
  return {
    settings,
    clusters: clustersOf(settings),
    outbox: new Outbox(sqs, settings.name),
    fleetPause: new FleetPause(sqs, settings.name),
    telemetry: new Telemetry(settings.name),
    now: Date.now,
  };
}
