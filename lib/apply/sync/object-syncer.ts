import { setTimeout as sleep } from 'node:timers/promises';
import { isStatus } from '../../api/errors.ts';
import { type ApplyContext, type ApplyPolicy, isReadOnly, readNamespaceState, throwIfPassMustEnd } from '../context.ts';
import { AllocationError, MissingPrerequisiteError, PermanentObjectError, terminatingError } from '../errors.ts';
import { describeIdentifier, groupKindOf, type Identifier, isBuiltIn, kindDefinedBy } from '../manifests/identity.ts';
import type { DesiredObject, PlannedObject } from '../manifests/plan.ts';
import { withCallOptions } from '../scheduling.ts';
import type { ObjectResult } from '../status/entry.ts';
import type { PreviousState } from './applied-state.ts';
import { type Decision, reportMissing } from './decide.ts';
import { examineObject } from './examine.ts';
import { executeDecision } from './execute.ts';
import type { ListedObjects } from './listed-objects.ts';
import { isConflict } from './write/fallback.ts';

/** How long the API server may take to serve a new CRD. */
const CRD_ESTABLISH_MS = 10_000;
/** How long a change to a CRD's schema, or to a role or binding, may take to come into effect. */
const PROPAGATION_MS = 2000;
/**
 * A write that is guarded by `resourceVersion` conflicts with a controller's status writes. Those
 * come in bursts, so each retry waits one step longer than the last.
 */
const CONFLICT_RETRIES = 6;
const CONFLICT_STEP_MS = 50;
/** The key in `#writtenAt` for any role or binding. */
const RBAC = 'rbac';

/**
 * Examines and writes single objects during one pass. It retries what fails only for a moment, and
 * returns any other failure of an object as that object's result. It throws only when the whole
 * pass must end.
 */
export class ObjectSyncer {
  readonly #context: ApplyContext;
  readonly #policy: ApplyPolicy;
  readonly #cutOff: AbortSignal;
  readonly #listed: ListedObjects;
  /**
   * When this pass wrote the CRD of each group and kind, and when it last wrote a role or binding.
   */
  readonly #writtenAt = new Map<string, number>();
  /** The warnings that the API server has sent about each object. */
  readonly #warnings = new Map<PlannedObject, Set<string>>();

  /** When `cutOff` aborts a write, the object's result has a `WriteCutOffError`. */
  constructor(context: ApplyContext, policy: ApplyPolicy, cutOff: AbortSignal, listed: ListedObjects) {
    this.#context = context;
    this.#policy = policy;
    this.#cutOff = cutOff;
    this.#listed = listed;
  }

  /** Works out what to do about the object, and changes nothing. */
  async examine(object: PlannedObject, previous: PreviousState): Promise<Decision> {
    const { identifier } = object;
    const failure = (error: unknown): Decision => ({
      action: 'none',
      inInventory: false,
      result: { identifier, error },
    });
    if (object.error !== undefined) return failure(object.error);
    for (let conflicts = 0; ; conflicts++) {
      try {
        return await this.#retryWhilePropagating(identifier, () => this.#examineOnce(object, previous));
      } catch (caught) {
        // Even a dry run can conflict: that of a patch does if the object was written since we read
        // it.
        if (await this.#pauseAfterConflict(caught, conflicts)) continue;
        const error = await diagnose(this.#context, identifier, caught);
        if (error instanceof MissingPrerequisiteError && isReadOnly(this.#policy)) return reportMissing(identifier);
        // What the object is held for may be the very thing that brings its kind, its namespace or
        // the right to read it.
        if (previous.hold && (error instanceof MissingPrerequisiteError || (isStatus(error, 403) && !previous.rollout)))
          return { action: 'none', inInventory: false, result: { identifier, skipped: previous.hold } };
        return failure(error);
      }
    }
  }

  /**
   * Carries out what `examine` decided. After a conflict it examines the object again, and follows
   * the new decision.
   */
  async execute(object: PlannedObject, previous: PreviousState, first: Decision): Promise<ObjectResult> {
    if (object.error !== undefined) return first.result;
    const { identifier } = object;
    let decision = first;
    for (let conflicts = 0; ; conflicts++) {
      try {
        if (conflicts > 0) decision = await this.#examineOnce(object, previous);
        const result = await this.#retryWhilePropagating(identifier, () =>
          executeDecision(this.#contextFor(object), this.#policy, decision, previous),
        );
        const warnings = [...(this.#warnings.get(object) ?? [])];
        if (decision.action !== 'none') this.#recordWrite(object, warnings);
        return { ...result, warnings: decision.intact && warnings.length === 0 ? previous.warnings : warnings };
      } catch (error) {
        if (await this.#pauseAfterConflict(error, conflicts)) continue;
        return { ...decision.result, error: await diagnose(this.#context, identifier, error) };
      }
    }
  }

  async #examineOnce(desired: DesiredObject, previous: PreviousState): Promise<Decision> {
    const { identifier, draft } = desired;
    const { asController } = this.#context.target;
    let { kind } = desired;
    // A kind that was not served when the pass began may be by now, if this pass has written its
    // CRD.
    if (!kind && this.#writtenAt.has(groupKindOf(identifier)))
      kind = await asController.discover(draft.apiVersion, identifier.kind);
    if (!kind) throw unknownKindError(this.#context, desired);
    const listed = await this.#listed.take(desired, kind);
    return examineObject(this.#contextFor(desired), this.#policy, desired, kind, previous, listed);
  }

  /**
   * A context whose writes end at the cut-off, and whose warnings are collected for this object.
   */
  #contextFor(object: PlannedObject): ApplyContext {
    const warnings = this.#warnings.get(object) ?? new Set();
    this.#warnings.set(object, warnings);
    return withCallOptions(this.#context, { signal: this.#cutOff, onWarning: (text) => warnings.add(text) });
  }

  /**
   * Notes the time if later objects may depend on this one, and passes the server's warnings on in
   * an Event.
   */
  #recordWrite({ identifier, draft }: DesiredObject, warnings: readonly string[]): void {
    const key = identifier.group === 'rbac.authorization.k8s.io' ? RBAC : kindDefinedBy(draft);
    if (key) this.#writtenAt.set(key, performance.now());
    if (warnings.length === 0) return;
    const message = `${describeIdentifier(identifier)}: ${warnings.join('; ')}`;
    this.#context.event({ type: 'Warning', reason: 'ServerWarning', message });
  }

  /** Resolves to true, after a pause, if the error is a conflict that is worth another try. */
  async #pauseAfterConflict(error: unknown, conflicts: number): Promise<boolean> {
    if (!isConflict(error) || conflicts >= CONFLICT_RETRIES) return false;
    await sleep(conflicts * CONFLICT_STEP_MS, undefined, { signal: this.#context.signal });
    return true;
  }

  /**
   * Retries a refusal that comes just after this pass wrote a CRD, role or binding, which may not
   * be in effect yet.
   */
  async #retryWhilePropagating<T>(identifier: Identifier, call: () => Promise<T>): Promise<T> {
    const wroteWithin = (key: string, ms: number): boolean =>
      performance.now() < (this.#writtenAt.get(key) ?? -Infinity) + ms;
    for (;;) {
      try {
        return await call();
      } catch (error) {
        const kind = groupKindOf(identifier);
        const isTooEarly =
          (isStatus(error, 404) && wroteWithin(kind, CRD_ESTABLISH_MS)) ||
          (isStatus(error, 422) && wroteWithin(kind, PROPAGATION_MS)) ||
          (isStatus(error, 403) && wroteWithin(RBAC, PROPAGATION_MS));
        if (!isTooEarly) throw error;
      }
      await sleep(100, undefined, { signal: this.#context.signal });
    }
  }
}

export function unknownKindError({ target }: ApplyContext, { identifier, draft }: DesiredObject): Error {
  return new MissingPrerequisiteError(
    'UnknownKind',
    `${target.cluster} does not serve ${identifier.kind} at ${draft.apiVersion}. Install its CRD, or correct the manifest.`,
  );
}

/**
 * Turns the server's refusal into the error to report, whose type says how it is retried. A 403 or
 * 404 is often caused by a namespace that is missing or terminating, so the namespace is read to
 * find out.
 */
export async function diagnose(context: ApplyContext, identifier: Identifier, error: unknown): Promise<unknown> {
  throwIfPassMustEnd(context, error);
  const { namespace } = identifier;
  if (isStatus(error, 400, 413, 422)) {
    if (error.message.includes('already allocated')) return new AllocationError(error);
    // The same manifest may be accepted later, once its CRD is upgraded or an admission policy is
    // lifted. A built-in kind's validation does not change like that.
    const mayBeAcceptedLater = !isBuiltIn(identifier) || error.reason === 'AdmissionDenied';
    return mayBeAcceptedLater ? error : new PermanentObjectError('InvalidManifest', error.message);
  }
  if (!namespace || error instanceof MissingPrerequisiteError || !isStatus(error, 403, 404)) return error;
  const state = await readNamespaceState(context, namespace);
  if (state === 'active') return error;
  if (state === 'terminating') return terminatingError(namespace);
  return new MissingPrerequisiteError(
    'NamespaceMissing',
    `namespace "${namespace}" does not exist on ${context.target.cluster}. Create it, or add it to the manifests.`,
  );
}
