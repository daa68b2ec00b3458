// The test kit: the real runtime in this process, against a real API server, on a clock that the test moves.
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
