import { timestamp } from '../../../api/conditions.ts';
import { Node } from '../../../api/kinds.ts';
import type { Cluster } from '../../../kube/cluster.ts';
import { sleepUnlessAborted } from '../../../kube/sleep.ts';
import { SOON_MS } from './stand-in.ts';

const NAME = 'stand-in';

/** With no node, a DaemonSet wants no pod, and would be ready whatever its image. No pod is ever bound to this one. */
export async function registerNode(cluster: Cluster, signal: AbortSignal): Promise<void> {
  const kube = cluster.client({ signal, fieldManager: 'kubelet' });
  const labels = { 'kubernetes.io/hostname': NAME, 'kubernetes.io/os': 'linux', 'kubernetes.io/arch': 'amd64' };
  const ready = { type: 'Ready', status: 'True', reason: 'KubeletReady', lastTransitionTime: timestamp(Date.now()) };
  while (!signal.aborted) {
    try {
      const node =
        (await kube.get(Node, { name: NAME })) ??
        (await kube.create(Node, { metadata: { name: NAME, labels }, status: { conditions: [ready] as never } }));
      // Admission taints each new node as not ready, for a controller that does not run here to take back.
      const taints = node.spec?.taints?.filter(({ key }) => key !== 'node.kubernetes.io/not-ready') ?? [];
      await kube.patch(Node, node.metadata, { spec: { taints } });
      return;
    } catch {
      await sleepUnlessAborted(SOON_MS, signal);
    }
  }
}
