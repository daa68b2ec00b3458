// How a reconcile is cut short by something other than the reconciler: the fleet pause, or a
// concurrent change to the object.
//
// Whoever notices the cause closes the attempt's `WriteGate` with a typed `Interruption`. From then
// on the gate refuses every new write, and the runtime reads the cause from the gate. Nothing
// depends on what the reconciler catches, throws or returns afterwards.
import type { Kube } from '../../api/kube.ts';

/** Why an attempt's result no longer counts. `reconcileKey` decides what follows from each. */
export type Interruption =
  /** The reconcile needs a cluster to which changes are paused. */
  | { type: 'fleetPaused'; cluster: string }
  /** The object was edited, replaced or deleted. That change sends its own reconcile request. */
  | { type: 'superseded' }
  /** Another writer changed the shared status on which the reconciler based its decision. */
  | { type: 'contended' };

export function describeInterruption(interruption: Interruption): string {
  switch (interruption.type) {
    case 'fleetPaused':
      return `Changes to cluster ${interruption.cluster} are paused.`;
    case 'superseded':
      return 'The object was edited, replaced or deleted during this reconcile.';
    case 'contended':
      return 'Others kept writing the status.';
  }
}

/**
 * What a refused call throws at the reconciler, so that it does not carry on as if the call had
 * worked, and so that its `finally` blocks run. The runtime draws no conclusion from this error.
 */
export class InterruptedError extends Error {
  override readonly name = 'InterruptedError';

  constructor(interruption: Interruption) {
    super(describeInterruption(interruption));
  }
}

/**
 * Lets one attempt's writes through until the attempt is interrupted, and refuses them afterwards.
 *
 * It leaves reads, requests in flight and the context's `signal` alone. Aborting those would break
 * the cleanup in a reconciler's `finally` block, and would reject promises that the reconciler has
 * started but, because of the interruption, will never await.
 */
export class WriteGate {
  #interruption: Interruption | undefined;

  /** Why the gate is closed, or undefined while it is open. */
  get interruption(): Interruption | undefined {
    return this.#interruption;
  }

  /** Returns the cause that counts, which is the first one. */
  close(interruption: Interruption): Interruption {
    this.#interruption ??= interruption;
    return this.#interruption;
  }

  /** A client like `kube`, whose writes reject with `InterruptedError` once the gate has closed. */
  guardClient(kube: Required<Kube>): Required<Kube> {
    return {
      get: (...args) => kube.get(...args),
      list: (...args) => kube.list(...args),
      discover: (...args) => kube.discover(...args),
      discoverAnyVersion: (...args) => kube.discoverAnyVersion(...args),
      declaresConditions: (...args) => kube.declaresConditions(...args),
      create: (...args) => this.guard(() => kube.create(...args)),
      apply: (...args) => this.guard(() => kube.apply(...args)),
      patch: (...args) => this.guard(() => kube.patch(...args)),
      delete: (...args) => this.guard(() => kube.delete(...args)),
    };
  }

  /**
   * Starts `write` if the gate is open, and otherwise rejects with `InterruptedError`. That
   * rejection never counts as unhandled: an interrupted reconciler may unwind without awaiting what
   * it had started, and an unhandled rejection would end the process with the rest of its batch.
   */
  guard<T>(write: () => Promise<T>): Promise<T> {
    const started = this.#interruption ? Promise.reject(new InterruptedError(this.#interruption)) : write();
    const result: Promise<T> = started.catch((error: unknown) => {
      if (error instanceof InterruptedError) result.catch(() => {});
      throw error;
    });
    return result;
  }
}
