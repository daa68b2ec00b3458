import { isDeepStrictEqual } from 'node:util';
import { type AnyReconciler, isController } from '../../api/controller.ts';
import { isStatus } from '../../api/errors.ts';
import type { Kube } from '../../api/kube.ts';
import type { Live } from '../../api/object.ts';
import type { Instance } from '../../api/resource.ts';
import type { RuntimeStatus } from '../../api/runtime-status.ts';
import { fromJson, toJson } from '../../api/values/json.ts';
import { isLeaving } from '../../core/selection.ts';
import type { Interruption, Interruptions } from './interruption.ts';

/** How often a write, or a whole reconcile, is repeated after it has lost a race with another writer. */
export const MAX_CONFLICT_RETRIES = 3;

/** A field that the CRD lacks is dropped with a warning, so that the rest of status is still stored. */
const LENIENT = { fieldValidation: 'Warn' } as const;

/** With `unchanged` or an interruption, nothing was written. */
export type ObjectWriteResult = { type: 'written' } | { type: 'unchanged' } | Interruption;

export type StatusChange = (status: RuntimeStatus | undefined) => RuntimeStatus;

/** Where the runtime keeps an object's conditions and its retry. */
export interface StatusStore {
  /** The generation that is being reconciled. */
  readonly generation: number;
  /** As it was last read or written. */
  readonly status: RuntimeStatus | undefined;
  /** Changes with every write that lands. */
  readonly version: string;
  /** `change` is called again with the fresh status after each conflict. */
  writeStatus(kube: Kube, change: StatusChange): Promise<ObjectWriteResult>;
}

/** The JSON patch operation that an object needs, or undefined if it is already as wanted. */
type OperationFor = (object: Instance) => object | undefined;

/**
 * Writes the status and metadata of the object that is being reconciled.
 *
 * Guarantees that a write lands on the uid and generation that were reconciled, or not at all. Each
 * write is conditional on `resourceVersion`, the only precondition that `/status` honours. If a
 * conflict shows that the object has moved on, the writer records that and writes no more.
 *
 * To a controller's object it writes only finalizers, and an edit does not stop it, since the
 * controller may well have made that edit itself.
 */
export class ObjectWriter implements StatusStore {
  readonly #reconciler: AnyReconciler;
  readonly #interruptions: Interruptions;
  /** The finalizers that have been asked for. One write adds all that are missing. */
  readonly #finalizers = new Set<string>();
  #object: Instance;
  #lastWrite: Promise<unknown> = Promise.resolve();

  constructor(reconciler: AnyReconciler, object: Live<unknown>, interruptions: Interruptions) {
    this.#reconciler = reconciler;
    this.#object = object as Instance;
    this.#interruptions = interruptions;
  }

  /** The object as it was last read or written. */
  get object(): Live<unknown> {
    return this.#object;
  }

  get generation(): number {
    return this.#object.metadata.generation;
  }

  get status(): RuntimeStatus | undefined {
    return this.#object.status;
  }

  get version(): string {
    return this.#object.metadata.resourceVersion;
  }

  writeStatus(kube: Kube, change: StatusChange): Promise<ObjectWriteResult> {
    return this.#enqueue(kube, 'status', ({ status }) => {
      // A round trip through JSON gives the status as it would be read back, so that an unchanged
      // one compares equal. Without `exactIntegers` a `bigint` throws here, on purpose: the next
      // reconcile would read it rounded, and write the rounded value back.
      const wanted = change(status);
      const value = this.#reconciler.exactIntegers ? fromJson(toJson(wanted)) : JSON.parse(JSON.stringify(wanted));
      return isDeepStrictEqual(value, status) ? undefined : { op: 'add', path: '/status', value };
    });
  }

  addFinalizer(kube: Kube, finalizer: string): Promise<ObjectWriteResult> {
    this.#finalizers.add(finalizer);
    return this.#changeFinalizers(kube, (present) => [...new Set([...present, ...this.#finalizers])]);
  }

  removeFinalizers(kube: Kube, finalizers: readonly string[]): Promise<ObjectWriteResult> {
    for (const finalizer of finalizers) this.#finalizers.delete(finalizer);
    return this.#changeFinalizers(kube, (present) => present.filter((each) => !finalizers.includes(each)));
  }

  /** A `text` of undefined removes the annotation. */
  setAnnotation(kube: Kube, name: string, text: string | undefined): Promise<ObjectWriteResult> {
    return this.#enqueue(kube, undefined, ({ metadata: { annotations } }) => {
      if (annotations?.[name] === text) return undefined;
      return { op: 'add', path: '/metadata/annotations', value: { ...annotations, [name]: text } };
    });
  }

  #changeFinalizers(kube: Kube, change: (present: string[]) => string[]): Promise<ObjectWriteResult> {
    return this.#enqueue(kube, undefined, ({ metadata: { finalizers = [] } }) => {
      const value = change(finalizers);
      return isDeepStrictEqual(value, finalizers) ? undefined : { op: 'add', path: '/metadata/finalizers', value };
    });
  }

  /** Writes run one at a time, or a reconciler's parallel saves would conflict with each other. */
  #enqueue(kube: Kube, subresource: string | undefined, operationFor: OperationFor): Promise<ObjectWriteResult> {
    const write = (): Promise<ObjectWriteResult> => this.#write(kube, subresource, operationFor);
    const result = this.#lastWrite.then(write, write);
    this.#lastWrite = result;
    return result;
  }

  async #write(kube: Kube, subresource: string | undefined, operationFor: OperationFor): Promise<ObjectWriteResult> {
    const { resource } = this.#reconciler;
    for (let retries = 0; ; retries++) {
      if (this.#interruptions.objectChanged) return this.#interruptions.objectChanged;
      const operation = operationFor(this.#object);
      if (!operation) return { type: 'unchanged' };
      const { metadata } = this.#object;
      const precondition = { op: 'replace', path: '/metadata/resourceVersion', value: metadata.resourceVersion };
      try {
        const patch = [precondition, operation];
        this.#object = (await kube.patch<unknown>(resource, metadata, patch, subresource, LENIENT)) as Instance;
        return { type: 'written' };
      } catch (error) {
        if (!isStatus(error, 404, 409)) throw error;
        // We cannot simply give up. A change to finalizers or status causes a conflict but no
        // reconcile request, so nothing else would bring this object back.
        const fresh = (await kube.get<unknown>(resource, metadata)) as Instance | undefined;
        if (fresh?.metadata.uid !== metadata.uid) return this.#interruptions.record({ type: 'superseded' });
        const interruption = this.#interruptionBy(fresh);
        if (interruption) return this.#interruptions.record(interruption);
        if (retries === MAX_CONFLICT_RETRIES) throw error;
        this.#object = fresh;
      }
    }
  }

  #interruptionBy(fresh: Instance): Interruption | undefined {
    const [reconciler, { metadata, status }] = [this.#reconciler, this.#object];
    if (isController(reconciler)) {
      return isLeaving(reconciler, fresh.metadata) === isLeaving(reconciler, metadata)
        ? undefined
        : { type: 'superseded' };
    }
    if (fresh.metadata.generation !== metadata.generation) return { type: 'superseded' };
    return reconciler.sharesStatus && !isDeepStrictEqual(fresh.status, status) ? { type: 'contended' } : undefined;
  }
}
