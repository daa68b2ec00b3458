// Connects a Work to its target cluster, and checks that this is still the cluster that it was
// applied to.

import { type Context, isStatus, Namespace, PermanentError, parseDuration } from '../../api/index.ts';
import { type ApplyContext, isNamespace, type PlannedObject, readNamespaceState } from '../../apply/index.ts';
import { createJudge } from '../../health/judge.ts';
import { defaultNamespaceOf } from './content.ts';
import type { WorkObject, WorkSpec } from './resource.ts';

/**
 * An annotation on a Work, by which a user accepts that its target has been replaced. It holds the
 * new cluster's uid.
 */
export const ACCEPT_CLUSTER = 'outrigger.dev/cluster-uid';

/** Each Event costs a request, so any beyond this many in one pass go to the log instead. */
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
    namespace: defaultNamespaceOf(spec, context),
    signal,
    now,
    remainingMs,
    event: (event) =>
      ++events <= EVENT_LIMIT ? context.event(event) : context.log.info(event.reason, { detail: event.message }),
  };
}

/**
 * Returns the uid of the target's `kube-system` namespace, which identifies the cluster, and throws
 * if the target's name now stands for another cluster. There every object would seem to have been
 * deleted, while it still runs in the old one. A Work that is stored in its own target needs no
 * such check.
 */
export async function verifyClusterUid(
  { metadata, status }: WorkObject,
  { target, owner }: ApplyContext,
): Promise<string | undefined> {
  if (target.cluster === owner.cluster) return undefined;
  const uid = (await target.asController.get(Namespace, { name: 'kube-system' }))?.metadata.uid;
  const { clusterUid: recorded, inventory = [], packed } = status ?? {};
  const hasNothingToLose = !recorded || (inventory.length === 0 && !packed);
  const isAccepted = Boolean(uid) && metadata.annotations?.[ACCEPT_CLUSTER] === uid;
  if (hasNothingToLose || uid === recorded || isAccepted) return uid;
  throw new PermanentError(
    'ClusterReplaced',
    `"${target.cluster}" is no longer the cluster that this Work was applied to. Correct the config, or if the cluster was rebuilt, run:\n` +
      `kubectl annotate --overwrite -n ${metadata.namespace} work ${metadata.name} ${ACCEPT_CLUSTER}=${uid}`,
  );
}

/**
 * Carries out `spec.createNamespace`. As with Helm, the Namespace is not the Work's: it is never
 * compared, changed or deleted. One that is among the manifests is left to them.
 */
export async function createTargetNamespace(
  spec: WorkSpec,
  objects: readonly PlannedObject[],
  context: ApplyContext,
): Promise<void> {
  if (!(await lacksTargetNamespace(spec, objects, context))) return;
  await context.target.asAccount
    .create(Namespace, { metadata: { name: context.namespace } })
    .catch((error: unknown) => {
      if (!isStatus(error, 409)) throw error;
    });
}

export async function lacksTargetNamespace(
  { createNamespace }: WorkSpec,
  objects: readonly PlannedObject[],
  context: ApplyContext,
): Promise<boolean> {
  const { namespace: name } = context;
  if (!createNamespace || objects.some(({ identifier }) => isNamespace(identifier) && identifier.name === name))
    return false;
  return (await readNamespaceState(context, name)) === 'gone';
}
