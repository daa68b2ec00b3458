// Stands in for the HorizontalPodAutoscaler controller. The real one needs a metrics API, and
// without one it reports that it cannot compute a replica count.

import { isDeepStrictEqual } from 'node:util';
import { findCondition, timestamp } from '../../../api/conditions.ts';
import { isStatus, messageOf } from '../../../api/errors.ts';
import { HorizontalPodAutoscaler } from '../../../api/kinds.ts';
import type { Kube } from '../../../api/kube.ts';
import { type Live, type LiveMetadata, splitApiVersion } from '../../../api/object.ts';
import type { Connection } from '../../../kube/client/connection.ts';
import { objectPath } from '../../../kube/client/paths.ts';
import { type BodyOf, patchStatus, RETRY_MS, type StandIn } from './stand-in.ts';

type Autoscaler = Live<BodyOf<typeof HorizontalPodAutoscaler>>;
type ScalingCondition = [type: string, holds: boolean, reason: string, message: string];

interface Scaling {
  currentReplicas?: number;
  desiredReplicas: number;
  scalingConditions: ScalingCondition[];
}

/**
 * A target can be of any kind, so it is polled and not watched. The real controller does the same
 * every 15 s.
 */
const PERIOD_MS = 3000;
const NOTICE = 'A stand-in keeps the replicas between the minimum and the maximum. Nothing is measured.';

export function autoscalerStandIn(kube: Kube, connection: Connection): StandIn<BodyOf<typeof HorizontalPodAutoscaler>> {
  const scale = async ({ metadata: { namespace }, spec }: Autoscaler): Promise<Scaling> => {
    const { scaleTargetRef: target, minReplicas = 1, maxReplicas } = spec as NonNullable<typeof spec>;
    const { apiVersion = 'v1', name } = target;
    // The real controller ignores the target's version, so a version that is no longer served must
    // still work.
    const kind =
      (await kube.discover(apiVersion, target.kind)) ??
      (await kube.discoverAnyVersion(splitApiVersion(apiVersion).group, target.kind));
    if (!kind) return unableToScale(`the cluster does not serve ${target.kind} in ${apiVersion}`);
    const found = await connection.json<{ metadata: LiveMetadata; spec: { replicas?: number } }>({
      path: objectPath(kind, { namespace, name }, 'scale'),
    });
    const current = found.spec.replicas ?? 0;
    const able: ScalingCondition = ['AbleToScale', true, 'ReadyForNewScale', NOTICE];
    if (current === 0 && minReplicas > 0) {
      const disabled: ScalingCondition = ['ScalingActive', false, 'ScalingDisabled', 'The target has no replicas.'];
      return { desiredReplicas: 0, scalingConditions: [able, disabled] };
    }
    const replicas = Math.min(Math.max(current, minReplicas), maxReplicas);
    if (replicas !== current) {
      const patch = { metadata: { resourceVersion: found.metadata.resourceVersion }, spec: { replicas } };
      await kube.patch(kind, { namespace, name }, patch, 'scale');
    }
    const active: ScalingCondition = ['ScalingActive', true, 'ValidMetricFound', NOTICE];
    return { currentReplicas: replicas, desiredReplicas: replicas, scalingConditions: [able, active] };
  };

  return {
    kind: HorizontalPodAutoscaler,
    async sync(autoscaler): Promise<number> {
      const { currentReplicas, desiredReplicas, scalingConditions } = await scale(autoscaler).catch(
        (error: unknown) => {
          if (!isStatus(error, 404)) throw error;
          return unableToScale(messageOf(error));
        },
      );
      const before = autoscaler.status;
      const conditions = scalingConditions.map(([type, holds, reason, message]) => {
        const status = holds ? 'True' : 'False';
        const earlier = findCondition(before?.conditions, type);
        const lastTransitionTime = earlier?.status === status ? earlier.lastTransitionTime : timestamp(Date.now());
        return { type, status, reason, message, lastTransitionTime };
      });
      const isSame = isDeepStrictEqual(
        [currentReplicas || 0, desiredReplicas, conditions],
        [before?.currentReplicas ?? 0, before?.desiredReplicas, before?.conditions],
      );
      const status = { currentReplicas: currentReplicas ?? null, desiredReplicas, conditions };
      if (!isSame) await patchStatus(kube, HorizontalPodAutoscaler, autoscaler, status);
      return conditions[0]?.status === 'True' ? PERIOD_MS : RETRY_MS;
    },
  };
}

function unableToScale(cause: string): Scaling {
  return {
    desiredReplicas: 0,
    scalingConditions: [['AbleToScale', false, 'FailedGetScale', `Its target has no scale: ${cause}`]],
  };
}
