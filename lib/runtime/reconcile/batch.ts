import type { SQSBatchResponse, SQSEvent, SQSRecord } from 'aws-lambda';
import { MESSAGE_LIMIT } from '../../api/conditions.ts';
import { messageOf } from '../../api/errors.ts';
import { type Key, keyText } from '../../api/key.ts';
import type { Reconciler } from '../../api/reconciler.ts';
import { bounded } from '../../api/values/text.ts';
import { pickKey } from '../../core/key.ts';
import { isProbe, stampProbe } from '../../doctor/function/probe.ts';
import type { Cluster } from '../../kube/cluster.ts';
import { isPaused } from '../../queue/fleet-pause.ts';
import { decodeMessage, type ReconcileRequest } from '../../queue/message.ts';
import { workQueues } from '../../queue/names.ts';
import { answerFor, reject, type Unit } from '../batch-response.ts';
import type { Deadline } from '../deadline.ts';
import type { Environment } from '../environment.ts';
import { receiveHeartbeat } from '../heartbeat.ts';
import { reconcileKey } from './reconcile-key.ts';
import type { Pass } from './run.ts';

/** The message of the one log line that each reconcile writes. */
export const RECONCILED = 'Reconciled';

/** Handles a batch from a work queue. Each object is reconciled once, however many records name it, and side by side. */
export async function reconcileBatch(
  environment: Environment,
  reconciler: Reconciler,
  event: SQSEvent,
  deadline: Deadline,
): Promise<SQSBatchResponse> {
  const { settings, clusters, telemetry } = environment;
  const braked = await brakeOf(environment, deadline);
  const units: Unit[] = [];
  const groups = new Map<string, { key: Key; cluster: Cluster; wakes: ReconcileRequest[]; records: SQSRecord[] }>();

  for (const record of event.Records) {
    const setAside = (error: string): void => {
      units.push(reject(environment, workQueues(settings.name, reconciler.name), record, error, deadline.send));
    };
    const message = decodeMessage(record.body);
    if (message.type === 'unreadable') {
      setAside(message.error);
      continue;
    }
    const cluster = clusters.get(message.cluster);
    if (message.type === 'heartbeat') {
      if (cluster)
        units.push({ records: [record], done: receiveHeartbeat(environment, cluster, message, deadline.record) });
    } else if (message.reconciler !== reconciler.name) {
      setAside(
        `A message for the reconciler "${message.reconciler}" came to the queue of "${reconciler.name}". Correct its sender.`,
      );
    } else if (cluster && isProbe(message)) {
      units.push({ records: [record], done: stampProbe(environment, cluster, message, deadline.record) });
    } else if (cluster) {
      const group = groups.get(keyText(message)) ?? { key: pickKey(message), cluster, wakes: [], records: [] };
      groups.set(keyText(message), group);
      group.wakes.push(message);
      group.records.push(record);
    } else if (message.dueAt || message.failure) {
      // Our own timers and letters name only clusters that we once had.
      telemetry.log(pickKey(message)).warn('Dropped a wake for a cluster that has been retired');
    } else {
      setAside(`This deployment has no cluster "${message.cluster}". Add it and redrive, or correct its forwarder.`);
    }
  }

  for (const { key, cluster, wakes, records } of groups.values()) {
    const fresh = {
      log: telemetry.log(key),
      events: [],
      alerts: [],
      warnings: new Set<string>(),
      tally: { requests: 0, unreachable: new Set<string>() },
    };
    const pass = { environment, reconciler, cluster, key, wakes, deadline, isPaused: braked, ...fresh };
    units.push({ records, done: reconcileAndReport(pass, records) });
  }
  return answerFor(environment, event.Records, units);
}

/** A brake that cannot be read counts as on. */
async function brakeOf({ fleetPause: brake, telemetry }: Environment, deadline: Deadline): Promise<Pass['isPaused']> {
  try {
    const pauses = await brake.recent(deadline.work);
    return (cluster) => isPaused(pauses, cluster);
  } catch (error) {
    telemetry.log().error('Nothing is reconciled, since the brake cannot be read', { detail: messageOf(error) });
    return () => true;
  }
}

async function reconcileAndReport(pass: Pass, records: readonly SQSRecord[]): Promise<void> {
  const { environment, key, wakes, alerts, tally, log } = pass;
  const { telemetry } = environment;
  const { reconciler } = key;
  const startedAt = performance.now();
  const report = await reconcileKey(pass);
  const ms = Math.round(performance.now() - startedAt);
  const troubled = report.trouble || ['failed', 'failedForGood', 'deadLettered', 'unrecorded'].includes(report.outcome);
  const causes = [...new Set(wakes.map(({ cause }) => cause))];
  log[troubled ? 'warn' : 'info'](RECONCILED, { ...report, causes, ms, requests: tally.requests });
  for (const { reason, message } of alerts) log.warn('Alert', { reason, detail: bounded(message, MESSAGE_LIMIT) });

  telemetry.measure('Reconciles', 1, { reconciler, outcome: report.outcome });
  telemetry.measure('ReconcileDuration', ms, { reconciler });
  telemetry.measure('ApiRequests', tally.requests, { reconciler });
  if (report.trouble) telemetry.measure(report.trouble, 1, { reconciler });
  if (alerts.length > 0) telemetry.measure('Alerts', alerts.length, { reconciler });
  for (const cluster of tally.unreachable) telemetry.measure('Unreachable', 1, { cluster });
  const change = records.find((_, index) => ['change', 'child'].includes(wakes[index]?.cause ?? ''));
  const delay = environment.now() - Number(change?.attributes?.SentTimestamp);
  if (report.reason && !Number.isNaN(delay)) telemetry.measure('ChangeDelay', Math.max(delay, 0), { reconciler });
}
