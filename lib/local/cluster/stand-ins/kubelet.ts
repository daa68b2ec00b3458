import { isStatus } from '../../../api/errors.ts';
import { Pod } from '../../../api/kinds.ts';
import type { Kube } from '../../../api/kube.ts';
import type { LiveMetadata, Ref } from '../../../api/object.ts';
import type { Cluster } from '../../../kube/cluster.ts';
import { sleepUnlessAborted } from '../../../kube/sleep.ts';
import { MetadataWatch } from '../../../kube/watch.ts';
import { reportOf } from './pod-status.ts';

/**
 * Stands in for nodes until `signal` aborts: it writes each pod's status as `reportOf` has it, so that rollouts and
 * Jobs finish or fail. No image is pulled and no container runs.
 */
export function runStandInKubelet(cluster: Cluster, signal: AbortSignal): Promise<void> {
  const kube = cluster.client({ signal, fieldManager: 'stand-in-kubelet' });
  const follow = async (ref: Ref): Promise<void> => {
    while (!signal.aborted) {
      try {
        const changesAt = await report(kube, ref);
        if (changesAt === undefined) return;
        await sleepUnlessAborted(Math.max(changesAt - Date.now(), 0), signal);
      } catch (error) {
        await sleepUnlessAborted(isStatus(error, 409) ? 0 : 1000, signal);
      }
    }
  };
  return new MetadataWatch(cluster, {
    kind: Pod,
    summarize: ({ namespace, name, uid, generation, annotations }: LiveMetadata) => ({
      namespace,
      name,
      script: JSON.stringify([uid, generation, annotations]),
    }),
    observe: (before, after) => {
      if (after && before?.script !== after.script) void follow(after);
    },
  }).run(signal);
}

/** Resolves to when the pod needs another report. */
async function report(kube: Kube, ref: Ref): Promise<number | undefined> {
  const pod = await kube.get(Pod, ref);
  if (!pod || pod.metadata.deletionTimestamp || ['Succeeded', 'Failed'].includes(pod.status?.phase ?? ''))
    return undefined;
  const { status, changesAt } = reportOf(pod, Date.now());
  await kube.patch(Pod, ref, { metadata: { resourceVersion: pod.metadata.resourceVersion }, status }, 'status');
  return changesAt;
}
