import { isDeepStrictEqual } from 'node:util';
import { isStatus } from '../../api/errors.ts';
import type { Kube } from '../../api/kube.ts';
import type { Reconciler } from '../../api/reconciler.ts';
import type { Instance, Resource } from '../../api/resource.ts';
import type { RuntimeStatus } from '../../api/runtime-status.ts';
import { fromJson, toJson } from '../../api/values/json.ts';
import type { Interruption, Interruptions } from './interruption.ts';

/** How often a write, or a whole reconcile, is repeated after it has lost a race with another writer. */
export const MAX_CONFLICT_RETRIES = 3;

/** A field that the CRD lacks is dropped with a warning, so that the rest of status is still stored. */
const LENIENT = { fieldValidation: 'Warn' } as const;

/** With `unchanged` or an interruption, nothing was written. */
export type ObjectWriteResult = { type: 'written' } | { type: 'unchanged' } | Interruption;

/** The JSON patch operation that an object needs, or undefined if it is already as wanted. */
type OperationFor = (object: Instance) => object | undefined;

/**
 * Writes the status and metadata of the object that is being reconciled.
 *
 * Guarantees that a write lands on the uid and generation that were reconciled, or not at all. Each
 * write is conditional on `resourceVersion`, the only precondition that `/status` honours. If a
 * conflict shows that the object has moved on, the writer records that and writes no more.
 */
export class ObjectWriter {
  readonly #resource: Resource;
  readonly #sharesStatus: boolean;
  readonly #exactIntegers: boolean;
  readonly #interruptions: Interruptions;
  #object: Instance;
  #lastWrite: Promise<unknown> = Promise.resolve();

  constructor(
    { resource, sharesStatus, exactIntegers = false }: Reconciler,
    object: Instance,
    interruptions: Interruptions,
  ) {
    this.#resource = resource;
    this.#sharesStatus = sharesStatus;
    this.#exactIntegers = exactIntegers;
    this.#object = object;
    this.#interruptions = interruptions;
  }

  /** The object as it was last read or written. */
  get object(): Instance {
    return this.#object;
  }

  /** `change` is called again with the fresh status after each conflict. */
  writeStatus(kube: Kube, change: (status: RuntimeStatus | undefined) => RuntimeStatus): Promise<ObjectWriteResult> {
    return this.#enqueue(kube, 'status', ({ status }) => {
      // A round trip through JSON gives the status as it would be read back, so that an unchanged
      // one compares equal. Without `exactIntegers` a `bigint` throws here, on purpose: the next
      // reconcile would read it rounded, and write the rounded value back.
      const wanted = change(status);
      const value = this.#exactIntegers ? fromJson(toJson(wanted)) : JSON.parse(JSON.stringify(wanted));
      return isDeepStrictEqual(value, status) ? undefined : { op: 'add', path: '/status', value };
    });
  }

  setFinalizer(kube: Kube, finalizer: string, present: boolean): Promise<ObjectWriteResult> {
    return this.#enqueue(kube, undefined, ({ metadata: { finalizers = [] } }) => {
      if (finalizers.includes(finalizer) === present) return undefined;
      const value = present ? [...finalizers, finalizer] : finalizers.filter((each) => each !== finalizer);
      return { op: 'add', path: '/metadata/finalizers', value };
    });
  }

  /** A `text` of undefined removes the annotation. */
  setAnnotation(kube: Kube, name: string, text: string | undefined): Promise<ObjectWriteResult> {
    return this.#enqueue(kube, undefined, ({ metadata: { annotations } }) => {
      if (annotations?.[name] === text) return undefined;
      return { op: 'add', path: '/metadata/annotations', value: { ...annotations, [name]: text } };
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
    for (let retries = 0; ; retries++) {
      if (this.#interruptions.objectChanged) return this.#interruptions.objectChanged;
      const operation = operationFor(this.#object);
      if (!operation) return { type: 'unchanged' };
      const { metadata } = this.#object;
      const precondition = { op: 'replace', path: '/metadata/resourceVersion', value: metadata.resourceVersion };
      try {
        const patch = [precondition, operation];
        this.#object = (await kube.patch(this.#resource, metadata, patch, subresource, LENIENT)) as Instance;
        return { type: 'written' };
      } catch (error) {
        if (!isStatus(error, 404, 409)) throw error;
        // We cannot simply give up. A change to finalizers or status causes a conflict but no
        // reconcile request, so nothing else would bring this object back.
        const fresh = (await kube.get(this.#resource, metadata)) as Instance | undefined;
        if (fresh?.metadata.uid !== metadata.uid || fresh.metadata.generation !== metadata.generation) {
          return this.#interruptions.record({ type: 'superseded' });
        }
        if (this.#sharesStatus && !isDeepStrictEqual(fresh.status, this.#object.status)) {
          return this.#interruptions.record({ type: 'contended' });
        }
        if (retries === MAX_CONFLICT_RETRIES) throw error;
        this.#object = fresh;
      }
    }
  }
}
