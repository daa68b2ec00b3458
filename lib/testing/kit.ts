import { setTimeout as sleep } from 'node:timers/promises';
import { findCondition } from '../api/conditions.ts';
import { keyText } from '../api/key.ts';
import type { Kube } from '../api/kube.ts';
import { type Kind, type Live, type Metadata, titleOf } from '../api/object.ts';
import type { Reconciler } from '../api/reconciler.ts';
import type { Instance } from '../api/resource.ts';
import { parseDuration } from '../api/values/duration.ts';
import type { ActiveFault, Fault } from './faults.ts';
import type { LogLine, Measurement, Reconcile } from './recording.ts';
import type { Rig } from './rig.ts';

/** A spec as somebody would write it, without what has a default. The API server says what else is missing. */
type Written<T> = T extends object ? { [Field in keyof T]?: Written<T[Field]> } : T;

export interface DeadLetter {
  reconciler: string;
  name: string;
  attempts: number;
  error: string;
}

const PATIENCE = '30s';

/**
 * One test's reconciler, in a namespace of its own. Nothing is reconciled and no timer fires but inside a method of
 * this object, so a test never has to sleep.
 */
export class TestKit<Spec = unknown, Status = unknown> implements AsyncDisposable {
  /** Only objects in this namespace are reconciled. */
  readonly namespace: string;
  /** The cluster, as an administrator. No fault applies to it. */
  readonly kube: Kube;
  readonly #reconciler: Reconciler<Spec, Status>;
  readonly #rig: Rig;

  constructor(reconciler: Reconciler<Spec, Status>, rig: Rig) {
    this.namespace = rig.namespace;
    this.kube = rig.kube;
    this.#reconciler = reconciler;
    this.#rig = rig;
  }

  /** Every reconcile so far, oldest first. */
  get reconciles(): readonly Reconcile[] {
    return [...this.#rig.simulation.recording.reconciles];
  }

  get logs(): readonly LogLine[] {
    return [...this.#rig.simulation.recording.logs];
  }

  /** What the reconciler has passed to `context.measure`. */
  get metrics(): readonly Measurement[] {
    return [...this.#rig.simulation.recording.metrics];
  }

  get deadLetters(): readonly DeadLetter[] {
    return this.#rig.simulation
      .deadLetters()
      .flatMap(({ reconciler, name, failure }) =>
        failure ? [{ reconciler, name, attempts: failure.attempts, error: failure.error }] : [],
      );
  }

  /** The time on the test's clock, in milliseconds. */
  now(): number {
    return this.#rig.simulation.now;
  }

  /** Creates an object of the reconciler's resource, or replaces its spec. It is not reconciled yet. */
  async apply(
    name: string,
    spec: Written<Spec>,
    { labels, annotations }: Pick<Metadata, 'labels' | 'annotations'> = {},
  ): Promise<Instance<Spec, Status>> {
    const metadata = { namespace: this.namespace, name, labels, annotations };
    return (await this.kube.apply(this.#reconciler.resource, { metadata, spec: spec as Spec })) as Instance<
      Spec,
      Status
    >;
  }

  /** An object of the test's namespace: one of the reconciler's resource, or of another kind. */
  get(name: string): Promise<Instance<Spec, Status> | undefined>;
  get<Body>(kind: Kind<Body>, name: string): Promise<Live<Body> | undefined>;
  get(...which: Which): Promise<unknown> {
    return this.kube.get(...this.#locate(which));
  }

  /** Asks for an object's deletion. `finalize` runs at the next reconcile. */
  delete(name: string): Promise<void>;
  delete(kind: Kind<unknown>, name: string): Promise<void>;
  delete(...which: Which): Promise<void> {
    return this.kube.delete(...this.#locate(which));
  }

  /** Reconciles one object, once. */
  async reconcile(name: string): Promise<Reconcile> {
    const { simulation, cluster, namespace } = this.#rig;
    const key = { reconciler: this.#reconciler.name, cluster, namespace, name };
    await simulation.reconcile(key);
    return simulation.recording.reconciles.findLast((each) => keyText(each) === keyText(key)) as Reconcile;
  }

  /** Reconciles whatever has changed, and whatever that changes, until all is quiet. Throws if it never is. */
  settle(): Promise<void> {
    return this.#rig.simulation.settle();
  }

  /**
   * Moves the clock by a duration such as `10m`, or else to the next timer. Each timer on the way fires in its turn,
   * and all is settled before and after.
   */
  async advance(duration?: string): Promise<void> {
    const { simulation } = this.#rig;
    const ms = duration === undefined ? undefined : parseDuration(duration);
    await simulation.settle();
    if (ms !== undefined) await simulation.advanceTo(simulation.now + ms);
    else if (!(await simulation.advanceToTimer())) throw new Error('No timer is set, so there is none to advance to.');
  }

  /** Gives every dead letter one more attempt, and settles. */
  redrive(): Promise<void> {
    return this.#rig.simulation.redrive();
  }

  /**
   * Makes calls to the API server fail.
   * @example kit.fail({ verb: 'patch', kind: ConfigMap, status: 503, times: 2 });
   */
  fail(fault: Fault): ActiveFault {
    return this.#rig.faultProxy.add(fault);
  }

  /**
   * Settles again and again until the answer is truthy, for what Kubernetes does in its own time: rollouts, Jobs and
   * garbage collection. The time-out is real time, and the test's clock stays where it is.
   */
  async until<T>(ask: () => T | Promise<T>, timeout: string = PATIENCE): Promise<Exclude<NonNullable<T>, false>> {
    const giveUpAt = performance.now() + parseDuration(timeout);
    for (;;) {
      await this.settle();
      const answer = await ask();
      if (answer) return answer as Exclude<NonNullable<T>, false>;
      if (performance.now() > giveUpAt) throw this.#trouble(`Gave up after ${timeout}.`, this.reconciles.at(-1));
      await sleep(50);
    }
  }

  /** Settles, and returns the object once it is ready. If it has failed, this throws with the reason. */
  ready(name: string, timeout: string = PATIENCE): Promise<Instance<Spec, Status>> {
    const { kind } = this.#reconciler.resource;
    return this.until(async () => {
      const object = await this.get(name);
      if (!object) throw new Error(`There is no ${titleOf(kind, { name })}.`);
      const last = this.reconciles.findLast((each) => each.name === name && each.reconciler === this.#reconciler.name);
      if (last?.outcome === 'waiting') return undefined;
      const condition = findCondition(object.status?.conditions, 'Ready');
      if (last?.outcome === 'ready' && condition?.status === 'True') return object;
      throw this.#trouble(`${titleOf(kind, { name })} is not ready.`, last);
    }, timeout);
  }

  /** Ends the test, and deletes its namespace. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.#rig.stop();
  }

  #locate([first, second]: Which): [Kind<unknown>, { namespace: string; name: string }] {
    const { namespace } = this;
    return typeof first === 'string'
      ? [this.#reconciler.resource, { namespace, name: first }]
      : [first, { namespace, name: second ?? '' }];
  }

  /** With what the reconciler threw as its cause, so that the test's report shows the line. */
  #trouble(headline: string, last: Reconcile | undefined): Error {
    if (!last) return new Error(`${headline} Nothing has been reconciled.`);
    const { name, outcome, reason, message = '' } = last;
    const cause = this.logs.findLast((line) => line.name === name && line.error instanceof Error)?.error;
    const hint = message.includes(' is forbidden: User ')
      ? "\nThe test runs with the reconciler's own role. Add the kind to owns, or the right to rules."
      : '';
    return new Error(
      `${headline} The last reconcile, of ${name}, ended as ${outcome}${reason ? ` (${reason})` : ''}: ${message}${hint}`,
      cause instanceof Error && message.includes(cause.message) ? { cause } : {},
    );
  }
}

type Which = [name: string] | [kind: Kind<unknown>, name: string];
