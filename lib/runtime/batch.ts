import type { SQSBatchResponse, SQSEvent, SQSRecord } from 'aws-lambda';
import { type Key, keyOf, keyText } from '../core/key.ts';
import type { Reconciler } from '../core/reconciler.ts';
import type { Cluster } from '../kube/cluster.ts';
import { decode, type Wake } from '../queue/message.ts';
import { workLane } from '../queue/names.ts';
import type { Deadline } from './deadline.ts';
import type { Environment } from './environment.ts';
import type { Pass } from './pass.ts';
import { reconcileKey } from './reconcile-key.ts';
import { answerFor, reject, type Unit } from './records.ts';

/** The message of the one log line that each reconcile writes. */
export const RECONCILED = 'Reconciled';

/** Handles a batch from a work queue. Each object is reconciled once, however many records name it, and side by side. */
export function reconcileBatch(
  environment: Environment,
  reconciler: Reconciler,
  event: SQSEvent,
  deadline: Deadline,
): Promise<SQSBatchResponse> {
  const { settings, clusters, telemetry } = environment;
  const units: Unit[] = [];
  const groups = new Map<string, { key: Key; cluster: Cluster; wakes: Wake[]; records: SQSRecord[] }>();

  for (const record of event.Records) {
    const setAside = (error: string): void => {
      units.push(reject(environment, workLane(settings.name, reconciler.name), record, error, deadline.send));
    };
    const message = decode(record.body);
    if (message.type === 'unreadable') {
      setAside(message.error);
      continue;
    }
    const cluster = clusters.get(message.cluster);
    if (message.type === 'heartbeat') {
      if (cluster) telemetry.measure('Heartbeats', 1, { cluster: cluster.name });
    } else if (message.reconciler !== reconciler.name) {
      setAside(
        `A message for the reconciler "${message.reconciler}" came to the queue of "${reconciler.name}". Correct its sender.`,
      );
    } else if (cluster) {
      const group = groups.get(keyText(message)) ?? { key: keyOf(message), cluster, wakes: [], records: [] };
      groups.set(keyText(message), group);
      group.wakes.push(message);
      group.records.push(record);
    } else if (message.dueAt || message.failure) {
      // Our own timers and letters name only clusters that we once had.
      telemetry.log(keyOf(message)).warn('Dropped a wake for a cluster that has been retired');
    } else {
      setAside(`This deployment has no cluster "${message.cluster}". Add it and redrive, or correct its forwarder.`);
    }
  }

  for (const { key, cluster, wakes, records } of groups.values()) {
    const pass = { environment, reconciler, cluster, key, wakes, deadline, log: telemetry.log(key), events: [] };
    units.push({ records, done: reconcileAndReport(pass) });
  }
  return answerFor(environment, event.Records, units);
}

async function reconcileAndReport(pass: Pass): Promise<void> {
  const { telemetry } = pass.environment;
  const { reconciler } = pass.key;
  const startedAt = performance.now();
  const report = await reconcileKey(pass);
  const ms = Math.round(performance.now() - startedAt);
  const troubled = ['failed', 'failedForGood', 'deadLettered', 'unrecorded'].includes(report.outcome);
  pass.log[troubled ? 'warn' : 'info'](RECONCILED, {
    ...report,
    causes: [...new Set(pass.wakes.map(({ cause }) => cause))],
    ms,
  });
  telemetry.measure('Reconciles', 1, { reconciler, outcome: report.outcome });
  telemetry.measure('ReconcileDuration', ms, { reconciler });
}
