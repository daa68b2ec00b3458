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

/**
 * A spec in which every field is optional, so that fields with a default can be left out. The API
 * server reports any required field that is missing.
 */
type SpecInput<T> = T extends object ? { [Field in keyof T]?: SpecInput<T[Field]> } : T;

/** An object that has used up its attempts, and whose message is now in the dead-letter queue. */
export interface DeadLetter {
  reconciler: string;
  name: string;
  attempts: number;
  error: string;
}

const DEFAULT_TIMEOUT = '30s';

/**
 * One test's reconciler, in a namespace of its own. Reconciles run and timers fire only while a
 * method of this object is awaited, so a test never has to sleep.
 */
export class TestKit<Spec = unknown, Status = unknown> implements AsyncDisposable {
  /** Only objects in this namespace are reconciled. */
  readonly namespace: string;
  /** A client with an administrator's rights. Faults added with `fail` do not apply to it. */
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

  /** Every line that the reconciler and the runtime have logged, oldest first. */
  get logs(): readonly LogLine[] {
    return [...this.#rig.simulation.recording.logs];
  }

  /** What the reconciler has passed to `context.measure`. */
  get metrics(): readonly Measurement[] {
    return [...this.#rig.simulation.recording.metrics];
  }

  /** What is in the dead-letter queues now. */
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
    spec: SpecInput<Spec>,
    { labels, annotations }: Pick<Metadata, 'labels' | 'annotations'> = {},
  ): Promise<Instance<Spec, Status>> {
    const metadata = { namespace: this.namespace, name, labels, annotations };
    return (await this.kube.apply(this.#reconciler.resource, { metadata, spec: spec as Spec })) as Instance<
      Spec,
      Status
    >;
  }

  /**
   * Reads an object in the test's namespace: by default one of the reconciler's resource, or else
   * of the given kind.
   */
  get(name: string): Promise<Instance<Spec, Status> | undefined>;
  get<Body>(kind: Kind<Body>, name: string): Promise<Live<Body> | undefined>;
  get(...args: ObjectArguments): Promise<unknown> {
    return this.kube.get(...this.#locate(args));
  }

  /** Asks for an object's deletion. `finalize` runs at the next reconcile. */
  delete(name: string): Promise<void>;
  delete(kind: Kind<unknown>, name: string): Promise<void>;
  delete(...args: ObjectArguments): Promise<void> {
    return this.kube.delete(...this.#locate(args));
  }

  /** Reconciles one object, once. */
  async reconcile(name: string): Promise<Reconcile> {
    const { simulation, cluster, namespace } = this.#rig;
    const key = { reconciler: this.#reconciler.name, cluster, namespace, name };
    await simulation.reconcile(key);
    return simulation.recording.reconciles.findLast((each) => keyText(each) === keyText(key)) as Reconcile;
  }

  /**
   * Reconciles every object that has changed, then those that the reconciles changed, and so on
   * until nothing changes. Throws if that never ends.
   */
  settle(): Promise<void> {
    return this.#rig.simulation.settle();
  }

  /**
   * Moves the clock forward by a duration such as `10m`, or without one to the next timer. Timers
   * on the way fire in order, and it settles before and after each.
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
   * Settles repeatedly until `ask` returns something truthy. Use it to wait for what Kubernetes
   * does in real time, such as rollouts, Jobs and garbage collection. The time-out is in real time
   * too, and the test's clock is not advanced.
   */
  async until<T>(
    ask: () => T | Promise<T>,
    timeout: string = DEFAULT_TIMEOUT,
  ): Promise<Exclude<NonNullable<T>, false>> {
    const giveUpAt = performance.now() + parseDuration(timeout);
    for (;;) {
      await this.settle();
      const answer = await ask();
      if (answer) return answer as Exclude<NonNullable<T>, false>;
      if (performance.now() > giveUpAt) throw this.#explainFailure(`Gave up after ${timeout}.`, this.reconciles.at(-1));
      await sleep(50);
    }
  }

  /** Settles, and returns the object once it is ready. If it has failed, this throws with the reason. */
  ready(name: string, timeout: string = DEFAULT_TIMEOUT): Promise<Instance<Spec, Status>> {
    const { kind } = this.#reconciler.resource;
    return this.until(async () => {
      const object = await this.get(name);
      if (!object) throw new Error(`There is no ${titleOf(kind, { name })}.`);
      const last = this.reconciles.findLast((each) => each.name === name && each.reconciler === this.#reconciler.name);
      if (last?.outcome === 'waiting') return undefined;
      const condition = findCondition(object.status?.conditions, 'Ready');
      if (last?.outcome === 'ready' && condition?.status === 'True') return object;
      throw this.#explainFailure(`${titleOf(kind, { name })} is not ready.`, last);
    }, timeout);
  }

  /** Ends the test, and deletes its namespace. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.#rig.stop();
  }

  #locate([first, second]: ObjectArguments): [Kind<unknown>, { namespace: string; name: string }] {
    const { namespace } = this;
    return typeof first === 'string'
      ? [this.#reconciler.resource, { namespace, name: first }]
      : [first, { namespace, name: second ?? '' }];
  }

  /**
   * Builds an error that describes the last reconcile. Its `cause` is what the reconciler threw, so
   * that the test's report shows that line.
   */
  #explainFailure(headline: string, last: Reconcile | undefined): Error {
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

type ObjectArguments = [name: string] | [kind: Kind<unknown>, name: string];
