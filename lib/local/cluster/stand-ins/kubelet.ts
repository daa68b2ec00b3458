import { timestamp } from '../../../api/conditions.ts';
import { isStatus } from '../../../api/errors.ts';
import { Node, Pod } from '../../../api/kinds.ts';
import type { Kube } from '../../../api/kube.ts';
import type { LiveMetadata, Ref } from '../../../api/object.ts';
import type { Cluster } from '../../../kube/cluster.ts';
import { sleepUnlessAborted } from '../../../kube/sleep.ts';
import { MetadataWatch } from '../../../kube/watch.ts';
import { podReportOf } from './pod-status.ts';
import { RETRY_MS } from './stand-in.ts';

const NODE_NAME = 'stand-in';

/**
 * Stands in for the kubelet until `signal` aborts. It writes the status that `podReportOf` gives
 * for each pod, so that rollouts and Jobs finish or fail. No image is pulled and no container runs.
 */
export function runStandInKubelet(cluster: Cluster, signal: AbortSignal): Promise<void> {
  const kube = cluster.client({ signal, fieldManager: 'stand-in-kubelet' });
  const keepReporting = async (ref: Ref): Promise<void> => {
    while (!signal.aborted) {
      try {
        const changesAt = await writePodStatus(kube, ref);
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
      fingerprint: JSON.stringify([uid, generation, annotations]),
    }),
    observe: (before, after) => {
      if (after && before?.fingerprint !== after.fingerprint) void keepReporting(after);
    },
  }).run(signal);
}

/** Writes the pod's status, and resolves to the time at which it must be written again, if ever. */
async function writePodStatus(kube: Kube, ref: Ref): Promise<number | undefined> {
  const pod = await kube.get(Pod, ref);
  if (!pod || pod.metadata.deletionTimestamp || ['Succeeded', 'Failed'].includes(pod.status?.phase ?? ''))
    return undefined;
  const { status, changesAt } = podReportOf(pod, Date.now());
  await kube.patch(Pod, ref, { metadata: { resourceVersion: pod.metadata.resourceVersion }, status }, 'status');
  return changesAt;
}

/**
 * Registers one Node. Without it a DaemonSet would want no pods, and so be ready whatever its
 * image. No pod is ever bound to this node.
 */
export async function registerNode(cluster: Cluster, signal: AbortSignal): Promise<void> {
  const kube = cluster.client({ signal, fieldManager: 'kubelet' });
  const labels = { 'kubernetes.io/hostname': NODE_NAME, 'kubernetes.io/os': 'linux', 'kubernetes.io/arch': 'amd64' };
  const ready = { type: 'Ready', status: 'True', reason: 'KubeletReady', lastTransitionTime: timestamp(Date.now()) };
  while (!signal.aborted) {
    try {
      const node =
        (await kube.get(Node, { name: NODE_NAME })) ??
        (await kube.create(Node, { metadata: { name: NODE_NAME, labels }, status: { conditions: [ready] as never } }));
      // Admission taints each new node as not ready, and the controller that would remove the taint
      // does not run here.
      const taints = node.spec?.taints?.filter(({ key }) => key !== 'node.kubernetes.io/not-ready') ?? [];
      await kube.patch(Node, node.metadata, { spec: { taints } });
      return;
    } catch {
      await sleepUnlessAborted(RETRY_MS, signal);
    }
  }
}
