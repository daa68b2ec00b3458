// The test kit, published as `outrigger-k8s/testing`. It runs the real runtime in the test's
// process, against a real API server, on a clock that the test moves. `kit.ts` is what a test
// calls, and `rig.ts` assembles what is behind it. `simulation.ts` takes the place of Lambda,
// `clocked-queues.ts` of SQS and `change-detector.ts` of the forwarder. `fault-proxy.ts` makes
// chosen API calls fail, `recording.ts` keeps the logs and metrics, and `test-cluster.ts` provides
// the control plane, on which `scope.ts` tells one test's objects from another's.

import { type AnyReconciler, type Controller, isController } from '../api/controller.ts';
import type { Reconciler } from '../api/reconciler.ts';
import { type ControllerKit, Kit, TestKit } from './kit.ts';
import { startRig, type TestOptions } from './rig.ts';

export type { EventInput } from '../events/aws/rules.ts';
export type { ActiveFault, Fault } from './faults.ts';
export type { ControllerKit, DeadLetter, Failure, TestKit, TestObject } from './kit.ts';
export type { LogLine, Measurement, Reconcile } from './recording.ts';
export type { TestOptions } from './rig.ts';

/**
 * Installs a controller's role, and gives one test a namespace and a clock of its own.
 * @example
 * await using kit = await startTest(controller);
 * await kit.apply(Namespace, { name: kit.namespace, labels: { tenant: 'yes' } });
 * await kit.ready(kit.namespace);
 */
export async function startTest<Body>(
  controller: Controller<Body>,
  options?: TestOptions,
): Promise<ControllerKit<Body>>;
/**
 * Installs a reconciler's CRD and role, and gives one test a namespace and a clock of its own.
 * @example
 * await using kit = await startTest(reconciler);
 * await kit.apply('hello', { html: '<h1>Hello</h1>' });
 * const site = await kit.ready('hello');
 */
export async function startTest<Spec, Status>(
  reconciler: Reconciler<Spec, Status>,
  options?: TestOptions,
): Promise<TestKit<Spec, Status>>;
export async function startTest(reconciler: AnyReconciler, options: TestOptions = {}): Promise<Kit<unknown>> {
  const rig = await startRig(reconciler, options);
  return isController(reconciler) ? new Kit(reconciler, rig) : new TestKit(reconciler, rig);
}
