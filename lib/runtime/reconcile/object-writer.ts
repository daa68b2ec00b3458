import { isDeepStrictEqual } from 'node:util';
import { isStatus } from '../../api/errors.ts';
import type { Kube } from '../../api/kube.ts';
import type { Reconciler } from '../../api/reconciler.ts';
import type { Instance, Resource } from '../../api/resource.ts';
import type { RuntimeStatus } from '../../api/runtime-status.ts';
import { fromJson, toJson } from '../../api/values/json.ts';

/** The object was edited, replaced or deleted under us. That change has a wake of its own. */
export class Superseded extends Error {
  override readonly name = 'Superseded';
}

/** Another has written the status that we share, so what the reconciler decided from it no longer stands. */
export class Contended extends Error {
  override readonly name = 'Contended';
}

export const MAX_REPEATS = 3;

/** A field that the CRD lacks is dropped with a warning. It must not keep the rest of status from being stored. */
const LENIENT = { fieldValidation: 'Warn' } as const;

/**
 * The object being reconciled. Every write is guarded by `resourceVersion`, which is the only guard that `/status`
 * honours, and lands on the same uid and generation that were reconciled or not at all.
 */
export class ObjectWriter {
  readonly #resource: Resource;
  readonly #sharesStatus: boolean;
  readonly #exactIntegers: boolean;
  #object: Instance;
  #overtaken: Superseded | Contended | undefined;
  #lastWrite: Promise<unknown> = Promise.resolve();

  constructor({ resource, sharesStatus, exactIntegers = false }: Reconciler, object: Instance) {
    this.#resource = resource;
    this.#sharesStatus = sharesStatus;
    this.#exactIntegers = exactIntegers;
    this.#object = object;
  }

  /** As last read or written. */
  get object(): Instance {
    return this.#object;
  }

  /** Throws what a write has found out. A reconciler may have caught the error that said it. */
  throwIfOvertaken(): void {
    if (this.#overtaken) throw this.#overtaken;
  }

  /** Resolves to false, with nothing written, if status is already so. */
  writeStatus(kube: Kube, change: (status: RuntimeStatus | undefined) => RuntimeStatus): Promise<boolean> {
    return this.#write(kube, 'status', ({ status }) => {
      // As it would be read back, so that an unchanged status compares equal. Without exact integers a `bigint` throws
      // here, since the next pass would read it rounded and write that back.
      const wanted = change(status);
      const value = this.#exactIntegers ? fromJson(toJson(wanted)) : JSON.parse(JSON.stringify(wanted));
      return isDeepStrictEqual(value, status) ? undefined : { op: 'add', path: '/status', value };
    });
  }

  async setFinalizer(kube: Kube, finalizer: string, present: boolean): Promise<void> {
    await this.#write(kube, undefined, ({ metadata: { finalizers = [] } }) => {
      if (finalizers.includes(finalizer) === present) return undefined;
      const value = present ? [...finalizers, finalizer] : finalizers.filter((each) => each !== finalizer);
      return { op: 'add', path: '/metadata/finalizers', value };
    });
  }

  /** `undefined` removes it. */
  async setAnnotation(kube: Kube, name: string, text: string | undefined): Promise<void> {
    await this.#write(kube, undefined, ({ metadata: { annotations } }) =>
      annotations?.[name] === text
        ? undefined
        : { op: 'add', path: '/metadata/annotations', value: { ...annotations, [name]: text } },
    );
  }

  #write(
    kube: Kube,
    subresource: string | undefined,
    operationFor: (object: Instance) => object | undefined,
  ): Promise<boolean> {
    const write = async (): Promise<boolean> => {
      for (let repeats = 0; ; repeats++) {
        this.throwIfOvertaken();
        const operation = operationFor(this.#object);
        if (!operation) return false;
        const { metadata } = this.#object;
        const guard = { op: 'replace', path: '/metadata/resourceVersion', value: metadata.resourceVersion };
        try {
          this.#object = (await kube.patch(
            this.#resource,
            metadata,
            [guard, operation],
            subresource,
            LENIENT,
          )) as Instance;
          return true;
        } catch (error) {
          if (!isStatus(error, 404, 409)) throw error;
          // A conflict need not come with a wake: a finalizer or another's status write wakes nobody.
          const fresh = await kube.get(this.#resource, metadata);
          if (fresh?.metadata.uid !== metadata.uid || fresh.metadata.generation !== metadata.generation) {
            this.#overtaken = new Superseded();
          } else if (this.#sharesStatus && !isDeepStrictEqual(fresh.status, this.#object.status)) {
            this.#overtaken = new Contended('Others kept writing the status.');
          }
          this.throwIfOvertaken();
          if (repeats === MAX_REPEATS) throw error;
          this.#object = fresh as Instance;
        }
      }
    };
    // One at a time, or a reconciler's parallel saves would conflict with each other.
    const result = this.#lastWrite.then(write, write);
    this.#lastWrite = result;
    return result;
  }
}
