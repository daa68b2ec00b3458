// The cluster in which a Work acts, and the proof that it is still the same one.

import { type Context, Namespace, PermanentError, parseDuration } from '../../api/index.ts';
import type { ApplyContext } from '../../apply/index.ts';
import { createJudge } from '../../health/judge.ts';
import type { WorkObject } from './resource.ts';

/** On a Work: the uid of a cluster that has replaced its target, and that it may go on with. */
export const ACCEPT_CLUSTER = 'outrigger.dev/cluster-uid';

/** Each Event is a request. Those beyond this many in one pass go to the log. */
const EVENT_LIMIT = 20;

export function createApplyContext({ spec }: WorkObject, context: Context): ApplyContext {
  const { key: owner, signal, now, remainingMs } = context;
  let events = 0;
  const target = context.target(spec);
  return {
    target,
    judge: createJudge({
      target,
      now,
      rules: [...(spec.health ?? []), ...(context.healthRules ?? [])],
      timeoutMs: parseDuration(spec.timeout),
      declaresConditions: async (object) => target.asController.declaresConditions?.(object),
    }),
    owner,
    signal,
    now,
    remainingMs,
    event: (event) =>
      ++events <= EVENT_LIMIT ? context.event(event) : context.log.info(event.reason, { detail: event.message }),
  };
}

/**
 * Throws if the name of the target now stands for another cluster. There, every object would seem to be deleted, while
 * it runs on in the old one. A Work that is in its own target needs no proof.
 */
export async function verifyClusterUid(
  { metadata, status }: WorkObject,
  { target, owner }: ApplyContext,
): Promise<string | undefined> {
  if (target.cluster === owner.cluster) return undefined;
  const uid = (await target.asController.get(Namespace, { name: 'kube-system' }))?.metadata.uid;
  const { clusterUid: recorded, inventory = [] } = status ?? {};
  if (
    !recorded ||
    inventory.length === 0 ||
    uid === recorded ||
    (uid && metadata.annotations?.[ACCEPT_CLUSTER] === uid)
  )
    return uid;
  throw new PermanentError(
    'ClusterReplaced',
    `"${target.cluster}" is no longer the cluster that this Work was applied to. Correct the config, or if the cluster was rebuilt, run:\n` +
      `kubectl annotate --overwrite -n ${metadata.namespace} work ${metadata.name} ${ACCEPT_CLUSTER}=${uid}`,
  );
}
