import { startKubelet, startTestCluster, TEST_KUBECONFIG } from '../../../testing/test-cluster.ts';
import { type OwnClusterOptions, ownCluster } from '../../arguments.ts';
import { interruption } from '../../interruption.ts';
import { runOnOurNode } from './exec.ts';

/**
 * The control plane is started here, and not by the test runner, so that all the runner's processes
 * share one, whichever runner it is.
 */
export async function test(command: string[], options: OwnClusterOptions): Promise<void> {
  const own = ownCluster(options);
  const signal = interruption();
  const { kubeconfig, processes, egress } = await startTestCluster(own, signal);
  await using cleanup = new AsyncDisposableStack();
  cleanup.use(processes);
  if (!own) cleanup.use(startKubelet(kubeconfig, egress));
  const runner = command.length > 0 ? command : ['node', '--test'];
  process.exitCode = await runOnOurNode(runner, { env: { [TEST_KUBECONFIG]: kubeconfig }, signal });
}
