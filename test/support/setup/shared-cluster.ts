import { startCluster } from '../cluster/cluster.ts';

/** Starts the control plane that `sharedCluster()` connects to. It runs only if a chosen test file needs it. */
export default async function setUp() {
  const { kubeconfig, stop } = await startCluster();
  process.env.SHARED_KUBECONFIG = kubeconfig;
  return stop;
}
