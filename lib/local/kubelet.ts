import { timestamp } from '../core/conditions.ts';
import { isStatus } from '../core/errors.ts';
import { Pod } from '../core/kinds.ts';
import type { Kube } from '../core/kube.ts';
import type { LiveMetadata, Ref } from '../core/object.ts';
import type { Cluster } from '../kube/cluster.ts';
import { pause } from '../kube/pause.ts';
import { MetadataWatch } from '../kube/watch.ts';

/**
 * Stands in for nodes until `signal` aborts: it reports each new pod as running and ready, so that rollouts finish.
 * No image is pulled and no container runs.
 */
export function runStandInKubelet(cluster: Cluster, signal: AbortSignal): Promise<void> {
  const kube = cluster.client({ signal, fieldManager: 'stand-in-kubelet' });
  const admit = async (ref: Ref): Promise<void> => {
    while (!signal.aborted) {
      try {
        return await markReady(kube, ref);
      } catch (error) {
        await pause(isStatus(error, 409) ? 0 : 1000, signal);
      }
    }
  };
  return new MetadataWatch(cluster, {
    kind: Pod,
    summarize: ({ namespace, name, uid }: LiveMetadata) => ({ namespace, name, uid }),
    observe: (before, after) => {
      if (after && before?.uid !== after.uid) void admit(after);
    },
  }).run(signal);
}

async function markReady(kube: Kube, ref: Ref): Promise<void> {
  const pod = await kube.get(Pod, ref);
  if (pod?.status?.phase !== 'Pending' || pod.metadata.deletionTimestamp) return;
  const now = timestamp(Date.now());
  const status = {
    phase: 'Running',
    startTime: now,
    message: 'Marked ready by a stand-in kubelet. No container runs.',
    conditions: ['PodScheduled', 'Initialized', 'ContainersReady', 'Ready'].map((type) => ({
      type,
      status: 'True',
      lastTransitionTime: now,
    })),
    containerStatuses: pod.spec?.containers.map(({ name, image }) => ({
      name,
      image,
      imageID: '',
      ready: true,
      started: true,
      restartCount: 0,
      state: { running: { startedAt: now } },
    })),
  };
  await kube.patch(Pod, ref, { metadata: { resourceVersion: pod.metadata.resourceVersion }, status }, 'status');
}
