// The test kit, published as `outrigger-k8s/testing`. It runs the real runtime in the test's
// process, against a real API server, on a clock that the test moves. `kit.ts` is what a test
// calls, and `rig.ts` assembles what is behind it. `simulation.ts` takes the place of Lambda,
// `clocked-queues.ts` of SQS and `change-detector.ts` of the forwarder. `fault-proxy.ts` makes
// chosen API calls fail, `recording.ts` keeps the logs and metrics, and `test-cluster.ts` provides
// the control plane.

import type { Reconciler } from '../api/reconciler.ts';
import { TestKit } from './kit.ts';
import { startRig, type TestOptions } from './rig.ts';

export type { ActiveFault, Fault } from './faults.ts';
export type { DeadLetter, TestKit } from './kit.ts';
export type { LogLine, Measurement, Reconcile } from './recording.ts';
export type { TestOptions } from './rig.ts';

/**
 * Installs a reconciler's CRD and role, and gives one test a namespace and a clock of its own.
 * @example
 * await using kit = await startTest(reconciler);
 * await kit.apply('hello', { html: '<h1>Hello</h1>' });
 * const site = await kit.ready('hello');
 */
export async function startTest<Spec, Status>(
  reconciler: Reconciler<Spec, Status>,
  options: TestOptions = {},
): Promise<TestKit<Spec, Status>> {
  return new TestKit(reconciler, await startRig(reconciler, options));
}
