import { setTimeout as sleep } from 'node:timers/promises';
import { findCondition } from '../api/conditions.ts';
import { type AnyReconciler, isController } from '../api/controller.ts';
import { ConfigError } from '../api/errors.ts';
import { type Key, keyText } from '../api/key.ts';
import type { Kube } from '../api/kube.ts';
import { type Kind, type Live, type Metadata, type Ref, titleOf } from '../api/object.ts';
import type { Reconciler } from '../api/reconciler.ts';
import type { Instance } from '../api/resource.ts';
import { parseDuration } from '../api/values/duration.ts';
import { ControllerFailure, failureMetadataOf } from '../core/failure-record.ts';
import { completeEvent, type EventInput, messagesFor } from '../events/aws/rules.ts';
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

/** An object's name. A namespaced object is in the test's namespace, unless another is given. */
type Named = string | Ref;

/** An object to apply: its name, perhaps a namespace, labels and annotations, and the fields of its kind. */
export type TestObject<Body> = Body & Ref & Pick<Metadata, 'labels' | 'annotations'>;

/** Why a controller is failing on an object, from its ControllerFailure. */
export interface Failure {
  reason: string;
  message: string;
  /** 0 if it has failed for good. */
  attempts: number;
}

/**
 * One test's reconciler, in a namespace of its own. Reconciles run and timers fire only while a
 * method of this object is awaited, so a test never has to sleep. `Reconciled` is the type of the
 * objects that it reconciles.
 */
export class Kit<Reconciled> implements AsyncDisposable {
  /**
   * Objects in this namespace are reconciled. So are the namespaces and cluster-scoped objects that
   * `apply` creates, or whose names begin with this.
   */
  readonly namespace: string;
  /** A client with an administrator's rights. Faults added with `fail` do not apply to it. */
  readonly kube: Kube;
  readonly #reconciler: AnyReconciler;
  readonly #rig: Rig;

  constructor(reconciler: AnyReconciler, rig: Rig) {
    this.namespace = rig.scope.namespace;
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

  /**
   * Creates or updates an object of any kind, by server-side apply. It is not reconciled yet. A
   * cluster-scoped object that this creates is deleted at the end of the test.
   * @example await kit.apply(ConfigMap, { name: 'settings', data: { colour: 'red' } });
   */
  async apply<Body>(kind: Kind<Body>, object: TestObject<NoInfer<Body>>): Promise<Live<Body>> {
    const { name, namespace, labels, annotations, ...body } = object;
    const [, ref] = this.#locate([kind, { name, namespace }]);
    const isNew = !kind.namespaced && !(await this.kube.get(kind, ref));
    const applied = await this.kube.apply(kind, { ...(body as Body), metadata: { ...ref, labels, annotations } });
    if (isNew) this.#rig.scope.add(kind, name);
    return applied;
  }

  /** Reads an object: by default one of the reconciler's kind, or else of the given kind. */
  get(name: Named): Promise<Reconciled | undefined>;
  get<Body>(kind: Kind<Body>, name: Named): Promise<Live<Body> | undefined>;
  get(...args: ObjectArguments): Promise<unknown> {
    return this.kube.get(...this.#locate(args));
  }

  /** Asks for an object's deletion. `finalize` runs at the next reconcile. */
  delete(name: Named): Promise<void>;
  delete(kind: Kind<unknown>, name: Named): Promise<void>;
  delete(...args: ObjectArguments): Promise<void> {
    return this.kube.delete(...this.#locate(args));
  }

  /** Why the object is failing, or undefined if it is not. */
  async failure(name: Named): Promise<Failure | undefined> {
    const holder = isController(this.#reconciler)
      ? await this.kube.get(ControllerFailure, failureMetadataOf(this.#keyOf(name)))
      : ((await this.get(name)) as Instance | undefined);
    const { retry, conditions } = holder?.status ?? {};
    const { reason = '', message = '' } = findCondition(conditions, 'Ready') ?? {};
    return retry || findCondition(conditions, 'Stalled')
      ? { reason, message, attempts: retry?.attempts ?? 0 }
      : undefined;
  }

  /** Reconciles one object, once. */
  async reconcile(name: Named): Promise<Reconcile> {
    const { simulation } = this.#rig;
    const key = this.#keyOf(name);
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

  /**
   * Delivers an EventBridge event if it matches a pattern in `awsEvents`, and settles. Resolves to
   * whether it did. As on AWS, an event that matches none is dropped.
   * @example await kit.emit({ source: 'aws.ecr', 'detail-type': 'ECR Image Action', detail: { 'repository-name': 'shop' } });
   */
  async emit(event: EventInput, { eventBus }: { eventBus?: string } = {}): Promise<boolean> {
    const { simulation } = this.#rig;
    const complete = completeEvent(event, { account: '000000000000', region: 'us-east-1', now: simulation.now });
    const messages = messagesFor(simulation.outlines, complete, eventBus);
    await (messages.length > 0 ? simulation.emit(messages) : simulation.settle());
    return messages.length > 0;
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
  ready(named: Named, timeout: string = DEFAULT_TIMEOUT): Promise<Reconciled> {
    const { kind } = this.#reconciler.resource;
    const key = this.#keyOf(named);
    const { name } = key;
    return this.until(async () => {
      const object = await this.get(named);
      if (!object) throw new Error(`There is no ${titleOf(kind, { name })}.`);
      const last = this.reconciles.findLast((each) => keyText(each) === keyText(key));
      if (last?.outcome === 'waiting') return undefined;
      const condition = findCondition((object as unknown as Instance).status?.conditions, 'Ready');
      if (last?.outcome === 'ready' && (isController(this.#reconciler) || condition?.status === 'True')) return object;
      throw this.#explainFailure(`${titleOf(kind, { name })} is not ready.`, last);
    }, timeout);
  }

  /** Ends the test, and deletes its namespaces and cluster-scoped objects. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.#rig.stop();
  }

  #locate(args: ObjectArguments): [Kind<unknown>, Ref] {
    const [kind, named] = args.length === 1 ? [this.#reconciler.resource, args[0]] : args;
    const { name, namespace = this.namespace } = typeof named === 'string' ? { name: named } : named;
    return [kind, kind.namespaced ? { namespace, name } : { name }];
  }

  #keyOf(named: Named): Key {
    const [, { namespace = '', name }] = this.#locate([named]);
    if (!this.#rig.scope.has({ namespace, name })) {
      throw new ConfigError(`"${namespace || name}" does not belong to this test. Begin its name with kit.namespace.`);
    }
    return { reconciler: this.#reconciler.name, cluster: this.#rig.cluster, namespace, name };
  }

  /**
   * Builds an error that describes the last reconcile. Its `cause` is what the reconciler threw, so
   * that the test's report shows that line.
   */
  #explainFailure(headline: string, last: Reconcile | undefined): Error {
    if (!last)
      return new Error(
        `${headline} Nothing has been reconciled.${isController(this.#reconciler) ? ' Does select match it?' : ''}`,
      );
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

type ObjectArguments = [name: Named] | [kind: Kind<unknown>, name: Named];

/** The kit of a controller. */
export type ControllerKit<Body = unknown> = Kit<Live<Body>>;

/** The kit of a resource's reconciler, which can also apply an object by its name and spec alone. */
export class TestKit<Spec = unknown, Status = unknown> extends Kit<Instance<Spec, Status>> {
  readonly #resource: Kind<unknown>;

  constructor(reconciler: Reconciler<Spec, Status>, rig: Rig) {
    super(reconciler as Reconciler, rig);
    this.#resource = reconciler.resource;
  }

  override apply<Body>(kind: Kind<Body>, object: TestObject<NoInfer<Body>>): Promise<Live<Body>>;
  /** Creates an object of the reconciler's resource, or replaces its spec. It is not reconciled yet. */
  override apply(
    name: string,
    spec: SpecInput<Spec>,
    metadata?: Pick<Metadata, 'labels' | 'annotations'>,
  ): Promise<Instance<Spec, Status>>;
  override apply(
    first: string | Kind<unknown>,
    second: unknown,
    { labels, annotations }: Partial<Metadata> = {},
  ): Promise<unknown> {
    return typeof first === 'string'
      ? super.apply<object>(this.#resource as Kind<object>, { name: first, labels, annotations, ...{ spec: second } })
      : super.apply(first, second as Ref);
  }
}
