// Turns a request about something else, such as a related object, into reconcile requests for the
// objects that it concerns. Only the reconciler's own code can tell which those are, so its function
// lists them and asks it.
import { setTimeout as sleep } from 'node:timers/promises';
import type { SQSRecord } from 'aws-lambda';
import { type AnyReconciler, isController } from '../../api/controller.ts';
import { messageOf } from '../../api/errors.ts';
import { isObjectName, type Live, resourceName } from '../../api/object.ts';
import { selectorText } from '../../api/values/labels.ts';
import { MISSED_EVENTS, type Related } from '../../core/key.ts';
import { isRelated, lookupOf } from '../../core/lookups.ts';
import { FALLBACK_PERIOD_MS, nextSlot } from '../../core/schedule.ts';
import { isLeaving } from '../../core/selection.ts';
import { isSlowOrStoppedByWebhook } from '../../kube/client/refusals.ts';
import type { Cluster } from '../../kube/cluster.ts';
import { type Cause, type ReconcileRequest, requestFor, timerFor } from '../../queue/message.ts';
import { requireAccepted } from '../../queue/outbox.ts';
import type { Deadline } from '../deadline.ts';
import type { Environment } from '../environment.ts';
import { instanceOf } from './instance.ts';

/** Which of a reconciler's objects to look through, and for which message. */
export interface Search {
  environment: Environment;
  reconciler: AnyReconciler;
  cluster: Cluster;
  /** @default every namespace */
  namespace?: string | undefined;
  record: SQSRecord;
  deadline: Deadline;
}

/** How far SQS's clock may be from ours. */
const CLOCK_SKEW_MS = 100;
/** How long a list is kept for the rest of a burst. */
const KEEP_LIST_MS = 60_000;

interface SharedList {
  /** A time before the list's first request. It is infinite while the list waits for its turn. */
  startedAt: number;
  objects: Promise<Live<unknown>[]>;
}

/** The latest list of each reconciler, cluster and namespace that an instance has made. */
const latestLists = new WeakMap<Cluster, Map<string, SharedList>>();

/** Handles a lookup. */
export async function lookUp(search: Search, request: ReconcileRequest & { related: Related }): Promise<void> {
  const { reconciler } = search;
  const related = { ...request, ...request.related };
  if (related.resource === MISSED_EVENTS) return void (await requestMatching(search, request, () => true));
  const watches = reconciler.watches.flatMap((watch) => {
    const lookup = lookupOf(reconciler, watch);
    const applies =
      resourceName(watch.kind) === related.resource && (lookup?.by === 'selector') === 'labels' in related;
    return lookup && applies ? { watch, ...lookup } : [];
  });
  if (watches.length === 0) return;
  const namespace = watches.every(({ inNamespace }) => inNamespace) ? related.namespace : undefined;
  await requestMatching({ ...search, namespace }, request, (object) =>
    watches.some(
      ({ watch, inNamespace }) =>
        (!inNamespace || object.metadata.namespace === related.namespace) && isRelated(object, watch, related),
    ),
  );
}

/**
 * Requests a reconcile of each object that matches, and resolves to how many did. An object for which
 * `matches` throws counts as matching, since a needless reconcile does no harm. If the cluster cannot
 * be listed, `lookup` is put off instead. Rejects only if SQS refuses a message.
 */
export async function requestMatching(
  search: Search,
  lookup: ReconcileRequest,
  matches: (object: Live<unknown>) => boolean,
): Promise<number> {
  const { environment, reconciler, cluster, deadline } = search;
  const { telemetry, outbox } = environment;
  const log = telemetry.log({ cluster: cluster.name });
  const objects = await listSince(search).catch(async (error: unknown) => {
    log.warn('A lookup was put off', { detail: messageOf(error) });
    if (!isSlowOrStoppedByWebhook(error)) telemetry.measure('Unreachable', 1, { cluster: cluster.name });
    await putOff(search, lookup);
    return [];
  });
  const errors = new Set<string>();
  const matching = objects.filter((object) => {
    try {
      return matches(object);
    } catch (error) {
      return errors.add(messageOf(error));
    }
  });
  const [detail] = errors;
  if (detail) log.warn('Objects are reconciled because matching them failed', { detail });
  const requests = matching.map(({ metadata: { namespace = '', name } }) =>
    requestFor({ reconciler: reconciler.name, cluster: cluster.name, namespace, name }, causeOf(lookup)),
  );
  await requireAccepted(outbox.enqueue(requests, deadline.send));
  return requests.length;
}

/** Has the lookup repeated within about 30 s. SQS merges the timers of equal lookups. */
export async function putOff(
  { environment: { outbox, now }, deadline }: Search,
  lookup: ReconcileRequest,
): Promise<void> {
  // Our clock may be behind the relay's, and the slot that has just fired must not be chosen again.
  const from = Math.max(now(), Date.parse(lookup.dueAt ?? '') || 0);
  const timer = timerFor(lookup, causeOf(lookup), nextSlot(lookup, FALLBACK_PERIOD_MS, from));
  await requireAccepted(outbox.delay([timer], now(), deadline.send));
}

function causeOf({ related }: ReconcileRequest): Cause {
  return related?.resource === MISSED_EVENTS ? 'event' : 'child';
}

/**
 * The objects as they were at some time after the message was sent. One that changes later has a
 * request of its own. So a list serves every message that was queued before it began, and with a
 * pause between lists, a burst of messages needs only a few.
 */
function listSince(search: Search): Promise<Live<unknown>[]> {
  const { environment, reconciler, cluster, namespace = '', record, deadline } = search;
  const { now, listPaceMs = 1000 } = environment;
  const lists = latestLists.get(cluster) ?? new Map<string, SharedList>();
  latestLists.set(cluster, lists);
  for (const [id, { startedAt }] of lists) if (startedAt < now() - KEEP_LIST_MS) lists.delete(id);

  const id = `${reconciler.name}/${namespace}`;
  const latest = lists.get(id);
  const sentAt = Number(record.attributes?.SentTimestamp ?? now());
  if (latest && latest.startedAt > sentAt + CLOCK_SKEW_MS) return latest.objects;

  const waitMs = latest ? Math.min(Math.max(latest.startedAt + listPaceMs - now(), 0), listPaceMs) : 0;
  const list: SharedList = {
    startedAt: Infinity,
    objects: sleep(waitMs, undefined, { signal: deadline.work })
      .then(() => {
        list.startedAt = now();
        return listObjects(search);
      })
      .catch((error: unknown) => {
        if (lists.get(id) === list) lists.delete(id);
        throw error;
      }),
  };
  lists.set(id, list);
  return list.objects;
}

/** The objects that would be reconciled, as the reconciler would see them. */
async function listObjects({ reconciler, cluster, namespace, deadline }: Search): Promise<Live<unknown>[]> {
  const { resource, exactIntegers } = reconciler;
  const labelSelector = isController(reconciler) ? selectorText(reconciler.select.labels) : undefined;
  const kube = cluster.client({ signal: deadline.work, exactIntegers });
  const objects = await kube.list<unknown>(resource, { namespace, labelSelector }).catch(async (error: unknown) => {
    if (await cluster.provesUnserved(error, resource, deadline.work)) return [];
    throw error;
  });
  return objects
    .filter(
      ({ metadata }) => isObjectName(metadata.name) && (metadata.deletionTimestamp || !isLeaving(reconciler, metadata)),
    )
    .flatMap((object) => {
      const instance = instanceOf(object, reconciler);
      return instance instanceof Error ? [] : instance;
    });
}
