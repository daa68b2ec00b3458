// This folder takes a reconcile request from a work queue to a status write.
//
// `batch` groups a batch's messages by object. It leaves those about related objects to `lookup`, and
// those from EventBridge to `aws-events`. For each object, `reconcile-key` reads it live and has
// `attempt` call the reconciler, with the `context` that offers `children` and `target`. Then
// `record-outcome` sends the timer or dead letter that the outcome needs, and writes status through
// `object-writer` or, for a controller, `failure-store`. It has `announce` send any notices. The fleet
// pause or a concurrent edit cuts this short with an `interruption`. `run` is the state that these steps share.
import type { SQSBatchResponse, SQSEvent, SQSRecord } from 'aws-lambda';
import { MESSAGE_LIMIT } from '../../api/conditions.ts';
import type { AnyReconciler } from '../../api/controller.ts';
import { messageOf } from '../../api/errors.ts';
import { type Key, keyText } from '../../api/key.ts';
import { bounded } from '../../api/values/text.ts';
import { fitsScope, pickKey } from '../../core/key.ts';
import { isPaused } from '../../core/pause.ts';
import type { Cluster } from '../../kube/cluster.ts';
import { decodeMessage, type ReconcileRequest } from '../../queue/message.ts';
import { workQueues } from '../../queue/names.ts';
import { TimerBatch } from '../../queue/timer-batch.ts';
import { awaitBatchResponse, type RecordTask, rejectRecord } from '../batch-response.ts';
import type { Deadline } from '../deadline.ts';
import type { Environment } from '../environment.ts';
import { receiveHeartbeat } from '../heartbeat.ts';
import { isHoldProbe, probeHold } from '../hold.ts';
import { loadMetricOf } from '../metrics.ts';
import { type ReceivedEvent, requestForEvents } from './aws-events.ts';
import { lookUp } from './lookup.ts';
import { type ReconcileReport, reconcileKey } from './reconcile-key.ts';
import type { ReconcileRun } from './run.ts';

/** The message of the one log line that each reconcile writes. */
export const RECONCILED = 'Reconciled';

/** A reconcile with one of these outcomes is logged as a warning. */
const FAILURE_OUTCOMES = ['failed', 'failedForGood', 'deadLettered', 'unrecorded'];

/** Serves the commands whose requests travel through a work queue. */
export interface RequestInterceptor {
  /** Whether the request is for `handle`, and names no object to reconcile. */
  matches(request: ReconcileRequest): boolean;
  /** The request is acknowledged when this resolves. It is called even during a fleet pause. */
  handle(environment: Environment, cluster: Cluster, request: ReconcileRequest, signal: AbortSignal): Promise<void>;
  /** Called when any reconcile has ended. It must not reject. */
  afterReconcile(run: ReconcileRun, report: ReconcileReport): Promise<void>;
}

/** The records of a batch that name one object. `requests[n]` is the message in `records[n]`. */
interface ObjectRecords {
  key: Key;
  cluster: Cluster;
  requests: ReconcileRequest[];
  records: SQSRecord[];
}

/**
 * Handles a batch from a work queue. Each object is reconciled once, however many records name it,
 * and different objects are reconciled concurrently.
 */
export async function reconcileBatch(
  environment: Environment,
  reconciler: AnyReconciler,
  event: SQSEvent,
  deadline: Deadline,
  interceptor?: RequestInterceptor,
): Promise<SQSBatchResponse> {
  const { settings, clusters, telemetry, outbox } = environment;
  const messages = event.Records.map((record) => ({ record, message: decodeMessage(record.body) }));
  // A heartbeat mostly comes alone, and reading the pause for it would be a fifth of its cost.
  const isLoneHeartbeat = messages.length === 1 && messages[0]?.message.type === 'heartbeat';
  const isClusterPaused = isLoneHeartbeat ? () => true : await readFleetPause(environment, deadline);
  const tasks: RecordTask[] = [];
  const objects = new Map<string, ObjectRecords>();
  const events: ReceivedEvent[] = [];

  for (const { record, message } of messages) {
    const track = (done: Promise<void>): void => void tasks.push({ records: [record], done });
    const reject = (error: string): void => {
      tasks.push(rejectRecord(environment, workQueues(settings.name, reconciler.name), record, error, deadline.send));
    };
    if (message.type === 'unreadable') {
      reject(message.error);
      continue;
    }
    if (message.type === 'event') {
      events.push({ message, record });
      continue;
    }
    const cluster = clusters.get(message.cluster);
    if (message.type === 'heartbeat') {
      if (cluster) track(receiveHeartbeat(environment, cluster, message, deadline.record));
    } else if (message.reconciler !== reconciler.name) {
      reject(
        `A message for the reconciler "${message.reconciler}" came to the queue of "${reconciler.name}". ` +
          'Correct its sender.',
      );
    } else if (cluster && interceptor?.matches(message)) {
      track(interceptor.handle(environment, cluster, message, deadline.record));
    } else if (cluster && isHoldProbe(message)) {
      track(probeHold({ environment, reconciler, cluster, deadline, isPaused: isClusterPaused }, message));
    } else if (cluster && message.related) {
      track(lookUp({ environment, reconciler, cluster, record, deadline }, { ...message, related: message.related }));
    } else if (cluster && !fitsScope(message, reconciler.resource)) {
      const { kind, namespaced } = reconciler.resource;
      reject(`Malformed message: a ${kind} ${namespaced ? 'needs a' : 'has no'} namespace. Correct its sender.`);
    } else if (cluster) {
      const object = objects.get(keyText(message)) ?? { key: pickKey(message), cluster, requests: [], records: [] };
      objects.set(keyText(message), object);
      object.requests.push(message);
      object.records.push(record);
    } else if (message.dueAt || message.failure) {
      // Timers and dead letters come from our own functions, so this cluster was once part of the
      // deployment and has been removed since.
      telemetry.log(pickKey(message)).warn('Dropped a wake for a cluster that has been retired');
    } else {
      reject(`This deployment has no cluster "${message.cluster}". Add it and redrive, or correct its forwarder.`);
    }
  }

  if (events.length > 0) {
    const done = requestForEvents({ environment, reconciler, deadline }, events);
    tasks.push({ records: events.map(({ record }) => record), done });
  }
  const timers = new TimerBatch((gathered) => outbox.delay(gathered, environment.now(), deadline.send));
  for (const { key, cluster, requests, records } of objects.values()) {
    const run: ReconcileRun = {
      environment,
      reconciler,
      cluster,
      key,
      requests,
      deadline,
      timers: requests.every(({ routine }) => routine) ? timers.join() : undefined,
      isPaused: isClusterPaused,
      log: telemetry.log(key),
      events: [],
      alerts: [],
      warnings: new Set(),
      tally: { requests: 0, unreachable: new Set() },
    };
    const done = reconcileAndReport(run, records).then((report) => interceptor?.afterReconcile(run, report));
    tasks.push({ records, done });
  }
  return awaitBatchResponse(environment, event.Records, tasks);
}

/** If the fleet pause cannot be read, every cluster counts as paused: somebody may be relying on it. */
async function readFleetPause(
  { fleetPause, telemetry }: Environment,
  deadline: Deadline,
): Promise<ReconcileRun['isPaused']> {
  try {
    const pauses = await fleetPause.readCached(deadline.work);
    return (cluster) => isPaused(pauses, cluster);
  } catch (error) {
    telemetry.log().error('Nothing is reconciled, since the brake cannot be read', { detail: messageOf(error) });
    return () => true;
  }
}

/** Reconciles one object, then writes its log line and its metrics. */
async function reconcileAndReport(run: ReconcileRun, records: readonly SQSRecord[]): Promise<ReconcileReport> {
  const { environment, key, requests, alerts, tally, log } = run;
  const { telemetry } = environment;
  const { reconciler } = key;
  const startedAt = performance.now();
  const report = await reconcileKey(run).finally(() => run.timers?.[Symbol.dispose]());
  const ms = Math.round(performance.now() - startedAt);

  const level = report.trouble || FAILURE_OUTCOMES.includes(report.outcome) ? 'warn' : 'info';
  const causes = [...new Set(requests.map(({ cause }) => cause))];
  log[level](RECONCILED, { ...report, causes, ms, requests: tally.requests });
  for (const { reason, message } of alerts) log.warn('Alert', { reason, detail: bounded(message, MESSAGE_LIMIT) });

  telemetry.measure('Reconciles', 1, { reconciler, outcome: report.outcome });
  const load = loadMetricOf(report.outcome, causes);
  if (load) telemetry.measure(load, 1, load === 'HeldReconciles' ? {} : { reconciler });
  telemetry.measure('ReconcileDuration', ms, { reconciler });
  telemetry.measure('ApiRequests', tally.requests, { reconciler });
  if (report.trouble) telemetry.measure(report.trouble, 1, { reconciler });
  if (alerts.length > 0) telemetry.measure('Alerts', alerts.length, { reconciler });
  for (const cluster of tally.unreachable) telemetry.measure('Unreachable', 1, { cluster });

  // The delay is measured only for a change, and only if its outcome reached status, which is when
  // the report has a reason.
  const firstChange = records.find((_, index) => ['change', 'child', 'event'].includes(requests[index]?.cause ?? ''));
  const delay = environment.now() - Number(firstChange?.attributes?.SentTimestamp);
  if (report.reason && !Number.isNaN(delay)) telemetry.measure('ChangeDelay', Math.max(delay, 0), { reconciler });
  return report;
}
