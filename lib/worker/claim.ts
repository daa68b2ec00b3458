// A worker's claim on one step. Every write to status is guarded by the resourceVersion at which
// the claim was last checked, so it cannot overwrite a verdict or another worker's claim. Every
// write is a patch, so it cannot bring back an Operation that was deleted.
import { randomUUID } from 'node:crypto';
import { isStatus } from '../api/errors.ts';
import type { Kube } from '../api/kube.ts';
import type { Ref } from '../api/object.ts';
import { isFinished, isHeldBack, openSince, REPORT_ANNOTATION, reportText } from '../reconcilers/operation/protocol.ts';
import { Operation, type OperationObject, type StepStatus } from '../reconcilers/operation/resource.ts';

/** Thrown when the step is no longer this worker's to run. */
export class ToldToStop extends Error {
  override readonly name = 'ToldToStop';
}

/** The index of the step that is open to these kinds, if there is one. */
export function openStepOf(operation: OperationObject, kinds: readonly string[]): number | undefined {
  if (operation.status?.phase !== 'Active') return undefined;
  const index = operation.status.steps?.findIndex((step) => step.state === 'Pending' && openSince(step)) ?? -1;
  const step = operation.spec.steps[index];
  return step && kinds.includes(step.kind) && !isHeldBack(operation, step) ? index : undefined;
}

export function readOperation(kube: Kube, ref: Ref): Promise<OperationObject | undefined> {
  return kube.get(Operation, ref) as Promise<OperationObject | undefined>;
}

export class StepClaim {
  readonly index: number;
  readonly #id = randomUUID();
  #operation: OperationObject;

  constructor(operation: OperationObject, index: number) {
    this.#operation = operation;
    this.index = index;
  }

  /** The Operation as it was last read or written. */
  get operation(): OperationObject {
    return this.#operation;
  }

  /**
   * Claims the step, and resolves to whether this worker got it. It is safe to repeat after a lost
   * response, because it recognises its own claim.
   */
  async take(kube: Kube, worker: string, time: string): Promise<boolean> {
    const fields = { state: 'Active', worker, claim: this.#id, startedAt: time, heartbeatAt: time } as const;
    const nextAttempt = (): Partial<StepStatus> => ({
      attempt: (this.#step?.attempt ?? 0) + 1,
      log: undefined,
      linesLogged: undefined,
    });
    while (!(await this.#compareAndSwap(kube, { ...fields, ...nextAttempt() }))) {
      const fresh = await readOperation(kube, this.#operation.metadata);
      if (fresh?.metadata.uid !== this.#operation.metadata.uid) return false;
      this.#operation = fresh;
      if (this.#step?.claim === this.#id) return this.#step.state === 'Active';
      if (openStepOf(fresh, [fresh.spec.steps[this.index]?.kind ?? '']) !== this.index) return false;
    }
    return true;
  }

  /**
   * Merges `fields` into the step's status. Throws `ToldToStop`, and writes nothing, if the step is
   * no longer this worker's.
   */
  async report(kube: Kube, fields: Partial<StepStatus>): Promise<void> {
    for (;;) {
      // This very result is stored already: an earlier write succeeded, and its response was lost.
      if (fields.finishedAt && fields.finishedAt === this.#step?.finishedAt) return;
      this.#throwIfOver();
      if (await this.#compareAndSwap(kube, fields)) return;
      await this.#refresh(kube);
    }
  }

  /** Reads the Operation again, and throws `ToldToStop` if the step is no longer this worker's. */
  async check(kube: Kube): Promise<void> {
    await this.#refresh(kube);
    this.#throwIfOver();
  }

  /**
   * Triggers a reconcile of the Operation. `ended` also says that this worker has stopped acting on
   * the target.
   */
  async announce(kube: Kube, event: 'started' | 'ended'): Promise<void> {
    const { metadata } = this.#operation;
    const annotations = { [REPORT_ANNOTATION]: reportText(this.#id, event) };
    await kube.patch(Operation, metadata, { metadata: { uid: metadata.uid, annotations } }).catch((error: unknown) => {
      // The Operation is gone, or was replaced by one with another uid, so there is nobody to tell.
      if (!isStatus(error, 404, 409, 422)) throw error;
    });
  }

  get #step(): StepStatus | undefined {
    return this.#operation.status?.steps?.[this.index];
  }

  #throwIfOver(): void {
    const step = this.#step;
    if (isFinished(this.#operation))
      throw new ToldToStop(`The Operation has finished (${step?.reason ?? step?.state}).`);
    if (step?.claim !== this.#id) throw new ToldToStop('The step is no longer ours.');
    if (step.state !== 'Active') throw new ToldToStop(`The step has ended (${step.reason ?? step.state}).`);
  }

  async #refresh(kube: Kube): Promise<void> {
    const fresh = await readOperation(kube, this.#operation.metadata);
    if (!fresh) throw new ToldToStop('The Operation is gone.');
    if (fresh.metadata.uid !== this.#operation.metadata.uid) throw new ToldToStop('The Operation was replaced.');
    this.#operation = fresh;
  }

  /**
   * Writes the fields, or resolves to false if the Operation has changed or gone since it was read.
   * The resourceVersion is the only precondition that the status subresource honours.
   */
  async #compareAndSwap(kube: Kube, fields: Partial<StepStatus>): Promise<boolean> {
    const { metadata, status } = this.#operation;
    const steps = status?.steps?.map((step, index) => (index === this.index ? { ...step, ...fields } : step));
    const patch = { metadata: { resourceVersion: metadata.resourceVersion }, status: { steps } };
    try {
      this.#operation = (await kube.patch(Operation, metadata, patch, 'status')) as OperationObject;
      return true;
    } catch (error) {
      if (isStatus(error, 409) || (isStatus(error, 404) && !(await readOperation(kube, metadata)))) return false;
      throw error;
    }
  }
}
