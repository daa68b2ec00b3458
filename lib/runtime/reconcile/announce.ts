// Puts the notices that a reconcile owes on their queue. With notices off, it sends nothing.
import { MESSAGE_LIMIT, toReason } from '../../api/conditions.ts';
import { isController } from '../../api/controller.ts';
import { digest, keyText } from '../../api/key.ts';
import { controllerOf, DNS_LABEL, type Live } from '../../api/object.ts';
import type { RuntimeStatus } from '../../api/runtime-status.ts';
import { bounded, oneLine } from '../../api/values/text.ts';
import { recoveryOf } from '../../core/notices/decide.ts';
import { NOTICE_VERSION, type Notice, type Occurrence } from '../../core/notices/notice.ts';
import { requireAccepted } from '../../queue/outbox.ts';
import { clusterNamedBy } from '../named-cluster.ts';
import { currentTime, type ReconcileRun } from './run.ts';

/** What a notice is about. `object` is undefined if it has gone, and `status` is as it was read. */
interface Announced {
  object: Live<unknown> | undefined;
  status: RuntimeStatus | undefined;
}

/** Call this before the write that records the notices. Rejects with `SendError` if SQS refuses one. */
export async function announce(run: ReconcileRun, about: Announced, due: readonly Occurrence[]): Promise<void> {
  if (!run.environment.settings.notices || due.length === 0) return;
  const notices = due.map((occurrence) => noticeOf(run, about, occurrence));
  await requireAccepted(run.environment.outbox.announce(notices, run.deadline.send));
}

/** Ends the announced trouble, if any, of an object that is deleted or that its controller no longer selects. */
export async function announceDeparture(run: ReconcileRun, about: Announced): Promise<void> {
  const isDeleted = !about.object || about.object.metadata.deletionTimestamp;
  const recovery = isDeleted
    ? recoveryOf(about.status, 'Deleted', 'It has been deleted.')
    : recoveryOf(about.status, 'Unselected', 'Its controller no longer selects it.');
  if (recovery) await announce(run, about, [recovery]);
}

function noticeOf(run: ReconcileRun, { object, status }: Announced, occurrence: Occurrence): Notice {
  const { key, reconciler } = run;
  const { apiVersion, kind } = reconciler.resource;
  const { type, reason, message, revision, stage } = occurrence;
  const time = new Date(currentTime(run)).toISOString();
  const owner = object && controllerOf(object.metadata);
  // The conditions stay as they are until the notice is recorded, so a repeat gets the same id. A
  // controller has none before a failure, and there only the time tells one failure from the next.
  const occasion = status?.conditions ?? (isController(reconciler) ? time : null);
  const identity = [keyText(key), object?.metadata.uid, object?.metadata.generation, type, revision, stage, occasion];
  return {
    version: NOTICE_VERSION,
    id: digest(JSON.stringify(identity)).slice(0, 32),
    time,
    reconciler: key.reconciler,
    cluster: (object && affectedClusterOf(run, object)) ?? key.cluster,
    object: { cluster: key.cluster, apiVersion, kind, namespace: key.namespace, name: key.name },
    owner: owner && { kind: oneLine(owner.kind, 63), name: oneLine(owner.name, 253) },
    ...occurrence,
    reason: toReason(reason),
    message: bounded(message, MESSAGE_LIMIT),
  };
}

/** Only an object in the hub can act on another cluster, so no other may have a notice name one. */
function affectedClusterOf({ reconciler, key, environment }: ReconcileRun, object: Live<unknown>): string | undefined {
  if (key.cluster !== environment.settings.hub) return undefined;
  const name = clusterNamedBy(reconciler, object);
  return typeof name === 'string' && name.length <= 63 && DNS_LABEL.test(name) ? name : undefined;
}
